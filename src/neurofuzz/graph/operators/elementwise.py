"""Arithmetic, comparisons, logic and casts."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from neurofuzz.graph.node import Node
from neurofuzz.graph.operators.registry import Kernel, operator, plain
from neurofuzz.graph.tensors import torch_dtype

_SAME_NAME = (
    *("Abs", "Acos", "Acosh", "Add", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cos", "Cosh", "Erf", "Exp"),
    *("Expm1", "Floor", "IsNaN", "Log", "Log1p", "Mul", "Neg", "Reciprocal", "Round", "Sign", "Sin", "Sinh"),
    *("Sqrt", "Sub", "Tan", "Where"),
)
_RENAMED: dict[str, Kernel] = {
    "And": torch.logical_and,
    "BitwiseAnd": torch.bitwise_and,
    "BitwiseNot": torch.bitwise_not,
    "BitwiseOr": torch.bitwise_or,
    "BitwiseXor": torch.bitwise_xor,
    "Equal": torch.eq,
    "Greater": torch.gt,
    "GreaterOrEqual": torch.ge,
    "Less": torch.lt,
    "LessOrEqual": torch.le,
    "Not": torch.logical_not,
    "Or": torch.logical_or,
    "Xor": torch.logical_xor,
}


def _divide(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b) if a.is_floating_point() else torch.div(a, b, rounding_mode="trunc")


for _name in _SAME_NAME:
    plain(_name, getattr(torch, _name.lower()))
for _name, _kernel in _RENAMED.items():
    plain(_name, _kernel)
plain("Div", _divide)
plain("Identity", lambda x: x)
plain("Max", lambda *terms: reduce(torch.maximum, terms))
plain("Mean", lambda *terms: reduce(torch.add, terms) / len(terms))
plain("Min", lambda *terms: reduce(torch.minimum, terms))
plain("Pow", lambda base, exponent: torch.pow(base, exponent).to(base.dtype))
plain("Sum", lambda *terms: reduce(torch.add, terms))


@operator("Mod")
def modulo(node: Node, fmod: int = 0) -> Kernel:
    return torch.fmod if fmod else torch.remainder


@operator("Clip")
def clip(node: Node, min: float | None = None, max: float | None = None) -> Kernel:
    def run(x: Tensor, low: Any = min, high: Any = max) -> Tensor:
        return x if low is None and high is None else torch.clamp(x, low, high)

    return run


@operator("IsInf")
def is_infinite(node: Node, detect_negative: int = 1, detect_positive: int = 1) -> Kernel:
    return lambda x: (torch.isneginf(x) & bool(detect_negative)) | (torch.isposinf(x) & bool(detect_positive))


# `saturate` and `round_mode` apply only to 8-bit floats, which are refused.
@operator("Cast", placed=True)
def cast(node: Node, to: int, saturate: int = 1, round_mode: str = "up") -> Kernel:
    dtype = torch_dtype(to)
    return lambda placement, x: x.to(placement.dtype(dtype))


@operator("CastLike")
def cast_like(node: Node, saturate: int = 1, round_mode: str = "up") -> Kernel:
    return lambda x, like: x.to(like.dtype)


def _check_not_training(node: Node, constants: Mapping[str, Tensor]) -> None:
    if node.has_input(2):
        training = constants.get(node.inputs[2])
        node.require(training is not None and not training.any(), "training_mode")


@operator("Dropout", check=_check_not_training)
def dropout(node: Node, ratio: float = 0.5, seed: int = 0, is_test: int = 0) -> Kernel:
    node.require(is_test or node.opset >= 7, "is_test=0")
    if len(node.outputs) == 1:
        return lambda x, *_: x
    return lambda x, *_: (x, torch.ones_like(x, dtype=torch.bool))
