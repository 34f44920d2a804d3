"""Matrix products."""

import torch
from torch import Tensor

from neurofuzz.graph.node import Node
from neurofuzz.graph.operators.registry import Kernel, operator, plain

plain("MatMul", torch.matmul)


@operator("Gemm")
def gemm(node: Node, alpha: float = 1.0, beta: float = 1.0, transA: int = 0, transB: int = 0) -> Kernel:
    def run(a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
        a = a.mT if transA and a.ndim > 1 else a
        b = b.mT if transB else b
        c = c if beta else None
        if c is not None and a.ndim == 2 and a.is_floating_point():
            return torch.addmm(c, a, b, alpha=alpha, beta=beta)
        product = _scaled(torch.matmul(a, b), alpha)
        return (product if c is None else product + _scaled(c, beta)).to(a.dtype)

    return run


def _scaled(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else x * factor


@operator("Einsum")
def einsum(node: Node, equation: str) -> Kernel:
    return lambda *operands: torch.einsum(equation.replace(" ", ""), *operands).to(operands[0].dtype)
