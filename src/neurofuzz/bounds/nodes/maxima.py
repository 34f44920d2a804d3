"""Max, argmax and softmax, each over consecutive groups of elements."""

from collections.abc import Sequence

import numpy as np

from neurofuzz.bounds.nodes.base import BoundNode, Interval, Nonlinear, Relaxation, nan_where
from neurofuzz.bounds.precision import OWN_ERROR, Precision, loosened


class _RowWise(Nonlinear):
    """A node that treats each group of `length` consecutive elements on its own."""

    follows_one = False

    def __init__(self, operand: BoundNode, length: int) -> None:
        super().__init__(operand.size // length, operand)
        self.length = length

    def _runs(self, x: Interval) -> tuple[np.ndarray, np.ndarray]:
        return x.low.reshape(len(x.low), -1, self.length), x.high.reshape(len(x.low), -1, self.length)

    def _contenders(self, x: Interval) -> np.ndarray:
        """Those that may be the largest of their run."""
        low, high = self._runs(x)
        return np.asarray(high >= low.max(2, keepdims=True))

    def worth_tightening(self, *operands: Interval) -> Sequence[np.ndarray]:
        contenders = self._contenders(operands[0])
        return [(contenders & (contenders.sum(2, keepdims=True) > 1)).reshape(len(contenders), -1)]


class Max(_RowWise):
    """The largest element of each group."""

    def interval(self, *operands: Interval) -> Interval:
        low, high = self._runs(operands[0])
        return Interval(low.max(2), high.max(2))

    def relaxation(self, own: Interval, *operands: Interval) -> Relaxation:
        """Follow the likeliest maximum, plus what others may exceed it by; or a constant upper bound, if lower."""
        low, high = self._runs(operands[0])
        leader = np.arange(self.length) == (low + high).argmax(2)[..., None]
        leader_low, leader_high = (np.where(leader, end, 0).sum(2) for end in (low, high))
        overtaken = np.maximum(np.where(leader, -np.inf, high).max(2) - leader_low, 0)
        is_flat = (leader_low + leader_high) / 2 + overtaken > own.high
        error = OWN_ERROR * (own.magnitude + abs(leader_low))
        under, over = ((each * 1.0).reshape(len(low), -1) for each in (leader, leader & ~is_flat[..., None]))
        return Relaxation(-error, np.where(is_flat, own.high, overtaken) + error, [under], [over])


class ArgMax(_RowWise):
    """The index of the largest element of each group."""

    def interval(self, *operands: Interval) -> Interval:
        contenders = self._contenders(operands[0])
        first, last = contenders.argmax(2), self.length - 1 - contenders[..., ::-1].argmax(2)
        return nan_where(np.asarray(~contenders.any(2)), first * 1.0, last * 1.0)


class Softmax(_RowWise):
    """The softmax of each group or, with `in_logs`, its logarithm."""

    def __init__(self, operand: BoundNode, length: int, precision: Precision, in_logs: bool) -> None:
        super().__init__(operand, length)
        self.size, self.precision, self.in_logs = operand.size, precision, in_logs

    @property
    def cost(self) -> float:
        return 8 * super().cost

    def worth_tightening(self, *operands: Interval) -> Sequence[np.ndarray]:
        return [operands[0].low < operands[0].high]

    def interval(self, *operands: Interval) -> Interval:
        (low, high), precision = self._runs(operands[0]), self.precision
        unit, size = max(precision.unit, 2.0**-24), np.maximum(-low, high).max(2, keepdims=True)
        # Kernels subtract the largest first, which rounds by the size of the operands.
        error = unit * (128 + 2 * self.length + 16 * size)
        low, high = -np.logaddexp(0, _others(high) - low) - error, -np.logaddexp(0, _others(low) - high) + error
        if self.in_logs:
            low, high = loosened(low, np.minimum(high, 32 * unit), 4 * unit)
        else:
            low, high = np.exp(low) - 4 * precision.tiny, np.exp(high) + 4 * precision.tiny
            low, high = np.maximum(low, 0), np.minimum(high, 1 + 4 * unit)
        may_overflow = np.broadcast_to(~(size < precision.largest / 2), low.shape)
        return nan_where(*(each.reshape(len(low), -1) for each in (may_overflow, *precision.outward(low, high))))


def _others(values: np.ndarray) -> np.ndarray:
    """For each value of a run, the logarithm of the sum of the exponentials of the rest."""
    padded = np.pad(values, ((0, 0), (0, 0), (1, 1)), constant_values=-np.inf)
    before, after = np.logaddexp.accumulate(padded, 2), np.logaddexp.accumulate(padded[..., ::-1], 2)[..., ::-1]
    return np.asarray(np.logaddexp(before[..., :-2], after[..., 2:]))
