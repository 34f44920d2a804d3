"""The outputs that signals read, laid side by side as one row of elements, and who reads which."""

import math
from functools import cached_property

import numpy as np

from neurofuzz.limits import units
from neurofuzz.limits.elements import NOTHING, is_view, members, require_room, viewed
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.limits.limit import Limits
from neurofuzz.limits.tree import Expression
from neurofuzz.models.base import Arrays


class Stimulus:
    """`examples` has one test of each output. `inputs` has a few tests of each input, from all over the space."""

    def __init__(self, limits: Limits, examples: Arrays, inputs: Arrays) -> None:
        self.limits, self.examples, self.inputs = limits, examples, inputs
        self.signals = [node for node in limits.measured.values() if node.sources.intersection(limits.outputs)]
        self.shapes = {name: examples[name].shape[1:] for node in self.signals for name in node.sources}
        sizes = [math.prod(shape) for shape in self.shapes.values()]
        ends = np.cumsum(sizes).tolist()
        self.size: int = ends[-1]
        starts = {name: end - size for name, size, end in zip(self.shapes, sizes, ends, strict=True)}
        # Each signal's elements are put side by side, as one block. `order` holds where each came from.
        self.order, self.blocks = np.zeros(0, np.int64), list[slice]()
        views = [next(each for each in node.walk() if is_view(each)) for node in self.signals]
        for places in [*(starts[min(view.sources)] + viewed(view) for view in views), np.arange(self.size)]:
            if len(fresh := places[~np.isin(places, self.order)]):
                self.blocks.append(slice(len(self.order), len(self.order) + len(fresh)))
                self.order = np.append(self.order, fresh)
        self.columns = dict(zip(self.shapes, np.split(np.argsort(self.order), ends[:-1]), strict=True))
        self.dtypes = {name: examples[name].dtype for name in self.shapes}
        self.dtype = np.dtype(np.float32 if all(x == np.float32 for x in self.dtypes.values()) else np.float64)
        self._reads: dict[Expression, np.ndarray] = {}

    def varies(self, node: Expression) -> bool:
        return not node.sources.isdisjoint(self.shapes)

    def reads_inputs(self, node: Expression) -> bool:
        return not node.sources <= self.shapes.keys()

    def reads(self, node: Expression) -> np.ndarray:
        """(node.size, k): the elements that each of the node's own depends on, filled up with NOTHING."""
        if not self.varies(node):
            return np.full((node.size, 1), NOTHING)
        if node.op == "source":
            return self.columns[node.detail][:, None]
        if node not in self._reads:
            parts = [picked(self.reads(arg), members(node, arg)) for arg in node.args if self.varies(arg)]
            self._reads[node] = distinct(np.concatenate(parts, 1))
        return self._reads[node]

    def mask(self, *nodes: Expression) -> np.ndarray:
        """(size,): the elements that any of these reads."""
        found = np.zeros(self.size + 1, bool)
        for node in nodes:
            found[self.reads(node)] = True
        return found[:-1]

    @cached_property
    def timings(self) -> np.ndarray:
        return self.mask(*self.limits.timings)

    @cached_property
    def knobs(self) -> list[np.ndarray]:
        """The elements of each kind of signal, in the order in which they are given up: currents first."""
        kinds = dict.fromkeys(node.unit.dimension for node in self.signals)
        ranked = sorted(kinds, key=lambda k: (k == units.FREQUENCY, k == units.DURATION, k not in units.MAGNITUDES))
        return [self.mask(*(node for node in self.signals if node.unit.dimension == kind)) for kind in ranked]

    @cached_property
    def electrodes(self) -> np.ndarray:
        """(n, k): signals of one shape describe the same electrodes. Each row is one, or a lone element."""
        groups: dict[object, list[np.ndarray]] = {}
        for node in self.signals:
            groups.setdefault(node.shape, []).append(self.reads(node))
        rows = [distinct(np.concatenate(parts, 1)) for parts in groups.values()]
        rows.append(np.flatnonzero(~self.mask(*self.signals))[:, None])
        width = max(each.shape[1] for each in rows)
        return np.concatenate([np.pad(r, ((0, 0), (0, width - r.shape[1])), constant_values=NOTHING) for r in rows])

    def reading(self, rows: np.ndarray) -> Evaluation:
        """The judge's reading of these elements, which are (tests, size)."""
        arrays = {name: rows[:, self.columns[name]].reshape(-1, *shape) for name, shape in self.shapes.items()}
        inputs = {name: array[np.arange(len(rows)) % len(array)] for name, array in self.inputs.items()}
        return Evaluation(inputs | arrays)

    def rounded_down(self, magnitudes: np.ndarray) -> np.ndarray:
        """(size,): the nearest at or below each that its output's type can hold."""
        result = magnitudes.copy()
        for name, dtype in self.dtypes.items():
            wanted = magnitudes[self.columns[name]]
            with np.errstate(over="ignore"):
                near = wanted.astype(dtype) if dtype.kind == "f" else np.floor(wanted)
            result[self.columns[name]] = np.where(near > wanted, np.nextafter(near, near.dtype.type(0)), near)
        return result


def picked(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    require_room(places.size * rows.shape[1])
    return np.where(places[..., None] == NOTHING, NOTHING, rows[places]).reshape(len(places), -1)


def distinct(rows: np.ndarray) -> np.ndarray:
    """Each row's numbers once, in rising order, and NOTHING after them."""
    last = np.iinfo(np.int64).max
    rows = np.sort(np.where(rows == NOTHING, last, rows), 1)
    rows[:, 1:][rows[:, 1:] == rows[:, :-1]] = last
    rows = np.sort(rows, 1)[:, : max(1, (rows != last).sum(1).max(initial=0))]
    return np.where(rows == last, NOTHING, rows)


def inverted(rows: np.ndarray, size: int) -> np.ndarray:
    """(size, m): for each number, the rows that hold it."""
    row, column = np.nonzero(rows != NOTHING)
    order = np.argsort(rows[row, column], kind="stable")
    row, number = row[order], rows[row, column][order]
    counts = np.bincount(number, minlength=size)
    require_room(size * int(counts.max()))
    result = np.full((size, max(1, counts.max())), NOTHING)
    result[number, np.arange(len(number)) - (counts.cumsum() - counts)[number]] = row
    return result
