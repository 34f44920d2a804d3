"""One call of a target's model as a tape, with the places of the target's inputs, outputs and state on it.

The tape is of one test. It stands for every row of a batch only if a larger batch is traced too, and each of its
rows is computed in the same way.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from neurofuzz.bounds import regions
from neurofuzz.bounds.batch_independence import mixes_rows
from neurofuzz.bounds.lowering.model import BATCH_DEPENDENT
from neurofuzz.bounds.lowering.tensor import Tensor, Value
from neurofuzz.bounds.nodes.base import InputNode, Interval, ancestry
from neurofuzz.bounds.precision import Unbounded, precision_of
from neurofuzz.bounds.propagation import BoundPropagation
from neurofuzz.models.base import Arrays
from neurofuzz.models.runner import BatchingMode, count, take
from neurofuzz.relational.readers import GraphReader
from neurofuzz.relational.tape import Tape, Traced, correspondence
from neurofuzz.target.target import Target
from neurofuzz.target.wrappers.wiring import WiredModel

# Of one tensor, for one test.
_MOST_ELEMENTS = 2**21
_LARGE_BATCH, _MOST_CHECKED_ELEMENTS = 67, 2**24
# A frame's number is kept in an address's high bits while the frames are put in their places.
_FRAME = 2**40


@dataclass
class _Batch:
    """A traced call on so many rows. `places` holds, for each element fed, row * size + its place in the input."""

    rows: int
    tape: Tape
    feed: Arrays = field(default_factory=dict)
    places: Arrays = field(default_factory=dict)
    inputs: dict[str, Traced] = field(default_factory=dict)
    results: dict[str, Traced] = field(default_factory=dict)  # as the graph gives them
    outputs: Arrays = field(default_factory=dict)  # (rows, size), with frames
    real: Arrays = field(default_factory=dict)


class TracedCall:
    """Raises Unbounded if the graph can't be read, or treats the rows of a batch differently."""

    def __init__(self, target: Target, reader: GraphReader, most_operands: int) -> None:
        self.target, self.reader, runner = target, reader, target.runner
        is_single = runner.batching is BatchingMode.UNBATCHABLE
        sizes = [runner.model.fixed_batch] if runner.model.fixed_batch else [1] if is_single else [1, 2]
        self._batches = [self._traced(rows, most_operands) for rows in sizes]
        if len(sizes) > 1:
            # A length such as that of x[2:] is the same for one row and two.
            rows = int(np.clip(_MOST_CHECKED_ELEMENTS // self._batches[0].tape.size, 3, _LARGE_BATCH))
            reader.check_batch(_first_call(target, self._probes(rows)))
        own = self._batches[0]
        self.tape, self.real, self.inputs, self.results = own.tape, own.real, own.inputs, own.results
        self.addresses = {name: each[0] % _FRAME for name, each in own.outputs.items()}
        self.frames = {name: each[0] // _FRAME for name, each in own.outputs.items()}
        self.next_state = dict(zip(*(each.tolist() for each in self._state(own, 0)), strict=True))
        self._images = [(batch, self._image(batch, row)) for batch in self._batches for row in range(batch.rows)]

    def input_at(self, address: int) -> tuple[str, int, bool] | None:
        """The input and place that a leaf is fed from, and whether that is of the traced test itself."""
        step = self.tape.step_at(address)
        if step.label not in self.inputs or self.inputs[step.label].addresses.flat[0] != step.start:
            return None
        size = self.target.space.inputs[step.label].size
        row, place = divmod(int(self._batches[0].places[step.label].flat[address - step.start]), size)
        return step.label, place, row == 0

    def has_time_first(self, outputs: Collection[str]) -> bool:
        """Whether the model is run frame by frame, and each of these outputs has its frames on its first axis."""
        lengths = {name: self.target.runner.fingerprint[name].shape[1:2] for name in outputs}
        return self.target.spec.model.per_frame and all(
            name in self.frames and length and (np.arange(*length) == self.frames[name].reshape(*length, -1).T).all()
            for name, length in lengths.items()
        )

    def is_per_frame(self, name: str) -> bool:
        """Whether an input has a new value in each frame."""
        model, layout = self.target.spec.model, self.target.spec.inputs[name].layout or ""
        return model.per_frame and ("T" in layout or name in model.state)

    @cached_property
    def input_ranges(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Flat. NaN stands for anything."""
        space, box = self.target.space, regions.cover(self.target, 1)
        ranges = {}
        for name, each in space.inputs.items():
            if each.value is None:
                ranges[name] = box.low[0, space.columns[name]], box.high[0, space.columns[name]]
            else:
                ranges[name] = (each.value.astype(each.dtype).astype(np.float64).ravel(),) * 2
        return ranges

    def fed_range(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The range of an input in any frame."""
        low, high = self.input_ranges[name]
        if name in self.target.spec.model.state:
            return np.full_like(low, np.nan), np.full_like(low, np.nan)
        return (np.full_like(low, low.min()), np.full_like(low, high.max())) if self.is_per_frame(name) else (low, high)

    @cached_property
    def leaf_ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """By address: what the interval bounds say of the values at the cut, in any row. NaN stands for anything."""
        low, high = np.full(self.tape.size, np.inf), np.full(self.tape.size, -np.inf)
        for batch in self._batches:
            ends = self._enclosed(batch)
            for images in (each for of, each in self._images if of is batch):
                low = np.minimum(low, np.where(images >= 0, ends[0][images], np.nan))
                high = np.maximum(high, np.where(images >= 0, ends[1][images], np.nan))
        return low, high

    def is_computed_as(self, other: "TracedCall", outputs: Collection[str]) -> bool:
        """Whether a proof about these outputs of the other call, from arbitrary leaves, is one of this call too."""
        names = list(other.addresses if self.target.spec.model.state else outputs)
        if not all(x in self.addresses and x in other.addresses for x in names):
            return False
        if list(self.next_state) != list(other.next_state):
            return False
        own, others = (
            np.concatenate([np.array([*x.next_state.values()], np.int64), *(x.addresses[name] for name in names)])
            for x in (self, other)
        )
        if (images := correspondence(other.tape, others, self.tape, own)) is None:
            return False
        inputs = images[: sum(each.addresses.size for each in self.inputs.values())]
        leaves = [step.label for step in other.tape.steps if step.op == "leaf" and step.label in self.real]
        signs = (self.reader.has_no_negative_zero(x) for x in leaves if other.reader.has_no_negative_zero(x))
        return bool(((inputs < 0) | (inputs == np.arange(len(inputs)))).all()) and all(signs)

    def _probes(self, rows: int) -> Arrays:
        probes = self.target.runner.probes
        return take(probes, [row % count(probes) for row in range(rows)])

    def _traced(self, rows: int, most_operands: int) -> _Batch:
        runner, batch = self.target.runner, _Batch(rows, Tape(_MOST_ELEMENTS * rows, most_operands * rows))
        probes = self._probes(rows)
        batch.feed = _first_call(self.target, probes)
        batch.places = _first_call(
            self.target, {name: np.arange(x.size).reshape(x.shape) for name, x in probes.items()}
        )
        batch.inputs = {name: batch.tape.leaf(name, each.shape, each.dtype) for name, each in batch.feed.items()}
        batch.results, batch.real = self.reader.trace(batch.tape, batch.feed, batch.inputs)
        frames = iter(range(_FRAME))

        def call(_: Arrays) -> Arrays:
            frame = next(frames)
            return {name: each.addresses + frame * _FRAME for name, each in batch.results.items()}

        outputs = _driven(self.target, call, probes)
        for name, layout in (runner.layouts or {}).items():
            if name in outputs:
                batch.outputs[name] = layout.batch_first(outputs[name], rows).reshape(rows, -1)
        return batch

    def _state(self, batch: _Batch, row: int) -> tuple[np.ndarray, np.ndarray]:
        """The addresses of one row's state as it is fed, and of what replaces it."""
        fed, given = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        for name, output in self.target.spec.model.state.items():
            places, size = batch.places[name], self.target.space.inputs[name].size
            if output in batch.results and batch.results[output].shape == places.shape:
                order = np.argsort(places.ravel())
                own = order[places.ravel()[order] // size == row] if places.max() >= size else order
                fed.append(batch.inputs[name].addresses.ravel()[own])
                given.append(batch.results[output].addresses.ravel()[own])
        return np.concatenate(fed), np.concatenate(given)

    def _ends(self, batch: _Batch, row: int) -> np.ndarray:
        return np.concatenate([*(each[row] % _FRAME for each in batch.outputs.values()), self._state(batch, row)[1]])

    def _image(self, batch: _Batch, row: int) -> np.ndarray:
        own = self._batches[0]
        images = correspondence(own.tape, self._ends(own, 0), batch.tape, self._ends(batch, row))
        if images is None:
            raise Unbounded(BATCH_DEPENDENT)
        for name, traced in own.inputs.items():
            size, found = self.target.space.inputs[name].size, images[traced.addresses]
            places = own.places[name][found >= 0]
            others = batch.places[name].ravel()[found[found >= 0] - batch.inputs[name].addresses.flat[0]]
            shift = row * size if batch.places[name].max() >= size else 0
            if np.where(places < size, others != places + shift, others % size != places % size).any():
                raise Unbounded(BATCH_DEPENDENT)
        return images

    def _enclosed(self, batch: _Batch) -> np.ndarray:
        """(2, addresses)"""
        ends, fed = np.full((2, batch.tape.size), np.nan), self.target.space.inputs
        varying = [name for name in batch.places if fed[name].value is None or self.is_per_frame(name)]
        row = np.hstack([np.zeros((2, 0)), *(np.stack(self.fed_range(name)) for name in varying)])
        source, box, start = InputNode(batch.rows * row.shape[1]), np.tile(row, batch.rows), 0
        inputs: dict[str, Value] = dict(batch.feed)
        for name in varying:
            rows, places = np.divmod(batch.places[name], fed[name].size)
            inputs[name] = Tensor(source, rows * row.shape[1] + start + places, precision_of(fed[name].dtype))
            start += fed[name].size
        try:
            with np.errstate(all="ignore"):
                values = self.reader.bounded(inputs)
                leaves = [step for step in batch.tape.steps if step.op == "leaf"]
                nodes = {x: found.flat for x in leaves if isinstance(found := values.get(x.label), Tensor)}
                if not nodes or mixes_rows(source, list(nodes.values()), batch.rows):
                    return ends
                intervals = BoundPropagation(ancestry(*nodes.values()), Interval(*box.reshape(2, 1, -1))).intervals
        except Unbounded:
            return ends
        for step, node in nodes.items():
            # A graph that the bounds misread must give nothing.
            if node.size == step.size and intervals[node].holds(batch.real[step.label].reshape(1, -1)).all():
                ends[:, step.start : step.start + step.size] = intervals[node].low[0], intervals[node].high[0]
        return ends


def _driven(target: Target, call: Callable[[Arrays], Arrays], inputs: Arrays) -> Arrays:
    model = target.runner.model
    return model.drive(call, inputs, np) if isinstance(model, WiredModel) else call(inputs)


def _first_call(target: Target, inputs: Arrays) -> Arrays:
    """What the graph itself is given first, for these inputs of the target."""
    calls: list[Arrays] = []

    def noted(given: Arrays) -> Arrays:
        calls.append(given)
        return {output: given[name] for name, output in target.spec.model.state.items()}

    _driven(target, noted, inputs)
    return calls[0]
