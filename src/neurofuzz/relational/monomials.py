"""Products of the magnitudes of terms, with whole exponents."""

from math import inf
from typing import NamedTuple

from neurofuzz.relational.facts import Facts
from neurofuzz.relational.formats import down, over, plus, times
from neurofuzz.relational.term import Term

Monomial = dict[Term, int]


class Factored(NamedTuple):
    """coefficient * monomial <= |term| + slack, for the term that was factored."""

    monomial: Monomial
    coefficient: float
    slack: float  # what underflow may have lost


def factored(term: Term, facts: Facts, beside: Monomial | None = None) -> Factored:
    """The term as a product. It must not be NaN. What is a factor of `beside` is taken no further apart."""
    op, itself = term.op, Factored({term: 1}, 1.0, 0.0)
    if beside and beside.get(term, 0) > 0:
        return itself
    if op == "constant":
        return Factored({}, term.range.most, 0.0) if 0 < term.range.most < inf else itself
    if op in ("abs", "neg"):
        return factored(term.args[0], facts, beside)
    if op not in ("mul", "div", "round", "sum") or len(term.args) > 2 or term.format.is_integer:
        return itself
    ranges, first = [facts.range(arg) for arg in term.args], factored(term.args[0], facts, beside)
    monomial, coefficient, slack = first
    if op == "div":
        if not ranges[1].is_finite or not ranges[1].least:
            return itself
        is_fixed = term.args[1].op == "constant"
        monomial = monomial if is_fixed else combined(monomial, {term.args[1]: -1})
        coefficient, slack = coefficient / ranges[1].most if is_fixed else coefficient, over(slack, ranges[1].least)
    elif op != "round":
        second = factored(term.args[1], facts, beside)
        if op == "mul":
            monomial, coefficient = combined(monomial, second.monomial), coefficient * second.coefficient
            slack = plus(times(slack, plus(ranges[1].most, second.slack)), times(second.slack, ranges[0].most))
        elif monomial == second.monomial and all(each.low >= 0 for each in ranges):
            coefficient, slack = coefficient + second.coefficient, plus(slack, second.slack)
        else:
            return itself
    coefficient = down(down(coefficient) * down(1 - term.format.unit))
    return Factored(monomial, coefficient, plus(slack, underflow(term, facts))) if 0 < coefficient < inf else itself


def underflow(term: Term, facts: Facts) -> float:
    """The absolute error that rounding this term may add to the relative one."""
    is_safe = term.op == "sum" or facts.range(term).least > term.format.least_normal
    return 0.0 if is_safe else term.format.underflow


def by_ranges(monomial: Monomial, facts: Facts, scale: float = 1.0) -> float:
    """An upper bound on the monomial times `scale`, from the ranges of its terms."""
    if not scale or any(power > 0 and not facts.range(term).most for term, power in monomial.items()):
        return 0.0
    for term, power in monomial.items():
        known = facts.range(term)
        for _ in range(abs(power)):
            scale = times(scale, known.most) if power > 0 else over(scale, known.least)
    return scale


def combined(monomial: Monomial, other: Monomial, sign: int = 1) -> Monomial:
    """Their product or, with a `sign` of -1, their quotient."""
    result = dict(monomial)
    for term, power in other.items():
        result[term] = result.get(term, 0) + sign * power
        if not result[term]:
            del result[term]
    return result
