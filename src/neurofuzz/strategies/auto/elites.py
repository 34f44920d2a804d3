"""The best input for each site. Every test reports every site, so every test serves them all."""

import numpy as np

from neurofuzz.arrays import HOST, Array, beside, cast, host, library, placed
from neurofuzz.files import MEGABYTE
from neurofuzz.space.batch import NO_SEED, Batch, Origin
from neurofuzz.state import Stateful
from neurofuzz.target.results import Results
from neurofuzz.target.target import Target

_MOST_BYTES = 24 * MEGABYTE
_LARGEST = 1e30


class EliteArchive(Stateful):
    """The highest-scoring input so far for each site, as in MAP-Elites.

    Only sites whose score can vary are held, numbered among themselves. They share rows, to bound memory.
    """

    saved = ("x", "seed", "row_scores", "slot", "score", "record", "lowest", "violated")

    def __init__(self, target: Target, device: str = HOST) -> None:
        limits, self.space, self.device = target.limits, target.space, device
        # With nothing to climb, `finite` stands in, so that there is always one input to vary.
        self.sites = np.flatnonzero(limits.movable) if limits.movable.any() else np.array([limits.finite_site])
        _, self._firsts, self.limit = np.unique(
            limits.limit_of_site[self.sites], return_index=True, return_inverse=True
        )
        self.is_stated = self.sites < limits.stated_sites.stop
        self.seed_of_site = limits.seed_of_site[self.sites]
        self.parameters = np.flatnonzero(~self.space.is_pixel)  # the columns that are not pixels
        self._may_be_nan = any(each.non_finite for each in self.space.searched)
        count, size = len(self.sites), target.space.size
        capacity = max(2, min(count, _MOST_BYTES // (4 * (size + count))))
        self.x = placed(np.repeat(target.space.starts().x[:1], capacity, 0), device)
        self.seed = np.full(capacity, 0 if target.space.near_seeds else NO_SEED, np.int32)
        self.row_scores = placed(np.full((capacity, count), -np.inf, np.float32), device)
        self.slot = np.zeros(count, np.int64)
        self.score = np.full(count, -np.inf, np.float32)  # of the row that the site holds
        self.record = self.score.copy()  # higher than `score` only if a row had to be dropped
        self.lowest, self.violated = np.full(count, np.inf, np.float32), np.zeros(count, bool)

    def __len__(self) -> int:
        return len(self.sites)

    def scores(self, results: Results) -> Array:
        """Return the smoothed scores, (tests, sites). NaN ranks lowest: it is a finding, but a useless start."""
        with np.errstate(over="ignore"):
            score = cast(results.guide, np.float32)[:, self.sites]
        xp = library(score)
        return xp.fmax(xp.clip(score, None, _LARGEST, out=score), beside(np.float32(-np.inf), score), out=score)

    def of(self, sites: np.ndarray, device: str = HOST) -> Batch:
        """Return the best input of each of these sites."""
        slots = self.slot[sites]
        best = Batch.of(self.x[slots], Origin.FREE, self.seed[slots]).on(device)
        # A site that is tied to a seed, and whose row was dropped to save memory, starts again from that seed.
        tied = self.seed_of_site[sites]
        strays = np.flatnonzero((tied >= 0) & (tied != best.seed))
        best.put(strays, self.space.seeds[tied[strays]])
        return best

    def fresh_starts(self, sites: np.ndarray, rng: np.random.Generator, device: str = HOST) -> Batch:
        """Draw a starting point for each site: noise, a dark picture, a seed, or another site's best."""
        space, count, tied = self.space, len(sites), self.seed_of_site[sites]
        start, kind = space.uniform(count, rng, tied), rng.integers(4 if space.pictures else 8, size=count)
        start.x[kind == 1] = np.where(space.is_pixel, space.low, start.x[kind == 1])
        seeded, borrowed = np.flatnonzero(kind == 2), np.flatnonzero(kind == 3)
        start.put(seeded, space.starts()[self.seeds_for(sites, rng)[seeded]])
        start, lenders = start.on(device), np.where(tied >= 0, sites, rng.integers(len(self), size=count))
        start.put(borrowed, self.of(lenders[borrowed], device))
        # Parameters beside a picture have local maxima of their own, most often at the ends of their ranges.
        rows = np.flatnonzero(rng.random(count) < (0.6 if space.pictures else 0.2))
        start.x[rows[:, None], self.parameters] = beside(self.extreme_parameters(len(rows), rng), start.x)
        return space.project(start)

    def seeds_for(self, sites: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Choose a seed for each site: the one that it is tied to, or else any."""
        tied = self.seed_of_site[sites]
        return np.where(tied >= 0, tied, rng.integers(len(self.space.starts()), size=len(sites)))

    def extreme_parameters(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw rows of the `parameters`, each at one end or the other of its range."""
        low, high = self.space.low[self.parameters], self.space.high[self.parameters]
        return np.where(rng.random((count, len(low))) < 0.5, low, high)

    def tell(self, batch: Batch, results: Results) -> None:
        score = self.scores(results)
        xp = library(score)
        if self._may_be_nan:
            score[~xp.isfinite(batch.x).all(1)] = -np.inf
        capacity, best = len(self.x), host(xp.amax(score, 0))
        self.lowest = np.minimum(self.lowest, host(xp.amin(score, 0)))
        self.record = np.maximum(self.record, best)
        self.violated |= results.site_highest[self.sites] > 1
        # Ties go to the newcomer, so that the search drifts across plateaus.
        taken = np.flatnonzero((best >= self.score) & (best > -np.inf))
        holder = self.slot.copy()
        holder[taken] = capacity + host(score[:, taken].argmax(0))
        kept = np.flatnonzero(np.bincount(holder))
        if is_crowded := len(kept) > capacity:
            claim = np.where(self.violated, 1e-3, self.closeness() + 1e-6)
            claim[self.leaders()] = len(claim)
            kept = np.argsort(-np.bincount(holder, claim), kind="stable")[:capacity]
        arriving = kept[kept >= capacity]
        free = np.flatnonzero(np.bincount(kept, minlength=capacity)[:capacity] == 0)[: len(arriving)]
        rows = arriving - capacity
        self.x[free], self.seed[free] = beside(batch.x[rows], self.x), batch.seed[rows]
        self.row_scores[free] = beside(score[rows], self.x)
        slot_of = np.arange(capacity + len(batch))
        slot_of[arriving] = free
        self.slot = host(self.row_scores.argmax(0)) if is_crowded else slot_of[holder]
        self.score = host(self.row_scores[self.slot, np.arange(len(self))])

    @property
    def trust(self) -> np.ndarray:
        """A weight by site: low if its score never moved, or if it is `physical`, which most models keep."""
        return np.where(self.record > self.lowest, 1, 0.1) * np.where(self.is_stated, 1, 0.1)

    def top_matters(self) -> np.ndarray:
        """Mark the sites worth raising past a violation: those tied to seeds only once all are violated."""
        is_tied = self.seed_of_site >= 0
        return np.asarray(~is_tied | self.violated[is_tied].all())

    def is_settled(self) -> np.ndarray:
        """Mark the sites that need no more search for now."""
        return np.asarray(self.violated & ~self.top_matters())

    def closeness(self) -> np.ndarray:
        """Rate each site from 0, far from violating, to 1. `physical` is discounted: off scores nearly 1."""
        return np.asarray(np.clip(self.record, 0, 1) * np.where(self.is_stated, 1, 0.3))

    def limit_records(self) -> np.ndarray:
        """Give each site the highest score of any site of its limit."""
        return np.asarray(np.maximum.reduceat(self.record, self._firsts)[self.limit])

    def leaders(self) -> np.ndarray:
        """Return the site with the highest score of each limit."""
        return np.asarray(
            np.maximum.reduceat(np.arange(len(self)) * (self.record == self.limit_records()), self._firsts)
        )

    def worth(self) -> float:
        """Measure progress, for the bandit's reward: violated sites, plus credit for near misses and records."""
        leaders = self.leaders()
        top = np.log(np.maximum(self.record[leaders], 1)) * self.top_matters()[leaders]
        # Scores below zero have far to go, and progress there still counts.
        shortfall = np.log1p(-np.clip(self.record, -1e6, 0)).sum() / 4
        return float(self.violated.sum() + 2 * (self.closeness() ** 2).sum() + 10 * top.sum() - shortfall)
