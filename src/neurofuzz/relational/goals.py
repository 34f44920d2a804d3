"""Proves that a truth holds in one case: from ranges, from a check that the graph made, or by one of the rules
for products, totals and counts."""

import itertools
from collections.abc import Iterator
from math import inf

from neurofuzz.relational.algebra import Algebra
from neurofuzz.relational.closeness import Closeness, Excess
from neurofuzz.relational.facts import Facts
from neurofuzz.relational.formats import down, over, plus, sum_error, times, up
from neurofuzz.relational.monomials import Monomial, factored
from neurofuzz.relational.products import Hints, ProductSearch
from neurofuzz.relational.term import Term

_MOST_CANDIDATES, _MOST_ALTERNATIVES, _MOST_SPLITS, _MOST_NEARBY = 64, 16, 3, 400
# The share of a bound that is kept for adding up the bounds on its members.
_SPARE = 1e-14


class GoalProver:
    """With `only_checks`, it uses no rule but what the graph's own checks establish."""

    def __init__(self, algebra: Algebra, only_checks: bool = False) -> None:
        self.algebra, self._only_checks = algebra, only_checks
        self._closeness: dict[Facts, Closeness] = {}
        self.hints: Hints = {}
        self.near_miss: float | None = None  # the proven ratio of the last comparison that it failed on

    def holds(self, truth: Term, facts: Facts, value: bool = True, splits: int = 0) -> bool:
        """Whether the truth surely has this value. No number in it may be NaN."""
        if facts.is_impossible or facts.truth(truth) == value:
            return True
        if truth.op == "not":
            return self.holds(truth.args[0], facts, not value, splits)
        if truth.op == "and":
            each = (self.holds(arg, facts, value, splits) for arg in truth.args)
            return all(each) if value else any(each) or self._by_choice(truth, facts, value, splits)
        if truth.op not in ("le", "lt"):
            return False
        small, large = truth.args if value else truth.args[::-1]
        return self._is_under(small, large, (truth.op == "lt") == value, facts)

    def _by_choice(self, truth: Term, facts: Facts, value: bool, splits: int) -> bool:
        """A known disjunction implies the truth if each of its alternatives does."""
        for known in facts.choices(truth.lead)[:_MOST_CANDIDATES] if splits < _MOST_SPLITS else ():
            is_open = len(known.args) <= _MOST_ALTERNATIVES and all(facts.truth(x) is not False for x in known.args)
            if is_open and all(self.holds(truth, facts.assume(x, False), value, splits + 1) for x in known.args):
                return True
        return False

    def _is_under(self, small: Term, large: Term, is_strict: bool, facts: Facts) -> bool:
        below, above = facts.range(small), facts.range(large)
        if below.may_be_nan or above.may_be_nan:
            return False
        if below.high < above.low or (below.high == above.low and not is_strict):
            return True
        if self._by_check(small, large, is_strict, facts):
            return True
        if small.op == "max":
            return all(self._is_under(arg, large, is_strict, facts) for arg in small.args)
        if large.op == "min":
            return all(self._is_under(small, arg, is_strict, facts) for arg in large.args)
        if self._only_checks or not below.is_finite or not above.is_finite or not (above.low > 0 or below.high < 0):
            return False
        # It is enough that one side is the less in magnitude.
        value, bound = (small, large) if above.low > 0 else (large, small)
        ratio = self.ratio(value, bound, facts)
        self.near_miss = ratio if 1 <= ratio < inf else None
        return ratio < 1 or (ratio == 1 and not is_strict)

    def _by_check(self, small: Term, large: Term, is_strict: bool, facts: Facts) -> bool:
        close = self._closeness.get(facts) or self._closeness.setdefault(facts, Closeness(facts))
        for value, bound, was_strict in facts.orders(max(small.lead, large.lead))[:_MOST_CANDIDATES]:
            if (first := close.excess(small, value)) is None:
                continue
            second = close.excess(bound, large)
            if second is not None and not first and not second and (was_strict or not is_strict):
                return True
            if self._leaves_room(first, bound, large, is_strict, facts):
                return True
            # For a floor, it is the larger side that varies: were it on the floor, the check would have failed.
            if second is not None and _raised(facts.range(small).high, second) < facts.range(bound).low:
                return True
        return False

    def _leaves_room(self, excess: Excess, bound: Term, large: Term, is_strict: bool, facts: Facts) -> bool:
        """Whether a value that exceeds `bound` by so much is still under `large`."""
        most, wanted = facts.range(bound).high, facts.range(large)
        if _raised(most, excess) < wanted.low or (not is_strict and _raised(most, excess) == wanted.low):
            return True
        # Both may be one term with a tolerance added, and the check's the smaller.
        if facts.range(bound).low <= 0 or wanted.low <= 0 or not wanted.is_finite or not facts.range(bound).is_finite:
            return False
        base, checked = _with_tolerance(bound)
        other, allowed = _with_tolerance(large)
        if checked is None or allowed is None or not Closeness(facts).are_equal(base, other):
            return False
        rounding = times(8.0, max(bound.format.unit, large.format.unit))
        lost = over(plus(excess.amount, 4 * bound.format.underflow), facts.range(base).low)
        needed = plus(plus(times(excess.share, 1.01), rounding), lost)
        return (
            max(abs(checked), abs(allowed)) < 1e-3
            and 0 < facts.range(base).low <= facts.range(base).high < 1e300
            and needed < down(allowed - checked)
        )

    def ratio(self, value: Term, bound: Term, facts: Facts) -> float:
        """An upper bound on |value / bound|. Both must be finite, and the bound not zero."""
        inner, scale, amount = _unscaled(value)
        least = facts.range(bound).least
        if inner.op == "sum" and len(inner.args) > 1 and (inner.args[0].op != "neg" or len(inner.args) > 2):
            truths = self.algebra.counted(inner) if inner.is_whole else None
            if truths and len(truths) < 2**inner.format.digits:
                total = self._count(truths, facts)
            else:
                total = self._total(inner, least / scale, facts)
            return (
                total / least if inner is value and total == least else over(plus(times(total, scale), amount), least)
            )
        return (
            ProductSearch(self.algebra, self.hints, 1.0)
            .bound({value: 1, bound: -1} if value is not bound else {}, facts)
            .rest
        )

    def _total(self, total: Term, wanted: float, facts: Facts) -> float:
        """Each member is bounded by a share of some sum that the graph computed. The shares add up to at most one."""
        if not all(facts.range(member).is_finite for member in total.args):
            return inf
        growth, best = up(1 + sum_error(len(total.args), total.format)), inf
        nearby = {member: _nearby(member) for member in total.args}
        sums = [each for each in nearby[total.args[0]] if each.op == "sum" and len(each.args) >= len(total.args)]
        for known in sums:
            if any(facts.range(arg).low < 0 or facts.range(arg).may_be_nan for arg in known.args):
                continue
            monomials = [factored(arg, facts).monomial for arg in known.args]
            rates, rest = [0.0] * len(monomials), 0.0
            for place, member in enumerate(total.args):
                place = _own_place(monomials, nearby[member], place)
                search = ProductSearch(
                    self.algebra, self.hints, wanted * (1 - _SPARE) / growth, known, known.args[place]
                )
                found = search.bound({member: 1}, facts)
                rates[place], rest = plus(rates[place], found.rate), plus(rest, found.rest)
                if max(rates[place], rest) > 2 * wanted:
                    rest = inf
                    break
            best = min(best, times(plus(max(rates), rest), growth))
            if best <= wanted:
                break
        return best

    def _count(self, truths: list[Term], facts: Facts) -> float:
        """A truth that needs its element to be among k selected ones is one of at most k."""
        still_open = [truth for truth in truths if facts.truth(truth) is not False]
        groups = dict.fromkeys(group for truth in still_open[:1] for _, group in self._selectors(truth, facts))
        best = len(still_open)
        for group in groups:
            used: set[Term] = set()
            free = 0
            for truth in still_open:
                own = (x for x, of in self._selectors(truth, facts) if of == group and x not in used)
                selector = next((x for x in own if self.holds(truth, facts.assume(x, False), False)), None)
                free += selector is None
                used.update(filter(None, [selector]))
            best = min(best, group[-1] + free)
        return float(best)

    def _selectors(self, truth: Term, facts: Facts) -> Iterator[tuple[Term, tuple[Term, Term, int]]]:
        """Conditions under a truth, each with a group. Of a group, at most as many are true as its last item says."""
        for term in _nearby(truth):
            if term.op == "hit":
                yield term, (term.args[0], term.args[1], len(term.args[0].args))
            elif term.op == "lt" and term.args[0].op == "pick":
                (row, index), element = term.args[0].args, term.args[1]
                is_ranked = index.op == "rank" and index.args[0] is row and not facts.range(row).may_be_nan
                if is_ranked and index.detail is not None and element in row.args:
                    yield term, (row, index, index.detail)


def _raised(value: float, excess: Excess) -> float:
    """The most that a term can be, if it has this excess over one that is at most `value`."""
    if not excess or value == excess.amount == 0:
        return value
    if abs(value) == inf:
        return inf
    return up(value + plus(times(abs(value), excess.share), excess.amount))


def _with_tolerance(term: Term) -> tuple[Term, float | None]:
    """(b, t) for a term that is b + t * |b|."""
    if term.op == "sum" and len(term.args) == 2 and (product := term.args[1]).op == "mul":
        base, (size, share) = term.args[0], product.args
        while size is not base and (size.op == "abs" or (size.op == "min" and size.args[1].range.low > 1e308)):
            size = size.args[0]
        if size is base and share.op == "constant" and product.format is term.format:
            return base, share.range.low
    return term, None


def _unscaled(term: Term) -> tuple[Term, float, float]:
    """(inner, scale, amount) with |term| <= scale * |inner| + amount."""
    if term.op in ("abs", "neg"):
        return _unscaled(term.args[0])
    if term.op in ("mul", "div") and term.args[1].op == "constant" and 0 < (size := term.args[1].range.most) < inf:
        inner, scale, amount = _unscaled(term.args[0])
        factor = times(size if term.op == "mul" else over(1.0, size), up(1 + term.format.unit))
        return inner, times(scale, factor), plus(times(amount, factor), term.format.underflow)
    return term, 1.0, 0.0


def _nearby(term: Term) -> dict[Term, None]:
    """The terms under this one, nearest first, without going into long sums or rows."""
    found, waiting = {term: None}, [term]
    for each in waiting:
        if len(found) < _MOST_NEARBY and len(each.args) <= 3 and each.op != "row":
            fresh = [arg for arg in each.args if arg not in found]
            found.update(dict.fromkeys(fresh))
            waiting += fresh
    return found


def _own_place(monomials: list[Monomial], nearby: dict[Term, None], likely: int) -> int:
    """Which member of a sum a term was computed from. A wrong answer only costs the proof."""
    places = itertools.chain([likely], range(len(monomials)))
    return next((place for place in places if all(term in nearby for term in monomials[place])), likely)
