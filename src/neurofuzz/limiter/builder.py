"""Writes ONNX nodes. Every tensor is (batch, n), or (batch, n, k) on its way into a reduction.

onnxruntime's Where loses the sign of a zero in its first branch, so what must pass unchanged goes in the second.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from neurofuzz.graph.builder import GraphBuilder, element_type
from neurofuzz.limits.elements import NOTHING

OPSET = 13
_REDUCE = {"sum": "ReduceSum", "max": "ReduceMax", "min": "ReduceMin"}
_NEUTRAL = {"sum": 0.0, "max": -np.inf, "min": np.inf}


@dataclass(frozen=True)
class Wire:
    """A value of the graph, with its width."""

    name: str
    size: int  # n


# A constant is (n,), and either kind broadcasts where n is 1.
Value = Wire | np.ndarray


class RowBuilder(GraphBuilder):
    """A graph builder for rows of numbers, which keeps track of each value's width."""

    def __init__(self, prefix: str, opset: int) -> None:
        super().__init__(opset, prefix, np.float64)
        self._reshaped: dict[str, str] = {}  # the value that each Reshape was made from
        self._shapes: dict[str, tuple[int, ...]] = {}  # where they are known, without the batch axis

    def node(self, op: str, *inputs: Any, size: int | None = None, **attributes: Any) -> Wire:
        sizes = [each.size for each in inputs if isinstance(each, Wire | np.ndarray)]
        return Wire(self.op(op, *inputs, **attributes), size or max(sizes))

    def cast(self, value: Value, dtype: Any) -> Wire:
        return self.node("Cast", value, to=element_type(dtype))

    def negated(self, truth: Wire) -> Wire:
        """Not by Not, which onnxruntime would fold into a Where by swapping its branches."""
        return self.node("Xor", truth, True)

    def times(self, left: Value, right: Value) -> Value:
        for one, other in ((left, right), (right, left)):
            if isinstance(one, np.ndarray) and (one == 1).all() and one.size <= other.size:
                return other
        if isinstance(right, np.ndarray) and right.size == 1 and abs(right[0] - 1) < 1e-7:
            # onnxruntime drops a single factor that would be 1 as a float32.
            right = np.repeat(right, left.size)
        return self.node("Mul", left, right)

    def reshape(self, value: Wire, *shape: int) -> Wire:
        source = self._reshaped.get(value.name, value.name)
        if self._shapes.get(source) == shape:
            return Wire(source, shape[0] if shape else 1)
        name = self.op("Reshape", source, np.array([-1, *shape], np.int64))
        self._reshaped[name] = source
        return Wire(name, shape[0] if shape else 1)

    def joined(self, parts: Sequence[Wire]) -> Wire:
        return self.node("Concat", *parts, size=sum(part.size for part in parts), axis=1) if parts[1:] else parts[0]

    def split(self, value: Wire, sizes: list[int]) -> tuple[Wire, ...]:
        return tuple(map(Wire, self.multi_op("Split", len(sizes), value, split=sizes, axis=1), sizes))

    def pick(self, value: Wire, indices: np.ndarray, absent: Any = None) -> Wire:
        """`take`, of a wire. A slice or a transposition is many times quicker than a gather."""
        flat, step = indices.ravel(), int(indices.flat[1] - indices.flat[0]) if indices.size > 1 else 1
        if np.array_equal(indices, np.arange(value.size)):
            return value
        if step > 0 and flat[0] != NOTHING and (np.diff(flat) == step).all():
            if len(flat) < value.size:
                ends = ([int(flat[0])], [int(flat[-1]) + 1], [1], [step])
                value = self.node("Slice", value, *map(np.array, ends), size=len(flat))
            return value if indices.ndim == 1 else self.reshape(value, *indices.shape)
        is_whole = step > 1 and len(flat) == value.size and value.size % step == 0
        if is_whole and np.array_equal(flat, np.arange(value.size).reshape(-1, step).T.ravel()):
            turned = self.node("Transpose", self.reshape(value, value.size // step, step), perm=(0, 2, 1))
            self._shapes[turned.name] = step, value.size // step
            return self.reshape(turned, *indices.shape)
        taken = self.node("Gather", value, indices.clip(0).astype(np.int64), size=len(indices), axis=1)
        if not (indices == NOTHING).any():
            return taken
        if isinstance(absent, bool):
            op, mask = ("Or", indices == NOTHING) if absent else ("And", indices != NOTHING)
            return self.node(op, taken, mask, size=len(indices))
        return self.node("Where", indices == NOTHING, absent, taken, size=len(indices))

    def take(self, value: Value, indices: np.ndarray, absent: Any = None) -> Value:
        """`indices` is (n,) or (n, k). Where one is NOTHING, the result is `absent`."""
        if isinstance(value, np.ndarray):
            return np.where(indices == NOTHING, absent or 0, value[indices]).astype(value.dtype)
        return self.pick(value, indices, absent)

    def combine(self, op: str, value: Wire, members: np.ndarray, absent: float | None = None) -> Wire:
        """The sum, max or min of each row of `members`, which is (n, k)."""
        absent = _NEUTRAL[op] if absent is None else absent
        if members.shape[1] == 1:
            return self.pick(value, members[:, 0], absent)
        is_whole = len(members) == 1
        taken = self.take(value, members[0] if is_whole else members, absent)
        axes = [1 if is_whole else 2]
        return self.node(_REDUCE[op], taken, size=len(members), axes=axes, keepdims=int(is_whole))

    def any(self, truth: Wire, members: np.ndarray) -> Wire:
        if members.shape[1] == 1:
            return self.pick(truth, members[:, 0], False)
        return self.node("Greater", self.combine("sum", self.cast(truth, np.float64), members), 0.0)

    def either(self, truths: Sequence[Wire]) -> Wire:
        return reduce(lambda a, b: self.node("Or", a, b), truths)

    def anywhere(self, truths: Sequence[Wire]) -> Wire:
        """(batch, 1): whether any element of any of these is true."""
        return self.either([self.any(each, np.arange(each.size)[None]) for each in truths])

    def largest(self, value: Value, count: int) -> Wire:
        """The places of the `count` largest along the last axis. Of equals, the first wins."""
        names = self.multi_op("TopK", 2, value, K=[count], axis=-1, sorted=0)
        return Wire(names[1], value.size)


def compact(array: np.ndarray) -> np.ndarray:
    """One number where all are the same, which broadcasts, and is quicker to run."""
    flat = np.asarray(array).ravel()
    return flat[:1] if (flat == flat[0]).all() else flat
