"""The best bound so far on each site of a target."""

import copy
from typing import Self

import numpy as np

from neurofuzz.bounds import regions
from neurofuzz.bounds.goal import Goal
from neurofuzz.bounds.lowered_target import LoweredTarget
from neurofuzz.bounds.nodes.base import ancestry
from neurofuzz.bounds.propagation import FORWARD_COST, BoundPropagation
from neurofuzz.limits.limit import FINITE, PHYSICAL
from neurofuzz.space.batch import NO_SEED
from neurofuzz.state import Stateful
from neurofuzz.target.target import Target

METHODS = ("intervals", "linear bounds", "branch and bound", "relational reasoning")
INTERVALS, LINEAR, BRANCHING, RELATIONAL = range(4)
# In the units of `Node.cost`: a tenth of a second or so.
_QUICK_INTERVALS, _QUICK_LINES, _MOST_QUICK_BOXES = 1e8, 1e8, 256


class Proofs(Stateful):
    """The best proved bound on each site of a target. It starts with the bounds that are quick to compute."""

    saved = ("excess", "method")

    def __init__(self, target: Target, is_quick: bool = True) -> None:
        self.limits, self.lowered = target.limits, LoweredTarget(target, is_quick)
        self.excess = np.full(self.limits.sites, np.inf)  # see `Goal`
        self.method = np.full(len(self.limits.all), INTERVALS)
        self.is_in_doubt = np.array([self.lowered.is_in_doubt(limit) for limit in self.limits.all])
        self.goals = {index: goal for index, goal in enumerate(self.lowered.goals) if isinstance(goal, Goal)}
        nodes = ancestry(*(goal.gaps for goal in self.goals.values()))
        if not nodes:
            return
        most = int(np.clip(_QUICK_INTERVALS / FORWARD_COST // sum(node.cost for node in nodes), 1, _MOST_QUICK_BOXES))
        # Limits on constants alone need no box, which for a large input is itself costly.
        boxes = regions.cover(target, most) if self.lowered.source in nodes else regions.NOWHERE
        plain = BoundPropagation(nodes, boxes.box)
        for index, goal in self.goals.items():
            self.record(index, self.by_site(index, goal.excess(plain.intervals[goal.gaps].high), boxes.seed), INTERVALS)
        still_open = {index: goal for index, goal in self.goals.items() if not self.is_kept(index)}
        if still_open and plain.work < _QUICK_LINES / 3:
            propagation = BoundPropagation(
                ancestry(*(goal.gaps for goal in still_open.values())), boxes.box, _QUICK_LINES
            )
            for index, goal in still_open.items():
                self.record(index, self.by_site(index, goal.excess(goal.highest(propagation)[0]), boxes.seed), LINEAR)

    @property
    def proved(self) -> np.ndarray:
        """(sites,)"""
        return np.asarray((self.excess <= 0) & ~self.is_in_doubt.repeat([limit.sites for limit in self.limits.all]))

    def scratch(self) -> Self:
        """A copy, on which bounds for a part of the space may be recorded."""
        own = copy.copy(self)
        own.excess, own.method = self.excess.copy(), self.method.copy()
        return own

    def is_proved(self, index: int) -> bool:
        return self.is_kept(index) and not self.is_in_doubt[index]

    def is_kept(self, index: int) -> bool:
        """Whether the bounded graph keeps a limit: a proof, unless the model may do more than its graph shows."""
        return bool((self.of(index) <= 0).all())

    def of(self, index: int) -> np.ndarray:
        """The excess at a limit's sites."""
        return np.asarray(self.excess[self.limits.columns[self.limits.all[index].name]])

    def obstacle(self, index: int) -> str:
        """Why a limit has no bound, if it has none."""
        if index not in self.goals:
            return str(self.lowered.goals[index])
        if self.is_in_doubt[index]:
            kept = "keeps this limit" if self.is_kept(index) else "is open too"
            return (
                f"only the module's export could be examined, and the module, when it is called, {self.lowered.doubt}. "
                f"The export {kept}. If that is what you deploy, save it as .pt2 or ONNX and prove the file"
            )
        name = self.limits.all[index].name
        if self.of(index).max() == np.inf or (name == FINITE and not self.is_kept(index)):
            return "the bounds can't rule out a NaN, a zero divisor or an overflow"
        if name == PHYSICAL and not self.is_kept(index):
            return "the bounds can't rule out a negative frequency or duration"
        return ""

    def by_site(self, index: int, excess: np.ndarray, seed: np.ndarray) -> np.ndarray:
        """A limit's excess over these boxes, from each box's."""
        if not (seeds := self.limits.all[index].seeds) or (seed == NO_SEED).any():
            return np.broadcast_to(excess.max(0, initial=-np.inf), self.limits.all[index].sites)
        highest = np.full(seeds, -np.inf)
        np.maximum.at(highest, seed, excess[:, 0])
        return highest

    def record(self, index: int, excess: np.ndarray, method: int) -> None:
        """Tighten a limit's bounds with an `excess` that holds over the whole space."""
        known = self.of(index)
        if excess.max() < known.max():
            self.method[index] = max(self.method[index], method)
        np.minimum(known, excess, out=known)
