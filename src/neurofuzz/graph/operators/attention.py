"""The fused attention operators of opset 23."""

import math

import torch
from torch import Tensor

from neurofuzz.graph.node import Node
from neurofuzz.graph.operators.registry import Kernel, operator
from neurofuzz.graph.tensors import pad_axes


def _split_heads(x: Tensor, heads: int) -> Tensor:
    """[batch, time, heads * size] -> [batch, heads, time, size]; four axes are left as they are."""
    return x.unflatten(2, (heads, -1)).transpose(1, 2) if x.ndim == 3 else x


def _join_heads(x: Tensor, like: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2) if like.ndim == 3 else x


def _masked(scores: Tensor, mask: Tensor) -> Tensor:
    # A mask shorter than the keys hides the rest of them.
    missing = [(0, scores.shape[-1] - mask.shape[-1])]
    if mask.dtype == torch.bool:
        return torch.where(pad_axes(mask, missing), scores, -math.inf)
    return scores + pad_axes(mask, missing, -math.inf)


# `qk_matmul_output_mode` shapes only an output that is refused.
@operator("Attention")
def attention(
    node: Node,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
) -> Kernel:
    node.require(len(node.inputs) <= 4, "a key-value cache")
    node.require(len(node.outputs) == 1, "more than one output")

    def run(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
        q, k, v = (
            _split_heads(query, q_num_heads),
            _split_heads(key, kv_num_heads),
            _split_heads(value, kv_num_heads),
        )
        if (sharing := q.shape[1] // k.shape[1]) > 1:
            k, v = k.repeat_interleave(sharing, 1), v.repeat_interleave(sharing, 1)
        scores = torch.matmul(q * (q.shape[-1] ** -0.5 if scale is None else scale), k.mT)
        if softcap > 0:
            scores = softcap * torch.tanh(scores / softcap)
        if mask is not None:
            scores = _masked(scores, mask)
        if is_causal:
            scores = _masked(scores, scores.new_ones(scores.shape[-2:], dtype=torch.bool).tril())
        # A query that may see nothing gives zeros, not NaN.
        blind = torch.isneginf(scores).all(-1, keepdim=True)
        weights = torch.where(blind, 0, torch.softmax(torch.where(blind, 0, scores), -1))
        return _join_heads(torch.matmul(weights, v), query)

    return run


@operator("RotaryEmbedding")
def rotary_embedding(node: Node, interleaved: int = 0, num_heads: int = 0, rotary_embedding_dim: int = 0) -> Kernel:
    def run(x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor | None = None) -> Tensor:
        heads = _split_heads(x, num_heads)
        width = rotary_embedding_dim or heads.shape[-1]
        if positions is not None:
            cos, sin = cos[positions], sin[positions]
        cos, sin = cos[:, None, :, : width // 2], sin[:, None, :, : width // 2]
        pair_axis, pairs = (-1, (-1, 2)) if interleaved else (-2, (2, -1))
        real, imaginary = heads[..., :width].unflatten(-1, pairs).unbind(pair_axis)
        turned = torch.stack([cos * real - sin * imaginary, sin * real + cos * imaginary], pair_axis)
        return _join_heads(torch.cat([turned.flatten(-2), heads[..., width:]], -1), x)

    return run
