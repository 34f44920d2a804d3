"""Doubts about the way the model is called: which axis is the batch, and what its state does over many calls."""

import numpy as np

from neurofuzz.errors import ModelError
from neurofuzz.models.runner import take
from neurofuzz.target.target import Target

_CALLS_IN_TURN = 32
# A score that gains this much over the second half of those calls has not settled.
_STILL_RISING = 0.005


def misread_first_axis(target: Target) -> str:
    if target.runner.has_sequence_for_batch:
        return (
            "The model's first axis seems to be time, not a batch: its result for one entry depends on the others. "
            "So only unchanging sequences were tested. Put time in the input's shape and layout, and say where "
            "the batch is with batch_axis. If the model has no batch axis, say batch_axis = false."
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
    rows, spec = target.runner.model.fixed_batch or 1, target.spec
    is_known = spec.checks.batched or any(each.layout or each.batch_axis for each in spec.inputs.values())
    totals = tuple(
        limit.name
        for limit, score in zip(target.limits.stated, highest, strict=False)
        if limit.tree and limit.tree.ops & {"sum", "count"} and score * rows > 1 and rows > 1 and not is_known
    )
    text = (
        f"The model's first axis always has {rows} entries, and was taken for a batch, so {', '.join(totals)} "
        f"added up only one of them. If they make one stimulus, put the {rows} first in the input's shape. "
        "If they are a batch, say batched = true under [checks]."
    )
    return text, totals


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
        at_risk |= results.violated_limits.any(0) | (late > early + _STILL_RISING)
    names = tuple(limit.name for limit, is_at_risk in zip(target.limits.all, at_risk, strict=True) if is_at_risk)
    text = (
        f"The model is stateful, and each test was its first call. Over {_CALLS_IN_TURN} calls in a row, "
        f"{', '.join(names)} broke or kept rising. Test sequences: put T in the input's layout, and say "
        "per_frame = true under [model]. If the device clears the state before each call, name that method as 'reset'."
    )
    return text, names
