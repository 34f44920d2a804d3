"""The whole limiter, from a model's raw outputs to limited ones of the same type and shape."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.limiter import faults, frames
from neurofuzz.limiter.analysis import Analysis
from neurofuzz.limiter.builder import RowBuilder, Wire
from neurofuzz.limiter.memory import Memory
from neurofuzz.limiter.planning import Planner
from neurofuzz.limiter.row import Row
from neurofuzz.limiter.stages import Read, Stage
from neurofuzz.limiter.stimulus import Stimulus
from neurofuzz.limiter.translation import Translation, extra_timings
from neurofuzz.limiter.wrapper import NEXT_STATE, STATE
from neurofuzz.limits.limit import PHYSICAL
from neurofuzz.target.target import Target

_SAMPLES = 32


@dataclass(frozen=True)
class Tap:
    """A tensor of the model's graph."""

    name: str
    shape: tuple[int, ...]  # without the batch axis
    batch_axis: int = 0
    is_plain: bool = False  # known to be (batch, *shape)


class LimiterGraph:
    """The plan of a target's limiter. Raises InputError, naming every limit that can't be enforced."""

    def __init__(self, target: Target) -> None:
        space, limits = target.space, target.limits
        if not any(node.sources.intersection(limits.outputs) for node in limits.measured.values()):
            raise InputError(
                "signals: none reads an output, so there is no stimulus to limit. Add one that has 'from'."
            )
        rows = [space.low[None], space.high[None], space.uniform(_SAMPLES - 2, np.random.default_rng(0)).x]
        inputs = space.split(np.concatenate(rows))
        for each in (each for each in space.searched if each.non_finite):
            inputs[each.name][-1] = np.nan
        # What the model is not given is built in if it is fixed, and else becomes an input of the limiter.
        withheld = [name for name, each in target.spec.inputs.items() if not each.to_model]
        self._fixed = {name: inputs[name][0] for name in withheld if space.inputs[name].value is not None}
        read = {name for node in (*(x.tree for x in limits.stated if x.tree), *limits.timings) for name in node.sources}
        self.inputs = [name for name in space.inputs if name in read and name not in self._fixed]
        self.new_inputs = [name for name in self.inputs if name in withheld]
        self.is_per_frame = target.spec.model.per_frame
        reaches = frames.reaches(target) if self.is_per_frame else {}
        if self.is_per_frame:
            self.stimulus = frames.stimulus_of(target, inputs, reach=0, length=1)
        else:
            self.stimulus = Stimulus(
                limits, {name: target.runner.fingerprint[name][:1] for name in limits.outputs}, inputs
            )
        self._analysis = Analysis(self.stimulus)
        self._plan(Planner(self._analysis))
        self.memory = Memory(target, self.stimulus, self._ordered) if any(reaches.values()) else None
        self.means = {name: [*dict.fromkeys(x.means for x in stages)] for name, stages in self._stages.items()}
        self.means |= self.memory.means if self.memory else {}
        self.rechecked = [name for name, stages in self._stages.items() if not all(each.lasts for each in stages)]
        is_native = all(dtype == self.stimulus.dtype for dtype in self.stimulus.dtypes.values())
        is_direct = is_native and all(stage.is_direct for stage in self._ordered) and not extra_timings(self.stimulus)
        # Whether the graph checks every limit on its result, and falls back to a safe stimulus if one fails.
        self.checks_itself = bool(self.memory) or not is_direct

    def shape_of(self, output: str) -> tuple[int, ...]:
        """In one call of the model, without the batch axis."""
        return self.stimulus.shapes[output][self.is_per_frame :]

    def _plan(self, planner: Planner) -> None:
        stimulus, refusals = self.stimulus, []
        self._stages: dict[str, list[Stage]] = {}
        for limit in stimulus.limits.stated:
            try:
                self._stages[limit.name] = planner.stages(limit)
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
        self._ordered = planner.in_order([stage for stages in self._stages.values() for stage in stages])

    def write(self, graph: RowBuilder, taps: Mapping[str, Tap]) -> dict[str, Wire]:
        """The limited form of each output that signals read, and NEXT_STATE if there is a memory.

        `taps` holds those outputs, the inputs that limits read, and STATE if there is a memory.
        """
        stimulus = self.stimulus

        @cache
        def doubles(name: str) -> Wire:
            return graph.cast(_flat(graph, taps[name]), np.float64)

        def read(row: Row) -> Translation:
            return Translation(graph, self._analysis, row.doubles, doubles, self._fixed)

        raw = [_flat(graph, taps[name]) for name in stimulus.shapes]
        raw = [
            x if own == stimulus.dtype else doubles(name)
            for x, (name, own) in zip(raw, stimulus.dtypes.items(), strict=True)
        ]
        row = faults.without_faults(Row(graph, stimulus, (graph.pick(graph.joined(raw), stimulus.order),)))
        for stage in self._ordered:
            row = stage.apply(read, row)
        limited: dict[str, Wire] = {}
        if self.memory:
            row, state = self.memory.write(row, _flat(graph, taps[STATE]), doubles, self._fixed)
            limited[NEXT_STATE] = _shaped(graph, state, taps[STATE])
        elif self.checks_itself:
            row = self._silent_unless_safe(read, self._rounded(row))
        for name, dtype in stimulus.dtypes.items():
            part = graph.pick(row.whole, stimulus.columns[name])
            limited[name] = _shaped(graph, part if dtype == stimulus.dtype else graph.cast(part, dtype), taps[name])
        return limited

    def _rounded(self, row: Row) -> Row:
        """Where the row is of doubles and an output is not, the nearest towards zero that the output can hold."""
        graph, stimulus, parts = row.graph, self.stimulus, []
        if all(dtype == stimulus.dtype for dtype in stimulus.dtypes.values()):
            return row
        for name, dtype in stimulus.dtypes.items():
            part = graph.pick(row.whole, stimulus.columns[name])
            if dtype in (np.float16, np.float32):
                info, size = np.finfo(dtype), graph.node("Abs", part)
                nearest = graph.node("Abs", graph.cast(graph.cast(part, dtype), np.float64))
                last_bit = graph.node("Max", graph.node("Mul", size, float(info.eps)), float(info.smallest_subnormal))
                nudge = graph.node("Mul", graph.node("Sign", part), graph.node("Mul", last_bit, 0.51))
                part = graph.node("Where", graph.node("Greater", nearest, size), graph.node("Sub", part, nudge), part)
            # A cast to whole numbers goes towards zero, and one to truths doesn't.
            parts.append(
                graph.cast(graph.cast(graph.node("Floor", part) if dtype.kind == "b" else part, dtype), np.float64)
            )
        return row.put(row.everything, graph.pick(graph.joined(parts), stimulus.order))

    def _silent_unless_safe(self, read: Read, row: Row) -> Row:
        """The last resort, and what the proof rests on: every limit is checked on the stimulus as it will leave."""
        graph, reading = row.graph, read(row.put(row.everything, row.whole))
        clauses = dict.fromkeys([*(stage.clause for stage in self._ordered), *extra_timings(self.stimulus)])
        failures = [graph.negated(reading.holds(clause)) for clause in clauses]
        fails = graph.anywhere([*faults.faults(row, row.whole), *failures])
        return row.put(row.everything, graph.node("Where", fails, row.number(0), row.whole))


def _flat(graph: RowBuilder, tap: Tap) -> Wire:
    size, before = math.prod(tap.shape), math.prod(tap.shape[: tap.batch_axis])
    wire = Wire(tap.name, size)
    if before > 1:
        wire = graph.node("Reshape", wire, np.array([before, -1, size // before]), size=size)
        wire = graph.node("Transpose", wire, perm=(1, 0, 2))
    return graph.reshape(wire, size)


def _shaped(graph: RowBuilder, flat: Wire, tap: Tap) -> Wire:
    if tap.is_plain:
        return graph.reshape(flat, *tap.shape)
    if (before := math.prod(tap.shape[: tap.batch_axis])) > 1:
        flat = graph.node("Transpose", graph.reshape(flat, before, flat.size // before), perm=(1, 0, 2))
    return graph.node("Reshape", flat, graph.node("Shape", Wire(tap.name, 1)))
