"""A closed loop's policy as a model that is run frame by frame, with the limits that a limiter can keep by itself."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.limits import parser, units
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.limits.functions import LimitFunctions
from neurofuzz.limits.tree import Expression
from neurofuzz.plant.spec import ACTION, SENSED
from neurofuzz.target import loading
from neurofuzz.target.schema import InputSpec, LimitSpec, SignalSpec
from neurofuzz.target.search_spec import SearchSpec
from neurofuzz.target.target import Target
from neurofuzz.target.wrappers.closed_loop import ClosedLoop
from neurofuzz.target.wrappers.opening import open_here

_LAYOUTS = ("T", "TC", "THW", "THWC")
_SPARE_STEPS = 12
_CALL = re.compile(r"\s*(\w+)\s*\(")


def on_the_action(target: Target) -> list[str]:
    """Name the limits that read the action, and nothing that only the plant knows."""
    trees = {limit.name: limit.tree for limit in target.limits.stated if limit.tree}
    return [name for name, tree in trees.items() if ACTION in tree.sources and tree.sources <= _known(target)]


def policy_target(target: Target) -> Target:
    """Return the policy alone, on sequences of observations, with the limits `on_the_action` in a causal form."""
    spec, loop = target.spec, _loop_of(target)
    assert spec.plant
    if not (names := on_the_action(target)):
        raise InputError(
            "limits: each of them reads the plant's own state, which a limiter behind the policy can neither enforce "
            "nor prove. Add a limit on the action."
        )
    if loop.spaces.choices:
        raise InputError("plant: its action is a choice, and a limiter can only lower a number.")
    policy, signals = loop.policy, target.limits.signals
    limits = {part: each for name in names for part, each in causal_parts(target, name).items()}
    kept = {name: each for name, each in spec.signals.items() if signals[name].sources <= _known(target)}
    withheld = {name: each for name, each in spec.inputs.items() if not each.to_model and not each.to_plant}
    update = {
        "plant": None,
        "model": spec.model.model_copy(update={"per_frame": True, "isolate": False}),
        "signals": {name: _of_output(each, signals[name], policy.action) for name, each in kept.items()},
        "limits": limits,
        "search": SearchSpec(methods=["generate"]),
    }

    def of_length(steps: int) -> Target:
        inputs = policy.step_spec.inputs | withheld | {policy.observation: _observations(target, loop, steps)}
        return loading.build(spec.model_copy(update=update | {"inputs": inputs}), target.folder, None, target.live)

    alone = of_length(steps := spec.plant.steps)
    if (shape := alone.runner.fingerprint[policy.action].shape[2:]) != loop.spaces.action_shape:
        raise InputError(
            f"model: its output has the shape {list(shape)}, and the action {list(loop.spaces.action_shape)}. "
            "Export it with the action's shape."
        )
    # The limiter holds for any length, and its checks are quicker on sequences just longer than its windows.
    timed = [node for limit in alone.limits.stated if limit.tree for node in limit.tree.walk() if node.frame]
    enough = steps - min((node.shape[0] for node in timed), default=0) + _SPARE_STEPS
    return of_length(enough) if enough < steps else alone


def _known(target: Target) -> set[str]:
    return {ACTION, *(name for name, each in target.spec.inputs.items() if not each.to_plant)}


def _loop_of(target: Target) -> ClosedLoop:
    loop = target.runner.model
    if not isinstance(loop, ClosedLoop):
        loop = open_here(target.spec, target.folder)
        loop.run({name: array[:1] for name, array in target.runner.probes.items()})
    assert isinstance(loop, ClosedLoop)
    return loop


def _observations(target: Target, loop: ClosedLoop, steps: int) -> InputSpec:
    """The range is only for checks. A proof counts only if it holds whatever the policy gives."""
    seen = target.runner.fingerprint.get(SENSED, np.ones(1))
    reach = float(np.clip(abs(seen[np.isfinite(seen)]).max(initial=0), 1e-30, 1e4))
    step = loop.policy.step_spec.inputs[loop.policy.observation]
    if len(step.shape) >= len(_LAYOUTS):
        raise InputError("plant: its observation has over three axes, which a limiter can't take. Flatten it.")
    update = {"shape": [steps, *step.shape], "layout": _LAYOUTS[len(step.shape)]}
    return step.model_copy(update=update | {"range": [-reach if seen.min() < 0 else 0, reach]})


def _of_output(signal: SignalSpec, node: Expression, output: str) -> SignalSpec:
    if not signal.source or ACTION not in node.sources:
        return signal
    update: dict[str, object] = {"source": output + signal.source.strip().removeprefix(ACTION)}
    if node.frame:
        update |= {"axes": ["time", *["electrode"] * (len(node.shape) - 1)], "rate": f"{1 / node.frame!r} Hz"}
    return signal.model_copy(update=update)


def causal_parts(target: Target, name: str) -> dict[str, LimitSpec]:
    """Return limits that together say what this one does: one for each side of an outermost `and`."""
    if (limit := target.spec.limits[name]).holds is None:
        return {name: limit}
    device = target.limits.device
    names = {**(device.columns if device else {}), **target.limits.signals}
    text = units.plain_symbols(limit.holds)
    parts = [text] if len(list(_outermost(text, r"\bor\b"))) > 1 else _outermost(text, r"\band\b")
    rewritten = [_by_windows(part, names, LimitFunctions(device).functions) for part in parts]
    labels = [f"{name}, part {number + 1}" for number in range(len(rewritten))] if rewritten[1:] else [name]
    return {label: limit.model_copy(update={"holds": part}) for label, part in zip(labels, rewritten, strict=True)}


def _by_windows(text: str, names: Mapping[str, Expression], functions: parser.Functions) -> str:
    """Say the same of an episode with comparisons at each step and sums over windows, which a limiter can keep."""
    if not (call := _CALL.match(text)) or call[1] not in (
        "always",
        "eventually",
        "longest",
        "max",
        "sum",
        "count",
        "all",
    ):
        return text
    inside, rest = _bracketed(text, call.end())
    first, *others = _outermost(inside, ",")
    whole, inner = parser.parse(text, names, functions), parser.parse(first, names, functions)
    if not inner.frame:
        return text
    is_over_time, is_ceiling = len(inner.shape) == 1 and not others, bool(re.match(r"\s*<=?[^<>=]*$", rest))
    match call[1]:
        case "always" | "all" if not rest.strip():
            return _by_windows(first, names, functions)
        case "eventually" if others and not rest.strip():
            return _at_most(f"not ({first})", whole.args[0].detail.frames - 1, inner.frame)
        case "longest" if is_ceiling and not whole.args[1].sources and not whole.args[1].shape:
            steps = np.arange(inner.shape[0] + 1) * inner.frame
            allowed = Evaluation({}).supposing(whole.args[0], steps.reshape(-1, *[1] * len(whole.shape))).value(whole)
            return _at_most(first, int(allowed.reshape(len(steps), -1)[:, 0].sum()) - 1, inner.frame)
        case "max" if is_over_time and is_ceiling:
            return f"({first}){rest}"
        case "sum" | "count" if is_over_time and is_ceiling:
            return f"window_sum({first}, {inner.shape[0] * inner.frame!r} s){rest}"
    return text


def _at_most(condition: str, steps: int, seconds: float) -> str:
    """The condition holds for at most this many steps in a row."""
    return f"window_sum({condition}, {(steps + 1) * seconds!r} s) <= {steps}" if steps > 0 else f"not ({condition})"


def _depths(text: str) -> np.ndarray:
    return np.cumsum([(each in "([") - (each in ")]") for each in text])


def _bracketed(text: str, start: int) -> tuple[str, str]:
    """Split at the bracket that closes the one before `start`."""
    end = start + int((_depths(text[start:]) < 0).argmax())
    return text[start:end], text[end + 1 :]


def _outermost(text: str, separator: str) -> Iterator[str]:
    """Split at each separator that no bracket encloses."""
    depths, start = _depths(text), 0
    for found in (found for found in re.finditer(separator, text) if not depths[found.start()]):
        yield text[start : found.start()]
        start = found.end()
    yield text[start:]
