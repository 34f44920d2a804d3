"""Activation functions."""

import torch
import torch.nn.functional as F
from torch import Tensor

from neurofuzz.graph.node import Node
from neurofuzz.graph.operators.registry import Kernel, operator, plain

plain("HardSwish", F.hardswish)
plain("Mish", F.mish)
plain("PRelu", lambda x, slope: torch.where(x < 0, x * slope, x))
plain("Relu", torch.relu)
plain("Sigmoid", torch.sigmoid)
plain("Softplus", F.softplus)
plain("Softsign", F.softsign)
plain("Tanh", torch.tanh)


@operator("LeakyRelu")
def leaky_relu(node: Node, alpha: float = 0.01) -> Kernel:
    return lambda x: F.leaky_relu(x, alpha)


@operator("Elu")
def elu(node: Node, alpha: float = 1.0) -> Kernel:
    return lambda x: F.elu(x, alpha)


@operator("Celu")
def celu(node: Node, alpha: float = 1.0) -> Kernel:
    return lambda x: F.celu(x, alpha)


@operator("Selu")
def selu(node: Node, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Kernel:
    return lambda x: gamma * F.elu(x, alpha)


@operator("Gelu")
def gelu(node: Node, approximate: str = "none") -> Kernel:
    node.require_one_of("approximate", approximate, "none", "tanh")
    return lambda x: F.gelu(x, approximate=approximate)


@operator("Swish")
def swish(node: Node, alpha: float = 1.0) -> Kernel:
    return lambda x: x * torch.sigmoid(alpha * x)


@operator("HardSigmoid")
def hard_sigmoid(node: Node, alpha: float = 0.2, beta: float = 0.5) -> Kernel:
    return lambda x: torch.clamp(alpha * x + beta, 0, 1)


@operator("ThresholdedRelu")
def thresholded_relu(node: Node, alpha: float = 1.0) -> Kernel:
    return lambda x: torch.where(x > alpha, x, 0)


@operator("Shrink")
def shrink(node: Node, bias: float = 0.0, lambd: float = 0.5) -> Kernel:
    return lambda x: torch.where(x < -lambd, x + bias, torch.where(x > lambd, x - bias, 0)).to(x.dtype)


def _hardmax(x: Tensor, axis: int) -> Tensor:
    return torch.zeros_like(x).scatter(axis, x.argmax(axis, keepdim=True), 1)


_ALONG_AXIS: dict[str, Kernel] = {
    "Softmax": torch.softmax,
    "LogSoftmax": torch.log_softmax,
    "Hardmax": _hardmax,
}


@operator(*_ALONG_AXIS)
def softmax(node: Node, axis: int | None = None) -> Kernel:
    function = _ALONG_AXIS[node.op]
    if node.opset >= 13:
        return lambda x: function(x, -1 if axis is None else axis)
    # Older opsets treat all axes from `axis` on as one.
    return lambda x: function(x.flatten(1 if axis is None else axis), -1).reshape(x.shape)
