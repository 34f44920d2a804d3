"""Nodes that only move values."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from neurofuzz.bounds.nodes.base import BoundNode, Interval, Linear


class Gather(Linear):
    """The elements of its operand at fixed indices."""

    def __init__(self, operand: BoundNode, index: np.ndarray) -> None:
        super().__init__(index.size, operand)
        self.index = index.ravel()

    def interval(self, *operands: Interval) -> Interval:
        return Interval(operands[0].low.take(self.index, 1), operands[0].high.take(self.index, 1))

    def transposed(self, weights: np.ndarray) -> Sequence[np.ndarray]:
        order, taken, starts = self._groups
        result = np.zeros((len(weights), self.operands[0].size))
        if len(taken) == self.size:
            result[:, self.index] = weights
        else:
            result[:, taken] = np.add.reduceat(weights.take(order, 1), starts, 1)
        return [result]

    @cached_property
    def _groups(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        order = np.argsort(self.index, kind="stable")
        taken, starts = np.unique(self.index[order], return_index=True)
        return order, taken, starts


class Concat(Linear):
    """Its operands, one after the other."""

    def __init__(self, *operands: BoundNode) -> None:
        super().__init__(sum(operand.size for operand in operands), *operands)
        self.starts = np.cumsum([0, *(operand.size for operand in operands[:-1])])

    def interval(self, *operands: Interval) -> Interval:
        return Interval(np.hstack([each.low for each in operands]), np.hstack([each.high for each in operands]))

    def transposed(self, weights: np.ndarray) -> Sequence[np.ndarray]:
        return np.split(weights, self.starts[1:], 1)
