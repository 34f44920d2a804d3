"""Operators that make new tensors."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from neurofuzz.graph.node import Node
from neurofuzz.graph.operators.registry import Ints, Kernel, operator
from neurofuzz.graph.tensors import Placement, torch_dtype


@operator("Constant")
def constant(
    node: Node,
    value: Tensor | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Ints | None = None,
) -> Kernel:
    node.require(len(node.attributes) == 1, "other than one value")
    if value_float is not None or value_floats is not None:
        value = torch.tensor(value_floats if value_float is None else value_float, dtype=torch.float32)
    elif value is None:
        value = torch.tensor(value_ints if value_int is None else value_int, dtype=torch.int64)
    return lambda: value


@operator("ConstantOfShape", lists=[0], placed=True)
def constant_of_shape(node: Node, value: Tensor | None = None) -> Kernel:
    fill, dtype = (0.0, torch.float32) if value is None else (value.item(), value.dtype)
    return lambda placement, shape: torch.full(shape, fill, dtype=placement.dtype(dtype), device=placement.device)


@operator("Range")
def arithmetic_range(node: Node, stash_type: int = 1) -> Kernel:
    node.require_one_of("stash_type", stash_type, 1)

    def run(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
        count = max(0, math.ceil((limit.item() - start.item()) / delta.item()))
        return (start + torch.arange(count, device=start.device) * delta).to(start.dtype)

    return run


@operator("EyeLike", placed=True)
def eye_like(node: Node, dtype: int | None = None, k: int = 0) -> Kernel:
    declared = None if dtype is None else torch_dtype(dtype)

    def run(placement: Placement, x: Tensor) -> Tensor:
        rows, columns = (torch.arange(size, device=x.device) for size in x.shape)
        return (rows[:, None] + k == columns).to(x.dtype if declared is None else placement.dtype(declared))

    return run


@operator("OneHot", lists=[1])
def one_hot(node: Node, axis: int = -1) -> Kernel:
    def run(indices: Tensor, depth: Ints, values: Tensor) -> Tensor:
        classes, indices = int(depth[0]), indices.long()
        if node.opset >= 11:
            indices = torch.where(indices < 0, indices + classes, indices)
        hot = indices[..., None] == torch.arange(classes, device=indices.device)
        return torch.where(hot, values[1], values[0]).movedim(-1, axis)

    return run
