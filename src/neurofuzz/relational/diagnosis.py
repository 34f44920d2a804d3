"""Says why a hand-written limiter is not proved: which step is unsafe, and on which values.

The values are looked for at the cut and run through the real runtime, so they do break the limit there. Whether
the encoder can give them is for the search to show.
"""

from collections.abc import Iterator

import numpy as np

from neurofuzz.limits.limit import FINITE, Limit, violated
from neurofuzz.models.base import Arrays
from neurofuzz.relational.tape import Tape, TapeStep
from neurofuzz.relational.tracing import TracedCall

_TRIALS, _MOST_VALUES = 240, 2**16
_ROUNDING = 1.001


def explain(call: TracedCall, limit: Limit, near_miss: float | None) -> tuple[str, Arrays]:
    """A clause for the user, and the values at the cut that it speaks of. Both are empty if there is nothing to say."""
    rounding = ""
    if near_miss and near_miss < _ROUNDING:
        sums = [step for step in call.tape.steps if step.op == "sum" and step.operands.shape[1] > 3]
        where = f"{sums[-1].label}, which may add in any order," if sums else "the limiter"
        rounding = (
            f"rounding in {where} may take the value up to {near_miss - 1:.1e} past the bound and its tolerance. "
            f"Aim the limiter at {1 - 2 * (near_miss - 1) - 1e-6:.6f} of the bound"
        )
    for leaves in _trials(call):
        values = _by_address(call, call.reader.rerun(leaves))
        if _score(call, limit, values, call.addresses) <= 1:
            continue
        if not (step := _unsafe_step(call, limit, values)):
            continue
        score, shown = _score(call, limit, values, call.addresses), _described(leaves)
        result = (
            "breaks the limit" if score == np.inf or not limit.has_constant_ceiling else f"is {score:.8g}x the bound"
        )
        if rounding and score < _ROUNDING:
            return f"{rounding}. Given {shown}, the result {result}", leaves
        return f"{step.label} is unsafe: given {shown}, the result {result}", leaves
    return rounding, {}


def _trials(call: TracedCall) -> Iterator[Arrays]:
    """Values at the cut that limiters tend to get wrong: ties, zeros, signs, faults, and one that swamps the rest."""
    tape, rng = call.tape, np.random.default_rng(0)
    read = np.zeros(tape.size, bool)
    for each in (*(step.operands for step in tape.steps), *call.addresses.values()):
        read[each] = True
    leaves = [
        x for x in tape.steps if x.op == "leaf" and x.dtype.kind == "f" and read[x.start : x.start + x.size].any()
    ]
    is_small = sum(step.size for step in leaves) <= _MOST_VALUES
    if (
        call.target.spec.model.per_frame
        or not is_small
        or not any(_is_limiting(tape, step) for step in tape.steps if step.operands.size)
    ):
        return
    ranges = {step: _range(call, step) for step in leaves}
    for trial in range(_TRIALS):
        size, seed = 10.0 ** rng.uniform(-7, 4), int(rng.integers(2**32))
        found = {}
        for step, (low, high) in ranges.items():
            # The same draw for each leaf, since they are often one value before and after an activation.
            values = _pattern(trial, step.size, np.random.default_rng(seed), size)
            values = np.where(np.isnan(low), values, np.nan_to_num(values).clip(low, high))
            found[step.label] = values.astype(step.dtype).reshape(call.real[step.label].shape)
        yield found


def _pattern(trial: int, count: int, rng: np.random.Generator, size: float) -> np.ndarray:
    plain = [0.0, -0.0, np.nan, np.inf, -np.inf]
    if trial < len(plain):
        return np.full(count, plain[trial])
    match trial % 5:
        case 0 | 1:
            return np.full(count, float(f"{size:.0e}") * (-1 if trial % 10 == 1 else 1))
        case 2:
            return size * rng.random(count) ** 3
        case 3:
            return size * rng.normal(size=count)
    # Each small value is lost when it is added to a large one.
    large = 2.0 ** np.round(np.log2(size))
    return np.where(np.arange(count) < 2 ** rng.integers(6), large, large * 0.999 * 2.0**-24)


def _range(call: TracedCall, step: TapeStep) -> tuple[np.ndarray, np.ndarray]:
    if step.label not in call.inputs:
        low, high = (end[step.start : step.start + step.size] for end in call.leaf_ranges)
        return np.where(np.isnan(high), np.nan, low), high
    places = [fed[1] for at in range(step.start, step.start + step.size) if (fed := call.input_at(at))]
    low, high = call.fed_range(step.label)
    return low[places], high[places]


def _by_address(call: TracedCall, named: Arrays) -> np.ndarray:
    """A value that no tensor of the graph holds is left at zero."""
    values = np.zeros(call.tape.size)
    for step in (each for each in call.tape.steps if each.op == "constant"):
        values[step.start : step.start + step.size] = step.values
    for name, traced in (call.inputs | call.tape.named).items():
        values[traced.addresses] = named.get(name, call.real[name])
    return values


def _score(call: TracedCall, limit: Limit, values: np.ndarray, addresses: Arrays) -> float:
    """The limit's worst score, were these the outputs. Infinite for a NaN."""
    target = call.target
    outputs = {name: array[:1] for name, array in target.runner.fingerprint.items()}
    outputs |= {name: values[each].reshape(outputs[name].shape) for name, each in addresses.items()}
    inputs = {name: array[:1].copy() for name, array in target.runner.probes.items()}
    for name in (x for x in call.inputs if any(x in node.sources for node in target.limits.signals.values())):
        for address in call.inputs[name].addresses.ravel().tolist():
            if (fed := call.input_at(address)) and fed[2]:
                inputs[name].flat[fed[1]] = values[address]
    scores = target.judge(target.space.flatten(inputs), outputs).score[0, target.limits.columns[limit.name]]
    return np.inf if (violated(scores) & np.isnan(scores)).any() else float(scores.max())


def _unsafe_step(call: TracedCall, limit: Limit, values: np.ndarray) -> TapeStep | None:
    """Going back from the outputs: the step that broke the limit, or else the one that did most to keep it."""
    tape, addresses = call.tape, dict(call.addresses)
    is_named = np.zeros(tape.size, bool)
    for traced in (call.inputs | tape.named).values():
        is_named[traced.addresses] = True
    after, history, newest = _score(call, limit, values, addresses), list[tuple[TapeStep, float, float]](), None
    for step in (each for each in reversed(tape.steps) if each.operands.size):
        earlier = {name: _before(tape, step, each) for name, each in addresses.items()}
        if all((earlier[name] == each).all() for name, each in addresses.items()):
            continue
        addresses, newest = earlier, newest or step
        if all(is_named[each].all() for each in addresses.values()):
            before = _score(call, limit, values, addresses)
            history.append((newest, before, after))
            after, newest = before, None
    # Before the first step that limits, the values are the encoder's own, perhaps in another unit.
    while history and not _is_limiting(tape, history[-1][0]):
        history.pop()
    if limit.name == FINITE and history and (faulty := _first_fault(call, values)):
        return faulty
    if broke := [step for step, before, then in history if before <= 1 < then or before < then == np.inf]:
        return broke[0]
    if helped := [(then / before, place) for place, (_, before, then) in enumerate(history) if then < before < np.inf]:
        return history[min(helped)[1]][0]
    # A NaN that every step let through, or a selection that kept everything.
    is_selected = any(step.op == "rank" for step in tape.steps) and "count" in getattr(limit.tree, "ops", ())
    chosen = [step for step, _, then in history if _is_limiting(tape, step) and (then == np.inf or is_selected)]
    return chosen[0] if chosen else None


def _first_fault(call: TracedCall, values: np.ndarray) -> TapeStep | None:
    """The step that first gives a value that is not finite, if the leaves are."""
    for traced in call.tape.named.values():
        if len(faulty := traced.addresses[~np.isfinite(values[traced.addresses])]):
            step = call.tape.step_at(int(faulty[0]))
            return None if step.op == "leaf" else step
    return None


def _is_limiting(tape: Tape, step: TapeStep) -> bool:
    """A cap, a selection, or a factor that varies. A ReLU, a softplus and a change of unit are the encoder's."""
    kinds = [tape.step_at(int(each)).op for each in step.operands[0][:3]]
    if step.op in ("mul", "div"):
        return "constant" not in kinds
    return step.op in ("min", "scatter", "either") or (step.op == "where" and kinds[1:] != ["leaf", "leaf"])


def _before(tape: Tape, step: TapeStep, addresses: np.ndarray) -> np.ndarray:
    """For the elements that this step computes, its oldest operand that is not a constant."""
    inside = (step.start <= addresses) & (addresses < step.start + step.size)
    if not inside.any() or step.operands.shape[1] > 5:
        return addresses
    operands = step.operands[addresses[inside] - step.start][:, 1 if step.op == "where" else 0 :]
    if step.op == "scatter":
        # The values that are written come from the row that was ranked.
        source = next(each for each in tape.steps if each.op == "row").operands.ravel()
        operands = np.column_stack([operands[:, -1], source[(addresses[inside] - step.start) % len(source)]])
    is_constant = np.array([each.op == "constant" for each in tape.steps])[tape.numbers(operands)]
    earlier = addresses.copy()
    earlier[inside] = np.where(is_constant, addresses[inside, None], operands).min(1)
    return earlier


def _described(leaves: Arrays) -> str:
    name, values = list(leaves.items())[-1]
    flat = values.ravel()
    if len(np.unique(flat)) == 1:
        return f"{flat[0]:.6g} in every element of '{name}'"
    return f"'{name}' = [{', '.join(f'{each:.6g}' for each in flat[:3])}, ..., {flat[-1]:.6g}]"
