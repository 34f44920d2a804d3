"""Bounds a product of terms by back-substitution, so that a factor such as bound / total cancels against the total.

A `Monomial` maps terms to exponents, and stands for the product of their magnitudes. A bound on one holds wherever
all its terms are finite and none of its divisors is zero. Each step keeps to that: it brings in a term only if the
term it replaces could not otherwise be finite, or if the term's range says so.
"""

import itertools
import math
from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from neurofuzz.relational.algebra import Algebra
from neurofuzz.relational.facts import Facts
from neurofuzz.relational.formats import DOUBLE, down, over, plus, sum_error, times, up
from neurofuzz.relational.lowering import lowered_from
from neurofuzz.relational.monomials import Monomial, by_ranges, combined, factored, underflow
from neurofuzz.relational.term import Term

Hints = dict[tuple[int, ...], int]
# What the members of a total may add to it beside their shares, as a part of its bound.
_NEGLIGIBLE, _WORK_OF_A_STEP = 1e-8, 12
_MOST_STEPS, _MOST_SPLITS, _MOST_ORDERS, _MOST_FACTORS = 1500, 3, 12, 16


class Bound(NamedTuple):
    """value <= rate * share + rest, where the share is that of one member in the exact total of a sum."""

    rate: float
    rest: float


NOTHING_MORE = Bound(0.0, 0.0)


class _Goal(NamedTuple):
    """`scale` times a monomial, to be bounded in one case."""

    monomial: Monomial
    scale: float
    facts: Facts
    used: frozenset[Term] = frozenset()  # whose inequalities have been applied
    is_shared: bool = False  # the share is a factor

    def substituted(self, old: Monomial, new: Monomial, factor: float = 1.0) -> "_Goal":
        monomial, scale = combined(combined(self.monomial, old, -1), new), self.scale
        if constants := {term: power for term, power in monomial.items() if term.op == "constant"}:
            monomial, scale = combined(monomial, constants, -1), by_ranges(constants, self.facts, scale)
        return _Goal(monomial, times(scale, factor) if factor != 1 else scale, self.facts, self.used, self.is_shared)


class _Move(NamedTuple):
    """A goal is at most the largest of these goals, plus what underflow may add."""

    goals: list[_Goal]
    added: Bound = NOTHING_MORE
    splits: int = 0


class ProductSearch:
    """Looks for a bound that costs at most `wanted`, and else gives the least that it met.

    With a `total`, which is a sum of terms that are not negative, the bound may use the share of its `member`.
    `hints` remembers the moves that worked, since the next site's proof is usually the same.
    """

    def __init__(
        self, algebra: Algebra, hints: Hints, wanted: float, total: Term | None = None, member: Term | None = None
    ) -> None:
        self._algebra, self._hints, self._wanted, self._total, self._member = algebra, hints, wanted, total, member
        self._weight, self._steps = len(total.args) / _NEGLIGIBLE if total else 1, 0

    def bound(self, monomial: Monomial, facts: Facts) -> Bound:
        """Proofs with fewer case splits are tried first."""
        goal, best = _Goal({}, 1.0, facts).substituted({}, monomial), Bound(0.0, inf)
        for splits in dict.fromkeys([self._hints.get((), 0), *range(_MOST_SPLITS + 1)]):
            self._steps = 0
            best = min(best, self._bound(goal, splits, (0,)), key=self._cost)
            if self._cost(best) <= self._wanted:
                self._hints[()] = splits
                break
        return best

    def _cost(self, bound: Bound) -> float:
        return max(bound.rate, self._weight * bound.rest)

    def _bound(self, goal: _Goal, splits: int, path: tuple[int, ...]) -> Bound:
        if goal.facts.is_impossible:
            return NOTHING_MORE
        best, self._steps = _closed(goal), self._steps + 1
        if self._cost(best) <= self._wanted or self._steps > _MOST_STEPS or len(goal.monomial) > _MOST_FACTORS:
            return best
        goal.facts.budget.spend(_WORK_OF_A_STEP)
        moves, hint = enumerate(self._moves(goal)), self._hints.get(path, 0)
        passed_over = list(itertools.islice(moves, hint))
        for number, move in itertools.chain(moves, passed_over):
            if move.splits > splits:
                continue
            worst = NOTHING_MORE
            for case, each in enumerate(move.goals):
                found = self._bound(each, splits - move.splits, (*path, number, case))
                worst = Bound(max(worst.rate, found.rate), max(worst.rest, found.rest))
                if self._cost(worst) > 2 * self._wanted:
                    worst = Bound(0.0, inf)
                    break
            best = min(
                best, Bound(plus(worst.rate, move.added.rate), plus(worst.rest, move.added.rest)), key=self._cost
            )
            if self._cost(best) <= self._wanted:
                self._hints[path] = number
                break
        return best

    def _moves(self, goal: _Goal) -> Iterator[_Move]:
        yield from self._by_share(goal)
        # The newest term goes first, since no older one can cancel it. The total waits for its member.
        waiting = [term for term, power in goal.monomial.items() if term is not self._total or power > 0]
        if not waiting:
            return
        term = max(waiting, key=lambda each: each.depth)
        power = goal.monomial[term]
        if power > 0:
            yield from self._of_factor(goal, term, power)
            yield from self._by_orders(goal, term)
        else:
            yield from self._of_divisor(goal, term)
        if len(goal.monomial) > 1 and term.op != "abs" and (most := by_ranges({term: power}, goal.facts)) < inf:
            yield _Move([goal.substituted({term: power}, {}, most)])

    def _by_share(self, goal: _Goal) -> Iterator[_Move]:
        total, member = self._total, self._member
        if (
            total
            and member
            and not goal.is_shared
            and (goal.monomial.get(total, 0) < 0 or goal.facts.range(total).is_finite)
        ):
            most = over(1.0, down(1 - sum_error(len(total.args), total.format)))
            yield from _replacing(goal._replace(is_shared=True), member, total, most, goal)

    def _by_orders(self, goal: _Goal, newest: Term) -> Iterator[_Move]:
        for small, large, _ in goal.facts.orders()[:_MOST_ORDERS]:
            is_usable = small.args and small not in goal.used and goal.facts.range(large).is_finite
            if (
                is_usable
                and goal.facts.range(small).low >= 0
                and newest in factored(small, goal.facts, goal.monomial).monomial
            ):
                yield from _replacing(goal._replace(used=goal.used | {small}), small, large, 1.0, goal)

    def _of_factor(self, goal: _Goal, term: Term, power: int) -> Iterator[_Move]:
        op, old, facts = term.op, {term: 1}, goal.facts
        if op in ("abs", "neg"):
            yield _Move([goal.substituted({term: power}, {term.args[0]: power})])
            return
        if op in ("mul", "div", "round") and not term.format.is_integer:
            new = combined({term.args[0]: 1}, {term.args[-1]: {"mul": 1, "div": -1, "round": 0}[op]})
            lost = _closed(goal.substituted(old, {}, underflow(term, facts)))
            yield _Move([goal.substituted(old, new, up(1 + term.format.unit))], lost)
            if term.args[-1].op == "constant" and op != "round" and term.format is DOUBLE:
                return
        elif op == "where":
            yield _in_each(goal, term, facts.cases(term))
        elif op == "min" and len(term.args) == 2 and all(facts.range(arg).low >= 0 for arg in term.args):
            yield from self._of_least(goal, term)
        elif op in ("min", "max") and len(term.args) == 2 and not term.detail:
            yield _in_each(goal, term, [(arg, facts) for arg in term.args])
        if earlier := lowered_from(term, facts):
            yield _Move([goal.substituted({term: power}, {earlier[0]: power})])

    def _of_least(self, goal: _Goal, term: Term) -> Iterator[_Move]:
        """In min(1, bound / total), the second operand is of use only where the total is not next to zero."""
        divisors = (each for arg in term.args for each in _divisors(arg))
        if divisor := next((each for each in divisors if _may_be_near_zero(each, goal.facts)), None):
            yield self._by_size(goal, divisor)
            return
        for arg in sorted(term.args, key=lambda each: -each.depth):
            if goal.facts.range(arg).is_finite and not term.detail:
                yield _Move([goal.substituted({term: 1}, {arg: 1})])

    def _of_divisor(self, goal: _Goal, term: Term) -> Iterator[_Move]:
        facts, old = goal.facts, {term: -1}
        monomial, coefficient, slack = factored(term, facts, goal.monomial)
        if term not in monomial:
            factor = over(plus(1.0, over(slack, facts.range(term).least)), coefficient)
            yield _Move([goal.substituted(old, combined({}, monomial, -1), factor)])
        elif term.op == "where":
            yield _in_each(goal, term, facts.cases(term))
        elif (
            term.op in ("max", "sum") and len(term.args) == 2 and not any(facts.range(x).may_be_nan for x in term.args)
        ):
            # As in max(total, bound) and total + epsilon: it is at least as large as either operand.
            usable = [arg for arg in term.args if facts.range(arg).low >= 0]
            for arg in sorted(usable if term.op == "max" or len(usable) == 2 else [], key=lambda each: -each.depth):
                if _may_be_near_zero(arg, facts):
                    yield self._by_size(goal, arg)
                elif facts.range(arg).low > 0:
                    yield _Move([goal.substituted(old, {arg: -1})])

    def _by_size(self, goal: _Goal, term: Term) -> _Move:
        is_small = self._algebra.compare("lt", term, self._algebra.constant(_near_zero(term)))
        return _Move([goal._replace(facts=goal.facts.assume(is_small, value)) for value in (False, True)], splits=1)


def _replacing(goal: _Goal, small: Term, large: Term, factor: float, before: _Goal) -> Iterator[_Move]:
    """Uses |small| <= factor * |large|, if the factors of `small` are among the goal's."""
    monomial, coefficient, slack = factored(small, goal.facts, goal.monomial)
    if monomial and all(power < 0 or goal.monomial.get(term, 0) >= power for term, power in monomial.items()):
        lost = _closed(before.substituted(monomial, {}, over(slack, coefficient)))
        yield _Move([goal.substituted(monomial, {large: 1}, over(factor, coefficient))], lost)


def _in_each(goal: _Goal, term: Term, cases: list[tuple[Term, Facts]]) -> _Move:
    """The term equals one of these."""
    power = goal.monomial[term]
    goals = [goal._replace(facts=case).substituted({term: power}, {each: power}) for each, case in cases]
    return _Move(goals, splits=len(goals) > 1)


def _may_be_near_zero(term: Term, facts: Facts) -> bool:
    known = facts.range(term)
    return 0 <= known.low < _near_zero(term) <= known.high and not known.may_be_nan


def _near_zero(term: Term) -> float:
    return math.ldexp(1, term.format.least_exponent // 2)


def _divisors(term: Term) -> Iterator[Term]:
    if term.op == "div":
        yield term.args[1]
    if term.op in ("mul", "div", "round"):
        for arg in term.args[: 2 if term.op == "mul" else 1]:
            yield from _divisors(arg)


def _closed(goal: _Goal) -> Bound:
    most = by_ranges(goal.monomial, goal.facts, goal.scale)
    return Bound(most, 0.0) if goal.is_shared else Bound(0.0, most)
