"""Chooses a stage for each clause of each limit, and refuses the limits that have none."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from neurofuzz.errors import InputError, located
from neurofuzz.limiter.analysis import Analysis
from neurofuzz.limiter.builder import NOTHING
from neurofuzz.limiter.clauses import Clause, rearranged, split
from neurofuzz.limiter.stages import Cap, Halve, Scale, Select, Stage
from neurofuzz.limiter.stimulus import distinct, inverted, members
from neurofuzz.limiter.translation import UNTRANSLATED
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.limits.limit import Limit
from neurofuzz.limits.tree import Expression

# Twice float32's rounding; and room for a difference of large values, whose rounding is larger than its own.
_MARGIN, _WIDE_MARGIN = 2.0**-22, 1e-3
_INFINITY_BITS, _TRIALS = int(np.array(np.inf).view(np.int64)), 32


class Planner:
    def __init__(self, analysis: Analysis, unseen_inputs: set[str]) -> None:
        self.analysis, self.stimulus, self._unseen = analysis, analysis.stimulus, unseen_inputs

    def stages(self, limit: Limit) -> list[Stage]:
        """Raises InputError, with the reason, for a limit that can't be enforced."""
        assert limit.tree is not None
        with located(f"limits.{limit.name}"):
            self._require_enforceable(limit, limit.tree)
            return [self._stage(clause) for clause in split(limit.tree) if self.stimulus.varies(clause.node)]

    def in_order(self, stages: list[Stage]) -> list[Stage]:
        """Each stage only lowers, so it keeps what the lasting ones before it won. The narrowest act first."""

        def place(stage: Stage) -> tuple[bool, bool, int, bool]:
            width = self.stimulus.reads(stage.clause.node).shape[1]
            if not stage.lasts:
                return True, False, -width, False
            is_on_current = isinstance(stage, Scale) and (stage.owners[self.stimulus.knobs[0]] != NOTHING).any()
            return False, not isinstance(stage, Cap), width, bool(is_on_current)

        return sorted(stages, key=place)

    def _require_enforceable(self, limit: Limit, node: Expression) -> None:
        if limit.seeds:
            raise InputError("it compares with a seed or its label, which a deployed model doesn't have.")
        if unseen := node.sources & self._unseen:
            raise InputError(
                f"it reads the input '{min(unseen)}', which the model is not given. Fix that at its worst 'value'."
            )
        if any(inner.op in UNTRANSLATED for inner in node.walk()):
            raise InputError("it is about which output is the largest, and lowering a stimulus can't put that right.")
        if not Clause(node).holds(self.stimulus.reading(np.zeros((_TRIALS, self.stimulus.size)))).all():
            raise InputError("no stimulation at all can break it, and a limiter never raises anything.")

    def _stage(self, clause: Clause) -> Stage:
        lasts = self.analysis.survives_lowering(clause)
        if lasts and self.stimulus.reads(clause.node).shape[1] == 1 and not self.stimulus.reads_inputs(clause.node):
            passing = self._largest(clause)
            safe = np.minimum(passing, self._largest(clause.without_tolerance))
            return Cap(clause, True, True, passing, safe)
        return self._select(clause, lasts) or self._scale(clause, lasts) or self._halve(clause, lasts)

    def _largest(self, clause: Clause) -> np.ndarray:
        """(2, size): the judge itself is asked, over the doubles in the order of their bits."""
        size, reads = self.stimulus.size, self.stimulus.reads(clause.node)[:, 0]
        good, bad = np.zeros((2, size), np.int64), np.full((2, size), _INFINITY_BITS)
        while (bad - good > 1).any():
            middle = good + (bad - good) // 2
            trial = middle.view(np.float64) * np.where(self.stimulus.timings, 1, [[-1], [1]])
            fails = np.zeros((2, size + 1), bool)
            side, site = np.nonzero(~clause.holds(self.stimulus.reading(trial)))
            fails[side, reads[site]] = True
            good, bad = np.where(fails[:, :size], good, middle), np.where(fails[:, :size], middle, bad)
        return np.stack([self.stimulus.rounded_down(each) for each in good.view(np.float64)])

    def _select(self, clause: Clause, lasts: bool) -> Select | None:
        count = next((value for value, _ in _forms(clause) if value.op == "count"), None)
        if count is None or clause.direction < 0 or clause.node.args[1].sources or count.shape != clause.node.shape:
            return None
        counted, counts = count.args[0], members(count, count.args[0])
        off, reads = Clause(counted, negated=True), self.stimulus.reads(counted)
        if not lasts or not self._is_cured_by(off, self.stimulus.mask(counted)):
            return None
        allowed = _replaced(clause.node, count, Expression("source", (), count.shape, detail="count"))
        numbers = np.arange(counts.shape[1] + 1.0).reshape(-1, *[1] * len(count.shape)) + np.zeros(count.shape)
        most = np.unique(replace(clause, node=allowed).holds(Evaluation({"count": numbers})).sum(0) - 1)
        stage = self._stage(off)
        shared = np.bincount(reads[reads != NOTHING]) > 1
        if len(most) > 1 or shared.any():
            return None
        return Select(clause, True, stage.is_certain, stage, int(most[0]), counts, reads)

    def _scale(self, clause: Clause, lasts: bool) -> Scale | None:
        node = clause.node
        for knob in self._knobs(clause):
            for value, bound in _forms(clause):
                degree = self.analysis.degree(value, knob)
                if not degree or not 0 < degree < np.inf or (knob & self.stimulus.mask(bound)).any():
                    continue
                is_certain = lasts and not bound.sources and not self.analysis.may_overflow
                is_plain = degree >= 1 and knob[self.stimulus.mask(node)].all() and not self.stimulus.reads_inputs(node)
                margin = (_MARGIN if lasts else _WIDE_MARGIN) / min(degree, 1)
                sharing = self._sharing(clause, knob, lasts)
                return Scale(
                    clause, lasts, is_certain, value, bound, degree, margin, *sharing, bool(is_plain and lasts)
                )
        return None

    def _halve(self, clause: Clause, lasts: bool) -> Halve:
        knob = next(self._knobs(clause), self.stimulus.mask(clause.node))
        counted = {inner.args[0] for inner in clause.node.walk() if inner.op in ("count", "indicator")}
        numbers = (inner for arg in clause.node.args for inner in arg.walk(through_truths=False))
        floor = None
        if lasts and len(counted) == 1 and not any(inner.op == "source" for inner in numbers):
            off = Clause(counted.pop(), negated=True)
            if self.analysis.survives_lowering(off) and self._is_cured_by(off, self.stimulus.mask(off.node)):
                floor = self._stage(off)
        return Halve(clause, lasts, False, *self._sharing(clause, knob, lasts), floor)

    def _knobs(self, clause: Clause) -> Iterator[np.ndarray]:
        """The kinds of signal that can each put the clause right alone."""
        read = self.stimulus.mask(clause.node)
        return (knob for knob in self.stimulus.knobs if (knob & read).any() and self._is_cured_by(clause, knob))

    def _is_cured_by(self, clause: Clause, knob: np.ndarray) -> bool:
        """Whether it holds with the knob at zero, as far as trials tell. Nothing is certain on this alone."""
        rng = np.random.default_rng(0)
        rows = 10 ** (rng.uniform(-1, 1, (_TRIALS, self.stimulus.size)) + np.linspace(-9, 9, _TRIALS)[:, None])
        rows *= np.where(self.stimulus.timings, 1, rng.choice([-1, 1], rows.shape))
        return bool(clause.holds(self.stimulus.reading(rows * ~knob)).all())

    def _sharing(self, clause: Clause, knob: np.ndarray, lasts: bool) -> tuple[np.ndarray | None, np.ndarray]:
        """Where lowering one element can break a neighbouring site, linked sites are lowered as one."""
        reads = self.stimulus.reads(clause.node)
        reads = distinct(np.where(np.append(knob, False)[reads], reads, NOTHING))
        owners = inverted(reads, self.stimulus.size)
        if lasts or owners.shape[1] == 1:
            return None, owners
        group = np.arange(len(reads))
        while True:
            of_element = np.append(group, len(group))[owners].min(1)
            joined = np.minimum(group, np.append(of_element, len(group))[reads].min(1))
            if (joined == group).all():
                break
            group = joined[joined]
        group = np.unique(group, return_inverse=True)[1]
        return inverted(group[:, None], group.max() + 1), np.append(group, NOTHING)[owners[:, :1]]


def _forms(clause: Clause) -> Iterator[tuple[Expression, Expression]]:
    """The value and the bound, and then with ever more of the value's outer steps moved to the bound."""
    form = (clause.node.args[0], clause.inner_bound) if clause.direction else None
    while form:
        value, bound = form
        yield value, bound
        form = rearranged(value, bound)
        if form[0] is value:
            return


def _replaced(node: Expression, old: Expression, new: Expression) -> Expression:
    if node is old:
        return new
    return replace(node, args=tuple(_replaced(arg, old, new) for arg in node.args)) if node.sources else node
