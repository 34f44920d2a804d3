"""Pools, over windows and over whole images."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from neurofuzz.graph.node import Node
from neurofuzz.graph.operators.registry import Ints, Kernel, operator, plain
from neurofuzz.graph.operators.windows import Window, pad_axes

_MAX_POOLS: dict[int, Kernel] = {1: F.max_pool1d, 2: F.max_pool2d, 3: F.max_pool3d}
_MEAN_POOLS: dict[int, Kernel] = {1: F.avg_pool1d, 2: F.avg_pool2d, 3: F.avg_pool3d}


def _spatial_axes(x: Tensor) -> tuple[int, ...]:
    return tuple(range(2, x.ndim))


plain("GlobalAveragePool", lambda x: torch.mean(x, _spatial_axes(x), keepdim=True))
plain("GlobalMaxPool", lambda x: torch.amax(x, _spatial_axes(x), keepdim=True))


@operator("MaxPool")
def max_pool(
    node: Node,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = (),
    pads: Ints = (),
    storage_order: int = 0,
    strides: Ints = (),
) -> Kernel:
    Window.check(node)
    wants_indices = len(node.outputs) > 1
    node.require(not (wants_indices and storage_order), "storage_order=1")
    window = Window.of(kernel_shape, strides, dilations, pads, auto_pad)
    pool = _MAX_POOLS[len(kernel_shape)]

    def padded(x: Tensor, value: float) -> Tensor:
        pairs = window.pads(x.shape[2:])
        overhang = window.overhang(x.shape[2:], pairs) if ceil_mode else []
        return pad_axes(pad_axes(x, pairs, value), overhang, value)

    def run(x: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        lowest = -math.inf if x.is_floating_point() else torch.iinfo(x.dtype).min
        arguments = (padded(x, lowest), kernel_shape, window.strides, 0, window.dilations)
        if not wants_indices:
            return pool(*arguments)
        largest, in_plane = pool(*arguments, return_indices=True)
        positions = padded(torch.arange(x.numel(), device=x.device).reshape(x.shape), 0)
        return largest, positions.flatten(2).gather(2, in_plane.flatten(2)).reshape(largest.shape)

    return run


def _window_means(x: Tensor, window: Window, overhang: Sequence[tuple[int, int]]) -> Tensor:
    x = pad_axes(x, overhang)
    if all(dilation == 1 for dilation in window.dilations):
        return _MEAN_POOLS[len(window.kernel)](x, window.kernel, window.strides)
    for axis, (span, stride, dilation) in enumerate(zip(window.spans, window.strides, window.dilations, strict=True)):
        x = x.unfold(2 + axis, span, stride)[..., ::dilation].mean(-1)
    return x


@operator("AveragePool")
def average_pool(
    node: Node,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Kernel:
    Window.check(node)
    window = Window.of(kernel_shape, strides, dilations, pads, auto_pad)

    def run(x: Tensor) -> Tensor:
        pairs = window.pads(x.shape[2:])
        overhang = window.overhang(x.shape[2:], pairs) if ceil_mode else []
        means = _window_means(pad_axes(x, pairs), window, overhang)
        if not any(map(any, (*pairs, *overhang))):
            return means
        counted = pad_axes(x.new_ones(1, 1, *x.shape[2:]), pairs, count_include_pad)
        return means / _window_means(counted, window, overhang)

    return run


@operator("LpPool")
def lp_pool(
    node: Node,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = (),
    p: int = 2,
    pads: Ints = (),
    strides: Ints = (),
) -> Kernel:
    Window.check(node)
    window = Window.of(kernel_shape, strides, dilations, pads, auto_pad)

    def run(x: Tensor) -> Tensor:
        pairs = window.pads(x.shape[2:])
        overhang = window.overhang(x.shape[2:], pairs) if ceil_mode else []
        means = _window_means(pad_axes(torch.abs(x) ** p, pairs), window, overhang)
        return (means * math.prod(kernel_shape)) ** (1 / p)

    return run
