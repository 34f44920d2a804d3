"""Nodes of several varying operands."""

import itertools
from collections.abc import Sequence

import numpy as np

from neurofuzz.bounds.nodes.base import BoundNode, Interval, Nonlinear, Relaxation, nan_where
from neurofuzz.bounds.precision import OWN_ERROR, Precision


class Multiply(Nonlinear):
    """The elementwise product of two varying operands."""

    def __init__(self, left: BoundNode, right: BoundNode, precision: Precision) -> None:
        super().__init__(left.size, left, right)
        self.precision = precision

    def interval(self, *operands: Interval) -> Interval:
        a, b = operands
        corners = np.stack([a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high])
        zero_by_infinity = [(x.low <= 0) & (x.high >= 0) & np.isinf(y.magnitude) for x, y in ((a, b), (b, a))]
        return nan_where(np.logical_or(*zero_by_infinity), *self.precision.outward(corners.min(0), corners.max(0)))

    def relaxation(self, own: Interval, *operands: Interval) -> Relaxation:
        """The tangent at the middle of the two intervals."""
        a, b = operands
        slopes = [(b.low + b.high) / 2, (a.low + a.high) / 2]
        level, radius = -slopes[0] * slopes[1], (a.high - a.low) * (b.high - b.low) / 4
        radius += (self.precision.unit + OWN_ERROR) * a.magnitude * b.magnitude + self.precision.tiny
        radius += OWN_ERROR * own.magnitude  # infinite where the product may overflow
        return Relaxation(level - radius, level + radius, slopes, slopes)


class Where(Nonlinear):
    """Selects by a condition of 1 or 0. With `propagates_nan`, as in a limit, a NaN in either branch gives NaN."""

    def __init__(self, if_true: BoundNode, if_false: BoundNode, condition: BoundNode, propagates_nan: bool) -> None:
        super().__init__(condition.size, if_true, if_false, condition)
        self.propagates_nan = propagates_nan

    def worth_tightening(self, *operands: Interval) -> Sequence[np.ndarray]:
        is_open = operands[2].low != operands[2].high
        return [is_open, is_open]

    def interval(self, *operands: Interval) -> Interval:
        a, b, condition = operands
        always, never = condition.low > 0, condition.high < 1
        low = np.where(always, a.low, np.where(never, b.low, np.minimum(a.low, b.low)))
        high = np.where(always, a.high, np.where(never, b.high, np.maximum(a.high, b.high)))
        return nan_where(self.propagates_nan & (a.is_undefined | b.is_undefined | condition.is_undefined), low, high)

    def relaxation(self, own: Interval, *operands: Interval) -> Relaxation:
        always, never = operands[2].low > 0, operands[2].high < 1
        slopes, error = [always * 1.0, never * 1.0], OWN_ERROR * own.magnitude
        low, high = (np.where(always | never, 0, end) for end in (own.low, own.high))
        return Relaxation(low - error, high + error, slopes, slopes)


class ErrorMargin(Nonlinear):
    """Its first operand, give or take a share of the second's magnitude: an allowance for rounding."""

    def __init__(self, operand: BoundNode, other: BoundNode, share: float) -> None:
        super().__init__(operand.size, operand, other)
        self.share = share

    def worth_tightening(self, *operands: Interval) -> Sequence[np.ndarray]:
        return []

    def interval(self, *operands: Interval) -> Interval:
        x, radius = operands[0], self.share * operands[1].magnitude
        return nan_where(~np.isfinite(radius), x.low - radius, x.high + radius)

    def relaxation(self, own: Interval, *operands: Interval) -> Relaxation:
        radius, slopes = self.share * operands[1].magnitude + OWN_ERROR * own.magnitude, [np.ones_like(own.low)]
        return Relaxation(-radius, radius, slopes, slopes)


class Interpolation(Nonlinear):
    """Its first operand, which is known to be (1 - share) * start + share * end, and so lies between the corners."""

    def __init__(self, mixed: BoundNode, start: BoundNode, end: BoundNode, share: BoundNode, precision: Precision):
        super().__init__(mixed.size, mixed, start, end, share)
        self.precision = precision

    def worth_tightening(self, *operands: Interval) -> Sequence[np.ndarray]:
        return []

    def interval(self, *operands: Interval) -> Interval:
        mixed, start, end, share = operands
        ends = [(x.low, x.high) for x in (start, end, share)]
        corners = np.stack([(1 - t) * a + t * b for a, b, t in itertools.product(*ends)])
        size = (1 + share.magnitude) * (start.magnitude + end.magnitude)
        error = (4 * self.precision.unit + OWN_ERROR) * size + 4 * self.precision.tiny * (1 + size)
        return Interval(np.maximum(mixed.low, corners.min(0) - error), np.minimum(mixed.high, corners.max(0) + error))

    def relaxation(self, own: Interval, *operands: Interval) -> Relaxation:
        error, slopes = OWN_ERROR * own.magnitude, [np.ones_like(own.low)]
        return Relaxation(-error, error, slopes, slopes)
