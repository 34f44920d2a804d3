"""What is known in one case of a proof: the conditions that are assumed, and the ranges that follow from them."""

from collections import defaultdict
from functools import reduce
from math import inf

from neurofuzz.relational.formats import down, up
from neurofuzz.relational.intervals import range_of
from neurofuzz.relational.term import FALSE, NO_VALUE, TRUE, Term, ValueRange

_MOST_ALTERNATIVES, _WIDE = 3, 3


class OutOfWork(Exception):
    """A proof took more steps than it may. It is counted, never timed, so that it ends alike on any machine."""


class WorkBudget:
    """The steps that a proof has left."""

    def __init__(self, steps: float) -> None:
        self.steps = steps

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise OutOfWork


class Facts:
    """`Facts()` assumes nothing. `assume` gives a narrower case, and leaves this one as it is."""

    def __init__(self, parent: "Facts | None" = None, budget: WorkBudget | None = None) -> None:
        self.parent = parent
        self.budget: WorkBudget = parent.budget if parent else budget or WorkBudget(inf)
        self.is_impossible: bool = parent is not None and parent.is_impossible
        self.floor: float = inf  # no term of less depth is any narrower than in the parent
        # By the lead of their terms. (a, b, is_strict) says that a <= b, and that neither is NaN.
        self._orders: defaultdict[int, list[tuple[Term, Term, bool]]] = defaultdict(list)
        self._choices: defaultdict[int, list[Term]] = defaultdict(list)  # conjunctions that are false
        self._narrowed: dict[Term, ValueRange] = {}
        self._ranges: dict[Term, ValueRange] = {}
        self._cases: dict[tuple[Term, bool], Facts] = {}
        self.lowerings: dict[Term, list[Term] | None] = {}  # the cache of `lowered_from`

    def assume(self, condition: Term, value: bool = True) -> "Facts":
        """The case in which the condition has this value."""
        if (condition, value) not in self._cases:
            if self.truth(condition) == value:
                return self
            case = self._cases[condition, value] = Facts(self)
            case._learn(condition, value)
        return self._cases[condition, value]

    def cases(self, where: Term) -> list[tuple[Term, "Facts"]]:
        """The branches that a `where` may take, each with what is then known."""
        condition, *branches = where.args
        known = self.truth(condition)
        values = (True, False) if known is None else (known,)
        found = [(branches[not value], self.assume(condition, value)) for value in values]
        return [(branch, case) for branch, case in found if not case.is_impossible]

    def truth(self, condition: Term) -> bool | None:
        low, high, _ = self.range(condition)
        return True if low == 1 else False if high == 0 else None

    def range(self, term: Term) -> ValueRange:
        if self.parent is None:
            return term.range
        if term.depth < self.floor:
            return self.parent.range(term)
        found = self._ranges.get(term)
        if found is None:
            found = self._ranges[term] = self._range(term, self.parent.range(term))
        return found

    def orders(self, lead: int | None = None) -> list[tuple[Term, Term, bool]]:
        """The known inequalities whose sides have this lead, or all of them. The newest come first."""
        own = (
            [each for group in self._orders.values() for each in group] if lead is None else self._orders.get(lead, [])
        )
        return own + self.parent.orders(lead) if self.parent else own

    def choices(self, lead: int) -> list[Term]:
        """The conjunctions with this lead that are known to be false."""
        own = self._choices.get(lead, [])
        return own + self.parent.choices(lead) if self.parent else own

    def _range(self, term: Term, before: ValueRange) -> ValueRange:
        found = before.meet(self._narrowed[term]) if term in self._narrowed else before
        if not term.args or term.depth == self.floor or found.is_point:
            return found
        # What is assumed of one electrode says little of a total over all, and there is a case for each.
        if len(term.args) > _WIDE * len(self._narrowed):
            return found
        self.budget.spend(len(term.args))
        if term.op == "where":
            condition, first, second = term.args
            known = self.truth(condition)
            branches = (first, second) if known is None else (first if known else second,)
            return found.meet(reduce(ValueRange.join, map(self.range, branches)))
        return found.meet(range_of(term, [self.range(arg) for arg in term.args]))

    def _learn(self, condition: Term, value: bool) -> None:
        """True comparisons go first: they rule out NaN, and a false one says more once that is done."""
        self._waiting = [(condition, value)]
        seen: set[tuple[Term, bool]] = set()
        false: list[Term] = []
        while self._waiting:
            if (each := self._waiting.pop()) not in seen:
                seen.add(each)
                self._take_apart(*each, false)
        for comparison in false:
            self._learn_order(comparison.args[1], comparison.args[0], comparison.op == "le", is_defined=False)
        self._ranges.clear()
        for comparison in false:
            if not any(self.range(side).may_be_nan for side in comparison.args):
                self._note_order(comparison.args[1], comparison.args[0], comparison.op == "le")
        while condition.op == "not":
            condition, value = condition.args[0], not value
        if condition.op == "and" and not value and len(condition.args) <= _MOST_ALTERNATIVES:
            self._learn_common([arg for arg in condition.args if self.truth(arg) is not True])

    def _take_apart(self, condition: Term, value: bool, false: list[Term]) -> None:
        self._narrow(condition, TRUE if value else FALSE)
        if condition.op == "not":
            self._waiting.append((condition.args[0], not value))
        elif condition.op == "and" and value:
            self._waiting += [(arg, True) for arg in condition.args]
        elif condition.op == "and":
            self._choices[condition.lead].append(condition)
        elif condition.op in ("le", "lt") and value:
            self._learn_order(condition.args[0], condition.args[1], condition.op == "lt", is_defined=True)
            self._note_order(condition.args[0], condition.args[1], condition.op == "lt")
        elif condition.op in ("le", "lt"):
            false.append(condition)

    def _learn_common(self, alternatives: list[Term]) -> None:
        """One of these is false, so what follows from each one being false is known."""
        assert self.parent is not None
        cases = [case for each in alternatives if not (case := self.parent.assume(each, False)).is_impossible]
        for term in cases[0]._narrowed if cases else ():
            self._narrow(term, reduce(ValueRange.join, (case.range(term) for case in cases), NO_VALUE))
        self._ranges.clear()

    def _known(self, term: Term) -> ValueRange:
        """What is known so far, without going through its operands again."""
        assert self.parent is not None
        return self._narrowed.get(term) or self.parent.range(term)

    def _note_order(self, small: Term, large: Term, is_strict: bool) -> None:
        if small is not large:
            self._orders[max(small.lead, large.lead)].append((small, large, is_strict))

    def _learn_order(self, small: Term, large: Term, is_strict: bool, is_defined: bool) -> None:
        """small <= large, unless either is NaN. With `is_defined`, neither is."""
        below, above = self._known(small), self._known(large)
        if is_defined or not above.may_be_nan:
            high = down(above.high) if is_strict and not small.format.is_integer else above.high
            self._narrow(small, ValueRange(-inf, high, not is_defined))
        if is_defined or not below.may_be_nan:
            low = up(below.low) if is_strict and not large.format.is_integer else below.low
            self._narrow(large, ValueRange(low, inf, not is_defined))

    def _narrow(self, term: Term, allowed: ValueRange) -> None:
        before = self._known(term)
        now = before.meet(allowed)
        if now == before:
            return
        if not now.is_empty and not term.format.is_integer:
            now = now.meet(ValueRange(term.format.at_least(now.low), term.format.at_most(now.high), True))
        self._narrowed[term], self.floor = now, min(self.floor, term.depth)
        if now == NO_VALUE:
            self.is_impossible = True
        elif not now.is_empty and not term.format.is_integer:
            self._narrow_operands(term, now)

    def _narrow_operands(self, term: Term, now: ValueRange) -> None:
        if term.op == "neg":
            self._narrow(term.args[0], ValueRange(-now.high, -now.low, now.may_be_nan))
        elif term.op == "abs":
            self._narrow(term.args[0], ValueRange(-now.high, now.high, now.may_be_nan))
        elif term.op == "mul" and not now.may_be_nan and term.args[1].range == FALSE:
            self._narrow(term.args[0], ValueRange(up(-inf), down(inf)))
        elif term.op == "sum" and not now.may_be_nan:
            # No partial sum of terms that are not negative is less than one of them, however it rounds.
            is_rising = all(self._known(arg).low >= 0 for arg in term.args)
            for arg in term.args:
                self._narrow(arg, ValueRange(-inf, now.high if is_rising else inf))
