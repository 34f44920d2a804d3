"""Operators that rearrange, join, split and pad."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from neurofuzz.graph.node import Node
from neurofuzz.graph.operators.registry import Ints, Kernel, operator, plain
from neurofuzz.graph.tensors import pad_axes

plain("Expand", lambda x, shape: x.expand(np.broadcast_shapes(x.shape, tuple(shape))), lists=[1])
plain("Size", lambda x: torch.tensor(x.numel(), device=x.device))
plain("Tile", lambda x, repeats: x.repeat(repeats), lists=[1])


@operator("Shape")
def shape_of(node: Node, start: int = 0, end: int | None = None) -> Kernel:
    return lambda x: torch.tensor(x.shape[start:end], dtype=torch.int64, device=x.device)


@operator("Reshape", lists=[1])
def reshape(node: Node, allowzero: int = 0) -> Kernel:
    def run(x: Tensor, shape: Ints) -> Tensor:
        if not allowzero and 0 in shape:
            shape = [size or x.shape[axis] for axis, size in enumerate(shape)]
        return x.reshape(shape)

    return run


@operator("Flatten")
def flatten(node: Node, axis: int = 1) -> Kernel:
    return lambda x: x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze", lists=[1])
def squeeze(node: Node, axes: Ints = ()) -> Kernel:
    return lambda x, axes=axes: x.squeeze(tuple(axes)) if axes else x.squeeze()


@operator("Unsqueeze", lists=[1])
def unsqueeze(node: Node, axes: Ints = ()) -> Kernel:
    def run(x: Tensor, axes: Ints = axes) -> Tensor:
        rank = x.ndim + len(axes)
        return reduce(torch.unsqueeze, sorted(axis % rank for axis in axes), x)

    return run


@operator("Transpose")
def transpose(node: Node, perm: Ints = ()) -> Kernel:
    return lambda x: x.permute(perm or tuple(reversed(range(x.ndim))))


@operator("Concat")
def concatenate(node: Node, axis: int) -> Kernel:
    return lambda *parts: torch.cat(parts, axis)


@operator("Split", lists=[1])
def split_up(node: Node, axis: int = 0, num_outputs: int = 0, split: Ints = ()) -> Kernel:
    count = num_outputs or len(node.outputs)

    def run(x: Tensor, sizes: Ints = split) -> tuple[Tensor, ...]:
        if sizes:
            return torch.split(x, list(sizes), axis)
        chunk = math.ceil(x.shape[axis] / count)
        return torch.tensor_split(x, [chunk * part for part in range(1, count)], axis)

    return run


@operator("Pad", lists=[1, 3])
def pad(node: Node, mode: str = "constant", pads: Ints = (), value: float = 0.0) -> Kernel:
    node.require_one_of("mode", mode, "constant", "edge", "reflect", "wrap")

    def run(x: Tensor, pads: Ints = pads, fill: Tensor | None = None, axes: Ints | None = None) -> Tensor:
        pairs = [(0, 0)] * x.ndim
        for index, axis in enumerate(range(x.ndim) if axes is None else axes):
            pairs[axis] = (pads[index], pads[index + len(pads) // 2])
        if mode != "constant":
            return _pad_from_itself(x, pairs, mode)
        if fill is None or not fill.numel():
            return pad_axes(x, pairs, value)
        # Selecting, in place of passing a number, keeps the fill's gradient.
        inside = pad_axes(torch.ones_like(x, dtype=torch.bool), pairs)
        return torch.where(inside, pad_axes(x, pairs), fill.reshape(()))

    return run


def _pad_from_itself(x: Tensor, pairs: Sequence[tuple[int, int]], mode: Any) -> Tensor:
    """Gather by index, as F.pad has these modes only for some ranks and widths."""
    for axis, (before, after) in enumerate(pairs):
        if before or after:
            kept = np.arange(max(-before, 0), x.shape[axis] - max(-after, 0))
            indices = np.pad(kept, (max(before, 0), max(after, 0)), mode)
            x = x.index_select(axis, torch.as_tensor(indices, device=x.device))
    return x


@operator("DepthToSpace")
def depth_to_space(node: Node, blocksize: int, mode: str = "DCR") -> Kernel:
    node.require_one_of("mode", mode, "DCR", "CRD")

    def run(x: Tensor) -> Tensor:
        if mode == "DCR":
            x = x.unflatten(1, (blocksize**2, -1)).transpose(1, 2).flatten(1, 2)
        return F.pixel_shuffle(x, blocksize)

    return run


@operator("SpaceToDepth")
def space_to_depth(node: Node, blocksize: int, mode: str = "DCR") -> Kernel:
    node.require_one_of("mode", mode, "DCR", "CRD")

    def run(x: Tensor) -> Tensor:
        x = F.pixel_unshuffle(x, blocksize)
        return x.unflatten(1, (-1, blocksize**2)).transpose(1, 2).flatten(1, 2) if mode == "DCR" else x

    return run
