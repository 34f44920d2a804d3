"""A tensor that varies with the input. Moving its elements about only rewrites an index."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from neurofuzz.bounds.nodes.base import BoundNode, Constant
from neurofuzz.bounds.nodes.indexing import Concat, Gather
from neurofuzz.bounds.precision import Precision, Unbounded

MOST_ELEMENTS = 2**23


@dataclass(frozen=True, eq=False)
class Tensor:
    """A symbolic tensor: elements of a bound node, arranged in a shape."""

    node: BoundNode
    index: np.ndarray  # has the tensor's shape, and holds each element's place in the node
    precision: Precision
    origin: tuple[Any, ...] = ("",)  # a name and operands, where a later step depends on how this one came about

    @classmethod
    def of(cls, node: BoundNode, shape: Sequence[int], precision: Precision, *origin: Any) -> "Tensor":
        return cls(node, np.arange(node.size).reshape(shape), precision, origin or ("",))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape

    @property
    def ndim(self) -> int:
        return self.index.ndim

    @cached_property
    def flat(self) -> BoundNode:
        require_room(self.shape)
        node = self.node
        if isinstance(node, Concat) and self.index.max() < node.operands[0].size:
            node = node.operands[0]
        is_whole = self.index.size == node.size and (self.index.ravel() == np.arange(node.size)).all()
        return node if is_whole else Gather(node, self.index)

    def moved(self, move: Callable[..., Any], *arguments: Any) -> "Tensor":
        return Tensor(self.node, np.asarray(move(self.index, *arguments)), self.precision)

    def reshape(self, *shape: int) -> "Tensor":
        return self.moved(np.reshape, shape)

    def broadcast(self, shape: tuple[int, ...]) -> "Tensor":
        return self if shape == self.shape else self.moved(np.broadcast_to, shape)

    def then(self, node: BoundNode, *origin: Any) -> "Tensor":
        """A node with as many elements, in this shape."""
        return Tensor.of(node, self.shape, self.precision, *origin)


Value = Tensor | np.ndarray


def require_room(shape: Sequence[int]) -> None:
    if not 0 < math.prod(shape) <= MOST_ELEMENTS:
        raise Unbounded(f"a tensor of {math.prod(shape):,} elements is outside the limit of 1 to {MOST_ELEMENTS:,}")


def lifted(value: Value, precision: Precision) -> Tensor:
    """The value as a `Tensor`, even if it is a constant."""
    return value if isinstance(value, Tensor) else Tensor.of(Constant(value), value.shape, precision)


def constant(value: Value, what: str) -> np.ndarray:
    """The value as an array. Raises Unbounded, naming `what`, if it varies."""
    if isinstance(value, Tensor):
        raise Unbounded(f"{what} varies with the input")
    return value


def moved(value: Value, move: Callable[..., Any], *arguments: Any) -> Value:
    """Apply a NumPy function that only moves elements, to a tensor or to a constant."""
    return value.moved(move, *arguments) if isinstance(value, Tensor) else np.asarray(move(value, *arguments))


def rearranged(values: Sequence[Value], move: Callable[..., Sequence[np.ndarray]]) -> list[Tensor]:
    """The results of an operation that only copies elements. `move` does it to arrays of indices."""
    precision = next(value.precision for value in values if isinstance(value, Tensor))
    tensors = [lifted(value, precision) for value in values]
    nodes = list(dict.fromkeys(each.node for each in tensors))
    node = Concat(*nodes) if len(nodes) > 1 else nodes[0]
    starts = dict(zip(nodes, np.cumsum([0, *(each.size for each in nodes)]).tolist(), strict=False))
    moved = move(*(np.asarray(each.index + starts[each.node]) for each in tensors))
    return [Tensor(node, np.asarray(index).astype(np.int64), precision) for index in moved]


def stacked(values: Sequence[Value], axis: int) -> Tensor:
    return rearranged(values, lambda *parts: [np.stack(np.broadcast_arrays(*parts), axis)])[0]
