"""Rules for quantised graphs: QuantizeLinear and DequantizeLinear, and the integer kernels that replace them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import onnx

from neurofuzz.bounds.lowering import arithmetic, reductions, windows
from neurofuzz.bounds.lowering.arithmetic import number
from neurofuzz.bounds.lowering.onnx_rules import Attributes, Rule, rule_of
from neurofuzz.bounds.lowering.tensor import Tensor, Value, constant, lifted, moved, rearranged
from neurofuzz.bounds.nodes.base import Constant
from neurofuzz.bounds.nodes.binary import ErrorMargin
from neurofuzz.bounds.precision import Unbounded, precision_of
from neurofuzz.graph.operator_table import extend

_FLOAT, _SUM = precision_of(np.dtype(np.float32)), precision_of(np.dtype(np.int32))
# In levels of the result, for a kernel that rearranges its few float32 steps.
_SLACK = 2.0**-12
# Past this ratio of scales, a result may overflow 32 bits before it is clamped.
_STEEPEST = 2.0**13
_HALF_OF_16_BITS = 2**14 - 1
_NO_RULE = "there is no sound rule for this kind of quantisation"
Parameter = Value | None


def _along(parameter: Parameter, like: Value, axis: int = 1) -> np.ndarray:
    """A scale or a zero point, of the whole tensor or of each place on an axis, ready to broadcast."""
    values = number(0) if parameter is None else constant(parameter, "a scale or a zero point").astype(np.float64)
    if values.size == 1:
        return values.reshape(())
    if values.ndim > 1 or len(values) != like.shape[axis]:
        raise Unbounded(_NO_RULE)
    return values.reshape(-1, *[1] * (like.ndim - 1 - axis % like.ndim))


def _type_of(x: Value) -> np.dtype:
    return x.precision.dtype if isinstance(x, Tensor) else x.dtype


def _centred(x: Value, zero: Parameter, axis: int = 1) -> Value:
    """Levels less their zero point, which is exact."""
    if _type_of(x).kind not in "iu" or _type_of(x).itemsize > 2:
        raise Unbounded(_NO_RULE)
    if isinstance(x, np.ndarray):
        return np.asarray(x - _along(zero, x, axis))
    return arithmetic.subtract(replace(x, precision=_SUM), _along(zero, x, axis))


def _real(x: Value, scale: Value, zero: Parameter = None, axis: int = 1) -> Value:
    levels, step = _centred(x, zero, axis), _along(scale, x, axis)
    if _type_of(scale) != np.float32:
        raise Unbounded(_NO_RULE)
    if isinstance(levels, np.ndarray):
        return np.asarray(levels * step, np.float32)
    return arithmetic.multiply(replace(levels, precision=_FLOAT), step)


def _levels(steps: Tensor, zero: np.ndarray, dtype: np.dtype, slack: float = 0) -> Tensor:
    """Round a number of steps, move it by the zero point and saturate it."""
    if dtype.kind not in "iu" or dtype.itemsize > 2:
        raise Unbounded(_NO_RULE)
    steps, info = replace(steps, precision=_FLOAT), np.iinfo(dtype)
    if slack:
        steps = arithmetic.add(steps, Tensor.of(Constant(number(0), slack), (), _FLOAT))
    kept = arithmetic.clip(arithmetic.rounded(steps, np.rint), info.min - zero, info.max - zero)
    return replace(arithmetic.add(replace(kept, precision=_SUM), zero), precision=precision_of(dtype))


def _quantise(given: Attributes, x: Tensor, scale: Value, zero: Parameter = None) -> Tensor:
    if given.get("block_size") or given.get("precision") or not _type_of(scale) == _type_of(x) == np.float32:
        raise Unbounded(_NO_RULE)
    declared = onnx.helper.tensor_dtype_to_np_dtype(given.get("output_dtype") or onnx.TensorProto.UINT8)
    step, offset = (_along(each, x, given.get("axis", 1)) for each in (scale, zero))
    return _levels(arithmetic.divide(x, step), offset, np.dtype(declared) if zero is None else _type_of(zero))


def _dequantise(given: Attributes, x: Tensor, scale: Value, zero: Parameter = None) -> Value:
    if given.get("block_size") or given.get("output_dtype", 0) not in (0, onnx.TensorProto.FLOAT):
        raise Unbounded(_NO_RULE)
    return _real(x, scale, zero, given.get("axis", 1))


def _through_floats(
    rule: Rule, operands: list[tuple[Value, Value, Parameter]], scale: Value, zero: Parameter
) -> Tensor:
    """An integer kernel whose result is that of `rule` on the real values, rounded."""
    first = operands[0][0]
    step, steps = _along(scale, first), [_along(each, first).item() for _, each, _ in operands]
    ratio = (sum(steps) + np.prod(steps)) / step.item()
    if not (min(steps) > 0 and 0 < ratio < _STEEPEST) or _type_of(first).itemsize > 1:
        raise Unbounded(_NO_RULE)
    result = rule(*(_real(*each) for each in operands))
    return _levels(arithmetic.divide(result, step), _along(zero, first), _type_of(first), _SLACK * (1 + ratio))


def _unary(op: str) -> Rule:
    def rule(
        given: Attributes, x: Tensor, scale: Value, zero: Parameter, step: Value, level: Parameter = None
    ) -> Tensor:
        return _through_floats(lambda real: rule_of(op)(given, real), [(x, scale, zero)], step, level)

    return rule


def _binary(op: str) -> Rule:
    def rule(given: Attributes, *inputs: Value) -> Tensor:
        operands = [(inputs[at], inputs[at + 1], inputs[at + 2]) for at in (0, 3)]
        return _through_floats(lambda *reals: rule_of(op)(given, *reals), [*operands], *(*inputs, None)[6:8])  # type: ignore[arg-type]

    return rule


def _requantised(x: Value, scale: Value, zero: Parameter, step: Value, level: Parameter) -> Tensor:
    x = lifted(x, precision_of(_type_of(x)))
    if all(np.array_equal(_along(a, x), _along(b, x)) for a, b in ((scale, step), (zero, level))):
        return x
    return _through_floats(lambda real: real, [(x, scale, zero)], step, level)


def _concat(given: Attributes, step: Value, level: Value, *inputs: Value) -> Tensor:
    parts = [_requantised(x, scale, zero, step, level) for x, scale, zero in zip(*[iter(inputs)] * 3, strict=True)]
    return rearranged(parts, lambda *indices: [np.concatenate(indices, given["axis"])])[0]


def _where(_: Attributes, condition: Value, *inputs: Value) -> Tensor:
    a, b = (_requantised(inputs[at], inputs[at + 1], inputs[at + 2], inputs[6], inputs[7]) for at in (0, 3))
    return arithmetic.where(condition, a, b)


def _any_level(_: Attributes, x: Tensor, *inputs: Value) -> Tensor:
    """For a kernel that works from coarse tables."""
    info = np.iinfo(x.precision.dtype)
    return x.then(Constant(np.full(x.shape, (info.min + info.max) / 2), (info.max - info.min) / 2))


def _accumulated(
    product: Callable[[Tensor, np.ndarray], Tensor],
    x: Value,
    zero: Parameter,
    weights: Value,
    level: Parameter,
    axis: int,
) -> Tensor:
    """The 32-bit sums of a layer whose outputs are on this axis of its weights.

    Without VNNI, x86 adds pairs of products in 16 bits, of unsigned levels by signed weights, and saturates. A pair
    loses no more than what each of its products exceeds half of that range by.
    """
    stored = constant(weights, "a quantised layer's weight")
    if not isinstance(x, Tensor) or x.precision.dtype.itemsize > 1 or stored.itemsize > 1:
        raise Unbounded(_NO_RULE)
    centred = _centred(x, zero)
    assert isinstance(centred, Tensor)
    total = product(centred, np.asarray(_centred(stored, level, axis)))
    signed = stored.astype(np.float64) - 128 * (stored.dtype.kind == "u")
    lost_per_level = np.maximum(255 * abs(signed) - _HALF_OF_16_BITS, 0) / 128
    if not lost_per_level.any():
        return total
    # No product is too large up to this level. Padding is at the zero point.
    safe = -1 if x.precision.dtype.kind == "i" else 127
    over = arithmetic.maximum(arithmetic.subtract(arithmetic.exactly(x), number(safe)), number(0))
    others = tuple(other for other in range(stored.ndim) if other != axis % stored.ndim)
    padding = np.maximum(_along(zero, x) - safe, 0) * lost_per_level.sum(others).max() * (stored.ndim > 2)
    loss = arithmetic.add(product(over, lost_per_level), number(padding.item()))
    return total.then(ErrorMargin(total.flat, loss.flat, 1.0))


def _scaled(total: Tensor, bias: Parameter, factor: np.ndarray, step: Parameter, level: Parameter) -> Tensor:
    """Sums as real values or, given a step, as levels."""
    total = total if bias is None else arithmetic.add(total, constant(bias, "a quantised layer's bias"))
    result = arithmetic.multiply(
        replace(total, precision=_FLOAT), factor / (1 if step is None else _along(step, total)), 8
    )
    if step is None:
        return result
    return _levels(result, _along(level, total), _type_of(constant(level, "a zero point")), _SLACK)  # type: ignore[arg-type]


def _conv_sums(given: Attributes, x: Value, weights: Value, zero: Parameter = None, level: Parameter = None) -> Tensor:
    return _accumulated(lambda *operands: rule_of("Conv")(given, *operands), x, zero, weights, level, 0)


def _matmul_sums(_: Attributes, x: Value, weights: Value, zero: Parameter = None, level: Parameter = None) -> Tensor:
    if weights.ndim != 2 or _along(zero, x).ndim:
        raise Unbounded(_NO_RULE)
    return _accumulated(reductions.matmul, x, zero, weights, level, 1)


def _conv(given: Attributes, x: Tensor, scale: Value, zero: Value, weights: Value, *rest: Value) -> Tensor:
    total = _conv_sums(given, x, weights, zero, rest[1])
    bias = windows.per_channel(rest[4], total) if len(rest) > 4 else None
    return _scaled(total, bias, _along(scale, x).item() * _along(rest[0], total), rest[2], rest[3])


def _gemm(given: Attributes, x: Value, scale: Value, zero: Value, weights: Value, *rest: Value) -> Tensor:
    weight_scale, weight_zero, bias, step, level = (*rest, None, None, None)[:5]
    a, b = (
        reductions.transposed(each) if given.get(key) else each for key, each in (("transA", x), ("transB", weights))
    )
    total = _matmul_sums(given, a, b, zero, weight_zero)
    factor = given.get("alpha", 1.0) * _along(scale, x).item() * _along(weight_scale, total, -1)
    return _scaled(total, bias, factor, step, level)


def _matmul_to_float(
    given: Attributes, x: Value, weights: Value, scale: Value, weight_scale: Value, *rest: Value
) -> Tensor:
    zero, weight_zero, bias = (*rest, None, None, None)[:3]
    result = _gemm(given, x, scale, zero, weights, weight_scale, weight_zero)  # type: ignore[arg-type]
    return result if bias is None else arithmetic.add(result, bias)


def _in_any_layout(rule: Rule, is_channels_last: bool = False) -> Rule:
    def laid_out(given: Attributes, x: Value, *rest: Value) -> Tensor:
        if not (is_channels_last or given.get("channels_last")):
            return rule(given, x, *rest)
        return rule(given, moved(x, np.moveaxis, -1, 1), *rest).moved(np.moveaxis, 1, -1)

    return laid_out


_STANDARD: dict[str, Callable[..., Value]] = {
    "QuantizeLinear": _quantise,
    "DequantizeLinear": _dequantise,
    "QLinearConv": _in_any_layout(_conv),
    "QLinearMatMul": lambda given, *inputs: _gemm(given, *inputs[:6], None, *inputs[6:]),  # type: ignore[arg-type]
    "ConvInteger": _conv_sums,
    "MatMulInteger": _matmul_sums,
}
_MICROSOFT: dict[str, Callable[..., Value]] = {
    **{name: _STANDARD[name] for name in ("QuantizeLinear", "DequantizeLinear", "QLinearConv")},
    **{f"QLinear{op}": _binary(op) for op in ("Add", "Mul")},
    **{
        f"QLinear{op}": _in_any_layout(_unary(op))
        for op in ("LeakyRelu", "Sigmoid", "AveragePool", "GlobalAveragePool")
    },
    "QGemm": _gemm,
    "MatMulIntegerToFloat": _matmul_to_float,
    "QLinearConcat": _concat,
    "QLinearWhere": _where,
    "QLinearSoftmax": _any_level,
    "NhwcMaxPool": _in_any_layout(rule_of("MaxPool"), is_channels_last=True),
}
QUANTISED = (*_STANDARD, *_MICROSOFT)
extend("bound", _STANDARD | {f"com.microsoft.{name}": rule for name, rule in _MICROSOFT.items()})
