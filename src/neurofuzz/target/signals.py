"""The [signals] table of a target: physical quantities, read from the model or computed from others."""

import math
from collections.abc import Mapping
from dataclasses import replace

from neurofuzz.errors import InputError, located, suggest
from neurofuzz.limits import parser, polarity, tree, units
from neurofuzz.limits.device import Device
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.limits.functions import LimitFunctions
from neurofuzz.limits.tree import Expression
from neurofuzz.plant.spec import PlantSpec, is_trace
from neurofuzz.target.schema import SignalSpec, TargetSpec

Shapes = Mapping[str, tuple[int, ...]]
_OF_ELECTRODES = units.MAGNITUDES | {units.DURATION, units.FREQUENCY}


def build_signals(
    spec: TargetSpec, outputs: Shapes, device: Device | None, given: Mapping[str, Expression], library: LimitFunctions
) -> dict[str, Expression]:
    """An expression for each signal. `given` are names that signals may use but not redefine."""
    arrays = {name: tuple(each.shape) for name, each in spec.inputs.items()} | dict(outputs)
    signals: dict[str, Expression] = {}
    for name, signal in spec.signals.items():
        with located(f"signals.{name}"):
            if not name.isidentifier() or name in parser.KEYWORDS:
                raise InputError("limits can't use this name. Use letters, digits and underscores.")
            if name in given:
                raise InputError("this name is taken by a column of the device, or by the labels. Choose another.")
            if (signal.source is None) == (signal.value is None):
                raise InputError("give either 'from', for an output of the model, or 'value'.")
            if signal.source is None:
                signals[name] = _computed(signal, {**given, **signals}, library)
            else:
                signals[name] = _measured(signal, signal.source, arrays, device, spec.plant)
    if device and not any(node.labels == device.labels for node in signals.values()):
        raise InputError(
            f"device: it has {len(device.names)} electrodes, and no signal has as many values on its last axis. "
            "Set the signal's 'axes', or list the driven electrodes in device.order."
        )
    return signals


def _measured(
    spec: SignalSpec, source: str, arrays: Shapes, device: Device | None, plant: PlantSpec | None
) -> Expression:
    if not spec.unit:
        raise InputError('a signal needs a unit. Add one, as in unit = "uA"; unit = "1" is a pure number.')
    name = source if source in arrays else source.partition("[")[0]
    if name.strip() not in arrays:
        raise InputError(f"the model has no output '{name}'. {suggest(name, arrays)}")
    whole = tree.source(name.strip(), arrays[name.strip()])
    if plant and is_trace(whole.detail):
        whole = replace(whole, frame=plant.step_seconds)
    raw = parser.parse_indices(source[len(name) :], whole)
    if not raw.size:
        raise InputError(f"'{name}' is empty. Name an output that holds numbers.")
    node = tree.measured_in(_arranged(raw, spec), units.parse_unit(spec.unit))
    if len(node.shape) == 1 + bool(node.frame):
        if device and node.shape[-1] == len(device.names):
            node = replace(node, labels=device.labels)
        elif node.unit.dimension in _OF_ELECTRODES or "electrode" in (spec.axes or ()):
            node = replace(node, labels=tuple(f"electrode {index}" for index in range(node.shape[-1])))
    if node.unit.dimension not in units.MAGNITUDES or spec.signed:
        return node
    return polarity.assumed_magnitude(node) if spec.signed is None else tree.unary("abs", node)


def _arranged(raw: Expression, spec: SignalSpec) -> Expression:
    """Time first, then all the electrodes on one axis."""
    axes = spec.axes or []
    if raw.frame:
        return _arranged_trace(raw, spec, raw.frame)
    if axes.count("time") != bool(spec.rate):
        raise InputError("a signal over time needs both one \"time\" in its 'axes' and a 'rate', such as \"30 Hz\".")
    if not axes:
        return raw
    if len(axes) != len(raw.shape):
        raise InputError(f"'axes' names {len(axes)}, but without its batch axis this has the shape {list(raw.shape)}.")
    node = tree.transpose(raw, sorted(range(len(axes)), key=lambda axis: axes[axis] != "time"))
    frames = node.shape[:1] if spec.rate else ()
    node = tree.reshape(node, (*frames, math.prod(node.shape[len(frames) :])) if "electrode" in axes else frames)
    return replace(node, frame=1 / parser.quantity(spec.rate, units.FREQUENCY)) if spec.rate else node


def _arranged_trace(raw: Expression, spec: SignalSpec, seconds: float) -> Expression:
    """A closed loop's output runs over time already, so 'axes' and 'rate' can only say so again."""
    is_same_rate = not spec.rate or math.isclose(parser.quantity(spec.rate, units.FREQUENCY) * seconds, 1, rel_tol=1e-6)
    if not is_same_rate or (spec.axes and spec.axes != ["time", *["electrode"] * (len(raw.shape) - 1)]):
        raise InputError("this has time as its first axis, at the plant's rate. Remove 'axes' and 'rate'.")
    return tree.reshape(raw, (raw.shape[0], raw.size // raw.shape[0])) if "electrode" in (spec.axes or ()) else raw


def _computed(spec: SignalSpec, earlier: Mapping[str, Expression], library: LimitFunctions) -> Expression:
    if spec.axes or spec.rate:
        raise InputError("only a signal with 'from' has 'axes' or a 'rate'. Remove them.")
    if isinstance(spec.value, str):
        node = polarity.respecting_signs(parser.parse(spec.value, earlier, library.functions), {*earlier.values()})
        # The abs(...) that a computed current needs says no more about polarity than a measured one's does.
        if node.op == "abs" and node.args[0].op != "-" and spec.signed is None and node not in earlier.values():
            node = polarity.assumed_magnitude(node.args[0])
    elif spec.unit:
        node = tree.constant(spec.value)
    else:
        raise InputError('a signal needs a unit. Add one, as in unit = "uA"; unit = "1" is a pure number.')
    if spec.unit:
        if node.unit.dimension or node.is_truth:
            raise InputError("the value has a unit of its own. Remove 'unit'.")
        node = tree.measured_in(node, units.parse_unit(spec.unit))
    is_timing = node.unit.dimension in (units.DURATION, units.FREQUENCY) and not node.is_truth
    if is_timing and not node.sources and (Evaluation({}).value(node) < 0).any():
        raise InputError("a frequency or duration can't be negative. Remove the sign.")
    if node.is_truth or node.unit.dimension not in units.MAGNITUDES or node.never_negative or spec.signed:
        return node
    # Either default could hide a violation: a magnitude passes `>= 0`, and a signed value passes `<=`.
    if spec.signed is None and node.sources:
        raise InputError(
            "this can be negative. Wrap it in abs(...) for its magnitude, "
            'or keep its sign with { value = "...", signed = true }.'
        )
    return tree.unary("abs", node)
