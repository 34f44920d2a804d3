"""Builds each computation twice: as the prover's terms, and as Z3's bit-exact floating point in a small format.

Whatever a runtime may choose is left to the solver: the order of a sum, what min and max make of a NaN or of two
zeros, and whether `where` keeps the sign of a zero.
"""

import itertools
import math
from dataclasses import dataclass

import z3

from neurofuzz.relational.algebra import Algebra
from neurofuzz.relational.formats import NumberFormat
from neurofuzz.relational.term import ANYTHING, Term, ValueRange

SMALL, WIDE = NumberFormat.floating(4, 5), NumberFormat.floating(5, 7)
SORTS = {SMALL: z3.FPSort(4, 5), WIDE: z3.FPSort(5, 7)}
EXACT, NEAREST, DOWN = z3.FPSort(6, 10), z3.RNE(), z3.RTN()


@dataclass(frozen=True)
class Both:
    term: Term
    value: z3.ExprRef
    format: NumberFormat | None = None  # None for a truth


def exact(value):
    return z3.fpFPToFP(NEAREST, value.value, EXACT)


def number(value, rounding=NEAREST):
    return z3.simplify(z3.fpFPToFP(rounding, z3.FPVal(value, z3.Float64()), EXACT))


class Twin:
    def __init__(self):
        self.algebra, self.given, self.numbers = Algebra(), [], []
        self.facts = self.algebra.facts

    def _number(self, term, value, own):
        self.numbers.append(Both(term, value, own))
        return self.numbers[-1]

    def leaf(self, known=ANYTHING, own=SMALL):
        leaf = self._number(self.algebra.leaf(own, known), z3.FreshConst(SORTS[own]), own)
        self.given.append(within(leaf, known))
        return leaf

    def constant(self, value, own=SMALL):
        assert own.nearest(value) == value
        return Both(self.algebra.constant(float(value)), z3.FPVal(float(value), SORTS[own]), own)

    def sum(self, *args):
        orders = list(_sums(tuple(each.value for each in args)))
        value = orders[0]
        for other in orders[1:]:
            value = z3.If(z3.FreshBool(), other, value)
        return self._number(self.algebra.sum([each.term for each in args], args[0].format), value, args[0].format)

    def mul(self, a, b):
        return self._number(self.algebra.mul(a.term, b.term, a.format), z3.fpMul(NEAREST, a.value, b.value), a.format)

    def div(self, a, b):
        return self._number(self.algebra.div(a.term, b.term, a.format), z3.fpDiv(NEAREST, a.value, b.value), a.format)

    def neg(self, a):
        return self._number(self.algebra.neg(a.term, a.format), z3.fpNeg(a.value), a.format)

    def abs(self, a):
        return self._number(self.algebra.abs(a.term, a.format), z3.fpAbs(a.value), a.format)

    def ceil(self, a):
        return self._number(self.algebra.function("ceil", a.term), z3.fpRoundToIntegral(z3.RTP(), a.value), a.format)

    def cast(self, a, own):
        return self._number(self.algebra.cast(a.term, own), z3.fpFPToFP(NEAREST, a.value, SORTS[own]), own)

    def min(self, a, b):
        return self._extreme("min", a, b, z3.fpLT(a.value, b.value), z3.fpLT(b.value, a.value))

    def max(self, a, b):
        return self._extreme("max", a, b, z3.fpGT(a.value, b.value), z3.fpGT(b.value, a.value))

    def _extreme(self, op, a, b, is_first, is_second):
        value = z3.If(z3.Or(is_first, z3.And(z3.Not(is_second), z3.FreshBool())), a.value, b.value)
        return self._number(self.algebra.extreme(op, [a.term, b.term]), value, a.format)

    def where(self, condition, a, b):
        first = z3.If(z3.And(z3.fpIsZero(a.value), z3.FreshBool()), z3.fpPlusZero(SORTS[a.format]), a.value)
        value = z3.If(condition.value, first, b.value)
        return self._number(self.algebra.where(condition.term, a.term, b.term), value, a.format)

    def le(self, a, b):
        return Both(self.algebra.compare("le", a.term, b.term), z3.fpLEQ(a.value, b.value))

    def lt(self, a, b):
        return Both(self.algebra.compare("lt", a.term, b.term), z3.fpLT(a.value, b.value))

    def no(self, a):
        return Both(self.algebra.negation(a.term), z3.Not(a.value))

    def all(self, *args):
        return Both(self.algebra.all([each.term for each in args]), z3.And([each.value for each in args]))

    def any(self, *args):
        return Both(self.algebra.any([each.term for each in args]), z3.Or([each.value for each in args]))

    def count(self, truths):
        return self.sum(*(self.where(each, self.constant(1), self.constant(0)) for each in truths))

    def assume(self, condition, value=True):
        self.facts = self.facts.assume(condition.term, value)
        self.given.append(condition.value == value)

    def counterexample(self, *claims):
        """Values on which one of the claims is false, or None."""
        solver = z3.Then("simplify", "fpa2bv", "simplify", "bit-blast", "sat").solver()
        solver.set("timeout", 20_000)
        solver.add(*self.given, z3.Not(z3.And(*claims)))
        result = solver.check()
        assert result != z3.unknown
        return solver.model() if result == z3.sat else None


def within(each: Both, known: ValueRange):
    own = each.format
    low, high = (z3.FPVal(end, SORTS[own]) for end in (own.at_least(known.low), own.at_most(known.high)))
    inside = z3.And(z3.fpLEQ(low, each.value), z3.fpLEQ(each.value, high))
    return z3.Or(inside, z3.fpIsNaN(each.value)) if known.may_be_nan else inside


def is_finite(each: Both):
    return z3.Not(z3.Or(z3.fpIsNaN(each.value), z3.fpIsInf(each.value)))


def product(factors):
    """Exact for two of the small format."""
    result = z3.fpAbs(exact(factors[0]))
    for each in factors[1:]:
        result = z3.fpMul(NEAREST, result, z3.fpAbs(exact(each)))
    return result


def at_most(value, bound: float):
    return z3.BoolVal(True) if bound == math.inf else z3.fpLEQ(value, number(bound, DOWN))


def _sums(values):
    """Every way to add them up in pairs."""
    if len(values) == 1:
        yield values[0]
    for first, second in itertools.combinations(range(len(values)), 2):
        rest = tuple(each for place, each in enumerate(values) if place not in (first, second))
        yield from _sums((z3.fpAdd(NEAREST, values[first], values[second]), *rest))
