"""Reductions, running sums and rankings."""

import math
from collections.abc import Callable
from functools import partial, reduce

import torch
from torch import Tensor

from neurofuzz.graph.node import Node
from neurofuzz.graph.operators.registry import Ints, Kernel, operator
from neurofuzz.graph.tensors import pad_axes


def _sum(x: Tensor, axes: Ints) -> Tensor:
    return torch.sum(x, tuple(axes), keepdim=True)


def _as_float(x: Tensor) -> Tensor:
    return x if x.is_floating_point() else x.double()


def _product(x: Tensor, axes: Ints) -> Tensor:
    return reduce(lambda rest, axis: torch.prod(rest, axis, keepdim=True), axes, x)


def _extreme(x: Tensor, axes: Ints, largest: bool) -> Tensor:
    if x.numel():
        return (torch.amax if largest else torch.amin)(x, tuple(axes), keepdim=True)
    # Torch refuses an empty set; ONNX gives the value that loses to every other.
    low, high = -math.inf, math.inf
    if not x.is_floating_point():
        low, high = (0, 1) if x.dtype == torch.bool else (torch.iinfo(x.dtype).min, torch.iinfo(x.dtype).max)
    return torch.full_like(_sum(x, axes), low if largest else high, dtype=x.dtype)


_REDUCTIONS: dict[str, Callable[[Tensor, Ints], Tensor]] = {
    "ReduceL1": lambda x, axes: _sum(torch.abs(x), axes),
    "ReduceL2": lambda x, axes: torch.linalg.vector_norm(_as_float(x), 2, axes, keepdim=True),
    "ReduceLogSum": lambda x, axes: torch.log(_sum(x, axes)),
    "ReduceLogSumExp": lambda x, axes: torch.logsumexp(x, tuple(axes), keepdim=True),
    "ReduceMax": partial(_extreme, largest=True),
    "ReduceMean": lambda x, axes: torch.mean(_as_float(x), tuple(axes), keepdim=True),
    "ReduceMin": partial(_extreme, largest=False),
    "ReduceProd": _product,
    "ReduceSum": _sum,
    "ReduceSumSquare": lambda x, axes: _sum(x * x, axes),
}


@operator(*_REDUCTIONS, lists=[1])
def reduction(node: Node, axes: Ints = (), keepdims: int = 1, noop_with_empty_axes: int = 0) -> Kernel:
    function = _REDUCTIONS[node.op]

    def run(x: Tensor, axes: Ints = axes) -> Tensor:
        if not axes and (noop_with_empty_axes or x.ndim == 0):
            # Nothing is combined, but the square or logarithm still applies.
            return function(x.unsqueeze(0), [0]).squeeze(0).to(x.dtype)
        axes = tuple(axes or range(x.ndim))
        result = function(x.float() if x.dtype == torch.float16 else x, axes).to(x.dtype)
        return result if keepdims else result.squeeze(axes)

    return run


@operator("ArgMax", "ArgMin")
def arg_extreme(node: Node, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Kernel:
    function = torch.argmax if node.op == "ArgMax" else torch.argmin
    if select_last_index:
        return lambda x: x.shape[axis] - 1 - function(x.flip(axis), axis, bool(keepdims))
    return lambda x: function(x, axis, bool(keepdims))


@operator("TopK", lists=[1])
def top_k(node: Node, axis: int = -1, k: int = 0, largest: int = 1, sorted: int = 1) -> Kernel:
    def run(x: Tensor, count: Ints = (k,)) -> tuple[Tensor, Tensor]:
        # ONNX breaks ties by index, which torch.topk does not promise.
        values, indices = torch.sort(x, dim=axis, descending=bool(largest), stable=True)
        return values.narrow(axis, 0, count[0]), indices.narrow(axis, 0, count[0])

    return run


@operator("CumSum", "CumProd", lists=[1])
def cumulative(node: Node, exclusive: int = 0, reverse: int = 0) -> Kernel:
    function, neutral = (torch.cumsum, 0) if node.op == "CumSum" else (torch.cumprod, 1)

    def run(x: Tensor, axis: Ints) -> Tensor:
        x = x.movedim(axis[0], -1)
        result = function(x.flip(-1) if reverse else x, -1, dtype=x.dtype)
        if exclusive:
            result = pad_axes(result, [(1, 0)], neutral)[..., :-1]
        return (result.flip(-1) if reverse else result).movedim(-1, axis[0])

    return run
