"""Limits over time, for a model that is run frame by frame. The last few frames are passed in and out as a state.

A frame is let through only if the limits hold for it, and would go on holding if the limiter fell back from then
on. So there is always a safe next frame. The fallback holds the last frame if only changes are limited. With a
window too, it ramps down as fast as the changes allow.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from neurofuzz.errors import InputError, located
from neurofuzz.limiter import faults, frames
from neurofuzz.limiter.analysis import Analysis
from neurofuzz.limiter.builder import Wire, compact
from neurofuzz.limiter.planning import Planner, largest_passing
from neurofuzz.limiter.row import Row
from neurofuzz.limiter.stages import Cap, Stage
from neurofuzz.limiter.stimulus import Stimulus, distinct, inverted
from neurofuzz.limiter.translation import Translation, extra_timings
from neurofuzz.limits.clauses import Clause, split
from neurofuzz.limits.elements import NOTHING
from neurofuzz.models.base import Arrays
from neurofuzz.target.target import Target

_HALVINGS, _STEP_SHARE = 10, 1 - 1e-4
_USUAL_RAMP, _LONGEST_RAMP = 16, 64  # in frames; the first where no limit bounds the stimulus


class _Sequence:
    """The clauses that read `reach` earlier frames, on those frames, the present one and `future` more."""

    def __init__(self, target: Target, single: Stimulus, reach: int, future: int) -> None:
        self.reach, self.length = reach, reach + 1 + future
        self.stimulus = stimulus = frames.stimulus_of(target, single.inputs, reach, self.length)
        self.analysis = Analysis(stimulus)
        stated = [(limit.name, x) for limit in stimulus.limits.stated if limit.tree for x in split(limit.tree)]
        self.clauses = {clause: name for name, clause in stated if stimulus.varies(clause.node)}
        self.clauses |= {} if reach else dict.fromkeys(extra_timings(stimulus), "")
        # For each element: its frame, and which of one frame's elements it is. NOTHING stays NOTHING.
        self.frame, self.element = np.full((2, stimulus.size + 1), NOTHING)
        for name, columns in stimulus.columns.items():
            self.frame[columns] = np.arange(self.length).repeat(len(single.columns[name]))
            self.element[columns] = np.tile(single.columns[name], self.length)

    def elements(self, clause: Clause) -> np.ndarray:
        """(sites, k): the elements that each site reads, in whichever frame."""
        return distinct(self.element[self.stimulus.reads(clause.node)])

    def largest_from_rest(self, clause: Clause, single: Stimulus) -> np.ndarray:
        """(size,): the largest magnitude that may follow frames of zeros. Each site must read one element."""

        def holds(rows: np.ndarray) -> np.ndarray:
            is_last = self.frame[:-1] == self.length - 1
            return clause.holds(self.stimulus.reading(np.where(is_last, rows[:, self.element[:-1]], 0)))

        return np.asarray(largest_passing(single, holds, self.elements(clause)[:, 0]).min(0))


@dataclass(frozen=True)
class _Check:
    """Which sites of a clause fail, and the elements of one frame that each reads."""

    fails: Wire  # (batch, sites)
    elements: np.ndarray  # (sites, k)


class Memory:
    """The state is `past` frames, the oldest first, and then a number that is 0 until the first frame has gone."""

    def __init__(self, target: Target, stimulus: Stimulus, stages: list[Stage]) -> None:
        if any(dtype != stimulus.dtype for dtype in stimulus.dtypes.values()):
            raise InputError(
                "a limiter with a memory needs the stimulus in float32 or float64. Export it in one of those."
            )
        self.stimulus, size = stimulus, stimulus.size
        reaches = sorted(set(frames.reaches(target).values()) | {0})
        self.past, self.size = reaches[-1], reaches[-1] * size + 1
        self.means: dict[str, list[str]] = {}
        # By element: the largest change that the judge passes, and that which is made; the largest magnitude.
        self._passing, self._step, top = np.full((3, size), np.inf)
        self._is_spent, self._is_coupled, self._is_moved = np.zeros((3, size), bool)
        for stage in stages:
            top = np.minimum(top, stage.passing.max(0)) if isinstance(stage, Cap) else top
        self._caps = top.clip(max=np.finfo(stimulus.dtype.name).max)
        has_change, looks_ahead = False, dict.fromkeys(reaches, 1)
        for reach in reaches[1:]:
            sequence = _Sequence(target, stimulus, reach, 0)
            for limit in sequence.stimulus.limits.stated:
                with located(f"a limiter can't enforce limits.{limit.name}"):
                    Planner(sequence.analysis).require_enforceable(limit)
            for clause, name in sequence.clauses.items():
                if not sequence.analysis.survives_lowering(clause):
                    has_change, looks_ahead[reach] = True, reach
                top = np.minimum(top, self._learn(sequence, clause, name))
        self._is_ramped = np.isfinite(self._step) & (self._step > 0)
        self.comes_to_rest = bool(self._is_spent.any())
        self._is_spent = (self._is_spent | (self._is_coupled & self.comes_to_rest)) & ~self._is_ramped
        self._is_moved |= has_change
        self.may_raise = has_change  # it keeps a stimulus from falling too fast
        steps = (top / np.where(self._is_ramped, self._step, 1))[self._is_ramped & self.comes_to_rest]
        longest = np.where(steps < 2**30, steps, _USUAL_RAMP).max(initial=0)
        self.ramp = min(math.ceil(longest), _LONGEST_RAMP)
        self._sequences = [_Sequence(target, stimulus, each, self.ramp + looks_ahead[each]) for each in reaches]

    def _learn(self, sequence: _Sequence, clause: Clause, name: str) -> np.ndarray | float:
        """Notes how a clause is kept. Returns the largest magnitude that it allows each element, where it has one."""
        stimulus, elements, lasts = (
            self.stimulus,
            sequence.elements(clause),
            sequence.analysis.survives_lowering(clause),
        )
        is_single = elements.shape[1] == 1 and not sequence.stimulus.reads_inputs(clause.node)
        read = np.isin(np.arange(stimulus.size), elements)
        means = "held back while its window is full" if lasts else "moved no further than a frame allows"
        self.means[name] = [*dict.fromkeys([*self.means.get(name, []), means])]
        if lasts:
            knob = next(Planner(sequence.analysis).knobs(clause), sequence.stimulus.mask(clause.node))
            spent = read & np.isin(np.arange(stimulus.size), sequence.element[:-1][knob])
            self._is_spent |= spent
            self._is_moved |= spent
            return sequence.largest_from_rest(clause, stimulus) if is_single else np.inf
        if is_single and sequence.reach == 1:
            passing = np.where(read, sequence.largest_from_rest(clause, stimulus), np.inf)
            self._passing, self._step = (
                np.minimum(self._passing, passing),
                np.minimum(self._step, passing * _STEP_SHARE),
            )
        else:
            self._is_coupled |= read
            self._is_spent |= read & ("window" in clause.node.ops)
        return np.inf

    def write(self, asked: Row, state: Wire, inputs: Callable[[str], Wire], fixed: Arrays) -> tuple[Row, Wire]:
        """The frame that leaves, and the next state. `asked` keeps the limits within a frame already."""
        graph, size = asked.graph, self.stimulus.size
        *past, flag = graph.split(state, [size] * self.past + [1])
        has_begun = graph.node("Greater", flag, asked.number(0))

        def checks(frame: Wire) -> list[_Check]:
            return self._checks(asked, past, frame, has_begun, inputs, fixed)

        wanted, base = self._within_a_step(asked, past[-1], has_begun), self._base(asked, past[-1])
        found = self._furthest(asked, base, wanted, checks)
        found = graph.node("Where", graph.anywhere([each.fails for each in checks(found)]), base, found)
        # The prover takes `found` as arbitrary, and the state too. So this check must cover everything.
        unsound = [faults.not_finite(asked, state)]
        unsound += [truth for each in self._ahead(asked, found, self.ramp) for truth in faults.faults(asked, each)]
        if self._is_coupled.any():
            # The rounding error of a change between two totals is bounded only if the earlier one is.
            unsound += [
                graph.node("Greater", graph.node("Abs", each), asked.number(compact(self._caps))) for each in past
            ]
        refused = graph.anywhere([*unsound, *(each.fails for each in checks(found))])
        frame = graph.node("Where", refused, self._fallback(asked, past[-1]), found)
        one = graph.node("Expand", asked.number(1), graph.node("Shape", flag), size=1)
        return asked.put(asked.everything, frame), graph.joined([*past[1:], frame, one])

    def _checks(
        self, row: Row, past: list[Wire], frame: Wire, has_begun: Wire, inputs: Callable[[str], Wire], fixed: Arrays
    ) -> list[_Check]:
        graph, size, found = row.graph, self.stimulus.size, []
        for sequence in self._sequences:
            ahead = self._ahead(row, frame, sequence.length - sequence.reach - 1)
            doubles = row.widened(graph.joined([*past[self.past - sequence.reach :], *ahead]))
            places = sequence.frame * size + sequence.element
            reading = Translation(graph, sequence.analysis, partial(_picked, row, doubles, places), inputs, fixed)
            for clause in sequence.clauses:
                fails, times = (
                    graph.negated(reading.holds(clause)),
                    sequence.frame[sequence.stimulus.reads(clause.node)],
                )
                if not (is_new := times.max(1) >= sequence.reach).all():
                    fails = graph.node("And", fails, is_new)
                reads_past = np.where(times == NOTHING, sequence.reach, times).min(1) < sequence.reach
                if reads_past.any() and not sequence.analysis.survives_lowering(clause):
                    # No limit counts a change into the first frame.
                    fails = graph.node("And", fails, graph.node("Or", has_begun, compact(~reads_past)))
                found.append(_Check(fails, sequence.elements(clause)))
        if self.ramp:
            last = graph.node("Abs", self._ahead(row, frame, self.ramp)[-1])
            is_on = graph.negated(
                graph.node("LessOrEqual", last, row.number(compact(np.where(self._is_ramped, 0, np.inf))))
            )
            found.append(_Check(is_on, np.arange(size)[:, None]))
        return found

    def _ahead(self, row: Row, frame: Wire, count: int) -> list[Wire]:
        """A frame, and so many that would follow it if the limiter fell back."""
        rest = _masked(row, (self._is_ramped | self._is_spent) & self.comes_to_rest, row.number(0), frame)
        ahead = [frame]
        for number in range(count):
            ahead.append(self._fallback(row, ahead[-1]) if number < self.ramp else rest)
        return ahead

    def _fallback(self, row: Row, last: Wire) -> Wire:
        return self._lowered(row, last) if self.comes_to_rest else last

    def _lowered(self, row: Row, last: Wire) -> Wire:
        """One step nearer to rest. Min and Max would do, but what they make of a NaN is not defined."""
        graph, step = row.graph, row.number(compact(np.where(self._is_ramped, self._step, 0)))
        rising = graph.node("Where", graph.node("Less", last, -step), graph.node("Add", last, step), row.number(0))
        ramped = graph.node("Where", graph.node("Greater", last, step), graph.node("Sub", last, step), rising)
        return _masked(row, self._is_spent, row.number(0), _masked(row, self._is_ramped, ramped, last))

    def _within_a_step(self, asked: Row, last: Wire, has_begun: Wire) -> Wire:
        graph, step = asked.graph, asked.number(compact(np.where(self._is_ramped, self._step, 0)))
        if not self._is_ramped.any():
            return asked.whole
        change = graph.node("Abs", graph.node("Sub", asked.widened(asked.whole), asked.widened(last)))
        # A change that is only just over is left to the search, since `_passing` is rounded to the stimulus's type.
        is_over = graph.node("And", has_begun, graph.node("Greater", change, compact(self._passing * (1 + 1e-6))))
        nearest = graph.node(
            "Min", graph.node("Max", asked.whole, graph.node("Sub", last, step)), graph.node("Add", last, step)
        )
        return graph.node("Where", is_over, nearest, asked.whole)

    def _base(self, asked: Row, last: Wire) -> Wire:
        """A frame that is safe after `last`, and from which every element rises towards what is asked."""
        graph, lowered = asked.graph, self._lowered(asked, last)
        is_less = graph.node("Less", graph.node("Abs", asked.whole), graph.node("Abs", lowered))
        is_free = graph.node("And", is_less, compact(~self._is_ramped & ~self._is_coupled))
        return _masked(asked, ~self._is_moved, asked.whole, graph.node("Where", is_free, asked.whole, lowered))

    def _furthest(self, row: Row, base: Wire, wanted: Wire, checks: Callable[[Wire], list[_Check]]) -> Wire:
        """Each element goes from `base` towards `wanted`, by bisection, as far as the sites that read it allow."""
        graph, size = row.graph, self.stimulus.size
        gap = graph.node("Sub", wanted, base)

        def blamed(frame: Wire) -> Wire:
            return graph.either([graph.any(each.fails, inverted(each.elements, size)) for each in checks(frame)])

        def at(share: Wire) -> Wire:
            return graph.node("Where", must_fall, graph.node("Add", base, graph.node("Mul", gap, share)), wanted)

        must_fall = graph.node("And", blamed(wanted), compact(self._is_moved))
        passing = graph.node("Where", must_fall, row.number(0), row.number(1))
        for halving in range(1, _HALVINGS + 1):
            share = graph.node("Add", passing, row.number(0.5**halving))
            passing = graph.node("Where", blamed(at(share)), passing, share)
        return at(passing)


def _picked(row: Row, frames: Wire, places: np.ndarray, elements: np.ndarray) -> Wire:
    return row.graph.pick(frames, places[elements])


def _masked(row: Row, mask: np.ndarray, inside: Wire | np.ndarray, outside: Wire) -> Wire:
    return row.graph.node("Where", mask, inside, outside) if mask.any() else outside
