"""Nodes with discrete results: comparisons, rounding and tests for NaN."""

from collections.abc import Callable, Sequence

import numpy as np

from neurofuzz.bounds.nodes.base import BoundNode, Interval, Nonlinear, Relaxation, nan_where
from neurofuzz.bounds.precision import OWN_ERROR


class IsPositive(Nonlinear):
    """1 where its operand is positive, and otherwise 0. With `propagates_nan`, as in a limit, a NaN stays a NaN."""

    def __init__(self, operand: BoundNode, or_zero: bool, propagates_nan: bool) -> None:
        super().__init__(operand.size, operand)
        self._test, self.propagates_nan = np.greater_equal if or_zero else np.greater, propagates_nan

    def worth_tightening(self, *operands: Interval) -> Sequence[np.ndarray]:
        return [self._test(operands[0].high, 0) & ~self._test(operands[0].low, 0)]

    def interval(self, *operands: Interval) -> Interval:
        (x,) = operands
        low, high = self._test(x.low, 0) * 1.0, (self._test(x.high, 0) | x.is_undefined) * 1.0
        return nan_where(self.propagates_nan & x.is_undefined, low, high)


class Rounding(Nonlinear):
    """Rounds to whole numbers, by a function that never decreases and stays within 1 of its operand."""

    def __init__(self, operand: BoundNode, function: Callable[[np.ndarray], np.ndarray]) -> None:
        super().__init__(operand.size, operand)
        self.function = function
        self._down, self._up = {"floor": (1, 0), "ceil": (0, 1), "rint": (0.5, 0.5)}.get(function.__name__, (1, 1))

    def worth_tightening(self, *operands: Interval) -> Sequence[np.ndarray]:
        return [self.function(operands[0].low) < self.function(operands[0].high)]

    def interval(self, *operands: Interval) -> Interval:
        return Interval(self.function(operands[0].low), self.function(operands[0].high))

    def relaxation(self, own: Interval, *operands: Interval) -> Relaxation:
        is_wide, error = own.high - own.low > 1, OWN_ERROR * (own.magnitude + 1)
        low, high = np.where(is_wide, -self._down, own.low), np.where(is_wide, self._up, own.high)
        return Relaxation(low - error, high + error, [is_wide * 1.0], [is_wide * 1.0])


class IsNonFinite(Nonlinear):
    """1 for NaN or, if asked, for infinity too; otherwise 0."""

    def __init__(self, operand: BoundNode, or_infinite: bool) -> None:
        super().__init__(operand.size, operand)
        self.or_infinite = or_infinite

    def worth_tightening(self, *operands: Interval) -> Sequence[np.ndarray]:
        return []

    def interval(self, *operands: Interval) -> Interval:
        (x,) = operands
        may_be = ~np.isfinite(x.magnitude) if self.or_infinite else x.is_undefined
        return Interval(np.zeros(may_be.shape), may_be * 1.0)


class AssumeNotNan(Nonlinear):
    """Its operand, inside a branch that is taken only when that is not NaN."""

    def __init__(self, operand: BoundNode) -> None:
        super().__init__(operand.size, operand)

    def worth_tightening(self, *operands: Interval) -> Sequence[np.ndarray]:
        return []

    def interval(self, *operands: Interval) -> Interval:
        (x,) = operands
        return Interval(np.where(x.is_undefined, -np.inf, x.low), np.where(x.is_undefined, np.inf, x.high))

    def relaxation(self, own: Interval, *operands: Interval) -> Relaxation:
        error, slopes = OWN_ERROR * own.magnitude, [np.ones_like(own.low)]
        return Relaxation(-error, error, slopes, slopes)
