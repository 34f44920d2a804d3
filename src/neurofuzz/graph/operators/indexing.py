"""Operators that read or write chosen elements."""

import math

import torch
from torch import Tensor

from neurofuzz.graph.node import Node
from neurofuzz.graph.operators.registry import Ints, Kernel, operator, plain

_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}

plain("NonZero", lambda x: torch.nonzero(x).t())


def _from_start(indices: Tensor, size: int) -> Tensor:
    return torch.where(indices < 0, indices + size, indices).long()


@operator("Slice", lists=[1, 2, 3, 4])
def take_slice(node: Node, starts: Ints = (), ends: Ints = (), axes: Ints | None = None) -> Kernel:
    def run(x: Tensor, starts: Ints = starts, ends: Ints = ends, axes: Ints | None = axes, steps: Ints = ()) -> Tensor:
        index = [slice(None)] * x.ndim
        backwards = []
        for axis, start, end, step in zip(
            axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True
        ):
            size = x.shape[axis]
            chosen = range(size)[max(start, -size) : end : step]
            # Torch has no negative steps: take the same elements forwards, then flip them.
            if step < 0:
                chosen = chosen[::-1]
                backwards.append(axis)
            index[axis] = slice(chosen[0], chosen[-1] + 1, min(chosen.step, size)) if chosen else slice(0, 0)
        part = x[tuple(index)]
        return part.flip(backwards) if backwards else part

    return run


@operator("Gather")
def gather(node: Node, axis: int = 0) -> Kernel:
    return lambda x, indices: x[(*[slice(None)] * (axis % x.ndim), indices.long())]


@operator("GatherElements")
def gather_elements(node: Node, axis: int = 0) -> Kernel:
    return lambda x, indices: torch.gather(x, axis, _from_start(indices, x.shape[axis]))


@operator("GatherND")
def gather_nd(node: Node, batch_dims: int = 0) -> Kernel:
    def run(x: Tensor, indices: Tensor) -> Tensor:
        batches = [
            torch.arange(x.shape[axis], device=x.device).reshape(-1, *[1] * (indices.ndim - 2 - axis))
            for axis in range(batch_dims)
        ]
        return x[(*batches, *indices.long().unbind(-1))]

    return run


def _scatter(x: Tensor, axis: int, indices: Tensor, updates: Tensor, reduction: str) -> Tensor:
    if reduction == "none":
        return torch.scatter(x, axis, indices, updates)
    return torch.scatter_reduce(x, axis, indices, updates, _REDUCTIONS[reduction])


@operator("Scatter", "ScatterElements")
def scatter_elements(node: Node, axis: int = 0, reduction: str = "none") -> Kernel:
    node.require_one_of("reduction", reduction, "none", *_REDUCTIONS)
    return lambda x, indices, updates: _scatter(x, axis, _from_start(indices, x.shape[axis]), updates, reduction)


@operator("ScatterND")
def scatter_nd(node: Node, reduction: str = "none") -> Kernel:
    node.require_one_of("reduction", reduction, "none", *_REDUCTIONS)

    def run(x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        depth = indices.shape[-1]
        rows = indices.new_zeros(indices.shape[:-1], dtype=torch.int64)
        for size, index in zip(x.shape, indices.unbind(-1), strict=False):
            rows = rows * size + _from_start(index, size)
        table = x.reshape(math.prod(x.shape[:depth]), math.prod(x.shape[depth:]))
        updates = updates.reshape(rows.numel(), table.shape[1])
        return _scatter(table, 0, rows.reshape(-1, 1).expand_as(updates), updates, reduction).reshape(x.shape)

    return run


@operator("Compress")
def compress(node: Node, axis: int | None = None) -> Kernel:
    def run(x: Tensor, condition: Tensor) -> Tensor:
        chosen = torch.nonzero(condition).flatten()
        return x.flatten()[chosen] if axis is None else x.index_select(axis, chosen)

    return run


@operator("Trilu", lists=[1])
def triangle(node: Node, upper: int = 1) -> Kernel:
    function = torch.triu if upper else torch.tril
    return lambda x, diagonal=(0,): function(x, diagonal[0])


def reverse_within(x: Tensor, lengths: Tensor) -> Tensor:
    """Reverse the first `lengths[b]` steps of each sequence in x [time, batch, ...]."""
    times = torch.arange(len(x), device=x.device)[:, None]
    sources = torch.where(times < lengths, lengths - 1 - times, times)
    return x[sources, torch.arange(x.shape[1], device=x.device)]


@operator("ReverseSequence")
def reverse_sequence(node: Node, batch_axis: int = 1, time_axis: int = 0) -> Kernel:
    axes = (time_axis, batch_axis)
    return lambda x, lengths: reverse_within(x.movedim(axes, (0, 1)), lengths).movedim((0, 1), axes)
