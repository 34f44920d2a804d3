"""How far a term can exceed another that is the same expression, but for the order of sums and the library.

This is what carries a graph's own check of a limit over to the judge's reading of that limit.
"""

import math
from math import inf
from typing import NamedTuple

from neurofuzz.relational.facts import Facts
from neurofuzz.relational.formats import DOUBLE, down, over, plus, sum_error, times, up
from neurofuzz.relational.intervals import LIBRARY_ERROR, LIBRARY_UNDERFLOW, is_exact_sum
from neurofuzz.relational.term import FALSE, Term, ValueRange

_EXACT_OPS = (
    "sum",
    "mul",
    "div",
    "neg",
    "abs",
    "max",
    "min",
    "where",
    "round",
    "floor",
    "ceil",
    "le",
    "lt",
    "not",
    "and",
)


class Excess(NamedTuple):
    """a <= b + share * |b| + amount. If that is past the largest number, `a` may be infinite."""

    share: float
    amount: float

    def __bool__(self) -> bool:
        return bool(self.share or self.amount)


NO_EXCESS = Excess(0.0, 0.0)


class Closeness:
    """Compares terms in one case of a proof. None of those that it is given may be NaN."""

    def __init__(self, facts: Facts) -> None:
        self._facts, self._range = facts, facts.range
        self._equal: dict[tuple[Term, Term], bool] = {}

    def are_equal(self, a: Term, b: Term) -> bool:
        if a is b:
            return True
        if (a, b) not in self._equal:
            self._equal[a, b] = self._are_equal(a, b)
        return self._equal[a, b]

    def _are_equal(self, a: Term, b: Term) -> bool:
        if self._range(a).is_point and self._range(a) == self._range(b):
            return True
        if not _are_alike(a, b) or len(a.args) != len(b.args) or a.op not in _EXACT_OPS or a.lead != b.lead:
            return False
        ranges = [self._range(arg) for arg in a.args]
        if a.op == "sum" and len(ranges) > 2 and not is_exact_sum(a, ranges):
            return False
        if a.op == "div" and not ranges[1].least:
            return False
        return not any(each.may_be_nan for each in ranges) and all(map(self.are_equal, a.args, b.args))

    def excess(self, a: Term, b: Term) -> Excess | None:
        """None if no rule relates them."""
        first, second = self._range(a), self._range(b)
        if first.may_be_nan or second.may_be_nan:
            return None
        if first.high <= second.low or self.are_equal(a, b):
            return NO_EXCESS
        found = self._by_form(a, b) if _are_alike(a, b) else None
        if found is None and b.op == "max" and len(b.args) == 2:
            found = self.excess(a, b.args[0])
        if found is None and b.op == "sum":
            found = self._of_sums((a,), b.args, a, b)
        # Only a double is sure to be finite wherever the bound on it is.
        if (
            found
            and a.format is not DOUBLE
            and a.op in ("sum", "mul", "div")
            and _most(second, found) >= a.format.largest
        ):
            return None
        return found if found is not None and found.share < 0.5 and found.amount < inf else None

    def _by_form(self, a: Term, b: Term) -> Excess | None:
        if a.op == "sum":
            return self._of_sums(a.args, b.args, a, b)
        if len(a.args) != len(b.args) or not a.args:
            return None
        if a.op in ("max", "min") or (a.op == "where" and self.are_equal(a.args[0], b.args[0])):
            first = a.op == "where"
            return _worst(list(map(self.excess, a.args[first:], b.args[first:])))
        if a.op in ("neg", "abs"):
            backwards = self.excess(b.args[0], a.args[0])
            if backwards is None or not self._is_moderate(a.args[0]) or not self._is_moderate(b.args[0]):
                return None
            # That excess is a share of the other term.
            backwards = Excess(*(over(each, down(1 - backwards.share)) for each in backwards))
            return backwards if a.op == "neg" else _worst([backwards, self.excess(a.args[0], b.args[0])])
        if a.op in ("mul", "div"):
            return self._of_products(a, b)
        return self._of_library(a, b) if a.op in ("log", "exp", "pow") else None

    def _of_sums(self, small: tuple[Term, ...], large: tuple[Term, ...], a: Term, b: Term) -> Excess | None:
        """The second sum may have more members, if they are not negative."""
        if a.format.is_integer or b.format.is_integer:
            return None
        found, spare, remaining = [], [], iter(large)
        for member in (each for each in small if self._range(each) != FALSE):
            for other in remaining:
                if member.lead == other.lead and (each := self.excess(member, other)) is not None:
                    found.append(each)
                    break
                spare.append(other)
            else:
                return None
        if any(self._range(each).low < 0 for each in (*spare, *remaining)):
            return None
        if not any(found) and all(is_exact_sum(x, [*map(self._range, x.args)]) for x in (a, b) if x.op == "sum"):
            return NO_EXCESS
        if any(found) and not all(map(self._is_moderate, large)):
            return None
        own, other_error = sum_error(len(small), a.format), sum_error(len(large), b.format)
        share = plus(max((each.share for each in found), default=0.0), own)
        share = plus(plus(share, times(share, own)), other_error)
        amount = times(times(max((each.amount for each in found), default=0.0), len(small)), up(1 + own))
        if all(self._range(each).low >= 0 for each in large) and all(self._range(each).low >= 0 for each in small):
            return Excess(over(share, down(1 - other_error)), amount) if other_error < 0.5 else None
        # Terms of both signs may cancel, and leave an error that is large beside their sum.
        size = times(max(self._range(each).most for each in (*small, *large)), len(large))
        return (
            Excess(0.0, plus(times(share, size), amount))
            if size < min(a.format.largest, b.format.largest) / 4
            else None
        )

    def _of_products(self, a: Term, b: Term) -> Excess | None:
        """One operand may differ. The other is the same in both, and not negative."""
        for varying, fixed in ((0, 1), (1, 0))[: 2 if a.op == "mul" else 1]:
            factor = self._range(b.args[fixed])
            is_usable = factor.is_finite and (factor.low >= 0 if a.op == "mul" else factor.low > 0)
            if not is_usable or not self.are_equal(a.args[fixed], b.args[fixed]):
                continue
            inner = self.excess(a.args[varying], b.args[varying])
            if not inner:
                return inner
            if (
                a.format.is_integer
                or not self._is_moderate(b.args[varying])
                or self._range(b).low < -a.format.largest / 4
            ):
                return None
            amount = times(inner.amount, factor.high) if a.op == "mul" else over(inner.amount, factor.low)
            return _rounded(Excess(inner.share, amount), a.format.unit, a.format.underflow)
        return None

    def _of_library(self, a: Term, b: Term) -> Excess | None:
        inner: Excess | None = NO_EXCESS
        if not all(map(self.are_equal, a.args, b.args)):
            inner = self._of_rising_function(a, b)
        if inner is None or (a.op == "log" and self._range(b.args[0]).low <= 0):
            return None
        return _rounded(inner, LIBRARY_ERROR, LIBRARY_UNDERFLOW)

    def _of_rising_function(self, a: Term, b: Term) -> Excess | None:
        """Of the exact logarithms or powers, when their first operands differ."""
        inner, base = self.excess(a.args[0], b.args[0]), self._range(b.args[0])
        if inner is None or a.op == "exp" or not self._is_moderate(b.args[0]):
            return None
        if a.op == "log":
            return Excess(0.0, plus(inner.share, over(inner.amount, base.low))) if base.low > 0 else None
        power: ValueRange = self._range(a.args[1])
        if a.args[1] is not b.args[1] or not power.is_point or min(base.low, self._range(a.args[0]).low) < 0:
            return None
        if 0 < power.low <= 1:
            return Excess(inner.share, 2 * math.pow(inner.amount, power.low))
        if 1 < power.low <= 4 and inner.share < 1e-6 and inner.amount < 1e-200:
            # The amount is under a share of 1e-20 of the base, unless the power is itself next to nothing.
            return Excess(times(plus(inner.share, 1e-20), 5.0), 1e-170)
        return None

    def _is_moderate(self, term: Term) -> bool:
        """Far enough from overflow for a slightly larger term to be finite too."""
        return self._range(term).most < min(term.format.largest, DOUBLE.largest) / 4


def _most(known: ValueRange, excess: Excess) -> float:
    return plus(times(known.most, plus(1.0, excess.share)), excess.amount)


def _are_alike(a: Term, b: Term) -> bool:
    return a.op == b.op and (a.format is b.format or a.op in ("max", "min", "where"))


def _worst(found: list[Excess | None]) -> Excess | None:
    known = [each for each in found if each is not None]
    if len(known) < len(found):
        return None
    return Excess(max(each.share for each in known), max(each.amount for each in known))


def _rounded(exact: Excess, error: float, underflow: float) -> Excess:
    """From the excess between two exact values to that between them rounded, each by this share and amount."""
    share = plus(plus(exact.share, times(error, plus(1.0, exact.share))), error)
    return Excess(over(share, down(1 - error)), plus(times(exact.amount, up(1 + error)), times(underflow, 4.0)))
