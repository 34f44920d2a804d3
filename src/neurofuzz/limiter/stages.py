"""The four ways in which a limiter lowers a stimulus. Each leaves alone whatever keeps its clause."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from neurofuzz.limiter.builder import NOTHING, RowBuilder, Wire, compact
from neurofuzz.limiter.clauses import Clause
from neurofuzz.limiter.stimulus import inverted
from neurofuzz.limiter.translation import Translation
from neurofuzz.limits.tree import Expression

Read = Callable[[Wire], Translation]
_HALVINGS, _JUST_UNDER = 12, 1 - 1e-5


@dataclass(frozen=True)
class Row:
    """The stimulus on its way through. `asked` is an earlier form whose magnitudes are in the same order."""

    now: Wire
    asked: Wire

    @classmethod
    def of(cls, wire: Wire) -> "Row":
        return cls(wire, wire)


@dataclass(frozen=True)
class Stage(ABC):
    clause: Clause
    lasts: bool  # no later lowering can break the clause again
    is_certain: bool  # its form proves that the clause holds in the end, rounding included

    @property
    @abstractmethod
    def means(self) -> str: ...

    @property
    def rounds_safely(self) -> bool:
        """Whether its result may be rounded to the nearest float32."""
        return False

    @abstractmethod
    def apply(self, graph: RowBuilder, read: Read, row: Row) -> Row: ...


@dataclass(frozen=True)
class Cap(Stage):
    """Each site reads one element, which then has a fixed range. Arrays are (2, size): below zero, and above."""

    passing: np.ndarray  # the largest magnitudes that the judge passes
    safe: np.ndarray  # the largest that are inside the bound itself
    means = "capped"
    rounds_safely = True

    @property
    def is_uniform(self) -> bool:
        return compact(self.passing).size == 1 and compact(self.safe).size == 1

    def apply(self, graph: RowBuilder, read: Read, row: Row) -> Row:
        below, above = map(compact, self.passing)
        if np.array_equal(below, above):
            is_over = graph.node("Greater", graph.node("Abs", row.now), above)
        else:
            is_over = graph.node("Or", graph.node("Greater", row.now, above), graph.node("Less", row.now, -below))
        capped = graph.node("Where", is_over, _clipped(graph, row.now, self.safe), row.now)
        return Row(capped, row.asked if self.is_uniform else capped)


@dataclass(frozen=True)
class Scale(Stage):
    """`value` is in proportion to a power of the knob, so one factor puts it on `bound`."""

    value: Expression
    bound: Expression
    degree: float
    margin: float
    together: np.ndarray | None  # (groups, m): sites that must share a factor
    owners: np.ndarray  # (size, m): the sites, or groups, whose factor each element obeys
    is_plain_total: bool
    means = "scaled down"

    @property
    def rounds_safely(self) -> bool:
        return self.is_plain_total

    def apply(self, graph: RowBuilder, read: Read, row: Row) -> Row:
        reading, node = read(row.now), self.clause.node
        bound, shrink = reading.within(node, self.bound), np.array([(1 - self.margin) ** self.degree])
        if isinstance(bound, np.ndarray):
            # Rounding may have left a bound of zero on the wrong side of it.
            bound = np.where(bound * self.clause.direction > 0, bound * shrink, 0.0)
        else:
            bound = graph.times(bound, shrink)
        ratio = graph.node("Div", bound, reading.within(node, self.value))
        if not self.is_certain:
            # This also makes 0 of NaN.
            ratio = graph.node("Where", graph.node("Greater", ratio, 0.0), graph.node("Min", ratio, 1.0), 0.0)
        if self.degree != 1:
            ratio = graph.node("Pow", ratio, 1 / self.degree)
        factor = graph.node("Where", reading.holds(self.clause), 1.0, ratio)
        if self.together is not None:
            factor = graph.combine("min", factor, self.together, 1.0)
        if factor.size > 1 or (self.owners == NOTHING).any():
            factor = graph.combine("min", factor, self.owners, 1.0)
        return Row.of(graph.node("Mul", row.now, factor))


@dataclass(frozen=True)
class Select(Stage):
    """A count. `off` takes every site out of it; those that would lose the most are then put back."""

    off: Stage
    most: int
    counts: np.ndarray  # (counts, k): the sites of `off` in each
    reads: np.ndarray  # (sites of off, m)

    @property
    def means(self) -> str:
        return f"the strongest {self.most} kept, and the rest held at the threshold"

    @property
    def rounds_safely(self) -> bool:
        return self.off.rounds_safely

    def apply(self, graph: RowBuilder, read: Read, row: Row) -> Row:
        off, size = self.off, row.now.size
        if self.most >= self.counts.shape[1]:
            return row
        if not self.most:
            return off.apply(graph, read, row)
        if isinstance(off, Cap) and off.is_uniform and off.safe.all() and self.counts.shape == (1, size):
            # The usual count, over the whole stimulus, in four nodes.
            kept = graph.largest(graph.node("Abs", row.asked), self.most)
            values = graph.node("GatherElements", row.now, kept, axis=1)
            return Row.of(graph.node("ScatterElements", _clipped(graph, row.now, off.passing), kept, values, axis=1))
        lowered = off.apply(graph, read, row).now
        loss = graph.combine("max", graph.node("Abs", graph.node("Sub", row.now, lowered)), self.reads)
        rivals = graph.take(loss, self.counts)
        kept = graph.largest(rivals, self.most)
        zeros = graph.node("Min", graph.node("GatherElements", rivals, kept, axis=2), 0.0)
        losers = graph.node("ScatterElements", rivals, kept, zeros, axis=2)
        has_lost = graph.node("Greater", graph.reshape(losers, self.counts.size), 0.0)
        owners = inverted(self.reads[self.counts.ravel()], size)
        return Row.of(graph.node("Where", graph.any(has_lost, owners), lowered, row.now))


@dataclass(frozen=True)
class Halve(Stage):
    """Any other form: each element's factor is found by halving, and falls while a site that reads it fails."""

    together: np.ndarray | None
    owners: np.ndarray
    floor: Stage | None  # below what this leaves, lowering makes no difference to the clause
    means = "lowered until it holds"

    def apply(self, graph: RowBuilder, read: Read, row: Row) -> Row:
        least = self.floor.apply(graph, read, row).now if self.floor else None

        def scaled(factor: Wire) -> Wire:
            trial = graph.node("Mul", row.now, factor)
            if least is None:
                return trial
            is_above = graph.node("GreaterOrEqual", graph.node("Abs", trial), graph.node("Abs", least))
            return graph.node("Where", is_above, trial, least)

        def blamed(trial: Wire) -> Wire:
            failing = graph.negated(read(trial).holds(self.clause))
            return graph.any(failing if self.together is None else graph.any(failing, self.together), self.owners)

        must_fall = blamed(row.now)
        passing = graph.node("Where", must_fall, 0.0, 1.0)
        for halving in range(1, _HALVINGS + 1):
            factor = graph.node("Min", graph.node("Add", passing, 0.5**halving), 1.0)
            passing = graph.node("Where", blamed(scaled(factor)), passing, factor)
        return Row.of(graph.node("Where", must_fall, scaled(graph.node("Mul", passing, _JUST_UNDER)), row.now))


def _clipped(graph: RowBuilder, row: Wire, magnitudes: np.ndarray) -> Wire:
    below, above = map(compact, magnitudes)
    if below.size == above.size == 1:
        return graph.node("Clip", row, -float(below[0]), float(above[0]))
    return graph.node("Min", graph.node("Max", row, -below), above)
