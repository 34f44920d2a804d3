"""Writes ONNX nodes. Every tensor is (batch, n), or (batch, n, k) on its way into a reduction.

onnxruntime's Where loses the sign of a zero in its first branch, so what must pass unchanged goes in the second.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neurofuzz.graph.builder import GraphBuilder, element_type

OPSET = 13
_REDUCE = {"sum": "ReduceSum", "max": "ReduceMax", "min": "ReduceMin"}
_NEUTRAL = {"sum": 0.0, "max": -np.inf, "min": np.inf}
NOTHING = -1  # in an array of indices, a place that holds none


@dataclass(frozen=True)
class Wire:
    """A value of the graph, with its width."""

    name: str
    size: int  # n


# A constant is (n,), and either kind broadcasts where n is 1.
Value = Wire | np.ndarray


class RowBuilder(GraphBuilder):
    """A graph builder for rows of doubles, which keeps track of each value's width."""

    def __init__(self, prefix: str, opset: int) -> None:
        super().__init__(opset, prefix, np.float64)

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
        return self.node("Mul", left, right)

    def reshape(self, value: Wire, *shape: int) -> Wire:
        return self.node("Reshape", value, np.array([-1, *shape], np.int64), size=shape[0])

    def take(self, value: Value, indices: np.ndarray, absent: Any = None) -> Value:
        """`indices` is (n,) or (n, k). Where one is NOTHING, the result is `absent`."""
        if isinstance(value, np.ndarray):
            return np.where(indices == NOTHING, absent or 0, value[indices]).astype(value.dtype)
        if np.array_equal(indices, np.arange(value.size)):
            return value
        if np.array_equal(indices.ravel(), np.arange(value.size)):
            return self.reshape(value, *indices.shape)
        taken = self.node("Gather", value, indices.clip(0).astype(np.int64), size=len(indices), axis=1)
        if not (indices == NOTHING).any():
            return taken
        if isinstance(absent, bool):
            op, mask = ("Or", indices == NOTHING) if absent else ("And", indices != NOTHING)
            return self.node(op, taken, mask, size=len(indices))
        return self.node("Where", indices == NOTHING, absent, taken, size=len(indices))

    def combine(self, op: str, value: Wire, members: np.ndarray, absent: float | None = None) -> Wire:
        """The sum, max or min of each row of `members`, which is (n, k)."""
        absent = _NEUTRAL[op] if absent is None else absent
        if members.shape[1] == 1:
            result = self.take(value, members[:, 0], absent)
            assert isinstance(result, Wire)
            return result
        is_whole = len(members) == 1
        taken = self.take(value, members[0] if is_whole else members, absent)
        axes = [1 if is_whole else 2]
        return self.node(_REDUCE[op], taken, size=len(members), axes=axes, keepdims=int(is_whole))

    def any(self, truth: Wire, members: np.ndarray) -> Wire:
        if members.shape[1] == 1:
            result = self.take(truth, members[:, 0], False)
            assert isinstance(result, Wire)
            return result
        return self.node("Greater", self.combine("sum", self.cast(truth, np.float64), members), 0.0)

    def largest(self, value: Value, count: int) -> Wire:
        """The places of the `count` largest along the last axis. Of equals, the first wins."""
        names = self.multi_op("TopK", 2, value, K=[count], axis=-1, sorted=0)
        return Wire(names[1], value.size)


def compact(array: np.ndarray) -> np.ndarray:
    """One number where all are the same, which broadcasts, and is quicker to run."""
    flat = np.asarray(array).ravel()
    return flat[:1] if (flat == flat[0]).all() else flat
