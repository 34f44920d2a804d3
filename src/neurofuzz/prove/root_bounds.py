"""The first bounds, before any branching."""

from collections.abc import Sequence

import numpy as np

from neurofuzz.bounds import regions
from neurofuzz.bounds.nodes.base import ancestry
from neurofuzz.bounds.proofs import INTERVALS, LINEAR, Proofs
from neurofuzz.bounds.propagation import BoundPropagation
from neurofuzz.target.target import Target

# Up to here, halving boxes pays, and the search does as well without gradients.
FEW_INPUTS = 32
_QUICK_LINES = 2e8
_MOST_ROOTS, _MOST_NUMBERS = 4096, 2**23
_WORK_OF_A_STEP, _WORK_OF_A_CALL, _MOST_BOXES = 6e7, 3e4, 512


class WorkMeter:
    """Counts the work of bound propagation, and sizes the next batch of boxes by the last."""

    def __init__(self) -> None:
        self.work, self.boxes, self.batch = 0.0, 0, 1

    def count(self, bounds: BoundPropagation) -> None:
        self.boxes += bounds.boxes
        self.work += bounds.work + _WORK_OF_A_CALL * len(bounds.nodes)
        self.batch = int(np.clip(_WORK_OF_A_STEP * bounds.boxes / bounds.work, 1, _MOST_BOXES))


class RootBounds:
    """Bounds all limits on the boxes that cover the input space: by interval arithmetic, then linear relaxation.

    Given `roots`, it bounds only those, and `proofs` must be a `scratch` copy.
    """

    def __init__(self, target: Target, proofs: Proofs, budget: float, roots: regions.Regions | None = None) -> None:
        self.proofs, self.budget, self.pace = proofs, budget, WorkMeter()
        widest = max(proofs.lowered.source.size, sum(goal.sites for goal in proofs.goals.values()))
        self.roots = roots or regions.cover(target, min(_MOST_ROOTS, _MOST_NUMBERS // widest))
        self.excess = {index: np.full((len(self.roots), goal.sites), np.inf) for index, goal in proofs.goals.items()}
        self._method, self._next = INTERVALS, 0
        self.inputs = int(np.count_nonzero(target.space.span))
        # With many inputs, the reduced network does this pass better.
        self._line_budget = budget if self.inputs <= FEW_INPUTS else min(budget, _QUICK_LINES)

    @property
    def is_over(self) -> bool:
        return self._method > LINEAR

    def step(self, wanted: Sequence[int]) -> None:
        is_open = np.array([self.excess[index][self._next :].max(1) > 0 for index in wanted])
        rows = np.flatnonzero(is_open.any(0))[: self.pace.batch]
        if len(rows):
            self._bound(
                [index for index, each in zip(wanted, is_open, strict=True) if each[rows].any()], self._next + rows
            )
        if len(rows) < is_open.any(0).sum():
            self._next += int(rows[-1]) + 1
        else:
            self._method, self._next, self.pace.batch = self._method + 1, 0, 1

    def record(self, index: int, rows: np.ndarray, found: np.ndarray, method: int) -> None:
        """Tighten a limit's excess on these boxes, and with it the proofs."""
        excess = self.excess[index]
        excess[rows] = np.minimum(excess[rows], found)
        self.proofs.record(index, self.proofs.by_site(index, excess, self.roots.seed), method)

    def _bound(self, wanted: Sequence[int], rows: np.ndarray) -> None:
        goals = {index: self.proofs.goals[index] for index in wanted}
        nodes = ancestry(*(goal.gaps for goal in goals.values()))
        bounds = BoundPropagation(nodes, self.roots[rows].box, self._line_budget * (self._method == LINEAR))
        for index, goal in goals.items():
            self.record(index, rows, goal.excess(goal.highest(bounds)[0]), self._method)
        self.pace.count(bounds)
