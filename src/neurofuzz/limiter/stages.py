"""The ways in which a limiter lowers a stimulus. Each leaves alone whatever keeps its clause."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from neurofuzz.limiter.builder import Wire, compact
from neurofuzz.limiter.row import Row
from neurofuzz.limiter.stimulus import inverted
from neurofuzz.limiter.translation import Translation
from neurofuzz.limits.clauses import Clause
from neurofuzz.limits.elements import NOTHING
from neurofuzz.limits.tree import Expression

Read = Callable[[Row], Translation]
# A factor is looked for between 2 ** -_OCTAVES and 1.
_OCTAVES, _HALVINGS, _JUST_UNDER = 32, 16, 1 - 1e-5


@dataclass(frozen=True)
class Stage(ABC):
    """One step of a limiter, which enforces one clause."""

    clause: Clause
    lasts: bool  # no later lowering can break the clause again

    @property
    @abstractmethod
    def means(self) -> str: ...

    @property
    def is_direct(self) -> bool:
        """Whether the prover's rules follow it. The result of any other stage has to be checked in the graph."""
        return False

    @abstractmethod
    def apply(self, read: Read, row: Row) -> Row: ...


@dataclass(frozen=True)
class Cap(Stage):
    """Each site reads one element, which then has a fixed range. Arrays are (2, size): below zero, and above."""

    passing: np.ndarray  # the largest magnitudes that the judge passes
    safe: np.ndarray  # the largest that are inside the bound itself
    elements: np.ndarray  # those that it reads
    means = "capped"
    is_direct = True

    def is_uniform(self, span: slice) -> bool:
        return compact(self.passing[:, span]).size == 1 and compact(self.safe[:, span]).size == 1

    def apply(self, read: Read, row: Row) -> Row:
        graph, span = row.graph, row.span(self.elements)
        now, (below, above) = row.get(span), (row.number(compact(side[span])) for side in self.passing)
        if np.array_equal(below, above):
            is_over = graph.node("Greater", graph.node("Abs", now), above)
        else:
            is_over = graph.node("Or", graph.node("Greater", now, above), graph.node("Less", now, -below))
        capped = row.put(span, graph.node("Where", is_over, _clipped(row, span, self.safe), now))
        return replace(capped, earlier=row.earlier or row) if self.is_uniform(span) else capped


@dataclass(frozen=True)
class Rescale(Stage):
    """The usual product or total, in the fewest nodes: `value` is in proportion to one block, and has no constants."""

    value: Expression
    span: slice
    passing: np.ndarray  # the most that `value` may be
    safe: np.ndarray  # what it is brought down to
    means = "scaled down"
    is_direct = True

    def apply(self, read: Read, row: Row) -> Row:
        graph, value = row.graph, read(row).value(self.value)
        scaled = row.scaled(self.span, graph.node("Div", compact(self.safe), value))
        is_over = graph.node("Greater", value, compact(self.passing))
        return row.put(self.span, graph.node("Where", is_over, scaled, row.get(self.span)))


@dataclass(frozen=True)
class Scale(Stage):
    """`value` is in proportion to a power of the knob, so one factor puts it on `bound`."""

    value: Expression
    bound: Expression
    degree: float
    margin: float
    together: np.ndarray | None  # (groups, m): sites that must share a factor
    owners: np.ndarray  # (size, m): the sites, or groups, whose factor each element obeys
    means = "scaled down"

    def apply(self, read: Read, row: Row) -> Row:
        graph, reading, node, span = row.graph, read(row), self.clause.node, _owned(row, self.owners)
        bound, shrink = reading.within(node, self.bound), np.array([(1 - self.margin) ** self.degree])
        if isinstance(bound, np.ndarray):
            # Rounding may have left a bound of zero on the wrong side of it.
            bound = np.where(bound * self.clause.direction > 0, bound * shrink, 0.0)
        else:
            bound = graph.times(bound, shrink)
        ratio = graph.node("Div", bound, reading.within(node, self.value))
        # This also makes 0 of NaN.
        ratio = graph.node("Where", graph.node("Greater", ratio, 0.0), graph.node("Min", ratio, 1.0), 0.0)
        if self.degree != 1:
            ratio = graph.node("Pow", ratio, 1 / self.degree)
        factor = graph.node("Where", reading.holds(self.clause), 1.0, ratio)
        if self.together is not None:
            factor = graph.combine("min", factor, self.together, 1.0)
        if factor.size > 1 or (self.owners[span] == NOTHING).any():
            factor = graph.combine("min", factor, self.owners[span], 1.0)
        return row.put(span, row.scaled(span, factor))


@dataclass(frozen=True)
class Select(Stage):
    """A count. `off` takes every site out of it; those that would lose the most are then put back."""

    off: Stage
    most: int
    counts: np.ndarray  # (counts, k): the sites of `off` in each
    reads: np.ndarray  # (sites of off, m)
    block: slice | None  # if it counts all the elements of one block, against one threshold

    @property
    def means(self) -> str:
        return f"the strongest {self.most} kept, and the rest held at the threshold"

    @property
    def is_direct(self) -> bool:
        return self.block is not None or self.most >= self.counts.shape[1]

    def apply(self, read: Read, row: Row) -> Row:
        graph, off = row.graph, self.off
        if self.most >= self.counts.shape[1]:
            return row
        if not self.most:
            return off.apply(read, row)
        if self.block and isinstance(off, Cap):
            kept = graph.largest(graph.node("Abs", (row.earlier or row).get(self.block)), self.most)
            values = graph.node("GatherElements", row.get(self.block), kept, axis=1)
            rest = _clipped(row, self.block, off.passing)
            return row.put(self.block, graph.node("ScatterElements", rest, kept, values, axis=1))
        lowered = off.apply(read, row).whole
        lost = row.widened(graph.node("Abs", graph.node("Sub", row.whole, lowered)))
        rivals = graph.take(graph.combine("max", lost, self.reads), self.counts)
        kept = graph.largest(rivals, self.most)
        zeros = graph.node("Min", graph.node("GatherElements", rivals, kept, axis=2), 0.0)
        losers = graph.node("ScatterElements", rivals, kept, zeros, axis=2)
        has_lost = graph.node("Greater", graph.reshape(losers, self.counts.size), 0.0)
        owners = inverted(self.reads[self.counts.ravel()], row.stimulus.size)
        return row.put(row.everything, graph.node("Where", graph.any(has_lost, owners), lowered, row.whole))


@dataclass(frozen=True)
class Silence(Stage):
    """Switches off the elements that a failing site reads."""

    together: np.ndarray | None
    owners: np.ndarray
    means = "switched off"

    def blamed(self, read: Read, row: Row) -> Wire:
        """For each element of the stage's span, whether a site that reads it fails."""
        graph, failing = row.graph, row.graph.negated(read(row).holds(self.clause))
        failing = failing if self.together is None else graph.any(failing, self.together)
        return graph.any(failing, self.owners[_owned(row, self.owners)])

    def apply(self, read: Read, row: Row) -> Row:
        span = _owned(row, self.owners)
        return row.put(span, row.graph.node("Where", self.blamed(read, row), row.number(0), row.get(span)))


@dataclass(frozen=True)
class Bisect(Silence):
    """Any other form: each element's factor is found by bisection, and falls while a site that reads it fails."""

    floor: Stage | None  # below what this leaves, lowering makes no difference to the clause
    means = "lowered until it holds"

    def apply(self, read: Read, row: Row) -> Row:
        graph, span = row.graph, _owned(row, self.owners)
        least = self.floor.apply(read, row).get(span) if self.floor else None

        def scaled(factor: Wire) -> Wire:
            trial = row.scaled(span, factor)
            if least is None:
                return trial
            is_above = graph.node("GreaterOrEqual", graph.node("Abs", trial), graph.node("Abs", least))
            return graph.node("Where", is_above, trial, least)

        must_fall, smallest = self.blamed(read, row), 0.5**_OCTAVES
        passing = graph.node("Where", must_fall, smallest, 1.0)
        for halving in range(1, _HALVINGS + 1):
            factor = graph.node("Min", graph.node("Mul", passing, 2.0 ** (_OCTAVES / 2**halving)), 1.0)
            passing = graph.node("Where", self.blamed(read, row.put(span, scaled(factor))), passing, factor)
        found = graph.node(
            "Where", graph.node("Greater", passing, smallest), graph.node("Mul", passing, _JUST_UNDER), 0.0
        )
        return row.put(span, graph.node("Where", must_fall, scaled(found), row.get(span)))


def _owned(row: Row, owners: np.ndarray) -> slice:
    return row.span(np.flatnonzero(owners[:, 0] != NOTHING))


def _clipped(row: Row, span: slice, magnitudes: np.ndarray) -> Wire:
    graph, (below, above) = row.graph, (row.number(compact(side[span])) for side in magnitudes)
    if below.size == above.size == 1:
        return graph.node("Clip", row.get(span), row.number(-below[0]), row.number(above[0]))
    return graph.node("Min", graph.node("Max", row.get(span), -below), above)
