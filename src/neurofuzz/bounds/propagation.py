"""One pass over a batch of boxes: intervals forwards, tightened by linear bounds carried backwards (CROWN)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from neurofuzz.bounds.nodes.base import BoundNode, InputNode, Interval, Linear, Nonlinear, Relaxation
from neurofuzz.bounds.precision import JUDGE, OWN_ERROR

_ELEMENTS_IN_CACHE, _FEWEST_ROWS = 2**15, 16
_MOST_KEPT_SLOPES, _FEW_INPUTS = 2**22, 64
_LARGEST_HALF, _HUGE = float(np.finfo(np.float16).max), 2.0**130
# Intervals take several products, and relaxations several more passes.
FORWARD_COST = 6


@dataclass(frozen=True)
class LinearBounds:
    """Linear upper bounds, one for each row: in its box, the bounded value is at most slopes @ x + level."""

    box: np.ndarray
    slopes: np.ndarray
    level: np.ndarray


class BoundPropagation:
    """Bounds every node over a batch of boxes. `nodes` are an `ancestry`; `known` holds intervals from larger boxes.

    `budget` caps the work on linear bounds, in units of `BoundNode.cost`. With none, there are only intervals.
    """

    def __init__(
        self,
        nodes: Sequence[BoundNode],
        box: Interval,
        budget: float = 0,
        known: Mapping[BoundNode, Interval] | None = None,
    ) -> None:
        self.nodes, self.box, self.budget, self.boxes = nodes, box, budget, len(box.low)
        self.intervals: dict[BoundNode, Interval] = {}
        # Of the elements that were tightened: their boxes, their places, and how much each input moves them.
        self.input_sensitivities: dict[BoundNode, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}
        self._relaxations: dict[BoundNode, Relaxation] = {}
        self._place = {node: place for place, node in enumerate(nodes)}
        self._cost = np.cumsum([node.cost for node in nodes])
        self._widest = np.maximum.accumulate([node.size for node in nodes])
        self._varies: set[BoundNode] = set()
        # Those that linear bounds can't improve. With few inputs they get them anyway, for their sensitivities.
        self._tight: set[BoundNode] = set()
        self._has_many_inputs = box.low.shape[1] > _FEW_INPUTS
        self._largest = np.full(self.boxes, _HUGE)  # no finite value so far is larger
        self.work = FORWARD_COST * float(self._cost[-1]) * self.boxes
        with np.errstate(all="ignore"):
            self._middle = (box.low + box.high) / 2
            self._radius = (box.high - box.low) / 2 + OWN_ERROR * box.magnitude + JUDGE.tiny * (box.magnitude > 0)
            for node in nodes:
                self._visit(node, (known or {}).get(node))

    def can_afford(self, node: BoundNode, rows: int) -> bool:
        """No one node may take more than a third, so that the last ones get their turn."""
        cost = rows * self._cost[self._place[node]]
        return bool(cost <= min(self.budget / 3, self.budget - self.work))

    def lines(self, node: BoundNode, box: np.ndarray, element: np.ndarray, sign: np.ndarray) -> LinearBounds:
        """Upper bounds on single elements, or on their negatives."""
        slopes, level = np.empty((len(box), self.box.low.shape[1])), np.empty(len(box))
        rows = max(_ELEMENTS_IN_CACHE // self._widest[self._place[node]], _FEWEST_ROWS)
        for start in range(0, len(box), rows):
            part = slice(start, start + rows)
            weights = np.zeros((len(box[part]), node.size))
            weights[np.arange(len(weights)), element[part]] = sign[part]
            slopes[part], level[part] = self.carry_back(node, box[part], weights)
        return LinearBounds(box, slopes, level)

    def highest(self, lines: LinearBounds) -> np.ndarray:
        middle, radius = self._middle.take(lines.box, 0), self._radius.take(lines.box, 0)
        with np.errstate(all="ignore"):
            highest = lines.level + _dot(lines.slopes, middle) + _dot(abs(lines.slopes), radius)
        return np.where(np.isfinite(highest), highest, np.inf)

    def carry_back(
        self, node: BoundNode, box: np.ndarray, weights: np.ndarray, losses: dict[BoundNode, np.ndarray] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The slopes and levels of `LinearBounds`. `losses` gets what each operand's elements cost the bound."""
        place = self._place[node]
        self.work += len(box) * self._cost[place]
        # A weight may underflow on the way, and then be missed on a huge value.
        waiting, level = {node: weights}, JUDGE.tiny * self._largest[box]
        slopes = np.zeros((len(box), self.box.low.shape[1]))
        with np.errstate(all="ignore"):
            for each in self.nodes[place::-1]:
                if (weights_here := waiting.pop(each, None)) is None:
                    continue
                if isinstance(each, InputNode):
                    slopes = weights_here
                    continue
                passed = self._through(each, box, weights_here, level, losses)
                for operand, more in zip(each.operands, passed, strict=False):
                    waiting[operand] = waiting[operand] + more if operand in waiting else more
        return slopes, level

    def _through(
        self,
        node: BoundNode,
        box: np.ndarray,
        weights: np.ndarray,
        level: np.ndarray,
        losses: dict[BoundNode, np.ndarray] | None,
    ) -> Sequence[np.ndarray]:
        """Adds to `level`, and returns the weights on the operands."""
        if isinstance(node, Linear) and node in self._varies:
            if node.offset is not None:
                level += weights @ node.offset
            if (error := self.intervals[node].error) is not None:
                level += _dot(abs(weights), error.take(box, 0))
            return node.transposed(weights)
        relaxation = self._relaxation_of(node)
        rising = np.maximum(weights, 0)
        falling = weights - rising
        level += _dot(rising, relaxation.high.take(box, 0)) + _dot(falling, relaxation.low.take(box, 0))
        if losses is not None:
            self._note_losses(node, relaxation, box, weights, losses)
        passed = []
        for under, over in zip(relaxation.under, relaxation.over, strict=True):
            runs = under.shape[1] // node.size
            if under is over:
                passed.append(_repeated(weights, runs) * over.take(box, 0))
            else:
                upper, lower = over.take(box, 0), under.take(box, 0)
                upper *= _repeated(rising, runs)
                lower *= _repeated(falling, runs)
                passed.append(np.add(upper, lower, out=upper))
        return passed

    def _note_losses(
        self,
        node: BoundNode,
        relaxation: Relaxation,
        box: np.ndarray,
        weights: np.ndarray,
        losses: dict[BoundNode, np.ndarray],
    ) -> None:
        gap = relaxation.high - relaxation.low
        for operand, under, over in zip(node.operands, relaxation.under, relaxation.over, strict=False):
            x = self.intervals[operand]
            gap = gap + ((over - under) * (x.low + x.high) / 2).reshape(self.boxes, node.size, -1).sum(2)
        for operand in node.operands:
            if operand in self.input_sensitivities and not operand.size % node.size:
                loss = _repeated(abs(weights) * gap.take(box, 0), operand.size // node.size)
                losses[operand] = losses.get(operand, 0) + loss

    def _relaxation_of(self, node: BoundNode) -> Relaxation:
        if node not in self._relaxations:
            own = self.intervals[node]
            if isinstance(node, Nonlinear) and node in self._varies:
                relaxation = node.relaxation(own, *(self.intervals[operand] for operand in node.operands))
            else:
                relaxation = Relaxation(own.low, own.high)
            if not relaxation.over:
                relaxation = Relaxation(
                    relaxation.low - OWN_ERROR * own.magnitude, relaxation.high + OWN_ERROR * own.magnitude
                )
            self._relaxations[node] = relaxation
        return self._relaxations[node]

    def _visit(self, node: BoundNode, known: Interval | None) -> None:
        if isinstance(node, InputNode) or self._varies.intersection(node.operands):
            self._varies.add(node)
        if self.budget and isinstance(node, Nonlinear):
            wanted = node.worth_tightening(*(self.intervals[operand] for operand in node.operands))
            for operand, elements in zip(node.operands, wanted, strict=False):
                self._tighten(operand, elements)
        varying = self._varies.intersection(node.operands)
        if self._has_many_inputs and (
            isinstance(node, InputNode) or (node.follows_one and len(varying) == 1 and varying <= self._tight)
        ):
            self._tight.add(node)
        found = self.box if isinstance(node, InputNode) else node.interval(*(self.intervals[o] for o in node.operands))
        low, high = (np.broadcast_to(end, (self.boxes, node.size)) for end in (found.low, found.high))
        if not (high - low >= 0).all():
            is_undefined = ~(low <= high)
            # Kernels such as Clip and MaxPool turn an infinity into the largest number of their type.
            low, high = np.where(low == np.inf, _LARGEST_HALF, low), np.where(high == -np.inf, -_LARGEST_HALF, high)
            low, high = np.where(is_undefined, np.nan, low), np.where(is_undefined, np.nan, high)
        if known is not None:
            low, high = np.fmax(low, known.low), np.fmin(high, known.high)
        self.intervals[node] = Interval(low, high, found.error)
        if not (size := self.intervals[node].magnitude).max(initial=0) < _HUGE:
            np.maximum(self._largest, size.max(1, where=np.isfinite(size), initial=0), out=self._largest)

    def _tighten(self, node: BoundNode, wanted: np.ndarray) -> None:
        before = self.intervals[node]
        box, element = np.nonzero(wanted & np.isfinite(before.magnitude))
        count, inputs = len(box), self.box.low.shape[1]
        is_done = node in self.input_sensitivities or node in self._tight or node not in self._varies
        if not count or is_done or not self.can_afford(node, 2 * count):
            return
        if self._has_many_inputs and (wanted | (before.low == before.high)).all():
            self._tight.add(node)
        low, high, slopes = before.low.copy(), before.high.copy(), []
        step = max(1, _MOST_KEPT_SLOPES // inputs)
        for start in range(0, count, step):
            at = box[start : start + step], element[start : start + step]
            lines = self.lines(node, np.tile(at[0], 2), np.tile(at[1], 2), np.repeat([1.0, -1.0], len(at[0])))
            upper, lower = self.highest(lines).reshape(2, -1)
            low[at], high[at] = np.maximum(low[at], -lower), np.minimum(high[at], upper)
            slopes = [abs(lines.slopes).reshape(2, -1, inputs).sum(0)] if count <= step else []
        self.intervals[node] = Interval(low, high, before.error)
        self.input_sensitivities[node] = (
            (box, element, slopes[0]) if slopes else (box[:0], element[:0], np.zeros((0, inputs)))
        )


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij,ij->i", first, second))


def _repeated(weights: np.ndarray, runs: int) -> np.ndarray:
    return weights if runs == 1 else weights.repeat(runs, 1)
