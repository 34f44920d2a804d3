"""Coverage of what the encoder emits."""

import numpy as np

from neurofuzz.arrays import Array, beside, library
from neurofuzz.limits.limit import Limits
from neurofuzz.space.batch import Batch
from neurofuzz.strategies.coverage.cells import NO_CELL, CoverageCriterion
from neurofuzz.strategies.coverage.ranges import CoveredValues, Range, bin_of
from neurofuzz.target.results import Results


class RatioCoverage(CoverageCriterion):
    """K bins of each site's ratio, from 0 to a cap or, with `over_only`, from 1 and for violated sites alone."""

    def __init__(self, limits: Limits, bins: int, cap: float, over_only: bool = False) -> None:
        self.sites = limits.stated_sites.stop
        self.bins, self.cap, self.over_only, self.size = bins, cap, over_only, self.sites * bins

    def cells(self, batch: Batch, results: Results) -> Array:
        cells = bin_of(results.score[:, : self.sites], 1.0 if self.over_only else 0.0, self.cap, self.bins)
        cells += beside(np.arange(self.sites) * self.bins, cells)
        return library(cells).where(results.violated[:, : self.sites], cells, NO_CELL) if self.over_only else cells


class SignalValues(CoveredValues):
    """Every element of each signal that is read from the model: amplitude on electrode 17, say."""

    def __init__(self, limits: Limits) -> None:
        self.sizes = {name: node.size for name, node in limits.measured.items() if node.sources & {*limits.outputs}}

    def read(self, batch: Batch, results: Results) -> Array:
        return results.reading.xp.hstack([results.signal(name).reshape(len(batch), -1) for name in self.sizes])

    def pooled(self, span: Range) -> Range:
        """One range for each field, over all of its electrodes."""
        sizes = list(self.sizes.values())
        starts = np.cumsum([0, *sizes[:-1]])
        return np.minimum.reduceat(span[0], starts).repeat(sizes), np.maximum.reduceat(span[1], starts).repeat(sizes)
