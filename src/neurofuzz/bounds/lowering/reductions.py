"""Operations along axes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neurofuzz.bounds.lowering import arithmetic
from neurofuzz.bounds.lowering.arithmetic import number
from neurofuzz.bounds.lowering.tensor import Tensor, Value, moved, require_room
from neurofuzz.bounds.nodes import affine, binary, maxima
from neurofuzz.bounds.nodes.base import BoundNode
from neurofuzz.bounds.precision import Unbounded, precision_of

Axes = Sequence[int] | None


class _ReducedAxes:
    """A tensor with some axes moved last, so that each result has its operands side by side."""

    def __init__(self, x: Tensor, axes: Axes, keep: bool) -> None:
        if not x.ndim and axes:
            raise Unbounded("there is no sound rule for an axis of a scalar")
        self.axes = sorted({axis % x.ndim for axis in (range(x.ndim) if axes is None else axes)})
        self.last = list(range(-len(self.axes), 0))
        self.moved = x.moved(np.moveaxis, self.axes, self.last)
        self.length = math.prod(x.shape[axis] for axis in self.axes)
        self._shape = [1 if axis in self.axes else n for axis, n in enumerate(x.shape) if keep or axis not in self.axes]

    def result(self, node: BoundNode) -> Tensor:
        return Tensor.of(node, self._shape, self.moved.precision)


def total(x: Tensor, axes: Axes, keep: bool = False) -> Tensor:
    runs = _ReducedAxes(x, axes, keep)
    return runs.result(affine.Dense(runs.moved.flat, np.ones((runs.length, 1)), x.precision))


def mean(x: Tensor, axes: Axes, keep: bool = False) -> Tensor:
    if x.precision.is_whole:
        raise Unbounded("there is no sound rule for the mean of integers")
    runs = _ReducedAxes(x, axes, keep)
    result = arithmetic.divide(total(x, axes, keep), number(runs.length))
    if x.origin[0] == "power" and x.origin[1].origin[0] == "centred" and not x.precision.is_judge:
        # A runtime may fuse this variance, and compute it as the mean square less the squared mean.
        square = mean(
            arithmetic.power(x.origin[1].origin[1].broadcast(x.shape).reshape(*x.shape), number(2)), axes, keep
        )
        result = result.then(binary.ErrorMargin(result.flat, square.flat, 4 * (runs.length + 2) * x.precision.unit))
    return replace(result, origin=("mean", x))


def largest(x: Tensor, axes: Axes, keep: bool = False) -> Tensor:
    runs = _ReducedAxes(x, axes, keep)
    return runs.result(maxima.Max(runs.moved.flat, runs.length))


def smallest(x: Tensor, axes: Axes, keep: bool = False) -> Tensor:
    return arithmetic.exact_negative(largest(arithmetic.exact_negative(x), axes, keep), x)


def argmax(x: Tensor, axes: Axes, keep: bool = False) -> Tensor:
    runs = _ReducedAxes(x, axes, keep)
    place = runs.result(maxima.ArgMax(runs.moved.flat, runs.length))
    return replace(place, precision=precision_of(np.dtype(np.int64)))


def softmax(x: Tensor, axes: Axes, in_logs: bool = False) -> Tensor:
    runs = _ReducedAxes(x, axes, keep=True)
    result = runs.moved.then(maxima.Softmax(runs.moved.flat, runs.length, x.precision, in_logs))
    return result.moved(np.moveaxis, runs.last, runs.axes)


def matmul(a: Value, b: Value, scale: float = 1.0) -> Tensor:
    if scale != 1:
        # The sum may overflow before it is scaled.
        return arithmetic.multiply(matmul(a, b), number(scale), roundings=2)
    if a.ndim == 1:
        row = matmul(a.reshape(1, -1), b)
        return row.moved(np.squeeze, -2 if b.ndim > 1 else -1)
    if b.ndim == 1:
        return matmul(a, b.reshape(-1, 1)).moved(np.squeeze, -1)
    if isinstance(a, Tensor) and isinstance(b, np.ndarray) and b.ndim == 2:
        if not np.isfinite(b).all():
            raise Unbounded("a weight is NaN or infinite")
        node = affine.Dense(a.flat, b, a.precision)
        return Tensor.of(node, (*a.shape[:-1], b.shape[1]), a.precision)
    if isinstance(a, np.ndarray) and a.ndim == 2:
        flipped = matmul(transposed(b), a.T)
        return flipped.moved(np.swapaxes, -1, -2)
    left, right = a.reshape(*a.shape, 1), b.reshape(*b.shape[:-2], 1, *b.shape[-2:])
    require_room(np.broadcast_shapes(left.shape, right.shape))
    return total(arithmetic.multiply(left, right), [-2])


def transposed(value: Value) -> Value:
    return moved(value, np.swapaxes, -1, -2)
