"""Pools, over windows and over whole images."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from neurofuzz.graph.node import Node
from neurofuzz.graph.operators.registry import Kernel, operator, plain
from neurofuzz.graph.tensors import pad_axes
from neurofuzz.graph.window import Window

_MAX_POOLS: dict[int, Kernel] = {1: F.max_pool1d, 2: F.max_pool2d, 3: F.max_pool3d}
_MEAN_POOLS: dict[int, Callable[..., Tensor]] = {1: F.avg_pool1d, 2: F.avg_pool2d, 3: F.avg_pool3d}


def _spatial_axes(x: Tensor) -> tuple[int, ...]:
    return tuple(range(2, x.ndim))


plain("GlobalAveragePool", lambda x: torch.mean(x, _spatial_axes(x), keepdim=True))
plain("GlobalMaxPool", lambda x: torch.amax(x, _spatial_axes(x), keepdim=True))


def _window(node: Node) -> Window:
    node.require(node.attributes.get("kernel_shape"), "no attribute kernel_shape")
    return Window(node.attributes)


@operator("MaxPool", windowed=True)
def max_pool(node: Node, storage_order: int = 0) -> Kernel:
    window, wants_indices = _window(node), len(node.outputs) > 1
    node.require(not (wants_indices and storage_order), "storage_order=1")
    pool = _MAX_POOLS[len(window.kernel)]

    def padded(x: Tensor, value: float) -> Tensor:
        return pad_axes(pad_axes(x, window.pads(x.shape[2:]), value), window.overhang(x.shape[2:]), value)

    def run(x: Tensor) -> Any:
        lowest = -math.inf if x.is_floating_point() else torch.iinfo(x.dtype).min
        arguments = (padded(x, lowest), window.kernel, window.strides, 0, window.dilations)
        if not wants_indices:
            return pool(*arguments)
        largest, in_plane = pool(*arguments, return_indices=True)
        positions = padded(torch.arange(x.numel(), device=x.device).reshape(x.shape), 0)
        return largest, positions.flatten(2).gather(2, in_plane.flatten(2)).reshape(largest.shape)

    return run


def _window_means(x: Tensor, window: Window, padding: float = 0) -> Tensor:
    """The mean of each whole window, with `padding` in the pads and zero in the overhang."""
    x = pad_axes(pad_axes(x, window.pads(x.shape[2:]), padding), window.overhang(x.shape[2:]))
    if all(dilation == 1 for dilation in window.dilations):
        return _MEAN_POOLS[len(window.kernel)](x, window.kernel, window.strides)
    for axis, (span, stride, dilation) in enumerate(zip(window.spans, window.strides, window.dilations, strict=True)):
        x = x.unfold(2 + axis, span, stride)[..., ::dilation].mean(-1)
    return x


@operator("AveragePool", windowed=True)
def average_pool(node: Node, count_include_pad: int = 0) -> Kernel:
    window = _window(node)

    def run(x: Tensor) -> Tensor:
        means, sizes = _window_means(x, window), x.shape[2:]
        if not any(map(any, (*window.pads(sizes), *window.overhang(sizes)))):
            return means
        return means / _window_means(x.new_ones(1, 1, *sizes), window, count_include_pad)

    return run


@operator("LpPool", windowed=True)
def lp_pool(node: Node, p: int = 2) -> Kernel:
    window = _window(node)
    return lambda x: (_window_means(torch.abs(x) ** p, window) * math.prod(window.kernel)) ** (1 / p)
