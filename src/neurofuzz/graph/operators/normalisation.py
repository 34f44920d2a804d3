"""Normalisations, as they run at inference."""

import torch
from torch import Tensor

from neurofuzz.graph.node import Node
from neurofuzz.graph.operators.registry import Ints, Kernel, operator
from neurofuzz.graph.tensors import pad_axes


def _per_channel(values: Tensor, like: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (like.ndim - 2))


def _stashed(x: Tensor) -> Tensor:
    """Statistics are taken in at least single precision, which is what `stash_type=1` asks."""
    return x.float() if x.dtype == torch.float16 else x


def _standardise(x: Tensor, axes: Ints, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """The standardised values, the mean, and the inverse of the deviation."""
    wide = _stashed(x)
    mean = wide.mean(tuple(axes), keepdim=True)
    centred = wide - mean
    inverse = torch.rsqrt(centred.square().mean(tuple(axes), keepdim=True) + epsilon)
    return (centred * inverse).to(x.dtype), mean, inverse


@operator("BatchNormalization")
def batch_norm(
    node: Node, epsilon: float = 1e-5, momentum: float = 0.9, spatial: int = 1, training_mode: int = 0
) -> Kernel:
    node.require(not training_mode and len(node.outputs) == 1 and node.opset >= 7, "training_mode")
    node.require_one_of("spatial", spatial, 1)

    # Spelled out, as F.batch_norm refuses a gradient for its statistics, which are parameters here.
    def run(x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        gain = _per_channel(scale * torch.rsqrt(variance + epsilon), x)
        return torch.addcmul(_per_channel(bias, x), x - _per_channel(mean, x), gain).to(x.dtype)

    return run


@operator("InstanceNormalization")
def instance_norm(node: Node, epsilon: float = 1e-5) -> Kernel:
    def run(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
        standard = _standardise(x, range(2, x.ndim), epsilon)[0]
        return standard * _per_channel(scale, x) + _per_channel(bias, x)

    return run


@operator("GroupNormalization")
def group_norm(node: Node, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1) -> Kernel:
    node.require_one_of("stash_type", stash_type, 1)

    def run(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
        standard = _standardise(x.reshape(len(x), num_groups, -1), [2], epsilon)[0].reshape(x.shape)
        # Before opset 21 there is one scale and bias per group, not per channel.
        scale, bias = (v.repeat_interleave(x.shape[1] // len(v)) for v in (scale, bias))
        return standard * _per_channel(scale, x) + _per_channel(bias, x)

    return run


@operator("LayerNormalization")
def layer_norm(node: Node, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1) -> Kernel:
    node.require_one_of("stash_type", stash_type, 1)

    def run(x: Tensor, scale: Tensor, bias: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        standard, mean, inverse = _standardise(x, range(axis % x.ndim, x.ndim), epsilon)
        return standard * scale if bias is None else standard * scale + bias, mean, inverse

    return run


@operator("RMSNormalization")
def rms_norm(node: Node, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1) -> Kernel:
    node.require_one_of("stash_type", stash_type, 1)

    def run(x: Tensor, scale: Tensor) -> Tensor:
        power = _stashed(x).square().mean(tuple(range(axis % x.ndim, x.ndim)), keepdim=True)
        return (x * torch.rsqrt(power + epsilon)).to(scale.dtype) * scale

    return run


@operator("LpNormalization")
def lp_norm(node: Node, axis: int = -1, p: int = 2) -> Kernel:
    def run(x: Tensor) -> Tensor:
        norm = torch.linalg.vector_norm(x, p, axis, keepdim=True)
        return x / torch.where(norm == 0, 1, norm)

    return run


@operator("LRN")
def local_response_norm(node: Node, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Kernel:
    def run(x: Tensor) -> Tensor:
        squares = pad_axes(_stashed(x).square().movedim(1, -1), [((size - 1) // 2, size // 2)])
        power = squares.unfold(-1, size, 1).mean(-1).movedim(-1, 1)
        return (x / (bias + alpha * power) ** beta).to(x.dtype)

    return run
