"""The base classes of the bound graph. Every array here has the input boxes on axis 0."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

_numbers = itertools.count()


@dataclass(frozen=True)
class Interval:
    """Lower and upper bounds, (boxes, size). A NaN end allows any value, NaN too. An infinite end may be reached."""

    low: np.ndarray
    high: np.ndarray
    error: np.ndarray | None = None  # of a linear node: how far it may round from its exact value

    @cached_property
    def magnitude(self) -> np.ndarray:
        return np.asarray(np.maximum(-self.low, self.high))

    @property
    def is_undefined(self) -> np.ndarray:
        return np.asarray(np.isnan(self.magnitude))

    def holds(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(self.is_undefined | (self.low <= values) & (values <= self.high))


@dataclass(frozen=True)
class Relaxation:
    """Element by element, a node lies between sum(under * operands) + low and sum(over * operands) + high.

    An operand without slopes is not followed. An operand that is k times as long has k slopes an element.
    """

    low: np.ndarray
    high: np.ndarray
    under: Sequence[np.ndarray] = ()
    over: Sequence[np.ndarray] = ()


class BoundNode(ABC):
    """One operation of the bound graph, whose value is a flat vector of `size` elements."""

    follows_one = True  # each element depends on a single element of an operand

    def __init__(self, size: int, *operands: "BoundNode") -> None:
        self.size, self.operands, self.number = size, operands, next(_numbers)
        self.blocks = size  # each of so many equal parts follows from the same part of each operand

    @property
    def cost(self) -> float:
        """Of passing one row through it, roughly in nanoseconds. It budgets work without a clock."""
        return 4.0 * max([self.size, *(operand.size for operand in self.operands)])

    @abstractmethod
    def interval(self, *operands: Interval) -> Interval: ...


class Linear(BoundNode):
    """A node that is linear in its operands, apart from an offset and the rounding `error` of its interval."""

    offset: np.ndarray | None = None

    @abstractmethod
    def transposed(self, weights: np.ndarray) -> Sequence[np.ndarray]:
        """Weights on this node, (rows, size), as weights on each operand."""


class Nonlinear(BoundNode):
    """A node that linear bounds pass through by a relaxation. The default one is its constant interval."""

    def relaxation(self, own: Interval, *operands: Interval) -> Relaxation:
        return Relaxation(own.low, own.high)

    def worth_tightening(self, *operands: Interval) -> Sequence[np.ndarray]:
        """For each operand, the elements on which a tighter interval would help."""
        return [operand.low < operand.high for operand in operands]


class InputNode(BoundNode):
    """The input variables, whose interval is the box itself."""

    def interval(self, *operands: Interval) -> Interval:
        raise AssertionError("a propagation is given the source's interval")


class Constant(Nonlinear):
    """A constant, give or take `spread` if a runtime computes it with its own rounding."""

    def __init__(self, value: np.ndarray, spread: np.ndarray | float = 0.0) -> None:
        super().__init__(value.size)
        flat, spread = value.astype(np.float64).reshape(1, -1), np.reshape(spread, (1, -1))
        self._interval = Interval(flat - spread, flat + spread)

    def interval(self, *operands: Interval) -> Interval:
        return self._interval


def ancestry(*ends: BoundNode) -> list[BoundNode]:
    """These nodes and all that they depend on, in topological order."""
    seen, waiting = set(ends), list(ends)
    while waiting:
        fresh = set(waiting.pop().operands) - seen
        seen |= fresh
        waiting += fresh
    return sorted(seen, key=lambda node: node.number)


def nan_where(is_undefined: np.ndarray, low: np.ndarray, high: np.ndarray, error: np.ndarray | None = None) -> Interval:
    """An interval that is NaN, and so unknown, wherever `is_undefined`."""
    if not is_undefined.any():
        return Interval(low, high, error)
    return Interval(np.where(is_undefined, np.nan, low), np.where(is_undefined, np.nan, high), error)
