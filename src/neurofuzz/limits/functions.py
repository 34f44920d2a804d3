"""The functions of limits that know about devices, time and seeds. Each is put together from tree nodes."""

import math
from dataclasses import replace

import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.limits import parser, tree, units
from neurofuzz.limits.device import Device
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.limits.tree import Expression

SHANNON_LEAST_AREA = 3e-8  # m^2
# So that 50 Hz x 60 ms, which is 3.0000000000000004, holds three pulses.
_ROUNDING = 1e-9
_NAMES = (
    *("where", "seed", "shannon", "pulses", "peak_current", "group_sum", "neighbours", "sum_within"),
    *("window_sum", "window_mean", "change", "frame"),
    *("always", "eventually", "longest", "implies"),
)


class LimitFunctions:
    """The functions that a limit may call. Each method expands one into basic expressions."""

    def __init__(self, device: Device | None = None) -> None:
        self._device = device
        self.on_seeds: dict[str, Expression] = {}
        self.functions = {name: getattr(self, name) for name in _NAMES}

    def _expand(self, text: str, **names: Expression) -> Expression:
        return parser.parse(text, names, self.functions)

    def where(self, condition: Expression, if_true: Expression, if_false: Expression) -> Expression:
        return tree.where(condition, if_true, if_false)

    def seed(self, value: Expression) -> Expression:
        """What `value` was on the seed that this test descends from."""
        if any(name.startswith(tree.OF_SEED) for name in value.sources):
            raise InputError("seed(...) can't hold another seed(...) or the label.")
        name = f"{tree.OF_SEED}{len(self.on_seeds)}"
        self.on_seeds[name] = value
        return replace(value, op="source", args=(), detail=name)

    def shannon(self, charge: Expression, area: Expression) -> Expression:
        _require("shannon", charge=(charge, units.CHARGE), area=(area, units.AREA))
        require_area(area, least=SHANNON_LEAST_AREA, what="Shannon's rule")
        return self._expand("log10((q / 1 uC)^2 / (a / 1 cm^2))", q=charge, a=area)

    def pulses(self, frequency: Expression, window: Expression) -> Expression:
        """The most pulses that can begin within one window."""
        _require("pulses", frequency=(frequency, units.FREQUENCY), window=(window, units.DURATION))
        return self._expand(f"ceil(f * w * {1 - _ROUNDING!r})", f=frequency, w=window)

    def peak_current(self, amplitude: Expression, frequency: Expression, width: Expression) -> Expression:
        """The most current at one instant. Raster groups take turns only while their pulses keep to them."""
        _require("peak_current", frequency=(frequency, units.FREQUENCY), width=(width, units.DURATION))
        names = {"a": tree.unary("abs", amplitude), "f": frequency, "w": width}
        names["on"] = self._expand("f > 0 and a > 0", **names)
        if not self._device or not self._device.groups:
            return self._expand("sum(where(on, a, 0))", **names)
        groups, slot = len(set(self._device.groups)), self._device.slot
        names["top"] = self._expand("max(where(on, f, 0))", **names)
        # Without a slot of its own, the raster divides the shortest period among its groups.
        sweeps = f"1 / ({groups * slot!r} s)" if slot else "top"
        names["sweeps"] = self._expand(sweeps, **names)
        names["period"] = self._expand("sweeps / where(on, f, 1 Hz)", **names)
        in_step = "period == floor(period + 0.5) or (all(not on or f == top) and top <= sweeps)"
        names["in_turn"] = self._expand(f"w * sweeps * {groups} <= 1 and ({in_step})", **names)
        taking_turns, drifting = "where(on and in_turn, a, 0)", "where(on and not in_turn, a, 0)"
        return self._expand(f"max(group_sum({taking_turns})) + sum({drifting})", **names)

    def group_sum(self, value: Expression) -> Expression:
        groups = self._device_of(value, "group_sum").groups
        if not groups:
            raise InputError("'group_sum' needs a raster. Give each electrode a 'group'.")
        numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
        pairs = np.array([(electrode, numbers[group]) for electrode, group in enumerate(groups)])
        return tree.mix(_number(value), pairs, len(numbers), tuple(f"group {group}" for group in numbers))

    def neighbours(self, active: Expression, distance: Expression) -> Expression:
        """For each active electrode, how many others within the distance are active too."""
        is_on = tree.unary("indicator", active)
        pairs = self._within(active, distance, "neighbours")
        return tree.binary("*", is_on, tree.mix(is_on, pairs, is_on.shape[-1], is_on.labels))

    def sum_within(self, value: Expression, distance: Expression) -> Expression:
        others = self._within(value, distance, "sum_within")
        itself = np.arange(value.shape[-1])[:, None].repeat(2, 1)
        return tree.mix(_number(value), np.vstack([itself, others]), value.shape[-1], value.labels)

    def window_sum(self, value: Expression, window: Expression) -> Expression:
        """A frame that is only partly inside the window counts whole."""
        return tree.window(_number(value), math.ceil(_frames(value, window) * (1 - _ROUNDING)))

    def window_mean(self, value: Expression, window: Expression) -> Expression:
        frames = _frames(value, window)
        if not math.isclose(frames, round(frames), rel_tol=1e-6):
            raise InputError(f"the window is {frames:.4g} frames long. A mean needs a whole number of them.")
        return tree.binary("/", tree.window(_number(value), round(frames)), tree.constant(round(frames)))

    def change(self, value: Expression) -> Expression:
        """Up or down, from each frame to the next."""
        _frame_seconds(value)
        later, earlier = (tree.index(value, (frames,)) for frames in (slice(1, None), slice(-1)))
        return self._expand("abs(later - earlier)", later=later, earlier=earlier)

    def frame(self, value: Expression) -> Expression:
        return tree.constant(_frame_seconds(value) * 1e3, units.usual_unit(units.DURATION))

    def always(self, condition: Expression, duration: Expression | None = None) -> Expression:
        """Whether it holds at every frame or, at each frame, from there until the duration has passed."""
        _frame_seconds(condition)
        if duration is None:
            return tree.reduction("all", condition, 0)
        return tree.always(condition, _frames_ahead(condition, duration))

    def eventually(self, condition: Expression, duration: Expression | None = None) -> Expression:
        """Whether it holds at some frame or, at each frame, there or before the duration has passed."""
        _frame_seconds(condition)
        if duration is None:
            return tree.reduction("any", condition, 0)
        return tree.unary("not", tree.always(tree.unary("not", condition), _frames_ahead(condition, duration)))

    def longest(self, condition: Expression) -> Expression:
        _frame_seconds(condition)
        return tree.longest(condition)

    def implies(self, premise: Expression, conclusion: Expression) -> Expression:
        return tree.binary("or", tree.unary("not", premise), conclusion)

    def _device_of(self, value: Expression, function: str) -> Device:
        if self._device is None:
            raise InputError(f"'{function}' needs the electrodes. Describe them under [device].")
        if value.shape[-1:] != (len(self._device.names),) or (value.frame and len(value.shape) == 1):
            raise InputError(f"'{function}' needs one value for each of the {len(self._device.names)} electrodes.")
        return self._device

    def _within(self, value: Expression, distance: Expression, function: str) -> np.ndarray:
        """(pairs, 2): each electrode with each other one within the distance."""
        metres = parser.fixed_value(distance, units.LENGTH, "the distance") * (1 + 1e-6)
        pairs = self._device_of(value, function).pairs_within(metres)
        return np.vstack([pairs, pairs[:, ::-1]])


def require_area(area: Expression, what: str, least: float = 0.0, most: float = math.inf) -> None:
    """A rule outside the sizes that it was measured on would pass for the wrong reason."""
    if area.sources:
        raise InputError(f"{what} needs a fixed area.")
    areas = Evaluation({}).value(area).ravel()
    if len(outside := np.flatnonzero((areas < least * (1 - 1e-6)) | (areas > most * (1 + 1e-6)))):
        which = area.labels[outside[0]] if area.labels else "the electrode"
        side = f"below {least * 1e4:g}" if areas[outside[0]] < least else f"above {most * 1e4:g}"
        raise InputError(
            f"{what} is not valid {side} cm^2, and {which} has {areas[outside[0]] * 1e4:.3g} cm^2. "
            "Use a limit made for this size: see neurofuzz presets."
        )


def _require(function: str, **arguments: tuple[Expression, units.Dimension]) -> None:
    for name, (node, dimension) in arguments.items():
        if node.is_truth or node.unit.dimension != dimension:
            wanted = units.describe(units.usual_unit(dimension))
            raise InputError(f"the {name} of '{function}' must be {wanted}, not {units.describe(node.unit)}.")


def _number(value: Expression) -> Expression:
    return tree.unary("indicator", value) if value.is_truth else value


def _frame_seconds(value: Expression) -> float:
    if not value.frame:
        raise InputError("this needs a signal over time. Give the signal its 'axes' and 'rate'.")
    return value.frame


def _frames_ahead(condition: Expression, duration: Expression) -> int:
    """The frames from one instant to the end of the duration, both included."""
    seconds = _frame_seconds(condition)
    frames = 1 + math.floor(parser.fixed_value(duration, units.DURATION, "the duration") / seconds * (1 + _ROUNDING))
    if frames > condition.shape[0]:
        raise InputError(
            f"the duration is not shorter than the sequence's {condition.shape[0] * seconds:.4g} s, "
            "so it would never pass. Lengthen the sequence, or shorten the duration."
        )
    return frames


def _frames(value: Expression, window: Expression) -> float:
    frames = parser.fixed_value(window, units.DURATION, "the window") / _frame_seconds(value)
    if frames * (1 - _ROUNDING) > value.shape[0]:
        raise InputError(
            f"the window is longer than the sequence's {value.shape[0] * _frame_seconds(value):.4g} s, "
            "so it would never fill. Lengthen the sequence, or shorten the window."
        )
    return frames
