"""Makes terms. Two that must have the same value are made once, so that they can be compared by identity."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from math import inf

from neurofuzz.relational.facts import Facts, WorkBudget
from neurofuzz.relational.formats import DOUBLE, HALF, SINGLE, TRUTH, NumberFormat
from neurofuzz.relational.intervals import is_exact_sum, range_of
from neurofuzz.relational.term import ANYTHING, FALSE, NO_VALUE, TRUE, Term, ValueRange


class Algebra:
    """A term whose value depends on the kernel, such as a long sum or a logarithm, is never shared."""

    def __init__(self, budget: WorkBudget | None = None) -> None:
        self.facts = Facts(budget=budget)
        self._shared: dict[object, Term] = {}
        self._scattered: dict[tuple[Term, Term, int], Term | None] = {}
        self._leaves = itertools.count(1)
        self.zero, self.one = self.constant(0.0), self.constant(1.0)
        self.false, self.true = self.zero, self.one

    def leaf(self, number_format: NumberFormat, known: ValueRange = ANYTHING, zero_is_positive: bool = False) -> Term:
        """A new unknown."""
        term = Term("leaf", (), number_format)
        if number_format.is_integer:
            known = known.meet(ValueRange(number_format.lowest, number_format.largest))
        term.range, term.lead, term.is_whole = known, next(self._leaves), number_format.is_integer
        term.zero_is_positive = zero_is_positive or term.is_whole or known.least > 0
        return term

    def constant(self, value: float) -> Term:
        """-0.0 stands for a zero of either sign."""
        key = value if value and not math.isnan(value) else repr(value)
        if key not in self._shared:
            term = self._shared[key] = Term("constant")
            term.range = ValueRange(inf, -inf, True) if math.isnan(value) else ValueRange(value + 0.0, value + 0.0)
            term.is_whole, term.zero_is_positive = value.is_integer(), key != "-0.0"
        return self._shared[key]

    def sum(self, args: Sequence[Term], number_format: NumberFormat) -> Term:
        """In any order."""
        kept = [arg for arg in args if arg.op != "constant" or arg.range != FALSE]
        if len(kept) < 2 and any(arg.zero_is_positive for arg in args):
            # Adding +0 only matters to the sign of a zero.
            kept = [*kept, self.zero] if kept and not kept[0].zero_is_positive else kept or [self.zero]
        if len(kept) < 2:
            return (kept or args)[0]
        term = Term("sum", tuple(kept), number_format)
        is_exact = len(kept) == 2 or is_exact_sum(term, [arg.range for arg in kept])
        term.zero_is_positive = any(arg.zero_is_positive for arg in args)
        term.is_whole = all(arg.is_whole for arg in kept)
        return self._finished(term, is_exact, detail=term.zero_is_positive)

    def mul(self, a: Term, b: Term, number_format: NumberFormat) -> Term:
        a, b = (b, a) if a.op == "constant" else (a, b)
        if b is self.one:
            return a
        term = Term("mul", (a, b), number_format)
        term.zero_is_positive, term.is_whole = _is_unsigned(a) and _is_unsigned(b), a.is_whole and b.is_whole
        return self._finished(term)

    def div(self, a: Term, b: Term, number_format: NumberFormat) -> Term:
        if b is self.one:
            return a
        term = Term("div", (a, b), number_format)
        term.zero_is_positive = _is_unsigned(a) and _is_unsigned(b)
        # The sign of a zero divisor decides that of the infinity.
        return self._finished(term, b.zero_is_positive)

    def neg(self, a: Term, number_format: NumberFormat) -> Term:
        term = Term("neg", (a,), _unchanged_format(a, number_format))
        term.is_whole = a.is_whole
        return self._finished(term)

    def abs(self, a: Term, number_format: NumberFormat) -> Term:
        if _is_unsigned(a):
            return a
        term = Term("abs", (a,), _unchanged_format(a, number_format))
        term.zero_is_positive, term.is_whole = True, a.is_whole
        return self._finished(term)

    def extreme(self, op: str, args: Sequence[Term], is_reduction: bool = False) -> Term:
        """The "max" or "min" of two terms or, with `is_reduction`, of any number."""
        if len(args) == 1 and not args[0].range.may_be_nan:
            return args[0]
        is_defined = not any(arg.range.may_be_nan for arg in args)
        if is_defined and len(args) == 2:
            for low, high in (args, args[::-1]):
                if low.range.high < high.range.low or (low.range.high == high.range.low != 0):
                    return high if op == "max" else low
        term = Term(op, tuple(args), _common_format(args), int(is_reduction and not is_defined))
        term.zero_is_positive = all(arg.zero_is_positive for arg in args)
        term.is_whole = all(arg.is_whole for arg in args)
        return self._finished(term, is_defined)

    def cast(self, a: Term, number_format: NumberFormat) -> Term:
        if number_format is TRUTH:
            return self.negation(self.equal(a, self.zero))
        if a.format is TRUTH:
            return self.indicator(a)
        if fits(a, number_format):
            return a
        if number_format is HALF and not fits(a, SINGLE):
            # A kernel may go by way of float32, and so round twice.
            return self.either(self._rounded(a, HALF), self._rounded(self._rounded(a, SINGLE), HALF))
        return self._rounded(a, number_format)

    def _rounded(self, a: Term, number_format: NumberFormat) -> Term:
        term = Term("round", (a,), number_format)
        term.is_whole = number_format.is_integer or a.is_whole
        term.zero_is_positive = number_format.is_integer or _is_unsigned(a)
        return self._finished(term)

    def function(self, op: str, *args: Term) -> Term:
        """floor and ceil; and log, exp and pow in double precision."""
        is_exact = op in ("floor", "ceil")
        term = Term(op, args, args[0].format if is_exact else DOUBLE)
        term.is_whole = is_exact
        return self._finished(term, is_exact)

    def where(self, condition: Term, first: Term, second: Term) -> Term:
        if condition.op == "constant":
            return first if condition is self.true else second
        if first is second:
            return first
        if condition.op == "not":
            condition, first, second = condition.args[0], second, first
        key = "where", condition, first, second
        if key not in self._shared:
            term = self._shared[key] = Term("where", key[1:], _common_format((first, second)))
            term.zero_is_positive = first.zero_is_positive and second.zero_is_positive
            term.is_whole = first.is_whole and second.is_whole
            if first.op == second.op == "constant":
                term.range = first.range.join(second.range)
            else:
                term.range = reduce(ValueRange.join, (case.range(x) for x, case in self.facts.cases(term)), NO_VALUE)
        return self._shared[key]

    def either(self, first: Term, second: Term) -> Term:
        """Whichever of the two the kernel gives."""
        return self.where(self.leaf(TRUTH), first, second)

    def indicator(self, condition: Term) -> Term:
        return self.where(condition, self.one, self.zero)

    def compare(self, op: str, a: Term, b: Term) -> Term:
        """ "le" or "lt". Both are false of a NaN."""
        if op == "lt" and a.range == FALSE and (truths := self.counted(b)):
            return self.any(truths)
        return self._finished(Term(op, (a, b), TRUTH))

    def equal(self, a: Term, b: Term) -> Term:
        return self.all([self.compare("le", a, b), self.compare("le", b, a)])

    def negation(self, a: Term) -> Term:
        return a.args[0] if a.op == "not" else self._finished(Term("not", (a,), TRUTH))

    def all(self, args: Sequence[Term]) -> Term:
        kept = tuple(dict.fromkeys(arg for arg in args if arg is not self.true))
        return self._finished(Term("and", kept, TRUTH)) if len(kept) > 1 else kept[0] if kept else self.true

    def any(self, args: Sequence[Term]) -> Term:
        return self.negation(self.all([self.negation(arg) for arg in args]))

    def counted(self, term: Term) -> list[Term] | None:
        """The truths that a term counts, if it is a sum of indicators."""
        truths = []
        for arg in term.args if term.op == "sum" else (term,):
            if arg.op == "where" and {arg.args[1].range, arg.args[2].range} == {TRUE, FALSE}:
                truths.append(arg.args[0] if arg.args[1].range == TRUE else self.negation(arg.args[0]))
            elif arg is self.one:
                truths.append(self.true)
            else:
                return None
        return truths

    def row(self, args: Sequence[Term]) -> Term:
        return self._finished(Term("row", tuple(args), _common_format(args)), folds=False)

    def rank(self, row: Term, place: int | None) -> Term:
        """An index into the row. With a `place`, that of the row's largest element but so many, if it has no NaN."""
        return self._finished(Term("rank", (row,), DOUBLE, place), False, folds=False)

    def pick(self, row: Term, index: Term) -> Term:
        return self._finished(Term("pick", (row, index), row.format), folds=False)

    def scattered(self, place: int, length: int, indices: Term, updates: Term, old: Term) -> Term:
        """Element `place` of a row of this length, after a row of `updates` was written at a row of `indices`."""
        if (indices, updates, length) not in self._scattered:
            self._scattered[indices, updates, length] = _picked_from(indices, updates, length)
        source = self._scattered[indices, updates, length]
        if source:
            new = source.args[place]
        elif updates.range.is_point:
            new = self.constant(updates.range.low or -0.0)
        else:
            new = self.leaf(updates.format, updates.range)
        hit = Term("hit", (indices, self.constant(float(length))), TRUTH, place)
        return self.where(self._finished(hit), new, old)

    def _finished(self, term: Term, is_shared: bool = True, folds: bool = True, detail: object = None) -> Term:
        """Gives it its range. Returns the constant or the earlier term that it equals, if there is one."""
        key = term.op, term.args, id(term.format), term.detail, detail
        if is_shared and (known := self._shared.get(key)):
            return known
        self.facts.budget.spend(2 + len(term.args) // 4)
        found = term.range = range_of(term, [arg.range for arg in term.args])
        if term.format.is_integer and found.may_be_nan:
            return self.leaf(term.format)
        term.zero_is_positive = term.zero_is_positive or term.format.is_integer or found.least > 0
        if folds and found.is_point:
            term = self.constant(found.low or (0.0 if term.zero_is_positive else -0.0))
        if is_shared:
            self._shared[key] = term
        return term


def fits(term: Term, number_format: NumberFormat) -> bool:
    """Whether the format holds each of the term's values exactly."""
    if term.op == "where" and term.args[1].op == term.args[2].op == "constant":
        return fits(term.args[1], number_format) and fits(term.args[2], number_format)
    if term.op != "constant":
        return number_format.includes(term.format)
    if term.range.is_empty or abs(value := term.range.low) == inf:
        return not number_format.is_integer
    return number_format.lowest <= value <= number_format.largest and number_format.at_most(value) == value


def _is_unsigned(term: Term) -> bool:
    return term.zero_is_positive and term.range.low >= 0


def _unchanged_format(arg: Term, declared: NumberFormat) -> NumberFormat:
    """For a change of sign, which only integers can get wrong."""
    return declared if declared.is_integer or arg.format.is_integer else arg.format


def _common_format(args: Sequence[Term]) -> NumberFormat:
    formats = {id(arg.format): arg.format for arg in args if arg.op != "constant"}.values()
    return next((each for each in formats if all(fits(arg, each) for arg in args)), DOUBLE)


def _picked_from(indices: Term, updates: Term, length: int) -> Term | None:
    """The row that every update was taken from, each at the index that it is now written to."""
    source = updates.args[0].args[0] if updates.args[0].op == "pick" else None
    pairs = zip(updates.args, indices.args, strict=True)
    is_put_back = all(update.op == "pick" and update.args == (source, index) for update, index in pairs)
    return source if source and is_put_back and len(source.args) == length else None
