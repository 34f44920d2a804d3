"""Activations and normalisations, put together from simpler steps."""

import math

import numpy as np

from neurofuzz.bounds.lowering import reductions
from neurofuzz.bounds.lowering.arithmetic import add, clip, curve, maximum, minimum, multiply, number, power, subtract
from neurofuzz.bounds.lowering.reductions import Axes
from neurofuzz.bounds.lowering.tensor import Tensor, Value
from neurofuzz.bounds.lowering.windows import per_channel
from neurofuzz.bounds.nodes import binary, smooth
from neurofuzz.bounds.nodes.base import Constant
from neurofuzz.bounds.precision import Unbounded

# A kernel may order these few steps in any way, and round its constants.
_ROUNDINGS = 8


def relu(x: Tensor) -> Tensor:
    return maximum(x, number(0))


def elu(x: Tensor, alpha: float, gain: float = 1.0, input_gain: float = 1.0) -> Tensor:
    below = minimum(x, number(0))
    below = below if input_gain == 1 else multiply(below, number(input_gain), _ROUNDINGS)
    joined = add(relu(x), multiply(add(curve(below, smooth.EXP), number(-1)), number(alpha)))
    return joined if gain == 1 else multiply(joined, number(gain), _ROUNDINGS)


def celu(x: Tensor, alpha: float) -> Tensor:
    if not alpha > 0:
        raise Unbounded("there is no sound rule for a Celu whose alpha is not positive")
    return elu(x, alpha, input_gain=1 / alpha)


def hard_sigmoid(x: Tensor, slope: float = 1 / 6, level: float = 0.5) -> Tensor:
    line = add(multiply(x, number(slope), _ROUNDINGS), _rounded(number(level), abs(level), x))
    return clip(line, number(0), number(1))


def hard_swish(x: Tensor, slope: float = 1 / 6) -> Tensor:
    """PyTorch divides by 6 last, so it overflows early."""
    return multiply(multiply(x, multiply(hard_sigmoid(x, slope), number(6))), number(1 / 6), _ROUNDINGS)


def swish(x: Tensor, gain: float = 1.0, sigmoid: smooth.Function1D = smooth.SIGMOID) -> Tensor:
    return multiply(x, curve(x if gain == 1 else multiply(x, number(gain), _ROUNDINGS), sigmoid))


def mish(x: Tensor) -> Tensor:
    return multiply(x, curve(curve(x, smooth.SOFTPLUS), smooth.TANH))


def gelu(x: Tensor, by_tanh: bool) -> Tensor:
    if by_tanh:
        inner = add(x, multiply(power(x, number(3)), number(0.044715), _ROUNDINGS))
        gate = curve(multiply(inner, number(math.sqrt(2 / math.pi)), _ROUNDINGS), smooth.TANH)
    else:
        gate = curve(multiply(x, number(math.sqrt(0.5)), _ROUNDINGS), smooth.ERF)
    return _with_error_margin(multiply(multiply(x, add(gate, number(1))), number(0.5)))


def batch_norm(x: Tensor, statistics: list[np.ndarray], epsilon: float) -> Tensor:
    gain, bias, mean, variance = (np.asarray(per_channel(each.astype(np.float64), x)) for each in statistics)
    with np.errstate(all="ignore"):
        scale = gain / np.sqrt(variance + epsilon)
        shift = _rounded(bias - mean * scale, abs(bias) + abs(mean * scale), x)
    return add(multiply(x, scale, _ROUNDINGS), shift)


def normalise(x: Value, axes: Axes, epsilon: float, gain: Value | None, bias: Value | None) -> Tensor:
    """A kernel may scale before it centres, so the result errs by the size of the scaled input."""
    if not isinstance(x, Tensor):
        raise Unbounded("there is no sound rule for the normalisation of a constant")
    centred = subtract(x, reductions.mean(x, axes, keep=True))
    variance = add(reductions.mean(power(centred, number(2)), axes, keep=True), _rounded(number(epsilon), epsilon, x))
    scale = power(variance, number(-0.5))
    size = multiply(reductions.largest(maximum(x, multiply(x, number(-1))), axes, keep=True), scale).broadcast(x.shape)
    share = (4 * _ROUNDINGS + 2 * x.index.size // variance.index.size) * x.precision.unit
    result = x.then(binary.ErrorMargin(multiply(centred, scale).flat, size.flat, share))
    result = result if gain is None else multiply(result, gain, _ROUNDINGS)
    return (
        result if bias is None else add(result, _rounded(bias, abs(bias), x) if isinstance(bias, np.ndarray) else bias)
    )


def rms_norm(x: Tensor, axes: Axes, epsilon: float, gain: Value) -> Tensor:
    square = add(reductions.mean(power(x, number(2)), axes, keep=True), _rounded(number(epsilon), epsilon, x))
    return _with_error_margin(multiply(multiply(x, power(square, number(-0.5))), gain))


def _rounded(value: np.ndarray, size: np.ndarray | float, like: Tensor) -> Tensor:
    return Tensor.of(Constant(value, _ROUNDINGS * like.precision.unit * size), value.shape, like.precision)


def _with_error_margin(x: Tensor) -> Tensor:
    return x.then(binary.ErrorMargin(x.flat, x.flat, _ROUNDINGS * x.precision.unit))
