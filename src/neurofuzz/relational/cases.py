"""Splits a proof into cases, each with its facts and the terms of the model's outputs, frame by frame.

A *guard* is a condition by which the graph chooses between two whole stimuli, as in "check, then fall back".

A model with state is proved by induction. State that only delays outputs is a window on the past. Any sequence
is then a series of runs, each from a frame that the guard accepted through the frames that it rejects after it.
So it is enough to prove one such run from an arbitrary past, and the two that a sequence can begin with. A run is
followed until its outputs repeat.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache, partial
from math import isnan

import numpy as np

from neurofuzz.relational.algebra import Algebra
from neurofuzz.relational.facts import Facts, WorkBudget
from neurofuzz.relational.formats import DOUBLE, NumberFormat, format_of
from neurofuzz.relational.tape import NoRule, Tape
from neurofuzz.relational.term import ANYTHING, Term, ValueRange
from neurofuzz.relational.tracing import TracedCall
from neurofuzz.relational.unfolding import Unfolding

Frame = Callable[[int], Term]  # the term at an address
_LONGEST_FALLBACK = 80


@dataclass(frozen=True)
class Case:
    """`frame(0)` is the one in question, and negative numbers are its past. Frames after `last` repeat that one."""

    facts: Facts
    frame: Callable[[int], Frame]
    first: float = -np.inf  # no frame comes before this one
    last: int = 0


@dataclass(frozen=True)
class OutputGuard:
    """The condition by which a graph chooses between two whole stimuli."""

    condition: int  # its address
    branches: tuple[set[int], set[int]]  # the addresses of what it chooses between


class Cases:
    """The cases of one attempt share an algebra. With `is_enclosed`, leaves have the ranges that the bounds give."""

    def __init__(self, call: TracedCall, budget: WorkBudget, is_enclosed: bool = False) -> None:
        self.call, self.algebra, self._is_enclosed = call, Algebra(budget), is_enclosed
        self.input = cache(self._input)
        self._fed_range = cache(call.fed_range)

    def plain(self, cut: Collection[int] = ()) -> list[Case]:
        """Each frame by itself, from any state."""
        return [Case(self.algebra.facts, cache(lambda _: self._unfolded(cut).term))]

    def guarded(self, guard: OutputGuard) -> list[Case]:
        """A frame from any state, for either value of the guard."""
        cut = guard.branches[0] | guard.branches[1]
        return [self._decided(guard, value, cut, {}, self._unknown_frames()) for value in (True, False)]

    def inductive(self, guard: OutputGuard, accepts: bool, watched: list[int]) -> Iterator[Case]:
        """`accepts` is the value of the guard that lets a frame through. Raises NoRule if a run doesn't settle."""
        call, cut, tape = self.call, guard.branches[not accepts], self.call.tape
        delays = _delays(call.next_state, set(watched))
        settled = {
            fed: self._constant(new) for fed, new in call.next_state.items() if tape.step_at(new).op == "constant"
        }
        past, initial = self._unknown_frames(), {fed: self._initial(fed) for fed in call.next_state}
        delayed = {fed: past(-lag)(address) for fed, (address, lag) in delays.items()}

        def run(start: Case, state: dict[int, Term], first: float) -> Case:
            frames = [start.frame(0)]
            longest = max((lag for _, lag in delays.values()), default=0)

            def earlier(number: int, fed: int) -> Term:
                """A leaf as rejected frame `number` is given it. A fallback that reads anything new never repeats."""
                while fed in delays and number > 0:
                    if delays[fed][1] <= number:
                        return self._simplest(frames[number - delays[fed][1]](delays[fed][0]), start.facts)
                    fed, number = call.next_state[fed], number - 1
                if found := (settled.get(fed) if number else state.get(fed)):
                    return found
                if not (given := call.input_at(fed)) or call.is_per_frame(given[0]):
                    raise NoRule
                return self._leaf(fed)

            same = 0
            while same <= max(longest, 1):
                if (number := len(frames)) > longest + _LONGEST_FALLBACK:
                    raise NoRule
                unfolded = self._unfolded((), partial(earlier, number), {guard.condition: not accepts})
                frames.append(unfolded.term)
                same = same + 1 if list(map(frames[-1], watched)) == list(map(frames[-2], watched)) else 0
            last = len(frames) - 1 - same
            return Case(start.facts, lambda n: past(n) if n < 0 else frames[min(n, last)], first, last)

        yield run(self._decided(guard, accepts, cut, delayed | settled, past), delayed | settled, -np.inf)
        for value in (accepts, not accepts):
            yield run(
                self._decided(guard, value, cut if value == accepts else (), initial, past, value == accepts),
                initial,
                0,
            )

    def _decided(
        self,
        guard: OutputGuard,
        value: bool,
        cut: Collection[int],
        state: dict[int, Term],
        past: Callable[[int], Frame],
        is_assumed: bool = True,
    ) -> Case:
        unfolded, facts = self._unfolded(cut, state.get, {guard.condition: value}), self.algebra.facts
        if is_assumed:
            facts = facts.assume(unfolded.term(guard.condition), value)
        return Case(facts, lambda number: past(number) if number else unfolded.term)

    def _unknown_frames(self) -> Callable[[int], Frame]:
        return cache(lambda _: cache(lambda address: self.algebra.leaf(self.call.tape.step_at(address).format)))

    def _unfolded(
        self,
        cut: Collection[int],
        state: Callable[[int], Term | None] = lambda _: None,
        decided: dict[int, bool] | None = None,
    ) -> Unfolding:
        return Unfolding(self.call.tape, self.algebra, lambda at: state(at) or self._leaf(at), cut, decided)

    def _leaf(self, address: int) -> Term:
        call, step = self.call, self.call.tape.step_at(address)
        if fed := call.input_at(address):
            name, place, is_own = fed
            if is_own and not call.is_per_frame(name):
                return self.input(name, place)
            low, high = (float(end[place]) for end in self._fed_range(name))
            return self._within(step.format, low, high)
        low, high = (float(end[address]) for end in call.leaf_ranges) if self._is_enclosed else (np.nan, np.nan)
        return self._within(step.format, low, high, call.reader.has_no_negative_zero(step.label))

    def _input(self, name: str, place: int) -> Term:
        """An element of one of the target's inputs, or of anything else that a limit reads."""
        if name not in self.call.input_ranges:
            return self.algebra.leaf(DOUBLE)
        own = format_of(self.call.target.space.inputs[name].dtype) or DOUBLE
        low, high = (float(end[place]) for end in self.call.input_ranges[name])
        return self._within(own, low, high)

    def _initial(self, address: int) -> Term:
        fed = self.call.input_at(address)
        assert fed is not None
        return self.input(*fed[:2])

    def _constant(self, address: int) -> Term:
        return self._unfolded(()).term(address)

    def _within(self, own: NumberFormat, low: float, high: float, zero_is_positive: bool = False) -> Term:
        if low == high:
            return self.algebra.constant(low or -0.0)
        return self.algebra.leaf(
            own, ANYTHING if isnan(low) or isnan(high) else ValueRange(low, high), zero_is_positive
        )

    def _simplest(self, term: Term, facts: Facts) -> Term:
        known = facts.range(term)
        return self.algebra.constant(known.low or -0.0) if known.is_point else term


def guard_of(tape: Tape, addresses: np.ndarray) -> OutputGuard | None:
    """The one condition that all these elements are chosen by, if there is one."""
    choices = choices_of(tape, addresses)
    if choices is None or len(np.unique(choices[:, 0])) > 1:
        return None
    return OutputGuard(int(choices[0, 0]), (cut_at(tape, choices[:, 1]), cut_at(tape, choices[:, 2])))


def choices_of(tape: Tape, addresses: np.ndarray) -> np.ndarray | None:
    """(elements, 3): the operands of the `where` that each comes from, perhaps through casts."""
    addresses = _before_casts(tape, addresses, lambda *_: True)
    found, numbers = np.zeros((len(addresses), 3), np.int64), tape.numbers(addresses)
    for number in np.unique(numbers):
        if (step := tape.steps[number]).op != "where":
            return None
        found[numbers == number] = step.operands[addresses[numbers == number] - step.start]
    return found


def cut_at(tape: Tape, addresses: np.ndarray) -> set[int]:
    """Where to cut so that these elements are arbitrary, but keep their narrowest type."""
    addresses = _before_casts(tape, addresses, NumberFormat.includes)
    is_computed = np.array([step.op not in ("leaf", "constant") for step in tape.steps])
    return set(addresses[is_computed[tape.numbers(addresses)]].tolist())


def _before_casts(
    tape: Tape, addresses: np.ndarray, is_passed: Callable[[NumberFormat, NumberFormat], bool]
) -> np.ndarray:
    addresses = addresses.copy()
    for step in reversed(tape.steps):
        if step.op == "cast" and is_passed(step.format, tape.step_at(int(step.operands[0, 0])).format):
            inside = (step.start <= addresses) & (addresses < step.start + step.size)
            addresses[inside] = step.operands[addresses[inside] - step.start, 0]
    return addresses


def _delays(next_state: dict[int, int], outputs: set[int]) -> dict[int, tuple[int, int]]:
    """The state elements that hold an output of an earlier frame: that output's address, and how many frames ago."""
    # Two copies of one delay may begin with different values, so only one is followed.
    successors = {new: fed for fed, new in next_state.items()}
    found = {}
    for output in outputs:
        address, lag = output, 1
        while (fed := successors.get(address)) is not None and fed not in found:
            found[fed], address, lag = (output, lag), fed, lag + 1
    return found
