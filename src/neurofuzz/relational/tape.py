"""The end of a graph, from the cut to the outputs, as a list of steps.

Every element that is computed has an address, and a tensor is an array of addresses, so moving elements is no step.
"""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neurofuzz.bounds.precision import Unbounded
from neurofuzz.relational.formats import NumberFormat, format_of

TOO_MANY_STEPS = "the end of the graph has too many steps to follow"
_EXACT_INTEGERS = 2**53
# These round. PyTorch and onnxruntime compute them on float16 in more than one way.
_ARITHMETIC = ("sum", "mul", "div")
_OF_DOUBLES = ("log", "exp", "pow")


class NoRule(Exception):
    """No rule covers an operator as it is used, so the graph is cut there."""


@dataclass(frozen=True)
class Traced:
    """A tensor that varies with the input, as the address of each element."""

    addresses: np.ndarray
    dtype: np.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.addresses.shape

    def at(self, addresses: Any) -> "Traced":
        return Traced(np.asarray(addresses, np.int64), self.dtype)


Operand = Traced | np.ndarray


@dataclass(frozen=True, eq=False)
class TapeStep:
    """Element i has the address start + i, and its operands the addresses in row i of `operands`."""

    op: str
    start: int
    size: int
    dtype: np.dtype
    label: str  # the node that it came from or, for a leaf, the value's name
    operands: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.int64))
    values: np.ndarray = field(default_factory=lambda: np.zeros(0))  # of a constant

    @property
    def format(self) -> NumberFormat:
        found = format_of(self.dtype)
        assert found is not None
        return found


class Tape:
    """Methods broadcast their operands as NumPy does. They raise NoRule for a type or a size that is not covered."""

    def __init__(self, most_elements: int, most_operands: int) -> None:
        """A tensor of more elements has no rule. Past so many operands in all, it raises Unbounded."""
        self._operands_left = most_operands
        self.steps: list[TapeStep] = []
        self.named: dict[str, Traced] = {}  # the graph's values, in the order in which they are computed
        self.label, self.size = "", 0
        self._most, self._starts = most_elements, list[int]()
        self._start_array = np.zeros(0, np.int64)

    def step_at(self, address: int) -> TapeStep:
        return self.steps[bisect.bisect_right(self._starts, address) - 1]

    def numbers(self, addresses: np.ndarray) -> np.ndarray:
        """The number of the step that each address is in."""
        if len(self._start_array) < len(self._starts):
            self._start_array = np.array(self._starts)
        return np.searchsorted(self._start_array, addresses, "right") - 1

    def leaf(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> Traced:
        return self._add("leaf", shape, dtype, label=name)

    def traced(self, value: Operand) -> Traced:
        if isinstance(value, Traced):
            return value
        if value.dtype.kind in "iu" and value.size and abs(value.astype(np.float64)).max() >= _EXACT_INTEGERS:
            raise NoRule
        return self._add("constant", value.shape, value.dtype, values=value.astype(np.float64).ravel())

    def apply(self, op: str, *operands: Operand, dtype: Any = None) -> Traced:
        """Element by element. The result has the type of the last operand, unless `dtype` is given."""
        given = [self.traced(each) for each in operands]
        self._require_room(math.prod(np.broadcast_shapes(*(each.shape for each in given))))
        stacked = np.stack(np.broadcast_arrays(*(each.addresses for each in given)), -1)
        return self._computed(op, stacked, np.dtype(dtype or given[-1].dtype))

    def reduce(self, op: str, x: Operand, axes: Sequence[int], keeps_axes: bool, from_zero: bool = False) -> Traced:
        """With `from_zero`, +0 is one more operand."""
        x = self.traced(x)
        axes = sorted({axis % len(x.shape) for axis in axes})
        moved = np.moveaxis(x.addresses, axes, range(-len(axes), 0))
        rows = moved.reshape(*moved.shape[: moved.ndim - len(axes)], -1)
        if from_zero and rows.shape[-1] > 1:
            zero = self.traced(np.zeros((), x.dtype)).addresses
            rows = np.concatenate([rows, np.broadcast_to(zero, (*rows.shape[:-1], 1))], -1)
        result = self._computed(op, rows, x.dtype)
        return result.at(np.expand_dims(result.addresses, axes)) if keeps_axes else result

    def mean(self, x: Operand, axes: Sequence[int], keeps_axes: bool, from_zero: bool = False) -> Traced:
        total = self.reduce("sum", x, axes, keeps_axes, from_zero)
        return self.apply("div", total, np.array(math.prod(x.shape) // total.addresses.size, total.dtype))

    def subtract(self, a: Operand, b: Operand) -> Traced:
        return self.apply("sum", a, self.apply("neg", b))

    def cast(self, x: Operand, dtype: Any) -> Traced:
        return self.traced(x) if x.dtype == dtype else self.apply("cast", x, dtype=dtype)

    def clip(self, x: Operand, low: Operand | None, high: Operand | None) -> Traced:
        x = x if low is None else self.apply("max", x, low)
        return self.traced(x) if high is None else self.apply("min", x, high)

    def compare(self, op: str, a: Operand, b: Operand) -> Traced:
        """`op` is one of lt, le, gt, ge, eq and ne."""
        if op in ("eq", "ne"):
            equal = self.apply("and", self.compare("le", a, b), self.compare("ge", a, b))
            return equal if op == "eq" else self.apply("not", equal)
        return self.apply({"gt": "lt", "ge": "le"}.get(op, op), *((b, a) if op[0] == "g" else (a, b)), dtype=bool)

    def is_nan(self, x: Operand) -> Traced:
        x = self.traced(x)
        return self.apply("not", self.compare("le", x, x))

    def is_infinite(self, x: Operand, negative: bool = True, positive: bool = True) -> Traced:
        size = self.apply("abs", x) if negative and positive else self.apply("neg", x) if negative else x
        found = self.compare("ge", size, np.array(np.inf, x.dtype))
        return found if negative or positive else self.apply("and", found, np.array(False))

    def top(self, x: Operand, count: int, axis: int, is_descending: bool) -> tuple[Traced, Traced]:
        """The values and indices that TopK gives. Without `is_descending`, nothing is known of which they are."""
        row = self.reduce("row", x, [axis], True)
        places = np.arange(count) if is_descending else np.full(count, -1)
        indices = self.apply("rank", row, _along(places, axis, len(x.shape)), dtype=np.int64)
        return self.apply("pick", row, indices, dtype=x.dtype), indices

    def gather(self, x: Operand, indices: Traced, axis: int) -> Traced:
        _require_same_rows(x, indices, axis)
        return self.apply("pick", self.reduce("row", x, [axis], True), indices, dtype=x.dtype)

    def scatter(self, x: Operand, indices: Traced, updates: Operand, axis: int) -> Traced:
        _require_same_rows(x, indices, axis)
        if updates.shape != indices.shape:
            raise NoRule
        length = x.shape[axis]
        rows = (self.reduce("row", each, [axis], True) for each in (indices, updates))
        return self.apply("scatter", _along(np.arange(length), axis, len(x.shape)), np.array(length), *rows, x)

    def _computed(self, op: str, operands: np.ndarray, dtype: np.dtype) -> Traced:
        is_vague = (op in _ARITHMETIC and dtype in (np.float16, bool)) or (op == "div" and dtype.kind != "f")
        if is_vague or (op in _OF_DOUBLES and dtype != np.float64) or not operands.size:
            raise NoRule
        self._operands_left -= operands.size
        if self._operands_left < 0:
            raise Unbounded(TOO_MANY_STEPS)
        return self._add(op, operands.shape[:-1], dtype, operands=operands.reshape(-1, operands.shape[-1]))

    def _require_room(self, elements: int) -> None:
        if elements > self._most:
            raise NoRule

    def _add(self, op: str, shape: tuple[int, ...], dtype: np.dtype, label: str = "", **details: Any) -> Traced:
        size, start = math.prod(shape), self.size
        if format_of(dtype) is None or not size:
            raise NoRule
        if op != "leaf":
            self._require_room(size)
        self.steps.append(TapeStep(op, start, size, dtype, label or self.label, **details))
        self._starts.append(start)
        self.size += size
        return Traced(np.arange(start, self.size).reshape(shape), dtype)


def _along(values: np.ndarray, axis: int, ndim: int) -> np.ndarray:
    return values.reshape([-1 if each == axis % ndim else 1 for each in range(ndim)])


def _require_same_rows(x: Operand, indices: Traced, axis: int) -> None:
    if np.delete(x.shape, axis).tolist() != np.delete(indices.shape, axis).tolist():
        raise NoRule


def correspondence(first: Tape, ends: np.ndarray, second: Tape, others: np.ndarray) -> np.ndarray | None:
    """For each address of one tape, the address in the other that plays its part, or -1 if `ends` don't read it.

    None unless `others` are computed from their leaves just as `ends` are from theirs.
    """
    images = np.full(first.size, -1)
    values = [np.full(tape.size, np.inf) for tape in (first, second)]
    for tape, known in zip((first, second), values, strict=True):
        for step in (each for each in tape.steps if each.op == "constant"):
            known[step.start : step.start + step.size] = step.values
    is_constant, twin_is_constant = (
        np.repeat([each.op == "constant" for each in tape.steps], [each.size for each in tape.steps])
        for tape in (first, second)
    )

    def link(own: np.ndarray, other: np.ndarray) -> bool:
        fixed = is_constant[own]
        if (fixed != twin_is_constant[other]).any():
            return False
        if values[0][own[fixed]].tobytes() != values[1][other[fixed]].tobytes():
            return False
        own, other = own[~fixed], other[~fixed]
        images[own] = np.where(images[own] < 0, other, images[own])
        return bool((images[own] == other).all())

    if ends.shape != others.shape or not link(ends, others):
        return None
    for step in reversed(first.steps):
        reached = np.flatnonzero(images[step.start : step.start + step.size] >= 0)
        if not len(reached):
            continue
        found = images[step.start + reached]
        twin = second.step_at(int(found.min()))
        if (step.op, step.dtype) != (twin.op, twin.dtype) or found.max() >= twin.start + twin.size:
            return None
        if step.op == "leaf":
            if step.label != twin.label:
                return None
            continue
        own, other = step.operands[reached], twin.operands[found - twin.start]
        if own.shape != other.shape or not link(own.ravel(), other.ravel()):
            return None
    return images
