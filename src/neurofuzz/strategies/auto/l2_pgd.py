"""L2 PGD, for a limit with an `or`, whose two sides must be broken at once.

The two sides conflict, as a limit and a guard's score do. Sign PGD moves every element by a whole step, which undoes
one side for the other; here each moves in proportion to its gradient.
"""

from typing import Any, ClassVar

import numpy as np

from neurofuzz.arrays import host
from neurofuzz.gradients.ascent import L2Ascent
from neurofuzz.space.batch import Batch
from neurofuzz.strategies.auto.elites import EliteArchive
from neurofuzz.strategies.auto.method import sample, sample_distinct
from neurofuzz.strategies.auto.pgd import BatchedPGD
from neurofuzz.strategies.base import StrategyContext
from neurofuzz.target.results import Results
from neurofuzz.target.target import Target

# Steps are root mean squares, in shares of each input's range.
_FIRST_STEP, _LAST_STEP, _MOMENTUM, _LENGTH = 0.012, 0.0015, 0.8, 100
_FIRST_LANES, _MOST_LANES, _TESTS_PER_NEW_LANE = 4, 32, 150
_TOP_SHARE, _CARRY_ON_SHARE = 0.2, 0.5


def two_sided(target: Target, elites: EliteArchive) -> np.ndarray:
    """Mark the archive's sites whose limit is an `or`."""
    has_or = [bool(limit.tree and limit.tree.op == "or") for limit in target.limits.all]
    return np.array(has_or)[target.limits.limit_of_site[elites.sites]]


class L2PGD(BatchedPGD):
    """Short L2 steps from the seeds, on the sites of limits with an `or`."""

    stored_as: ClassVar = {"aim": "site"}

    def __init__(self, context: StrategyContext, elites: EliteArchive) -> None:
        super().__init__(context, elites, min(context.host_batch, _MOST_LANES))
        self._suits = two_sided(context.target, elites)

    def _step(
        self, lanes: np.ndarray, x: Any, momentum: Any, batch: Batch, results: Results, rng: np.random.Generator
    ) -> np.ndarray:
        ascent = L2Ascent(*self.space.box(self.seed[lanes]), _MOMENTUM)
        ascent.accumulate(x, momentum, host(results.extras["gradient"]))
        ascent.move(x, momentum, _FIRST_STEP * (_LAST_STEP / _FIRST_STEP) ** (self.age[lanes] / _LENGTH))
        self.age[lanes] += 1
        return np.asarray(self.age[lanes] >= _LENGTH)

    def _lanes_wanted(self) -> int:
        return _FIRST_LANES + self.spent // _TESTS_PER_NEW_LANE

    def _restart(self, lanes: np.ndarray, rng: np.random.Generator) -> tuple[Batch, np.ndarray]:
        elites, count = self.elites, len(lanes)
        promise = self._suits * (elites.closeness() + 0.02) ** 2 / (1 + self.attempts)
        leading = np.isin(np.arange(len(elites)), elites.leaders()) * elites.top_matters()
        is_top = rng.random(count) < (_TOP_SHARE if (promise * ~elites.violated).any() else 1)
        open_sites = sample_distinct(promise * ~elites.violated, count, rng)
        site = np.where(is_top, sample(promise * (leading + 1e-6), count, rng), open_sites)
        start = self.space.starts()[elites.seeds_for(site, rng)]
        carried = np.flatnonzero(rng.random(count) < _CARRY_ON_SHARE)
        start.put(carried, elites.of(site[carried]))
        return start, site
