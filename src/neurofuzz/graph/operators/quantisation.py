"""Linear quantisation."""

import torch
from torch import Tensor

from neurofuzz.graph.node import Node
from neurofuzz.graph.operators.registry import Kernel, operator
from neurofuzz.graph.tensors import Placement, torch_dtype


def _spread(values: Tensor, x: Tensor, axis: int, block_size: int) -> Tensor:
    """Broadcast a scale or zero point that is given per tensor, per axis or per block."""
    if values.numel() == 1:
        return values.reshape(())
    if block_size:
        return values.repeat_interleave(block_size, axis).narrow(axis, 0, x.shape[axis])
    return values.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


# `as_float` is ours, set on reading. `saturate` applies only to 8-bit floats, which are refused.
@operator("QuantizeLinear")
def quantize(
    node: Node,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
    as_float: int = 0,
) -> Kernel:
    node.require_one_of("precision", precision, 0)
    default = torch_dtype(output_dtype) if output_dtype else torch.uint8

    def run(x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
        dtype = default if zero is None else zero.dtype
        levels = torch.round(torch.div(x, _spread(scale, x, axis, block_size)))
        levels = levels.float() if levels.dtype == torch.float16 else levels
        if zero is not None:
            levels = levels + _spread(zero, x, axis, block_size)
        levels = torch.clamp(levels, torch.iinfo(dtype).min, torch.iinfo(dtype).max)
        return levels if as_float else levels.to(dtype)

    return run


@operator("DequantizeLinear", placed=True)
def dequantize(node: Node, axis: int = 1, block_size: int = 0, output_dtype: int = 0) -> Kernel:
    declared = torch_dtype(output_dtype) if output_dtype else None

    def run(placement: Placement, x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
        levels = x.to(torch.promote_types(scale.dtype, torch.float32))
        if zero is not None:
            levels = levels - _spread(zero, x, axis, block_size)
        dtype = scale.dtype if declared is None else placement.dtype(declared)
        return (levels * _spread(scale, x, axis, block_size)).to(dtype)

    return run
