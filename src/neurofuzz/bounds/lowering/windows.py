"""Convolution and pooling, over any number of axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurofuzz.bounds.lowering import arithmetic, reductions
from neurofuzz.bounds.lowering.tensor import Tensor, Value, require_room
from neurofuzz.bounds.nodes.affine import Cast, ConstantScale, Convolution
from neurofuzz.bounds.nodes.base import Constant
from neurofuzz.bounds.nodes.indexing import Concat, Gather
from neurofuzz.bounds.precision import Unbounded


@dataclass(frozen=True)
class SlidingWindow:
    """A window with explicit padding, which gives the input indices that each output reads."""

    size: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    before: Sequence[int]
    after: Sequence[int]
    rounds_up: bool = False

    def patches(self, lengths: Sequence[int]) -> np.ndarray:
        """(taps, *positions): the place that each tap reads. Padding is the place after the last."""
        reads = []
        for axis, length in enumerate(lengths):
            stride, before = self.strides[axis], self.before[axis]
            room = length + before + self.after[axis] - self.dilations[axis] * (self.size[axis] - 1) - 1
            count = (-(-room // stride) if self.rounds_up else room // stride) + 1
            count -= self.rounds_up and (count - 1) * stride >= length + before
            reads.append(self._taps(axis) + np.arange(count) * stride - before)
        return _places(reads, lengths)

    def spread_patches(self, lengths: Sequence[int], extra: Sequence[int]) -> np.ndarray:
        """The same for a transposed convolution."""
        reads = []
        for axis, length in enumerate(lengths):
            stride, taps, before = self.strides[axis], self._taps(axis), self.before[axis]
            count = (length - 1) * stride + taps.max() + 1 + extra[axis] - before - self.after[axis]
            place, is_between = np.divmod(np.arange(count) + before - taps, stride)
            reads.append(np.where(is_between, -1, place))
        return _places(reads, lengths)

    def _taps(self, axis: int) -> np.ndarray:
        return np.arange(self.size[axis])[:, None] * self.dilations[axis]


def _places(reads: Sequence[np.ndarray], lengths: Sequence[int]) -> np.ndarray:
    require_room([each.size for each in reads])
    axes, place, is_inside = len(reads), np.zeros((), np.int64), np.ones((), bool)
    for axis, (read, length) in enumerate(zip(reads, lengths, strict=True)):
        along = np.expand_dims(read, [other for other in range(2 * axes) if other not in (axis, axes + axis)])
        place, is_inside = place * length + along, is_inside & (along >= 0) & (along < length)
    return np.where(is_inside, place, math.prod(lengths)).reshape(-1, *place.shape[axes:])


def convolve(x: Tensor, kernel: np.ndarray, bias: Value | None, groups: int, patches: np.ndarray) -> Tensor:
    """`kernel` is (outputs, channels of a group, *window)."""
    if not np.isfinite(kernel).all():
        raise Unbounded("a weight is NaN or infinite")
    shape = (x.shape[0], len(kernel), *patches.shape[1:])
    require_room(shape)
    grouped = kernel.reshape(groups, -1, kernel.shape[1], len(patches))
    node = Convolution(x.flat, grouped, patches.reshape(len(patches), -1), math.prod(x.shape[2:]), x.precision)
    result = Tensor.of(node, shape, x.precision)
    if isinstance(bias, np.ndarray):
        node.offset = np.broadcast_to(np.asarray(per_channel(bias, result)), shape).astype(np.float64).ravel()
    return arithmetic.add(result, per_channel(bias, result)) if isinstance(bias, Tensor) else result


def flipped(kernel: np.ndarray, groups: int) -> np.ndarray:
    """A transposed convolution's kernel, as `convolve` takes it."""
    swapped = kernel.reshape(groups, -1, *kernel.shape[1:]).swapaxes(1, 2)
    return swapped.reshape(-1, *swapped.shape[2:])


def per_channel(value: Value, like: Tensor) -> Value:
    return value.reshape(-1, *(1,) * (like.ndim - 2))


def max_pool(x: Tensor, window: SlidingWindow) -> Tensor:
    return reductions.largest(_pooled(x, window), [2])


def fusable_max_pool(x: Tensor, window: SlidingWindow) -> Tensor:
    """Some versions of onnxruntime merge a Pad of zeros into the pool, which then passes over those zeros."""
    taps = _pooled(x, window)
    largest, is_padding = reductions.largest(taps, [2]), _is_padding(taps)
    if not is_padding.any():
        return largest
    inner = np.take_along_axis(taps.index, is_padding.argmin(2)[:, :, None], 2)
    merged = reductions.largest(taps.moved(lambda index: np.where(is_padding, inner, index)), [2])
    either = largest.then(Constant(np.full(largest.shape, 0.5), 0.5))
    may_differ = arithmetic.minimum(arithmetic.greater(arithmetic.number(0), merged), either)
    return arithmetic.where(may_differ, merged, largest)


def _is_padding(x: Tensor) -> np.ndarray:
    """Which elements are a single constant that was joined on, also through steps that a runtime may drop."""
    node, index = x.node, x.index
    while isinstance(node, Gather | Cast | ConstantScale):
        node, index = node.operands[0], node.index[index] if isinstance(node, Gather) else index
    parts = node.operands if isinstance(node, Concat) else [node]
    flags = [np.full(part.size, isinstance(part, Constant) and part.size == 1) for part in parts]
    return np.asarray(np.concatenate(flags)[index])


def _pooled(x: Tensor, window: SlidingWindow) -> Tensor:
    """(batch, channels, taps, *positions)"""
    patches, padding = window.patches(x.shape[2:]), math.prod(x.shape[2:])
    if (patches.min(0) == padding).any():
        raise Unbounded("a pooling window holds only padding")
    filled = np.where(patches == padding, patches.min(0), patches)
    return x.reshape(*x.shape[:2], -1).moved(np.take, filled, 2)


def average_pool(x: Tensor, window: SlidingWindow, counts_padding: bool) -> Tensor:
    patches, channels = window.patches(x.shape[2:]), x.shape[1]
    if counts_padding and window.rounds_up:
        raise Unbounded("runtimes differ on a mean that counts padding and rounds its size up")
    count = np.asarray(len(patches) if counts_padding else (patches < math.prod(x.shape[2:])).sum(0))
    return arithmetic.divide(convolve(x, np.ones((channels, 1, len(patches))), None, channels, patches), count)
