"""Piecewise linear functions with one breakpoint, such as ReLU, under the triangle relaxation."""

from collections.abc import Sequence

import numpy as np

from neurofuzz.bounds.nodes.base import BoundNode, Interval, Nonlinear, Relaxation
from neurofuzz.bounds.precision import OWN_ERROR, Precision

Numbers = np.ndarray | float
# Either piece bounds the function on one side. The flat one of a ReLU carries no looseness on, so it is preferred.
_LEAN = 1.5


class PiecewiseLinear(Nonlinear):
    """A function through (at, at), with one slope to the left and another to the right."""

    def __init__(self, operand: BoundNode, at: Numbers, left: Numbers, right: Numbers) -> None:
        super().__init__(operand.size, operand)
        self.at, self.left, self.right = at, left, right

    def worth_tightening(self, *operands: Interval) -> Sequence[np.ndarray]:
        return [(operands[0].low < self.at) & (operands[0].high > self.at)]

    def relaxation(self, own: Interval, *operands: Interval) -> Relaxation:
        (x,), bend = operands, self.right - self.left
        before, after = np.maximum(self.at - x.low, 0), np.maximum(x.high - self.at, 0)
        width = before + after
        share = after / np.where(width == 0, 1, width)
        chord, tangent = self.left + bend * share, self.left + bend * (after > _LEAN * before)
        chord_level, tangent_level = self.at * (1 - chord) + bend * before * share, self.at * (1 - tangent)
        error = self.rounding_error(own) + OWN_ERROR * (x.magnitude * (1 + np.abs(self.left)) + own.magnitude)
        is_convex = np.asarray(bend) >= 0
        if is_convex.all():
            return Relaxation(tangent_level - error, chord_level + error, [tangent], [chord])
        return Relaxation(
            np.where(is_convex, tangent_level, chord_level) - error,
            np.where(is_convex, chord_level, tangent_level) + error,
            [np.where(is_convex, tangent, chord)],
            [np.where(is_convex, chord, tangent)],
        )

    def rounding_error(self, own: Interval) -> Numbers:
        return 0.0


class Clamp(PiecewiseLinear):
    """The maximum or minimum of a value and a constant, such as ReLU. It never rounds."""

    def __init__(self, operand: BoundNode, at: np.ndarray, is_floor: bool) -> None:
        super().__init__(operand, at.astype(np.float64).ravel(), float(not is_floor), float(is_floor))
        self._choose = np.maximum if is_floor else np.minimum

    def interval(self, *operands: Interval) -> Interval:
        return Interval(self._choose(operands[0].low, self.at), self._choose(operands[0].high, self.at))


class LeakyRelu(PiecewiseLinear):
    """Scales negative values by `slope`. With a slope of -1 it is the absolute value."""

    def __init__(self, operand: BoundNode, slope: np.ndarray, precision: Precision) -> None:
        super().__init__(operand, 0.0, slope.astype(np.float64).ravel(), 1.0)
        self.precision = precision

    def interval(self, *operands: Interval) -> Interval:
        (x,) = operands
        ends = [np.where(end < 0, end * self.left, end) for end in (x.low, x.high)]
        nearest_zero = np.clip(0, x.low, x.high)
        low = np.minimum(np.minimum(*ends), np.where(nearest_zero == 0, 0, np.inf))
        return Interval(*self.precision.outward(low, np.maximum(*ends)))

    def rounding_error(self, own: Interval) -> Numbers:
        return np.asarray(self.precision.unit * own.magnitude + self.precision.tiny)
