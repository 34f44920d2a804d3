"""Chooses a stage for each clause of each limit, and refuses the limits that have none."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from neurofuzz.errors import InputError, located
from neurofuzz.limiter.analysis import Analysis
from neurofuzz.limiter.stages import Bisect, Cap, Rescale, Scale, Select, Silence, Stage
from neurofuzz.limiter.stimulus import Stimulus, distinct, inverted
from neurofuzz.limiter.translation import LAST_BITS, doubt
from neurofuzz.limits.clauses import Clause, rearranged, split
from neurofuzz.limits.elements import NOTHING, is_view, members
from neurofuzz.limits.evaluation import ON_THE_BOUND, Evaluation, tolerance
from neurofuzz.limits.limit import Limit
from neurofuzz.limits.tree import Expression

# Twice float32's rounding; and room for a difference of large values, whose rounding is larger than its own.
_MARGIN, _WIDE_MARGIN = 2.0**-22, 1e-3
_INFINITY_BITS, _TRIALS = int(np.array(np.inf).view(np.int64)), 32
_ROUNDS = 3


class Planner:
    """Turns the limits on a stimulus into stages."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.stimulus = analysis, analysis.stimulus

    def stages(self, limit: Limit) -> list[Stage]:
        """Raises InputError, with the reason, for a limit that can't be enforced."""
        assert limit.tree is not None
        with located(f"limits.{limit.name}"):
            self.require_enforceable(limit)
            return [self._stage(clause) for clause in split(limit.tree) if self.stimulus.varies(clause.node)]

    def in_order(self, stages: list[Stage]) -> list[Stage]:
        """Each stage only lowers, so it keeps what the lasting ones before it won. The narrowest act first.

        The others may undo each other, so they take turns. What still fails after that is switched off, site by site.
        """

        def place(stage: Stage) -> tuple[bool, int, bool]:
            if isinstance(stage, Rescale):
                is_on_current = bool(self.stimulus.knobs[0][stage.span].any())
            else:
                is_on_current = isinstance(stage, Scale) and (stage.owners[self.stimulus.knobs[0]] != NOTHING).any()
            return not isinstance(stage, Cap), self._width(stage), bool(is_on_current)

        fragile = sorted((stage for stage in stages if not stage.lasts), key=lambda stage: -self._width(stage))
        last = [
            Silence(x.clause, False, *self._sharing(x.clause, self.stimulus.mask(x.clause.node), False))
            for x in fragile
        ]
        return [*sorted((x for x in stages if x.lasts), key=place), *fragile * (_ROUNDS if fragile[1:] else 1), *last]

    def require_enforceable(self, limit: Limit) -> None:
        assert limit.tree is not None
        if limit.seeds:
            raise InputError("it compares with a seed or its label, which a deployed model doesn't have.")
        if "call" in limit.tree.ops:
            raise InputError("it is a Python function, which a graph can't hold. Write it as an expression.")
        if limit.tree.ops & {"argmax", "argmin"}:
            raise InputError("it is about which output is the largest, and lowering a stimulus can't put that right.")
        if not Clause(limit.tree).holds(self.stimulus.reading(np.zeros((_TRIALS, self.stimulus.size)))).all():
            raise InputError("no stimulation at all can break it, and a limiter never raises anything.")

    def _width(self, stage: Stage) -> int:
        return int(self.stimulus.reads(stage.clause.node).shape[1])

    def _stage(self, clause: Clause) -> Stage:
        stimulus, lasts = self.stimulus, self.analysis.survives_lowering(clause)
        if lasts and (reads := stimulus.reads(clause.node)).shape[1] == 1 and not stimulus.reads_inputs(clause.node):
            passing, exact = (
                largest_passing(stimulus, lambda rows, of=each: of.holds(stimulus.reading(rows)), reads[:, 0])  # type: ignore[misc]
                for each in (clause, clause.without_tolerance)
            )
            return Cap(clause, True, passing, np.minimum(passing, exact), reads[reads != NOTHING])
        return self._select(clause, lasts) or self._scale(clause, lasts) or self._bisect(clause, lasts)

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
        block = self._block(reads.ravel()) if len(counts) == 1 else None
        is_usual = block and isinstance(stage, Cap) and stage.is_uniform(block) and stage.safe[:, block].all()
        return Select(clause, True, stage, int(most[0]), counts, reads, block if is_usual else None)

    def _block(self, elements: np.ndarray) -> slice | None:
        """The block that these are, in order."""
        return next((x for x in self.stimulus.blocks if np.array_equal(elements, np.arange(x.start, x.stop))), None)

    def _scale(self, clause: Clause, lasts: bool) -> Scale | Rescale | None:
        for knob in self.knobs(clause):
            for value, bound in _forms(clause):
                degree = self.analysis.degree(value, knob)
                if not degree or not 0 < degree < np.inf or (knob & self.stimulus.mask(bound)).any():
                    continue
                margin = (_MARGIN if lasts else _WIDE_MARGIN) / min(degree, 1)
                if lasts and degree == 1 and value is clause.node.args[0] and (usual := self._rescale(clause, knob)):
                    return usual
                return Scale(clause, lasts, value, bound, degree, margin, *self._sharing(clause, knob, lasts))
        return None

    def _rescale(self, clause: Clause, knob: np.ndarray) -> Rescale | None:
        node, stimulus = clause.node, self.stimulus
        is_usual = (
            node.op == "<=" and not clause.negated and tolerance(node) == ON_THE_BOUND and not node.args[1].sources
        )
        if not is_usual or stimulus.dtype != np.float32 or stimulus.reads_inputs(node):
            return None
        reads, parts = stimulus.reads(node), _without_constants(node.args[0])
        block = self._block(reads[np.append(knob, False)[reads]])
        if not parts or not block or parts[0].shape != node.shape or node.size not in (1, block.stop - block.start):
            return None
        bound = Evaluation({}).value(node.args[1])[0] / parts[1]
        if not (np.isfinite(bound) & (bound > 0)).all():
            return None
        bound = np.broadcast_to(bound, node.shape)
        passing = bound * (1 + ON_THE_BOUND - LAST_BITS / 4 - doubt(node, self.analysis))
        return Rescale(clause, True, parts[0], block, passing, bound * (1 - _MARGIN))

    def _bisect(self, clause: Clause, lasts: bool) -> Silence:
        knob = next(self.knobs(clause), self.stimulus.mask(clause.node))
        counted = {inner.args[0] for inner in clause.node.walk() if inner.op in ("count", "indicator")}
        numbers = (inner for arg in clause.node.args for inner in arg.walk(through_truths=False))
        floor = None
        if lasts and len(counted) == 1 and not any(inner.op == "source" for inner in numbers):
            off = Clause(counted.pop(), negated=True)
            if self.analysis.survives_lowering(off) and self._is_cured_by(off, self.stimulus.mask(off.node)):
                floor = self._stage(off)
        if isinstance(floor, Cap) and not floor.passing[1, floor.elements].any():
            # It counts whatever is on at all, so no factor but zero helps.
            return Silence(clause, lasts, *self._sharing(clause, knob, lasts))
        return Bisect(clause, lasts, *self._sharing(clause, knob, lasts), floor)

    def knobs(self, clause: Clause) -> Iterator[np.ndarray]:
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


def largest_passing(stimulus: Stimulus, holds: Callable[[np.ndarray], np.ndarray], reads: np.ndarray) -> np.ndarray:
    """(2, size): the largest magnitudes that pass, below zero and above, if each site `reads` one element.

    The judge itself is asked, through `holds`, over the doubles in the order of their bits.
    """
    size = stimulus.size
    good, bad = np.zeros((2, size), np.int64), np.full((2, size), _INFINITY_BITS)
    while (bad - good > 1).any():
        middle = good + (bad - good) // 2
        fails = np.zeros((2, size + 1), bool)
        side, site = np.nonzero(~holds(middle.view(np.float64) * np.where(stimulus.timings, 1, [[-1], [1]])))
        fails[side, reads[site]] = True
        good, bad = np.where(fails[:, :size], good, middle), np.where(fails[:, :size], middle, bad)
    return np.stack([stimulus.rounded_down(each) for each in good.view(np.float64)])


def _without_constants(node: Expression) -> tuple[Expression, np.ndarray] | None:
    """A product of signals, or the total of one, as the same of bare elements and a positive factor."""
    if is_view(node):
        return node, np.ones(())
    moving = [arg for arg in node.args if arg.sources]
    parts = [part for arg in moving if arg.shape == moving[0].shape and (part := _without_constants(arg))]
    if len(parts) < len(moving) or node.op not in ("*", "/", "abs", "sum", "mean"):
        return None
    (bare, factor), *others = parts
    if node.op in ("sum", "mean"):
        is_total = node.size == 1 and factor.min() == factor.max() and bare.never_negative
        count = node.args[0].size if node.op == "mean" else 1
        return (replace(node, op="sum", args=(bare,)), factor.min() / np.array(count)) if is_total else None
    if node.op == "abs":
        return replace(node, args=(bare,)), factor
    if others:
        return (replace(node, args=(bare, others[0][0])), factor * others[0][1]) if node.op == "*" else None
    constant = Evaluation({}).value(next(arg for arg in node.args if not arg.sources))[0]
    if not (constant > 0).all() or (node.op == "/" and moving[0] is not node.args[0]):
        return None
    return bare, factor * constant if node.op == "*" else factor / constant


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
