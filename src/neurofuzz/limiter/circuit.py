"""The whole limiter, from a model's raw outputs to limited ones of the same type and shape."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.limiter.analysis import Analysis
from neurofuzz.limiter.builder import RowBuilder, Wire, compact
from neurofuzz.limiter.clauses import Clause
from neurofuzz.limiter.planning import Planner
from neurofuzz.limiter.stages import Row, Stage
from neurofuzz.limiter.stimulus import Stimulus, inverted
from neurofuzz.limiter.translation import Translation
from neurofuzz.limits.limit import PHYSICAL
from neurofuzz.models.base import Arrays


@dataclass(frozen=True)
class Tap:
    """A tensor of the model's graph."""

    name: str
    shape: tuple[int, ...]  # without the batch axis
    batch_axis: int = 0
    is_flat: bool = False  # known to be (batch, n)


class LimiterGraph:
    """`constants` are the inputs that the model is not given, but that are fixed; `unseen` are the others."""

    def __init__(self, stimulus: Stimulus, constants: Arrays, unseen: set[str]) -> None:
        self.stimulus, self._constants, self._analysis = stimulus, constants, Analysis(stimulus)
        planner, refusals = Planner(self._analysis, unseen), []
        self.stages: dict[str, list[Stage]] = {}
        for limit in stimulus.limits.stated:
            try:
                self.stages[limit.name] = planner.stages(limit)
            except InputError as refusal:
                refusals.append(str(refusal))
        silence = stimulus.reading(np.zeros((max(map(len, stimulus.inputs.values())), stimulus.size)))
        if any((silence.value(timing) < 0).any() for timing in stimulus.limits.timings):
            refusals.append(f"{PHYSICAL}: a frequency or duration is read from an input that may be negative.")
        if refusals:
            raise InputError(
                f"a limiter can't enforce {' '.join(refusals)} Take {'them' if refusals[1:] else 'it'} out of a "
                "copy of the target, and check the limited model against the original."
            )
        self._ordered = planner.in_order([stage for stages in self.stages.values() for stage in stages])

    def write(self, graph: RowBuilder, taps: Mapping[str, Tap]) -> dict[str, Wire]:
        """The limited form of each output that needs one. `taps` holds the outputs and the model's inputs."""
        stimulus = self.stimulus

        def read(wire: Wire) -> Translation:
            return Translation(graph, self._analysis, wire, lambda name: _flat(graph, taps[name]), self._constants)

        row = Row.of(self._without_faults(graph, _joined(graph, [_flat(graph, taps[n]) for n in stimulus.shapes])))
        for stage in self._ordered:
            row = stage.apply(graph, read, row)
        parts = self._rounded(graph, row.now)
        if doubtful := [stage.clause for stage in self._ordered if not stage.is_certain]:
            parts = self._silent_unless(
                graph, read(_joined(graph, [graph.cast(p, np.float64) for p in parts])), doubtful
            )
        limited = {name: _shaped(graph, p, taps[name]) for name, p in zip(stimulus.shapes, parts, strict=True)}
        for name in stimulus.limits.outputs:
            if name not in limited and (dtype := stimulus.examples[name].dtype).kind == "f":
                raw = Wire(taps[name].name, 1)
                is_finite = graph.node("Less", graph.node("Abs", raw), np.array(np.inf, dtype))
                limited[name] = graph.node("Where", graph.negated(is_finite), np.zeros((), dtype), raw)
        return limited

    def _without_faults(self, graph: RowBuilder, row: Wire) -> Wire:
        """A NaN or an infinity switches its electrode off. A negative frequency or duration becomes zero."""
        stimulus = self.stimulus
        is_sound = graph.node("Less", graph.node("Abs", row), np.inf)
        if stimulus.electrodes.shape[1] > 1:
            is_faulty = graph.any(graph.negated(is_sound), stimulus.electrodes)
            is_sound = graph.negated(graph.any(is_faulty, inverted(stimulus.electrodes, stimulus.size)))
        if stimulus.timings.any():
            lowest = compact(np.where(stimulus.timings, 0, -np.inf))
            is_sound = graph.node("And", is_sound, graph.node("GreaterOrEqual", row, lowest))
        return graph.node("Where", graph.negated(is_sound), 0.0, row)

    def _rounded(self, graph: RowBuilder, row: Wire) -> list[Wire]:
        """Each output in its own type, towards zero wherever rounding to the nearest could break a limit."""
        parts = []
        for name, dtype in self.stimulus.dtypes.items():
            part = graph.take(row, self.stimulus.columns[name])
            if dtype == np.float16 or (dtype == np.float32 and not all(s.rounds_safely for s in self._ordered)):
                info, size = np.finfo(dtype), graph.node("Abs", part)
                went_up = graph.node(
                    "Greater", graph.node("Abs", graph.cast(graph.cast(part, dtype), np.float64)), size
                )
                last_bit = graph.node("Max", graph.node("Mul", size, float(info.eps)), float(info.smallest_subnormal))
                nudge = graph.node("Mul", graph.node("Sign", part), graph.node("Mul", last_bit, 0.51))
                part = graph.node("Where", went_up, graph.node("Sub", part, nudge), part)
            # A cast to whole numbers goes towards zero, and one to truths doesn't.
            parts.append(graph.cast(graph.node("Floor", part) if dtype.kind == "b" else part, dtype))
        return parts

    def _silent_unless(self, graph: RowBuilder, reading: Translation, clauses: list[Clause]) -> list[Wire]:
        """The last resort, for clauses that no proof covers: they are checked on the outputs as they will leave."""
        failures = [graph.negated(reading.holds(clause)) for clause in clauses]
        fails = reduce(lambda a, b: graph.node("Or", a, b), [graph.any(f, np.arange(f.size)[None]) for f in failures])
        unread = ~self.stimulus.mask(*self.stimulus.signals)
        row = graph.node("Where", graph.node("And", fails, compact(~unread)), 0.0, reading.row)
        columns = self.stimulus.columns
        return [graph.cast(graph.take(row, columns[name]), dtype) for name, dtype in self.stimulus.dtypes.items()]


def _joined(graph: RowBuilder, parts: list[Wire]) -> Wire:
    return graph.node("Concat", *parts, size=sum(p.size for p in parts), axis=1) if parts[1:] else parts[0]


def _flat(graph: RowBuilder, tap: Tap) -> Wire:
    size, before = math.prod(tap.shape), math.prod(tap.shape[: tap.batch_axis])
    wire = Wire(tap.name, size)
    if before > 1:
        wire = graph.node("Reshape", wire, np.array([before, -1, size // before]), size=size)
        wire = graph.node("Transpose", wire, perm=(1, 0, 2))
    return graph.cast(wire if tap.is_flat else graph.reshape(wire, size), np.float64)


def _shaped(graph: RowBuilder, flat: Wire, tap: Tap) -> Wire:
    if (before := math.prod(tap.shape[: tap.batch_axis])) > 1:
        flat = graph.node("Transpose", graph.reshape(flat, before, flat.size // before), perm=(1, 0, 2))
    return flat if tap.is_flat else graph.node("Reshape", flat, graph.node("Shape", Wire(tap.name, 1)))
