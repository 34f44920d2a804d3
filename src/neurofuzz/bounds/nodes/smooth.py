"""Smooth functions. Runtimes approximate them, so each has an allowance several times the error measured."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from neurofuzz.bounds.nodes.base import BoundNode, Interval, Nonlinear, Relaxation, nan_where
from neurofuzz.bounds.precision import OWN_ERROR, Precision, loosened

Function = Callable[[np.ndarray], np.ndarray]
_JUDGES_ERROR = 2.0**-46


@dataclass(frozen=True)
class Function1D:
    """A smooth function of one variable, with its range and the error allowed to a runtime's kernel for it."""

    value: Function
    where_slope: Callable[[np.ndarray], Sequence[np.ndarray]]  # every place at which it has this slope
    relative: float = 4e-6
    absolute: float = 0.0
    least: float = -np.inf  # the smallest value that the runtime's kernel can return
    most: float = np.inf
    is_defined: Callable[[np.ndarray, np.ndarray], np.ndarray] = lambda low, high: low <= high
    exponentiates: bool = False  # the kernel overflows wherever the exponential of its operand does


def _either_sign(place: np.ndarray) -> list[np.ndarray]:
    return [place, -place]


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(-np.logaddexp(0, -x)))


def _erf(x: np.ndarray) -> np.ndarray:
    return np.fromiter(map(math.erf, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


def _not_negative(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return low >= 0


@cache
def power(exponent: float) -> Function1D:
    is_whole = exponent == round(exponent)

    def is_defined(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        if exponent < 0:
            return (low > 0) | (is_whole & (high < 0))
        return (low >= 0) | is_whole

    return Function1D(
        lambda x: x**exponent,
        lambda slope: _either_sign(abs(slope / exponent) ** (1 / (exponent - 1))),
        relative=2.0**-22 if exponent in (-1, 0.5, 2) else 4e-6,
        absolute=2.0**-62 if exponent == 0.5 else 0,
        least=-np.inf if is_whole and exponent % 2 else 0,
        is_defined=is_defined,
    )


EXP = Function1D(np.exp, lambda slope: [np.log(slope)], least=0)
LOG = Function1D(np.log, lambda slope: [1 / slope], absolute=2e-6, is_defined=_not_negative)
LOG10 = Function1D(np.log10, lambda slope: [1 / (slope * np.log(10))], absolute=2e-6, is_defined=_not_negative)
SOFTPLUS = Function1D(lambda x: np.logaddexp(0, x), lambda slope: [np.log(slope / (1 - slope))], absolute=2e-6, least=0)
LITERAL_SOFTPLUS = replace(SOFTPLUS, exponentiates=True)
# onnxruntime's sigmoid and tanh can exceed 1. Twice that overshoot is allowed here.
SIGMOID = Function1D(_sigmoid, lambda s: _either_sign(2 * np.arccosh(0.5 / np.sqrt(s))), 0, 2e-6, 0, 1 + 2.0**-22)
TANH = Function1D(np.tanh, lambda s: _either_sign(np.arccosh(1 / np.sqrt(s))), 0, 2e-6, -1 - 2.0**-21, 1 + 2.0**-21)
# The tolerance also covers the fusion into GELU, which treats any constant near sqrt(2) as exactly that.
ERF = Function1D(
    _erf, lambda s: _either_sign(np.sqrt(np.log(2 / np.sqrt(np.pi) / s))), 0, 2e-5, -1 - 2.0**-21, 1 + 2.0**-21
)
ATAN = Function1D(np.arctan, lambda slope: _either_sign(np.sqrt(1 / slope - 1)))
SOFTSIGN = Function1D(
    lambda x: x / (1 + abs(x)), lambda s: _either_sign(1 / np.sqrt(s) - 1), 0, 2e-6, -1 - 2.0**-22, 1 + 2.0**-22
)


def onnx_sigmoid(machine: str) -> Function1D:
    """Only onnxruntime's kernels for x86-64 keep it from going under zero. On Arm it can be -6e-8."""
    return SIGMOID if machine.lower() in ("x86_64", "amd64") else replace(SIGMOID, least=-(2.0**-22))


class Smooth(Nonlinear):
    """Bounds a `Function1D` of each element. The function may have a turning point only at zero."""

    def __init__(self, operand: BoundNode, shape: Function1D, precision: Precision) -> None:
        super().__init__(operand.size, operand)
        self.shape, self.precision = shape, precision
        coarseness = max(1.0, precision.unit / 2.0**-20)
        self._relative = _JUDGES_ERROR if precision.is_judge else max(shape.relative, 4 * precision.unit)
        self._absolute = 0.0 if precision.is_judge else shape.absolute * coarseness + 4 * precision.tiny

    @property
    def cost(self) -> float:
        return super().cost * (8 if self.shape is ERF else 2)

    def interval(self, *operands: Interval) -> Interval:
        (x,), shape = operands, self.shape
        values = np.stack([shape.value(place) for place in (x.low, x.high, np.clip(0, x.low, x.high))])
        low, high = loosened(values.min(0), values.max(0), self._relative)
        # A kernel may saturate a little short of overflow.
        low = np.clip(low - self._absolute, shape.least, min(shape.most, self.precision.largest / 4))
        high = np.clip(high + self._absolute, max(shape.least, -self.precision.largest), shape.most)
        if shape.exponentiates:
            high = np.where(x.high > math.log(self.precision.largest / 2), np.inf, high)
        return nan_where(~shape.is_defined(x.low, x.high), *self.precision.outward(low, high))

    def relaxation(self, own: Interval, *operands: Interval) -> Relaxation:
        """Two lines along the chord, which touch the curve at its ends or where it runs parallel."""
        (x,), value = operands, self.shape.value
        width = x.high - x.low
        slope = (value(x.high) - value(x.low)) / np.where(width == 0, 1, width)
        touching = [np.fmin(np.fmax(place, x.low), x.high) for place in self.shape.where_slope(slope)]
        levels = np.stack([value(at) - slope * at for at in (x.low, x.high, np.clip(0, x.low, x.high), *touching)])
        error = (2 * self._relative + OWN_ERROR) * own.magnitude + OWN_ERROR * abs(slope) * x.magnitude + self._absolute
        return Relaxation(levels.min(0) - error, levels.max(0) + error, [slope], [slope])


class Sinusoid(Nonlinear):
    """A sine or a cosine, bounded by its Lipschitz constant of 1."""

    def __init__(self, operand: BoundNode, function: Function, precision: Precision) -> None:
        super().__init__(operand.size, operand)
        self.function, self.precision = function, precision

    def interval(self, *operands: Interval) -> Interval:
        (x,), unit = operands, max(self.precision.unit, 2.0**-24)
        middle, radius = self.function((x.low + x.high) / 2), (x.high - x.low) / 2 + 32 * unit * (1 + x.magnitude)
        ends = np.clip([middle - radius, middle + radius], -1 - 8 * unit, 1 + 8 * unit)
        # Far from zero, fast kernels give up.
        return nan_where(~(x.magnitude < 1e6), *self.precision.outward(*ends))
