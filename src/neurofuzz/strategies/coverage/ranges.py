"""Coverage of any values against their ranges: bins inside a range, or the regions beyond it."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from neurofuzz.arrays import Array, beside, cast, library
from neurofuzz.space.batch import Batch
from neurofuzz.strategies.coverage.cells import NO_CELL, numbered
from neurofuzz.target.results import Results
from neurofuzz.target.target import Forward

Range = tuple[np.ndarray, np.ndarray]
# Batches of different sizes round differently, so a profiled input may land just outside its own range.
_ROUNDING = 1e-5


class CoveredValues(Protocol):
    """The numbers of a test that coverage is measured on: pixels, features, activations or signals."""

    forward: Forward | None = None  # how tests must be run, if not on the model's own runtime

    def read(self, batch: Batch, results: Results) -> Array:
        """Return (tests, values)."""


def range_of(blocks: Iterable[np.ndarray]) -> Range:
    """Each column's lowest and highest finite value, or 0 where it has none."""
    lows, highs = [], []
    for block in blocks:
        finite = np.isfinite(block)
        lows.append(np.where(finite, block, np.inf).min(0))
        highs.append(np.where(finite, block, -np.inf).max(0))
    return np.nan_to_num(np.min(lows, 0), posinf=0), np.nan_to_num(np.max(highs, 0), neginf=0)


def bin_of(values: Array, low: np.ndarray | float, high: np.ndarray | float, bins: int) -> Array:
    """Equal bins, each holding its lower edge. CoveredValues past either end take the end bins, and NaN the last."""
    xp = library(values)
    with np.errstate(all="ignore"):
        # In a range of one point, the point itself takes the first bin and all above it the last.
        density = np.minimum(np.divide(bins, np.subtract(high, low, dtype=np.float64)), 1e300)
        shifted = values - beside(np.asarray(low), values) if np.any(low) else values
        position = shifted * beside(np.asarray(density), values)
    xp.clip(position, 0, bins - 1, out=position)
    return cast(xp.nan_to_num(position, nan=bins - 1) if xp.isnan(position).any() else position, np.int64)


def _widened(span: Range) -> Range:
    slack = _ROUNDING * np.maximum(abs(span[0]), abs(span[1]))
    return span[0] - slack, span[1] + slack


class MultisectionCoverage:
    """K-multisection coverage: k bins of each value's range. `inside_only` ignores values beyond it."""

    def __init__(self, values: CoveredValues, span: Range, bins: int, inside_only: bool = False) -> None:
        self.values, self.span, self.bins, self.inside_only = values, span, bins, inside_only
        self.forward, self.size = values.forward, len(span[0]) * bins
        self._first_cells = np.arange(len(span[0])) * bins

    def cells(self, batch: Batch, results: Results) -> Array:
        values = self.values.read(batch, results)
        cells = bin_of(values, *self.span, self.bins) + beside(self._first_cells, values)
        if not self.inside_only:
            return cells
        low, high = (beside(end, values) for end in _widened(self.span))
        return library(values).where((values >= low) & (values <= high), cells, NO_CELL)


class BoundaryCoverage:
    """Boundary coverage: a cell for each value above its range and, with `below`, one for under it."""

    def __init__(self, values: CoveredValues, span: Range, below: bool) -> None:
        self.values, self.below = values, below
        self.low, self.high = _widened(span)
        self.forward, self.size = values.forward, len(self.low) * (2 if below else 1)

    def cells(self, batch: Batch, results: Results) -> Array:
        values = self.values.read(batch, results)
        sides = [values > beside(self.high, values), values < beside(self.low, values)]
        return numbered(library(values).hstack(sides if self.below else sides[:1]))
