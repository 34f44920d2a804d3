"""Doubts about the way the model is called: which axis is the batch, and what its state does over many calls."""

import numpy as np

from neurofuzz.errors import ModelError
from neurofuzz.models.runner import BatchingMode, take
from neurofuzz.target.target import Target

_CALLS_IN_TURN, _MOST_COLOURS = 32, 4
# A score that gains this much over the second half of those calls has not settled.
_STILL_RISING = 0.005


def misread_first_axis(target: Target) -> str:
    if target.runner.has_sequence_for_batch:
        return (
            "The model's first axis seems to be time, not a batch: its result for one entry depends on the others. "
            "So only unchanging sequences were tested. Put time in the input's shape and layout, and say where "
            "the batch is with batch_axis. If the model has no batch axis, say batch_axis = false."
        )
    if target.runner.has_unlike_rows:
        return (
            f"The model's first axis is not a batch: its {target.runner.model.fixed_batch} entries give different "
            "results for the same values, and only the first was judged. Put that length first in the input's shape."
        )
    if target.runner.computes_along_batch and not target.spec.checks.batched:
        return (
            "The model computes along its first axis, and gives other results without the batch axis that it was "
            "given. If it has no batch axis, say batch_axis = false on its inputs; if it has, say batched = true "
            "under [checks]."
        )
    return ""


def totals_over_fixed_batch(target: Target, highest: np.ndarray) -> tuple[str, tuple[str, ...]]:
    """A doubt, and the limits that would break if a first axis of fixed length were part of one stimulus."""
    model, spec = target.runner.model, target.spec
    shapes = [tuple(each.shape) for each in spec.inputs.values()]
    rows = model.fixed_batch or next((traced[0] for traced in model.traced_shapes if traced[1:] in shapes), 1)
    # Before a layout without channels, a short first axis may be the channels.
    layouts = (each.layout for each in spec.inputs.values() if each.layout)
    is_known = any("C" in layout or ("H" in layout and rows > _MOST_COLOURS) for layout in layouts)
    is_known |= spec.checks.batched or any(each.batch_axis or each.batch_axis is False for each in spec.inputs.values())
    totals = tuple(
        limit.name
        for limit, score in zip(target.limits.stated, highest, strict=False)
        if limit.tree and limit.tree.ops & {"sum", "count"} and score * rows > 1 and rows > 1 and not is_known
    )
    text = (
        f"The model's first axis was saved with {rows} entries, and was taken for a batch, so {', '.join(totals)} "
        f"added up only one of them. If they make one stimulus, put the {rows} first in the input's shape. "
        "If they are a batch, say batched = true under [checks]."
    )
    return text, totals


def unrestored_state(target: Target) -> str:
    if not target.runner.drifts:
        return ""
    return (
        "The model has state that can't be put back: its outputs have drifted since its first calls, so the tests "
        "did not start from the state that it was loaded with. Under [model], name a method that clears it as 'reset'."
    )


def growing_with_state(target: Target) -> tuple[str, tuple[str, ...]]:
    """A doubt, and the limits that break, or keep rising, when a model that was tested call by call keeps its state."""
    runner, spec = target.runner, target.spec
    is_over_time = any("T" in (each.layout or "") for each in spec.inputs.values())
    if not runner.keeps_state or is_over_time or spec.model.reset:
        return "", ()
    x = target.space.flatten(runner.probes)
    held = [[row] * _CALLS_IN_TURN for row in range(len(x))]
    at_risk = np.zeros(len(target.limits.all), bool)
    for rows in (*held, [row % len(x) for row in range(_CALLS_IN_TURN)]):
        try:
            results = target.judge(x[rows], runner.in_turn(take(runner.probes, rows)))
        except ModelError:
            at_risk[:] = True
            break
        early, late = (np.fmax.reduce(half, 0) for half in np.split(results.limit_scores, 2))
        is_random = runner.batching is BatchingMode.UNREPEATABLE
        noise = abs(np.diff(np.nan_to_num(results.limit_scores, posinf=0, neginf=0), axis=0)).max(0) * is_random
        at_risk |= results.violated_limits.any(0) | (late > early + _STILL_RISING + noise)
    names = tuple(limit.name for limit, is_at_risk in zip(target.limits.all, at_risk, strict=True) if is_at_risk)
    text = (
        f"The model is stateful, and each test was its first call. Over {_CALLS_IN_TURN} calls in a row, "
        f"{', '.join(names)} broke or kept rising. Test sequences: put T in the input's layout, and say "
        "per_frame = true under [model]. If the device clears the state before each call, name that method as 'reset'."
    )
    return text, names
