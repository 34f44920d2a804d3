"""Elementwise operations on tensors. At least one operand of each varies."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from neurofuzz.bounds.lowering.tensor import Tensor, Value, constant, lifted, require_room, stacked
from neurofuzz.bounds.nodes import affine, binary, discrete, maxima, piecewise_linear, smooth
from neurofuzz.bounds.nodes.base import Constant
from neurofuzz.bounds.precision import JUDGE, Unbounded, precision_of

TRUTH = precision_of(np.dtype(bool))
# Past this, softplus is within its allowance of the identity.
SOFTPLUS_IS_STRAIGHT = 14


def number(value: float) -> np.ndarray:
    return np.asarray(value, np.float64)


def _paired(a: Value, b: Value) -> tuple[Tensor, Value]:
    """Broadcast together, with one that varies first."""
    a, b = (a, b) if isinstance(a, Tensor) else (b, a)
    assert isinstance(a, Tensor)
    shape = np.broadcast_shapes(a.shape, b.shape)
    require_room(shape)
    return a.broadcast(shape), b.broadcast(shape) if isinstance(b, Tensor) else np.broadcast_to(b, shape)


def add(a: Value, b: Value) -> Tensor:
    x, y = _paired(a, b)
    node = x.flat
    if isinstance(y, np.ndarray) and type(node) is affine.Dense and node.offset is None and not x.precision.is_judge:
        biased = affine.Dense(node.operands[0], node.weights, node.precision, y)
        biased.roundings = node.roundings
        return x.then(biased)
    return x.then(affine.Add(node, lifted(y, x.precision).flat, x.precision))


def negate(a: Value) -> Value:
    return multiply(a, number(-1)) if isinstance(a, Tensor) else -a.astype(np.float64)


def subtract(a: Value, b: Value) -> Tensor:
    difference = add(a, negate(b))
    is_centred = isinstance(b, Tensor) and b.origin[0] == "mean" and b.origin[1] is a
    return replace(difference, origin=("centred", a)) if is_centred else difference


def multiply(a: Value, b: Value, roundings: int = 0) -> Tensor:
    x, y = _paired(a, b)
    if isinstance(y, np.ndarray):
        return x.then(affine.ConstantScale(x.flat, y, x.precision, roundings))
    return power(x, number(2)) if a is b else x.then(binary.Multiply(x.flat, y.flat, x.precision))


def divide(a: Value, b: Value) -> Tensor:
    """A runtime may multiply by the rounded reciprocal."""
    if isinstance(b, Tensor):
        return multiply(a, power(b, number(-1)), roundings=2)
    assert isinstance(a, Tensor)
    if a.precision.is_whole:
        raise Unbounded("there is no sound rule for dividing integers")
    with np.errstate(all="ignore"):
        reciprocal = 1 / b.astype(np.float64)
    return multiply(
        a, np.where(abs(reciprocal) < a.precision.largest, reciprocal, np.nan), 4 if a.precision.is_judge else 2
    )


def curve(x: Tensor, shape: smooth.Function1D) -> Tensor:
    if x.precision.is_whole:
        raise Unbounded("there is no sound rule for powers and quotients of integers")
    return x.then(smooth.Smooth(x.flat, shape, x.precision), "curve", x, shape)


def sinusoid(x: Tensor, function: Callable[[np.ndarray], np.ndarray]) -> Tensor:
    return x.then(smooth.Sinusoid(x.flat, function, x.precision))


def power(base: Value, exponent: Value) -> Tensor:
    given = constant(exponent, "an exponent")
    assert isinstance(base, Tensor)
    if given.min() != given.max() or not 0 < abs(given.max()) < 1e3:
        raise Unbounded("there is no sound rule for these exponents")
    x = base.broadcast(np.broadcast_shapes(base.shape, given.shape))
    return x if given.max() == 1 else replace(curve(x, smooth.power(float(given.max()))), origin=("power", base))


def leaky(x: Tensor, slope: Value) -> Tensor:
    x, slopes = _paired(x, constant(slope, "the slope of a PRelu"))
    return x.then(piecewise_linear.LeakyRelu(x.flat, constant(slopes, "a slope"), x.precision))


def magnitude(x: Tensor) -> Tensor:
    return leaky(x, number(-1))


def maximum(a: Value, b: Value) -> Tensor:
    x, y = _paired(a, b)
    if isinstance(y, np.ndarray):
        return x.then(piecewise_linear.Clamp(x.flat, y, is_floor=True))
    return x.then(maxima.Max(stacked([x, y], -1).flat, 2))


def minimum(a: Value, b: Value) -> Tensor:
    x, y = _paired(a, b)
    if isinstance(y, np.ndarray):
        return x.then(piecewise_linear.Clamp(x.flat, y, is_floor=False))
    return exact_negative(maximum(exact_negative(x), exact_negative(y)), x)


def exact_negative(x: Tensor, like: Tensor | None = None) -> Tensor:
    """The exact negative: a step of ours, which the model doesn't take. `like` gives it a precision again."""
    return Tensor.of(affine.ConstantScale(x.flat, number(-1), JUDGE), x.shape, like.precision if like else JUDGE)


def clip(x: Value, low: Value | None, high: Value | None) -> Tensor:
    for end, choose, idle in ((low, maximum, -np.inf), (high, minimum, np.inf)):
        if end is not None and (isinstance(end, Tensor) or (end != idle).any()):
            is_known = isinstance(x, np.ndarray) and isinstance(end, np.ndarray)
            x = np.asarray(getattr(np, choose.__name__)(x, end)) if is_known else choose(x, end)
    assert isinstance(x, Tensor)
    return x


def rounded(x: Tensor, function: Callable[[np.ndarray], np.ndarray]) -> Tensor:
    return x.then(discrete.Rounding(x.flat, function))


def exactly(value: Value) -> Value:
    return replace(value, precision=JUDGE) if isinstance(value, Tensor) else value.astype(np.float64)


def greater(a: Value, b: Value, or_equal: bool = False) -> Tensor:
    gap = subtract(exactly(a), exactly(b))
    return Tensor.of(discrete.IsPositive(gap.flat, or_equal, propagates_nan=False), gap.shape, TRUTH, "greater", a, b)


def is_nan(x: Tensor, or_infinite: bool = False) -> Tensor:
    return Tensor.of(discrete.IsNonFinite(x.flat, or_infinite), x.shape, TRUTH, "broken" if or_infinite else "nan", x)


def equal(a: Value, b: Value) -> Tensor:
    if a is b and isinstance(a, Tensor):
        return logical_not(is_nan(a))
    return minimum(greater(a, b, or_equal=True), greater(b, a, or_equal=True))


def logical_not(truth: Tensor) -> Tensor:
    return replace(subtract(number(1), exactly(truth)), precision=truth.precision, origin=("not", truth))


def logical_or(a: Value, b: Value) -> Tensor:
    """Where this is false, so is a test for NaN on either side of it."""
    on_nan = [each.origin for each in (a, b) if isinstance(each, Tensor) and each.origin[0] == "nan"]
    return replace(maximum(a, b), origin=on_nan[0] if on_nan else ("",))


def sign(x: Tensor) -> Tensor:
    up, down = (discrete.IsPositive(each.flat, False, propagates_nan=True) for each in (x, exact_negative(x)))
    return replace(subtract(exactly(x.then(up)), exactly(x.then(down))), precision=x.precision)


def where(condition: Value, a: Value, b: Value) -> Tensor:
    varying = a if isinstance(a, Tensor) else b
    precision = varying.precision if isinstance(varying, Tensor) else precision_of(varying.dtype)
    origin = condition.origin if isinstance(condition, Tensor) else ("",)
    if origin[0] == "not":
        return where(origin[1], b, a)
    if _is_guarded_softplus(origin, a, b) and isinstance(a, Tensor):
        return curve(a, smooth.SOFTPLUS)
    shape = np.broadcast_shapes(condition.shape, a.shape, b.shape)
    a, b = _given(origin, True, a), _given(origin, False, b)
    if_true, if_false, truth = (lifted(each, precision).broadcast(shape).flat for each in (a, b, condition))
    return Tensor.of(binary.Where(if_true, if_false, truth, precision.is_judge), shape, precision)


def one_of(a: Tensor, b: Tensor) -> Tensor:
    """Either may be taken, wherever they are not the same element."""
    differs = (a.index != b.index) | (a.node is not b.node)
    return where(a.then(Constant(differs / 2, differs / 2)), a, b)


def _is_guarded_softplus(origin: tuple[Any, ...], a: Value, b: Value) -> bool:
    """PyTorch exports softplus as where(x > 20, x, softplus(x))."""
    if (
        origin[0] != "greater"
        or origin[1] is not a
        or not isinstance(origin[2], np.ndarray)
        or not isinstance(b, Tensor)
    ):
        return False
    is_softplus = (
        b.origin[0] == "curve" and b.origin[1] is a and b.origin[2] in (smooth.SOFTPLUS, smooth.LITERAL_SOFTPLUS)
    )
    if not is_softplus or origin[2].ndim > a.ndim or origin[2].size != 1:
        return False
    return bool(SOFTPLUS_IS_STRAIGHT <= origin[2].item() < np.log(b.precision.largest / 2))


def _given(origin: tuple[Any, ...], is_true: bool, branch: Value) -> Value:
    """A branch, knowing that it is taken. This is what makes where(x > 5, 5, x) a clamp."""
    if not isinstance(branch, Tensor) or not any(branch is each for each in origin[1:]):
        return branch
    if origin[0] == "nan" and not is_true:
        return branch.then(discrete.AssumeNotNan(branch.flat))
    if origin[0] != "greater":
        return branch
    is_left = branch is origin[1]
    other = origin[2] if is_left else origin[1]
    if isinstance(other, Tensor) or np.isnan(other).any():
        return branch
    if is_true:
        branch = branch.then(discrete.AssumeNotNan(branch.flat))
    return (maximum if is_left == is_true else minimum)(branch, other)


def cast(x: Tensor, dtype: np.dtype) -> Tensor:
    precision = precision_of(dtype)
    if precision == x.precision:
        return x
    if dtype.kind == "b":
        return logical_not(equal(x, number(0)))
    if precision.is_whole and not x.precision.is_whole:
        x = rounded(x, np.trunc)
    is_exact = x.precision == TRUTH or (precision.dtype == np.float64 and not x.precision.is_whole)
    return Tensor.of(x.flat if is_exact else affine.Cast(x.flat, precision), x.shape, precision)
