"""Proves limits over many inputs: optimised linear bounds on each root box, and then branching on its activations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from neurofuzz.bounds.goal import Goal
from neurofuzz.bounds.nodes.base import ancestry
from neurofuzz.bounds.proofs import BRANCHING, LINEAR
from neurofuzz.bounds.reduced.reduction import Reduction, TooLarge
from neurofuzz.prove.activation_tree import ActivationTree
from neurofuzz.prove.root_bounds import RootBounds, WorkMeter
from neurofuzz.prove.violation_cases import open_cases
from neurofuzz.space.batch import Batch, Origin

# Steps of optimisation for each inner bound, in the first pass over the boxes and in the second. Gaps get more.
_EFFORTS, _GAP_STEPS = (0, 8), 20
_FIRST_TURN, _TURN_GROWTH = 1e9, 4  # in the units of `BoundNode.cost`
_BUDGETS = 2  # of those that one pass of plain linear bounds gets
_FEW_UNITS, _HOPELESS_SHARE = 128, 0.8


@dataclass(frozen=True)
class _Reduced:
    """The reduced network of one root box."""

    root: int
    effort: int
    reduction: Reduction


class ActivationSplitting:
    """Holds one box's reduced network at a time. Where several stay open, they take turns that grow longer.

    `memory` caps the bytes of the open domains, and `columns` counts those of a test.
    """

    def __init__(self, root_bounds: RootBounds, columns: int, memory: float) -> None:
        self.root_bounds, self.pace, self._columns, self._memory = root_bounds, WorkMeter(), columns, memory
        self.is_promising = True  # false if the latest box leaves nearly every activation unstable
        self._goals = root_bounds.proofs.goals
        self._is_stuck = {index: np.zeros(len(root_bounds.roots), bool) for index in self._goals}
        self._wanted: Sequence[int] = ()
        self._latest: _Reduced | None = None
        self._most_effort = _EFFORTS[-1]
        self._steps = self._all_steps()

    def can_tighten(self, index: int) -> bool:
        return bool(self._is_open(index).any())

    def step(self, wanted: Sequence[int]) -> Batch | None:
        """Work on these limits. Returns inputs that are likely to violate one, if the step met any."""
        self._wanted = wanted
        return next(self._steps)

    def _is_open(self, index: int) -> np.ndarray:
        return np.asarray((self.root_bounds.excess[index].max(1) > 0) & ~self._is_stuck[index])

    def _open_limits(self, root: int) -> list[int]:
        return [index for index in self._wanted if self._is_open(index)[root]]

    def _open_roots(self) -> list[int]:
        """The nearest to a proof first."""
        excess = [np.where(self._is_open(i), self.root_bounds.excess[i].max(1), 0) for i in self._wanted]
        worst = np.max(excess, 0)
        return [int(root) for root in np.argsort(worst, kind="stable") if worst[root] > 0]

    def _all_steps(self) -> Iterator[Batch | None]:
        for effort in _EFFORTS:
            for root in self._open_roots():
                if self._open_limits(root):
                    self._reduce(root, effort)
                    yield None
        turn = _FIRST_TURN
        while True:
            for root in (roots := self._open_roots()):
                if self._open_limits(root) and (reduction := self._reduce(root, _EFFORTS[-1])):
                    yield from self._turn(root, reduction, self.pace.work + (turn if len(roots) > 1 else np.inf))
            turn = min(turn * _TURN_GROWTH, 1e30)
            yield None

    def _reduce(self, root: int, effort: int) -> Reduction | None:
        """Bound the open limits on a box. If that would take too much, the box is left to other means."""
        wanted, same = self._open_limits(root), self._latest if self._latest and self._latest.root == root else None
        if (
            same
            and same.effort >= min(effort, self._most_effort)
            and all(self._goals[i].gaps in same.reduction.intervals for i in wanted)
        ):
            return same.reduction
        nodes, budget = ancestry(*(self._goals[index].gaps for index in wanted)), _BUDGETS * self.root_bounds.budget
        effort = min(effort, self._most_effort)
        known, self._latest = same.reduction.intervals if same else None, None
        try:
            reduction = Reduction(nodes, self.root_bounds.roots[root : root + 1].box, budget, effort, known)
            for index in wanted:
                goal = self._goals[index]
                highest = reduction.highest_of(goal.gaps, _GAP_STEPS if effort else 0)
                self.root_bounds.record(index, np.array([root]), goal.excess(highest[None]), LINEAR)
        except TooLarge as stopped:
            self.pace.work += stopped.work
            self._most_effort = 0 if effort else self._most_effort
            for index in wanted:
                self._is_stuck[index][root] = not effort
            return None
        self.pace.count(reduction)
        self.is_promising = len(reduction.network) < max(_FEW_UNITS, _HOPELESS_SHARE * reduction.activations)
        self._latest = _Reduced(root, effort, reduction)
        return reduction

    def _turn(self, root: int, reduction: Reduction, until: float) -> Iterator[Batch | None]:
        searches = {index: self._branch(root, index, reduction) for index in self._open_limits(root)}
        while self.pace.work < until and (running := [i for i in self._open_limits(root) if i in searches]):
            for index in running:
                yield next(searches[index], None)

    def _branch(self, root: int, index: int, reduction: Reduction) -> Iterator[Batch | None]:
        """Rule out the ways in which a limit could break in a box, from the worst. It ends proved, or stuck."""
        goal: Goal = self._goals[index]
        highest = reduction.intervals[goal.gaps].high[0]
        is_open = self.root_bounds.excess[index][root] > 0
        # A gap that may be NaN breaks the limit whatever the rest.
        by_site = open_cases(goal, highest) if not np.isnan(highest).any() else []
        by_site = [cases if each else [] for cases, each in zip(by_site, is_open, strict=False)]
        excess = {case: float(goal.gap_excess(highest)[list(case)].min()) for cases in by_site for case in cases}
        for case in sorted(excess, key=excess.__getitem__, reverse=True):
            if not (found := reduction.network_to(goal.gaps, np.array(case))):
                continue
            tree = ActivationTree(found[0], self._memory / len(self._wanted))
            while not tree.is_over:
                before = tree.work, tree.domains
                corners = tree.step()
                self.pace.work += tree.work - before[0]
                self.pace.boxes += tree.domains - before[1]
                least = tree.bound / goal.scale[case[tree.lead]]
                excess[case] = min(excess[case], max(least, 1e-300) if tree.bound > 0 else 0)
                by_cases = np.array([[max(map(excess.__getitem__, cases), default=0.0) for cases in by_site]])
                self.root_bounds.record(index, np.array([root]), by_cases, BRANCHING)
                yield self._suspects(root, found[1], corners)
        self._is_stuck[index][root] = True

    def _suspects(self, root: int, columns: np.ndarray, corners: np.ndarray) -> Batch:
        box = self.root_bounds.roots[np.full(len(corners), root)]
        points = (box.low + box.high) / 2
        points[:, columns] += corners * (box.high - box.low)[:, columns] / 2
        return Batch.of(points[:, : self._columns], Origin.FREE, box.seed)
