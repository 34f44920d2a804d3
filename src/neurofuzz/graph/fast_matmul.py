"""Products with large fixed weights, forward and back, on onnxruntime's kernel.

On AMD processors it is over twice as fast as PyTorch's, and such products are most of a dense model's cost.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

import onnx.parser
import onnxruntime
import torch
from torch import Tensor
from torch.overrides import wrap_torch_function

from neurofuzz.graph.node import Node
from neurofuzz.graph.operators import Kernel
from neurofuzz.graph.session import open_session

# Below this, the call costs more than it saves.
_LEAST_MULTIPLICATIONS = 2**22


def with_fast_matmul(node: Node, kernel: Kernel, constants: Mapping[str, Tensor]) -> Kernel:
    """For a dense layer, a kernel that gives large products to onnxruntime. For other nodes, `kernel` itself."""
    weight = constants.get(node.inputs[1]) if node.op in ("Gemm", "MatMul") else None
    settings = [node.attributes.get(key, usual) == usual for key, usual in (("alpha", 1), ("beta", 1), ("transA", 0))]
    if weight is None or weight.ndim != 2 or not all(settings):
        return kernel
    is_transposed = bool(node.attributes.get("transB"))

    def run(x: Tensor, weight: Tensor, *bias: Tensor | None) -> Any:
        is_plain = x.is_cpu and x.ndim == 2 and x.dtype == weight.dtype == torch.float32 and not weight.requires_grad
        if not is_plain:
            return kernel(x, weight, *bias)
        return dense_layer(x, weight, bias[0] if bias else None, is_transposed, kernel)

    return run


@wrap_torch_function(lambda x, *_: (x,))
def dense_layer(x: Tensor, weight: Tensor, bias: Tensor | None, is_transposed: bool, kernel: Kernel) -> Any:
    """A function of its own, so that a TorchFunctionMode can replace it whole."""
    if len(x) * weight.numel() < _LEAST_MULTIPLICATIONS:
        return kernel(x, weight, *[bias] * (bias is not None))
    product: Tensor = _RuntimeMatmul.apply(x, weight, is_transposed)  # type: ignore[no-untyped-call]
    return product if bias is None else product + bias


class _RuntimeMatmul(torch.autograd.Function):
    """A matrix product on onnxruntime, with a gradient for its input only."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, is_transposed: bool) -> Tensor:
        context.weight, context.is_transposed = weight, is_transposed
        return _times(x, weight, is_transposed)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _times(gradient, context.weight, not context.is_transposed), None, None


def _times(x: Tensor, weight: Tensor, is_transposed: bool) -> Tensor:
    feeds = {"x": x.numpy(force=True), "weight": weight.numpy(force=True)}
    return torch.from_numpy(_session(is_transposed).run(["y"], feeds)[0])


@cache
def _session(is_transposed: bool) -> onnxruntime.InferenceSession:
    """The weights are an input, so that one which is retrained is never stale."""
    text = f"""<ir_version: 8, opset_import: ["": 17]>
    product (float[n, k] x, float[p, q] weight) => (float[n, m] y)
    {{ y = Gemm<transB={is_transposed:d}>(x, weight) }}"""
    return open_session(onnx.parser.parse_model(text).SerializeToString())
