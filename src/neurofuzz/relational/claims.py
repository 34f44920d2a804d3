"""Proves the clauses of a target's limits for one graph, trying the smallest cut first."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from neurofuzz.limits import tree
from neurofuzz.limits.clauses import Clause, split
from neurofuzz.limits.elements import frames_read
from neurofuzz.limits.limit import FINITE, Limit, Limits
from neurofuzz.relational.cases import Case, Cases, OutputGuard, choices_of, cut_at, guard_of
from neurofuzz.relational.facts import OutOfWork, WorkBudget
from neurofuzz.relational.goals import GoalProver
from neurofuzz.relational.limit_terms import LimitTerms, TreeLayout
from neurofuzz.relational.tape import NoRule
from neurofuzz.relational.term import Term
from neurofuzz.relational.tracing import TracedCall

# For one attempt at one clause. A million steps take about two seconds.
_QUICK_WORK, _WORK = 150_000, 12_000_000


@dataclass(frozen=True)
class ClauseProof:
    """What came of trying one clause on one graph."""

    holds: bool
    needs_ranges: bool = False  # of the values at the cut; else they may be any floats
    is_for_any_length: bool = True
    near_miss: float | None = None  # if it fails: the ratio that was proved at the site that failed
    is_too_large: bool = False


def clauses_of(limit: Limit, limits: Limits, shapes: dict[str, tuple[int, ...]]) -> list[Clause]:
    """The two built-in limits are written as comparisons too."""
    if limit.tree is not None:
        return list(split(limit.tree))
    if limit.name == FINITE:
        sizes = [tree.unary("abs", tree.source(name, shapes[name])) for name in limits.outputs]
        return [Clause(tree.binary("<=", each, tree.constant(sys.float_info.max), exact=True)) for each in sizes]
    return [Clause(tree.binary(">=", each, tree.constant(0), exact=True)) for each in limits.timings]


class GraphProver:
    """With `is_quick`, it never asks the interval bounds for the ranges at the cut."""

    def __init__(self, call: TracedCall, is_quick: bool = False) -> None:
        self.call, self._is_quick, space = call, is_quick, call.target.space
        fixed = {
            name: x.value.astype(x.dtype).reshape(x.shape) for name, x in space.inputs.items() if x.value is not None
        }
        self._layout, self._outputs = TreeLayout(fixed), set(call.target.limits.outputs)
        self._budget = WorkBudget(0)
        self._attempt = cache(self._cases_of)

    def prove(self, clause: Clause) -> ClauseProof:
        read = clause.node.sources & self._outputs
        span = frames_read(clause.node, self._outputs) if read and self.call.has_time_first(read) else None
        near_miss, is_too_large = None, False
        for attempt in self._attempts(read, span):
            self._budget.steps = _QUICK_WORK if self._is_quick else _WORK
            try:
                prover, cases, inputs = self._attempt(attempt)
                prover.near_miss, prover.hints = None, {}
                if all(self._holds(clause, span, case, prover, inputs) for case in cases()):
                    return ClauseProof(True, attempt == "enclosed", span is not None or not read)
            except NoRule:
                continue
            except (OutOfWork, RecursionError):
                # Its facts may be half learnt. That is sound, but the next clause should not suffer for it.
                self._attempt.cache_clear()
                is_too_large = True
                continue
            near_miss = prover.near_miss or near_miss
        return ClauseProof(False, near_miss=near_miss, is_too_large=is_too_large)

    def _attempts(self, read: frozenset[str], span: tuple[int, int] | None) -> Iterator[object]:
        spec = self.call.target.spec.model
        if self._guard and read and read <= self._stimulus and (span or not spec.per_frame):
            if not span or span[0] == span[1]:
                yield "guarded"
            if span and spec.state:
                yield from (False, True)
        if len(read) == 1 and not read <= self._stimulus and read <= self.call.addresses.keys():
            yield ("branches", *read)
        yield "plain"
        if not self._is_quick and read:
            yield "enclosed"

    def _cases_of(self, attempt: object) -> tuple[GoalProver, Callable[[], Iterator[Case]], Callable[[str, int], Term]]:
        cases, guard = Cases(self.call, self._budget, attempt == "enclosed"), self._guard
        if guard and isinstance(attempt, bool):
            made = cases.inductive(guard, attempt, self._watched.tolist())
        elif guard and attempt == "guarded":
            made = iter(cases.guarded(guard))
        elif isinstance(attempt, tuple):
            choices = choices_of(self.call.tape, self.call.addresses[attempt[1]])
            made = iter(cases.plain(() if choices is None else cut_at(self.call.tape, choices[:, 1:].ravel())))
        else:
            made = iter(cases.plain())
        # All are made now, so that a failure to make one can't pass for there being no more.
        listed = list(made)
        return (
            GoalProver(cases.algebra, isinstance(attempt, bool) or attempt == "guarded"),
            lambda: iter(listed),
            cases.input,
        )

    def _holds(
        self,
        clause: Clause,
        span: tuple[int, int] | None,
        case: Case,
        prover: GoalProver,
        inputs: Callable[[str, int], Term],
    ) -> bool:
        """With a `span`, the clause's first row stands for all, and is tried at each frame of the case."""
        node, call, facts = clause.node, self.call, case.facts
        sites = node.size // node.shape[0] if span else node.size
        reach = span[1] - span[0] if span else 0
        for end in range(case.last + reach + 1):
            if facts.is_impossible or end - reach < case.first:
                continue

            def source(name: str, place: int, shift: int = end - span[1] if span else 0) -> Term:
                if name not in call.addresses:
                    return inputs(name, place)
                return case.frame(int(call.frames[name][place]) + shift)(int(call.addresses[name][place]))

            reading = LimitTerms(self._layout, prover.algebra, source)
            for site in range(sites):
                truth = reading.term(node, site)
                if any(facts.range(each).may_be_nan for each in reading.numbers):
                    return False
                reading.numbers.clear()
                if not prover.holds(truth, facts, not clause.negated):
                    return False
        return True

    @cached_property
    def _stimulus(self) -> set[str]:
        """The outputs that signals read."""
        read = {name for node in self.call.target.limits.measured.values() for name in node.sources}
        return read & self.call.addresses.keys()

    @cached_property
    def _watched(self) -> np.ndarray:
        return np.unique(np.concatenate([np.zeros(0, np.int64), *(self.call.addresses[x] for x in self._stimulus)]))

    @cached_property
    def _guard(self) -> OutputGuard | None:
        return guard_of(self.call.tape, self._watched) if self._stimulus else None
