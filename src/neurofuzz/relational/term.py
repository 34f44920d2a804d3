"""A term is one number or truth that a graph computes, as an expression over the values at the cut."""

from math import inf
from typing import NamedTuple

from neurofuzz.relational.formats import DOUBLE, NumberFormat


class ValueRange(NamedTuple):
    """The values that a term may have: those from `low` to `high`, and perhaps NaN. A truth is 0 or 1."""

    low: float
    high: float
    may_be_nan: bool = False

    @property
    def is_empty(self) -> bool:
        """Whether it holds no number. It may still hold NaN."""
        return self.low > self.high

    @property
    def is_finite(self) -> bool:
        return not self.may_be_nan and self.low > -inf and self.high < inf

    @property
    def is_point(self) -> bool:
        return self.low == self.high and not self.may_be_nan

    @property
    def most(self) -> float:
        """The largest magnitude."""
        return max(-self.low, self.high, 0.0)

    @property
    def least(self) -> float:
        """The smallest magnitude."""
        return max(self.low, -self.high, 0.0)

    def join(self, other: "ValueRange") -> "ValueRange":
        return ValueRange(min(self.low, other.low), max(self.high, other.high), self.may_be_nan or other.may_be_nan)

    def meet(self, other: "ValueRange") -> "ValueRange":
        low, high = max(self.low, other.low), min(self.high, other.high)
        may_be_nan = self.may_be_nan and other.may_be_nan
        return ValueRange(low, high, may_be_nan) if low <= high else ValueRange(inf, -inf, may_be_nan)


ANYTHING, NO_VALUE = ValueRange(-inf, inf, True), ValueRange(inf, -inf)
FALSE, TRUE, EITHER = ValueRange(0.0, 0.0), ValueRange(1.0, 1.0), ValueRange(0.0, 1.0)


class Term:
    """Two terms that are the same object have the same value, except perhaps for the sign of a zero.

    Numbers: leaf, constant, sum, mul, div, neg, abs, max, min, where, round (to `format`), floor, ceil, log, exp, pow.
    Truths: le, lt, not, and. Selection: row (a vector), rank (an index that TopK gave), pick (a row's element at an
    index), and hit (whether any of a row of indices names the place in `detail`).
    """

    __slots__ = ("args", "depth", "detail", "format", "is_whole", "lead", "op", "range", "zero_is_positive")

    def __init__(
        self, op: str, args: tuple["Term", ...] = (), number_format: NumberFormat = DOUBLE, detail: int | None = None
    ) -> None:
        self.op, self.args, self.detail = op, args, detail
        self.format = number_format  # holds every value of it exactly
        self.range = ANYTHING  # with nothing assumed
        self.is_whole = self.zero_is_positive = False
        self.depth: int = 0  # greater than that of any operand
        self.lead: int = 0  # the number of the newest leaf under it, by which facts are looked up
        for arg in args:
            if arg.depth >= self.depth:
                self.depth = arg.depth + 1
            if arg.lead > self.lead:
                self.lead = arg.lead

    def __repr__(self) -> str:
        return repr(self.range.low) if self.op == "constant" else f"<{self.op} at depth {self.depth}>"
