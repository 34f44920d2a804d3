"""Builds the reduced network of one box, layer by layer, and tightens each layer's bounds with those before it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from neurofuzz.bounds.nodes.base import BoundNode, InputNode, Interval, Linear, Nonlinear
from neurofuzz.bounds.nodes.piecewise_linear import PiecewiseLinear
from neurofuzz.bounds.precision import OWN_ERROR
from neurofuzz.bounds.reduced import linearisation, patches
from neurofuzz.bounds.reduced.forward_patches import PatchPropagation
from neurofuzz.bounds.reduced.linearisation import Linearisation
from neurofuzz.bounds.reduced.multipliers import first_slopes, optimise
from neurofuzz.bounds.reduced.network import Matrix, ReducedLayer, ReducedNetwork, compact, stacked

_MOST_UNITS, _MOST_ENTRIES, _LARGEST = 20_000, 2**26, 1e12
_FEWEST_ROWS, _MOST_ROWS, _ELEMENTS_AT_ONCE, _BOUNDS_AT_ONCE = 32, 2048, 2**18, 128
# For storing the weights in float32: twice a rounding, and the least that it may err by.
_STORAGE_ERROR, _UNDERFLOW = 2.0**-23, 2.0**-120


class TooLarge(Exception):
    """The reduced network would take more work or memory than it may. `work` was done before that showed."""

    def __init__(self, work: float) -> None:
        super().__init__(work)
        self.work = work


@dataclass(frozen=True)
class _Equations:
    """The equations of some elements of a node."""

    elements: np.ndarray
    layer: ReducedLayer

    def of(self, elements: np.ndarray) -> ReducedLayer:
        return self.layer[np.searchsorted(self.elements, elements)]


class Reduction(PatchPropagation):
    """Bounds every node over one box, with `steps` of optimisation for the slopes of each bound.

    Raises TooLarge once it has done `most_work`, in the units of `BoundNode.cost`.
    """

    def __init__(
        self,
        nodes: Sequence[BoundNode],
        box: Interval,
        most_work: float,
        steps: int,
        known: Mapping[BoundNode, Interval] | None = None,
    ) -> None:
        self.network, self.activations = ReducedNetwork([], np.zeros(0), np.zeros(0)), 0
        self._most_work, self._steps = most_work, steps
        self._units: dict[BoundNode, tuple[np.ndarray, np.ndarray]] = {}  # the elements that are units, and their bends
        self._linearisations: dict[BoundNode, Linearisation] = {}
        self._refined: dict[BoundNode, np.ndarray] = {}
        self._latest: dict[BoundNode, _Equations] = {}
        # Inputs that barely move count as errors.
        self.inputs = np.flatnonzero((box.high - box.low > 2.0**-20 * box.magnitude)[0])
        nodes, self._stand_ins = linearisation.with_maxima_as_relus(nodes)
        super().__init__(nodes, box, 0, known)

    def network_to(self, node: BoundNode, elements: np.ndarray) -> tuple[ReducedNetwork, np.ndarray] | None:
        """The network whose last layer is these elements, in ascending order, and the columns that it reads.

        None if one of them has no finite equation or bound.
        """
        self._most_work = np.inf
        is_finite = np.isfinite(self._equations(node, elements).error + self.intervals[node].magnitude[0, elements])
        return self._network_to(node, elements) if is_finite.all() else None

    def _network_to(self, node: BoundNode, elements: np.ndarray) -> tuple[ReducedNetwork, np.ndarray]:
        layer, own = self._equations(node, elements), self.intervals[node]
        network, inputs = self.network.extended(layer, own.low[0, elements], own.high[0, elements]).pruned()
        return network, self.inputs[inputs]

    def highest_of(self, node: BoundNode, steps: int, until: float = 0) -> np.ndarray:
        """Upper bounds on all of a node's elements. They are tightened until they are under `until`."""
        with np.errstate(all="ignore"):
            self._refine(node, lambda: self.intervals[node].high[0] >= until, (1,), steps)
        return np.asarray(self.intervals[node].high[0])

    def _visit(self, node: BoundNode, known: Interval | None) -> None:
        varies = bool(self._varies.intersection(node.operands))
        if isinstance(node, Nonlinear) and varies and node not in self._stand_ins:
            for place in range(len(node.worth_tightening(*map(self.intervals.__getitem__, node.operands)))):
                if (operand := node.operands[place]) in self._varies and operand not in self._tight:
                    self._refine(operand, partial(self._wanted, node, place), (1, -1), self._steps)
        super()._visit(node, known)
        if isinstance(node, PiecewiseLinear) and varies:
            self._add_units(node)

    def _wanted(self, node: Nonlinear, place: int) -> np.ndarray:
        return np.asarray(node.worth_tightening(*(self.intervals[operand] for operand in node.operands))[place][0])

    def _refine(self, node: BoundNode, wanted: Callable[[], np.ndarray], signs: Sequence[int], steps: int) -> None:
        """Tighten the elements that are still `wanted`, by ever costlier means."""
        done = self._refined.setdefault(node, np.zeros(node.size, bool))
        is_fresh = wanted() & ~done & (self.intervals[node].magnitude[0] < _LARGEST)
        if not is_fresh.any():
            return
        layer = self._equations(node, elements := np.flatnonzero(is_fresh))
        half = np.maximum(self.network.high, 0) / 2
        middle = layer.offset + layer.on_units @ half
        radius = layer.error + patches.magnitudes(layer.on_units) @ half
        radius += patches.magnitudes(layer.on_inputs) @ np.ones(len(self.inputs))
        self._narrow(node, elements, middle - radius, middle + radius)
        is_fresh[elements] = np.isfinite(layer.error) & (patches.magnitudes(layer.on_units) @ half > 0)
        for effort in dict.fromkeys((0, steps)):
            remaining = self._by_place(node, np.flatnonzero(wanted() & is_fresh))
            for start in range(0, len(remaining), _BOUNDS_AT_ONCE):
                self._bound(node, np.sort(remaining[start : start + _BOUNDS_AT_ONCE]), signs, effort)
        done[elements] = True
        if self._has_many_inputs and (done | (self.intervals[node].low == self.intervals[node].high)).all():
            self._tight.add(node)

    def _by_place(self, node: BoundNode, elements: np.ndarray) -> np.ndarray:
        """Neighbours in the picture read the same few units, so they are bounded together."""
        if len(elements) <= _BOUNDS_AT_ONCE:
            return elements
        matrix = self._equations(node, elements).on_inputs
        is_read = matrix != 0
        centre = (is_read @ np.arange(matrix.shape[1], dtype=np.float32)) / (is_read.sum(1) + 1e-9)
        return np.asarray(elements[np.argsort(centre, kind="stable")])

    def _bound(self, node: BoundNode, elements: np.ndarray, signs: Sequence[int], steps: int) -> None:
        network, count = self._network_to(node, elements)[0], len(elements)
        weights = np.zeros((len(network), len(signs) * count), np.float32)
        weights[-count:] = np.hstack([sign * np.eye(count) for sign in signs])
        low, high = network.low[:, None], network.high[:, None]
        start = first_slopes(low, high).repeat(weights.shape[1], 1)
        # The elements' own bounds are no constraints here.
        loose = np.where(np.arange(len(network))[:, None] < len(network) - count, 0, _LARGEST)
        found = optimise(network, weights, low - loose, high + loose, start, steps)
        self._spend(found.work)
        upper, *lower = network.highest(weights, found.multipliers, low, high).reshape(len(signs), -1)
        self._narrow(node, elements, -lower[0] if lower else np.full(count, -np.inf), upper)

    def _narrow(self, node: BoundNode, elements: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
        before = self.intervals[node]
        after = Interval(before.low.copy(), before.high.copy(), before.error)
        after.low[0, elements] = np.fmax(before.low[0, elements], low)
        after.high[0, elements] = np.fmin(before.high[0, elements], high)
        self.intervals[node] = after

    def _add_units(self, node: PiecewiseLinear) -> None:
        x = self.intervals[operand := node.operands[0]]
        elements = np.flatnonzero(self._wanted(node, 0) & (x.magnitude[0] < _LARGEST))
        self.activations += node.size
        if len(elements):
            elements = elements[np.isfinite(self._equations(operand, elements).error)]
        if len(elements):
            if len(self.network) + len(elements) > _MOST_UNITS:
                raise TooLarge(self.work)
            layer, at = self._equations(operand, elements), np.broadcast_to(node.at, node.size)[elements]
            error = OWN_ERROR * (x.magnitude[0, elements] + abs(at))
            layer = ReducedLayer(
                compact(layer.on_inputs), compact(layer.on_units), layer.offset - at, layer.error + error
            )
            bends = np.broadcast_to(np.subtract(node.right, node.left), node.size)[elements]
            self._units[node] = elements, bends
            low, high = x.low[0, elements] - at - error, x.high[0, elements] - at + error
            self.network = self.network.extended(layer, low, high)
        self._linearisations[node] = linearisation.around_units(node, elements, self.intervals[node], x)

    def _equations(self, node: BoundNode, elements: np.ndarray) -> ReducedLayer:
        """Elements, in ascending order, in terms of the inputs and the units so far. An error may be infinite."""
        latest = self._latest.get(node)
        if latest and latest.layer.on_units.shape[1] == len(self.network) and np.isin(elements, latest.elements).all():
            return latest.of(elements)
        parts, done, rows, began = [], 0, _FEWEST_ROWS, self.work
        while done < len(elements):
            with np.errstate(all="ignore"):
                part, is_sparse = self._carried_back(node, elements[done : done + rows])
            parts.append(part)
            done += len(part)
            entries = sum(each.on_inputs.size + each.on_units.size for each in parts)
            if (self.work - began) * (len(elements) - done) / done > self._most_work - self.work or (
                entries * len(elements) / done > _MOST_ENTRIES
            ):
                raise TooLarge(self.work)
            widest = int(self._widest[self._place[node]])
            rows = min(4 * rows, _MOST_ROWS) if is_sparse else max(_FEWEST_ROWS, _ELEMENTS_AT_ONCE // widest)
        matrices = (stacked([getattr(each, name) for each in parts]) for name in ("on_inputs", "on_units"))
        vectors = (np.concatenate([getattr(each, name) for each in parts]) for name in ("offset", "error"))
        self._latest = {node: _Equations(elements, layer := ReducedLayer(*matrices, *vectors))}
        return layer

    def _carried_back(self, node: BoundNode, elements: np.ndarray) -> tuple[ReducedLayer, bool]:
        rows = len(elements)
        waiting: dict[BoundNode, Matrix] = {
            node: sparse.csr_array((np.ones(rows), elements, np.arange(rows + 1)), (rows, node.size))
        }
        offset, error, slopes = np.zeros(rows), np.zeros(rows), sparse.csr_array((rows, self.box.low.shape[1]))
        on_units = {each: sparse.csr_array((rows, len(kept))) for each, (kept, _) in self._units.items()}
        for each in self.nodes[self._place[node] :: -1]:
            if (weights := waiting.pop(each, None)) is None:
                continue
            if isinstance(each, InputNode):
                slopes = weights
                continue
            line = self._linearisation(each)
            offset += weights @ line.offset
            error += patches.magnitudes(weights) @ line.error
            if each in self._units:
                on_units[each] = patches.scaled(weights[:, self._units[each][0]], self._units[each][1])
            if isinstance(each, Linear) and each in self._varies:
                passed, work = patches.through_linear(each, weights)
            else:
                passed, work = [patches.scaled(weights, slope) for slope in line.slopes], 0.0
            self._spend(work + (20 if sparse.issparse(weights) else 3) * weights.size + 1e5)
            for operand, more in zip(line.operands, passed, strict=False):
                waiting[operand] = waiting[operand] + more if operand in waiting else more
        return self._normalised(slopes, list(on_units.values()), offset, error), sparse.issparse(slopes)

    def _normalised(self, slopes: Matrix, blocks: list[Matrix], offset: np.ndarray, error: np.ndarray) -> ReducedLayer:
        """With the box scaled to [-1, 1], and the weights in float32."""
        middle, radius, reach = self._middle[0], self._radius[0], np.maximum(self.network.high, 0)
        if not blocks or all(map(sparse.issparse, blocks)):
            on_units = sparse.hstack([sparse.csr_array((len(offset), 0)), *blocks], format="csr")
        else:
            on_units = np.hstack([each.toarray() if sparse.issparse(each) else each for each in blocks])
        still = radius.copy()
        still[self.inputs] *= _STORAGE_ERROR
        offset = offset + slopes @ middle
        error = error + patches.magnitudes(slopes) @ (still + OWN_ERROR * abs(middle)) + OWN_ERROR * abs(offset)
        error += _STORAGE_ERROR * (patches.magnitudes(on_units) @ reach) + _UNDERFLOW * (len(radius) + reach.sum())
        on_inputs = patches.scaled(slopes, radius)
        on_inputs = on_inputs if len(self.inputs) == len(radius) else on_inputs[:, self.inputs]
        layer = ReducedLayer(on_inputs.astype(np.float32), on_units.astype(np.float32), offset, error)
        size = sum(
            patches.magnitudes(each) @ np.ones(each.shape[1], np.float32) for each in (layer.on_inputs, layer.on_units)
        )
        return replace(layer, error=np.where(size + abs(offset) + error < _LARGEST, error, np.inf))

    def _linearisation(self, node: BoundNode) -> Linearisation:
        if node not in self._linearisations:
            if isinstance(node, Linear) and node in self._varies:
                line = linearisation.of_linear(node, self.intervals[node])
            elif node in self._stand_ins:
                line = linearisation.through_stand_in(node, self._stand_ins[node], self.intervals)
            else:
                line = linearisation.of_relaxation(node, self._relaxation_of(node), self.intervals)
            self._linearisations[node] = line
        return self._linearisations[node]

    def _spend(self, work: float) -> None:
        self.work += work
        if self.work > self._most_work:
            raise TooLarge(self.work)
