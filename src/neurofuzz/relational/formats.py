"""Number formats, and how they round. Arithmetic is IEEE 754: to the nearest, with gradual underflow."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from math import inf

import numpy as np


@dataclass(frozen=True)
class NumberFormat:
    """A binary floating-point format or, with `is_integer`, the integers from `lowest` to `largest`."""

    digits: int
    least_exponent: int  # the smallest normal number is 2 ** least_exponent
    lowest: float
    largest: float
    is_integer: bool = False

    @classmethod
    def floating(cls, exponent_bits: int, digits: int) -> "NumberFormat":
        most = 2 ** (exponent_bits - 1) - 1
        largest = math.ldexp(2 - 2.0 ** (1 - digits), most)
        return cls(digits, 1 - most, -largest, largest)

    @cached_property
    def unit(self) -> float:
        """The largest relative error of one rounding to a normal number."""
        return 0.0 if self.is_integer else 2.0**-self.digits

    @cached_property
    def least_normal(self) -> float:
        return 2.0**self.least_exponent

    @cached_property
    def underflow(self) -> float:
        """The largest absolute error of one rounding to a subnormal number."""
        return 0.0 if self.is_integer else max(math.ldexp(1, self.least_exponent - self.digits), math.ulp(0.0))

    def nearest(self, x: float) -> float:
        if self is DOUBLE or not 0 < abs(x) < inf:
            return x
        if abs(x) > 2 * self.largest:
            return math.copysign(inf, x)
        step = self._step(x)
        rounded = round(x / step) * step
        return rounded if abs(rounded) <= self.largest else math.copysign(inf, x)

    def at_most(self, x: float) -> float:
        """The largest number of this format that is not over `x`."""
        if self is DOUBLE or not 0 < abs(x) < inf:
            return x
        if not self.lowest <= x <= self.largest:
            return self.largest if x > 0 else -inf
        step = self._step(x)
        return math.floor(x / step) * step

    def at_least(self, x: float) -> float:
        if self is DOUBLE or not 0 < abs(x) < inf:
            return x
        if not self.lowest <= x <= self.largest:
            return self.lowest if x < 0 else inf
        step = self._step(x)
        return math.ceil(x / step) * step

    def includes(self, other: "NumberFormat") -> bool:
        """Whether it holds every number of the other format exactly."""
        if self is other:
            return True
        fits = other.digits <= self.digits and self.lowest <= other.lowest and other.largest <= self.largest
        return fits and (other.is_integer or (not self.is_integer and other.least_exponent >= self.least_exponent))

    def _step(self, x: float) -> float:
        if self.is_integer:
            return 1.0
        return math.ldexp(1, max(math.frexp(x)[1] - 1, self.least_exponent) + 1 - self.digits)


HALF, SINGLE, DOUBLE = NumberFormat.floating(5, 11), NumberFormat.floating(8, 24), NumberFormat.floating(11, 53)
TRUTH = NumberFormat(1, 0, 0.0, 1.0, is_integer=True)


@cache
def format_of(dtype: np.dtype) -> NumberFormat | None:
    """None for a type that no rule covers."""
    if dtype.kind == "f":
        return {2: HALF, 4: SINGLE, 8: DOUBLE}.get(dtype.itemsize)
    if dtype.kind in "iu":
        return NumberFormat(8 * dtype.itemsize, 0, float(np.iinfo(dtype).min), float(np.iinfo(dtype).max), True)
    return TRUTH if dtype.kind == "b" else None


# The prover's own arithmetic on magnitudes, rounded so that an upper bound stays one.


def up(x: float) -> float:
    return math.nextafter(x, inf)


def down(x: float) -> float:
    return math.nextafter(x, -inf)


def times(a: float, b: float) -> float:
    """At least a * b, for magnitudes. Zero times anything is zero."""
    return up(a * b) if a and b else 0.0


def over(a: float, b: float) -> float:
    """At least a / b, for magnitudes."""
    return 0.0 if not a else up(a / b) if b and a < inf else inf


def plus(a: float, b: float) -> float:
    """At least a + b, for magnitudes."""
    return up(a + b) if a and b else a + b


def sum_error(terms: int, number_format: NumberFormat) -> float:
    """The error of a sum in any order, as a share of the sum of its terms' magnitudes."""
    error = (terms if terms > 2 else 1) * number_format.unit
    return over(error, down(1 - error)) if error < 0.5 else inf
