"""Rules for the operators that onnxruntime's optimiser puts into a graph, by their domain and name."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from neurofuzz.bounds.lowering import arithmetic, layers, reductions, resampling
from neurofuzz.bounds.lowering.arithmetic import number
from neurofuzz.bounds.lowering.onnx_rules import Attributes, Rule, rule_of
from neurofuzz.bounds.lowering.tensor import Tensor, Value, constant, moved, rearranged
from neurofuzz.bounds.precision import Unbounded
from neurofuzz.graph.node import Node
from neurofuzz.graph.operator_table import extend
from neurofuzz.graph.session import run_node

_BLOCKED = "com.microsoft.nchwc"


def _activated(given: Attributes, x: Tensor) -> Tensor:
    if not (name := given.get("activation")):
        return x
    parameters = given.get("activation_params", [])
    if name == "Clip":
        return arithmetic.clip(x, *map(number, parameters))
    named = {key.removeprefix("activation_"): value for key, value in given.items() if key.startswith("activation_")}
    if name in ("LeakyRelu", "HardSigmoid"):
        named |= dict(zip(("alpha", "beta"), parameters, strict=False))
    return rule_of(name)(named | {"opset": given["opset"]}, x)


def _conv(given: Attributes, x: Tensor, weights: Value, bias: Value | None = None, more: Value | None = None) -> Tensor:
    result = rule_of("Conv")(given, x, weights, bias)
    return _activated(given, result if more is None else arithmetic.add(result, more))


def _matmul(given: Attributes, a: Value, b: Value) -> Tensor:
    def arranged(x: Value, side: str) -> Value:
        if given.get(f"transBatch{side}"):
            x = moved(x, np.moveaxis, 0, -2)
        return reductions.transposed(x) if given.get(f"trans{side}") and x.ndim > 1 else x

    return reductions.matmul(arranged(a, "A"), arranged(b, "B"), given.get("alpha", 1.0))


def _gelu(by_tanh: bool) -> Rule:
    return lambda _, x, bias=None: layers.gelu(x if bias is None else arithmetic.add(x, bias), by_tanh)


def _rms_norm(given: Attributes, x: Tensor, gain: Value) -> Tensor:
    if not isinstance(x, Tensor) or x.precision.dtype != np.float32:
        raise Unbounded("there is no sound rule for this kind of normalisation")
    axes = range(given.get("axis", -1) % x.ndim, x.ndim)
    return layers.rms_norm(x, axes, given.get("epsilon", 1e-5), gain)


def _skip_norm(
    given: Attributes, x: Value, skip: Value, gain: Value, shift: Value | None = None, bias: Value | None = None
) -> Tensor:
    total = rule_of("Sum")(given, *(each for each in (x, skip, bias) if each is not None))
    return rule_of("LayerNormalization")({"epsilon": given.get("epsilon", 1e-12)}, total, gain, shift)


# In the NCHWc layout, a tensor says that it is (N, C, H, W) but is stored as (N, C / block, H, W, block).


@cache
def _block() -> int:
    """The number of channels in a block, which depends on the processor."""
    node = Node("ReorderInput", ("x",), ("y",), {}, 13, _BLOCKED)
    return int(run_node(node, [np.zeros((1, 4, 1, 1), np.float32)])[0].shape[1])


def _blocked(x: Tensor) -> Tensor:
    return x.reshape(x.shape[0], -1, _block(), *x.shape[2:]).moved(np.moveaxis, 2, -1).reshape(*x.shape)


def _plain(x: Value) -> Tensor:
    if not isinstance(x, Tensor):
        raise Unbounded("there is no sound rule for a convolution in which only the bias varies")
    return x.reshape(x.shape[0], -1, *x.shape[2:], _block()).moved(np.moveaxis, -1, 2).reshape(*x.shape)


def _first_channels(x: Tensor, count: int) -> Tensor:
    return x.moved(lambda index: index[:, :count])


def _padded(x: Tensor, channels: int, filling: Value) -> Tensor:
    if channels == x.shape[1]:
        return x
    shape = (x.shape[0], channels - x.shape[1], *x.shape[2:])
    return rearranged([x, filling], lambda index, fill: [np.concatenate([index, np.broadcast_to(fill, shape)], 1)])[0]


def _reorder_input(given: Attributes, x: Tensor) -> Tensor:
    x = x.moved(np.moveaxis, -1, 1) if given.get("channels_last") else x
    return _blocked(_padded(x, x.shape[1] + -x.shape[1] % _block(), number(0)))


def _reorder_output(given: Attributes, x: Tensor) -> Tensor:
    x = _first_channels(_plain(x), given["channels"])
    return x.moved(np.moveaxis, 1, -1) if given.get("channels_last") else x


def _blocked_conv(
    given: Attributes, x: Tensor, weights: Value, bias: Value | None = None, more: Value | None = None
) -> Tensor:
    """Channels that only fill a block are left out, so that it comes out the same as the Conv that it replaced."""
    stored, block, groups = constant(weights, "a convolution's kernel"), _block(), given.get("group", 1)
    outputs, inputs, *window = stored.shape
    inner = block if inputs >= block else 1
    kernel = (
        stored.reshape(-1, inputs // inner, *window, inner, block).transpose(0, 5, 1, 4, 2, 3).reshape(stored.shape)
    )
    shift = None if bias is None else constant(bias, "a convolution's bias")
    x = x if groups == 1 and inputs < block else _plain(x)
    used = outputs
    if groups == 1 or inputs == 1:
        used = _in_use(kernel.any((1, 2, 3)) | (shift is not None and shift != 0))
        read = _in_use(kernel.any((0, 2, 3))) if inputs >= block else inputs
        kernel, shift, groups = kernel[:used, :read], None if shift is None else shift[:used], min(groups, used)
        x = _first_channels(x, read * groups)
    result = rule_of("Conv")(given | {"group": groups}, x, kernel, shift)
    # Those channels hold zero, unless an operand is not finite.
    zero = arithmetic.multiply(arithmetic.exactly(result.moved(lambda index: index[:, :1, :1, :1])), number(0))
    zero = replace(zero, precision=x.precision)
    if more is not None:
        return _activated(given, arithmetic.add(_blocked(_padded(result, outputs, zero)), more))
    return _blocked(_padded(_activated(given, result), outputs, _activated(given, zero)))


def _in_use(is_used: np.ndarray | np.bool_) -> int:
    return int(np.flatnonzero(is_used).max(initial=0)) + 1


def _upsample(given: Attributes, x: Tensor) -> Tensor:
    if given.get("mode", "nearest") != "nearest":
        node = Node("Upsample", ("x",), ("y",), {k: v for k, v in given.items() if k != "opset"}, 13, _BLOCKED)

        def resize(plain: np.ndarray) -> np.ndarray:
            stored = plain.ravel()[_blocked(replace(x, index=np.arange(plain.size).reshape(plain.shape))).index]
            found = run_node(node, [stored])[0]
            return np.asarray(found.ravel()[_plain(replace(x, index=np.arange(found.size).reshape(found.shape))).index])

        return resampling.interpolated(x, resize)
    return x.moved(np.repeat, given["scales"][2], 2).moved(np.repeat, given["scales"][3], 3)


def _in_blocks(rule: Callable[[Attributes, Tensor], Tensor]) -> Rule:
    return lambda given, x: _blocked(rule(given, _plain(x)))


_POOLS = ("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool")

_RULES: dict[str, Rule] = {
    "SimplifiedLayerNormalization": _rms_norm,
    "com.microsoft.FusedConv": _conv,
    "com.microsoft.FusedGemm": lambda given, *inputs: _activated(given, rule_of("Gemm")(given, *inputs)),
    "com.microsoft.FusedMatMul": _matmul,
    "com.microsoft.Gelu": _gelu(False),
    "com.microsoft.BiasGelu": _gelu(False),
    "com.microsoft.FastGelu": _gelu(True),
    "com.microsoft.QuickGelu": lambda given, x: rule_of("Swish")({"alpha": given.get("alpha", 1.702)}, x),
    "com.microsoft.SkipLayerNormalization": _skip_norm,
    f"{_BLOCKED}.ReorderInput": _reorder_input,
    f"{_BLOCKED}.ReorderOutput": _reorder_output,
    f"{_BLOCKED}.Conv": _blocked_conv,
    f"{_BLOCKED}.Upsample": _in_blocks(_upsample),
    **{f"{_BLOCKED}.{name}": _in_blocks(rule_of(name)) for name in _POOLS},
}
extend("bound", _RULES)
