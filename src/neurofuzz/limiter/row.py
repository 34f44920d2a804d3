"""The stimulus on its way through a limiter, in the type that it will leave in."""

from dataclasses import dataclass, replace

import numpy as np

from neurofuzz.limiter.builder import RowBuilder, Value, Wire
from neurofuzz.limiter.stimulus import Stimulus


@dataclass(frozen=True)
class Row:
    """It is held whole or block by block, whichever it was last given as, so that a stage touches only its signals."""

    graph: RowBuilder
    stimulus: Stimulus
    wires: tuple[Wire, ...]
    earlier: "Row | None" = None  # a form whose magnitudes are in the same order, before a cap made ties of them

    @property
    def everything(self) -> slice:
        return slice(0, self.stimulus.size)

    @property
    def whole(self) -> Wire:
        return self.graph.joined(self.wires)

    def span(self, elements: np.ndarray) -> slice:
        """The one block that holds all these elements, or else the whole row."""
        low, high = elements.min(), elements.max()
        return next((each for each in self.stimulus.blocks if each.start <= low and high < each.stop), self.everything)

    def get(self, span: slice) -> Wire:
        return self.whole if span == self.everything else self._parts[self.stimulus.blocks.index(span)]

    def put(self, span: slice, wire: Wire) -> "Row":
        if span == self.everything:
            return replace(self, wires=(wire,), earlier=None)
        parts = (wire if block == span else part for block, part in zip(self.stimulus.blocks, self._parts, strict=True))
        return replace(self, wires=tuple(parts), earlier=None)

    def doubles(self, elements: np.ndarray) -> Wire:
        """These elements, in double precision."""
        span = self.span(elements)
        return self.graph.pick(self.widened(self.get(span)), elements - span.start)

    def widened(self, wire: Wire) -> Wire:
        return wire if self.stimulus.dtype == np.float64 else self.graph.cast(wire, np.float64)

    def narrowed(self, wire: Wire) -> Wire:
        return wire if self.stimulus.dtype == np.float64 else self.graph.cast(wire, self.stimulus.dtype)

    def scaled(self, span: slice, factor: Value) -> Wire:
        """A span times a factor in double precision, rounded once."""
        return self.narrowed(self.graph.node("Mul", self.widened(self.get(span)), factor))

    def number(self, value: float | np.ndarray) -> np.ndarray:
        """A constant of the row's own type."""
        return np.asarray(value, self.stimulus.dtype)

    @property
    def _parts(self) -> tuple[Wire, ...]:
        sizes = [block.stop - block.start for block in self.stimulus.blocks]
        return self.wires if len(self.wires) == len(sizes) else self.graph.split(self.wires[0], sizes)
