"""Branch and bound for one limit: bound a batch of boxes, close those that hold, and halve the rest."""

from dataclasses import dataclass

import numpy as np

from neurofuzz.bounds.goal import Goal
from neurofuzz.bounds.nodes.base import Constant, Interval, Nonlinear
from neurofuzz.bounds.proofs import BRANCHING
from neurofuzz.bounds.propagation import BoundPropagation
from neurofuzz.prove import split_heuristic
from neurofuzz.prove.domain_clipping import clip_domain
from neurofuzz.prove.frontier import Frontier, Subproblems
from neurofuzz.prove.root_bounds import RootBounds, WorkMeter
from neurofuzz.space.batch import Batch, Origin
from neurofuzz.space.space import Space

_LARGEST_KNOWN, _MOST_CLIPPED = 4096, 4096


@dataclass(frozen=True)
class Boxes(Subproblems):
    """Boxes of inputs, each with the bounds that were found for its parent."""

    low: np.ndarray
    high: np.ndarray
    seed: np.ndarray
    known: np.ndarray  # (boxes, 2, elements): the intervals that are costly to find again


class BranchAndBound:
    """Input-splitting branch and bound for one limit, from the boxes that RootBounds left open.

    `memory` caps the bytes of the open boxes. A box's excess is an upper bound on how far it breaks the limit.
    """

    def __init__(self, space: Space, root_bounds: RootBounds, index: int, memory: float) -> None:
        self.space, self.proofs, self.index, self.budget, self.pace = (
            space,
            root_bounds.proofs,
            index,
            root_bounds.budget,
            WorkMeter(),
        )
        self.goal: Goal = self.proofs.goals[index]
        operands = (each for node in self.goal.nodes if isinstance(node, Nonlinear) for each in node.operands)
        kept = [
            each for each in dict.fromkeys(operands) if each.size <= _LARGEST_KNOWN and not isinstance(each, Constant)
        ]
        ends = np.cumsum([each.size for each in (*kept, self.goal.gaps)]).tolist()
        self._known = {
            node: slice(end - node.size, end) for node, end in zip((*kept, self.goal.gaps), ends, strict=True)
        }
        roots, excess, inputs = root_bounds.roots, root_bounds.excess[index], self.proofs.lowered.source.size
        is_open = excess.max(1) > 0
        capacity = int(max(8, 2 * is_open.sum(), memory / (8 * (2 * ends[-1] + 2 * inputs + self.goal.sites + 2))))
        unknown = np.broadcast_to(np.nan, (len(roots), 2, ends[-1]))
        self.frontier = Frontier(Boxes(excess, roots.low, roots.high, roots.seed, unknown)[is_open], capacity)
        self._span = roots.high.max(0) - roots.low.min(0)
        is_whole = [np.full(each.size, each.is_whole) for each in self.space.searched]
        self._is_whole = np.concatenate([*is_whole, np.zeros(inputs - self.space.size, bool)])
        self._is_searched = np.arange(inputs) < self.space.size
        # The excess over all that has left the frontier, closed or not.
        self._left_behind = self.proofs.by_site(index, excess[~is_open], roots.seed[~is_open])

    @property
    def is_over(self) -> bool:
        return not self.frontier.count

    def step(self) -> Batch:
        """Bound and split one batch of boxes. Return the points in them that are likeliest to violate."""
        boxes = self.frontier.pop(self.pace.batch)
        known = {node: Interval(boxes.known[:, 0, at], boxes.known[:, 1, at]) for node, at in self._known.items()}
        bounds = BoundPropagation(self.goal.nodes, Interval(boxes.low, boxes.high), self.budget, known)
        with np.errstate(all="ignore"):
            candidates = self._settle(boxes, bounds)
        self.pace.count(bounds)
        waiting = self.frontier.waiting
        excess = np.maximum(self._left_behind, self.proofs.by_site(self.index, waiting.excess, waiting.seed))
        self.proofs.record(self.index, excess, BRANCHING)
        return candidates

    def _settle(self, boxes: Boxes, bounds: BoundPropagation) -> Batch:
        goal, low, high = self.goal, boxes.low, boxes.high
        highest, gap, lines = goal.highest(bounds)
        excess, among = np.minimum(boxes.excess, goal.excess(highest)), split_heuristic.critical(goal, highest)
        if lines is not None and goal.gaps.size * low.shape[1] <= _MOST_CLIPPED:
            weights = split_heuristic.blend(among, gap, lines, low, high)
            low, high = clip_domain(goal, bounds.box, highest, gap, lines)
        else:
            weights = 1.0 * (np.arange(goal.gaps.size) == np.where(among, highest, np.inf).argmin(1)[:, None])
        low, high = np.where(self._is_whole, np.ceil(low), low), np.where(self._is_whole, np.floor(high), high)
        is_open = (excess.max(1) > 0) & ~(low > high).any(1)
        self._leave(np.minimum(excess, 0), boxes.seed, ~is_open | ((low != boxes.low) | (high != boxes.high)).any(1))

        ends = [(bounds.intervals[node].low, bounds.intervals[node].high) for node in self._known]
        ends[-1] = ends[-1][0], highest
        known = np.stack([np.hstack([each[side] for each in ends]) for side in (0, 1)], 1)
        remaining = Boxes(excess, low, high, boxes.seed, known)[is_open]
        slopes, gains = split_heuristic.gains(goal, bounds, np.flatnonzero(is_open), weights[is_open])
        self._halve(remaining, gains * ((high - low) / (boxes.high - boxes.low))[is_open])
        return self._candidates(remaining, slopes)

    def _halve(self, boxes: Boxes, gains: np.ndarray) -> None:
        """A box that is too small to halve, or that there is no room for, is left open for good."""
        middle = (boxes.low + boxes.high) / 2
        last_bit = np.spacing(np.maximum(-boxes.low, boxes.high).astype(np.float32))
        can_split = self._is_searched & (boxes.high - boxes.low > np.maximum(last_bit, 1e-9 * self._span))
        gains = np.nan_to_num(gains / np.fmax.reduce(gains, 1)[:, None], posinf=0)
        # Where nothing speaks for any input, the widest goes.
        axis = np.where(can_split, gains + 1e-6 * (boxes.high - boxes.low) / self._span, -1).argmax(1)
        rows = np.flatnonzero(can_split.any(1))[: (self.frontier.capacity - self.frontier.count) // 2]
        self._leave(boxes.excess, boxes.seed, ~np.isin(np.arange(len(boxes)), rows))
        for side in ("low", "high"):
            half = boxes[rows]
            getattr(half, side)[np.arange(len(rows)), axis[rows]] = self._cut(
                middle[rows, axis[rows]], axis[rows], side
            )
            self.frontier.push(half)

    def _cut(self, middle: np.ndarray, axis: np.ndarray, side: str) -> np.ndarray:
        return np.where(self._is_whole[axis], np.floor(middle) + (side == "low"), middle)

    def _leave(self, excess: np.ndarray, seed: np.ndarray, rows: np.ndarray) -> None:
        self._left_behind = np.maximum(self._left_behind, self.proofs.by_site(self.index, excess[rows], seed[rows]))

    def _candidates(self, boxes: Boxes, slopes: np.ndarray) -> Batch:
        order = np.argsort(-boxes.excess.max(1), kind="stable")
        low, high, slopes = (each[order, : self.space.size] for each in (boxes.low, boxes.high, slopes))
        points = np.stack([(low + high) / 2, np.where(slopes > 0, high, low)], 1).reshape(-1, self.space.size)
        return Batch.of(points, Origin.FREE, boxes.seed[order].repeat(2))
