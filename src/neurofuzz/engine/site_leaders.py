"""A search that keeps no run directory, and gives each site's best input to a remedy that learns from them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from neurofuzz.engine.search import Search
from neurofuzz.space.batch import Batch
from neurofuzz.store.manifest import Settings
from neurofuzz.target.target import Target


class SiteLeaders(NamedTuple):
    """For each site that got a score, the input with the highest. None is confirmed."""

    batch: Batch
    sites: np.ndarray
    scores: np.ndarray
    tests: int


def site_leaders(
    target: Target, sites: np.ndarray, tests: int, rng: np.random.Generator, goes_on: Callable[[], bool] = lambda: True
) -> SiteLeaders:
    """Run the default search until it has spent `tests`, or `goes_on` says no. Inputs that give a NaN are left out."""
    strategy = target.spec.search.updated({"strategy": "auto"})
    search = Search(target, Settings(tests=tests, seed=int(rng.integers(2**32, 2**62)), search=strategy))
    best = np.full(len(sites), -np.inf)
    holders: dict[int, Batch] = {}
    while not search.is_spent and goes_on():
        tested = search.advance()
        is_usable = np.isfinite(tested.batch.x).all(1) & ~tested.results.violated[:, target.limits.finite_site]
        scores = np.where(is_usable[:, None], np.fmax(tested.results.score[:, sites], -np.inf), -np.inf)
        rows = scores.argmax(0)
        kept = {row: tested.batch[[row]] for row in np.unique(rows[scores.max(0) > best])}
        holders |= {int(site): kept[rows[site]] for site in np.flatnonzero(scores.max(0) > best)}
        best = np.maximum(best, scores.max(0))
    found = list(holders)
    batch = Batch.join([target.space.seeds[:0], *holders.values()])
    return SiteLeaders(batch, sites[found], best[found], search.stats.tests)
