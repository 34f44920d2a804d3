"""The best input for each site. Every test reports every site, so every test serves them all."""

import numpy as np

from neurofuzz.arrays import HOST, Array, beside, cast, host, library, placed
from neurofuzz.files import MEGABYTE
from neurofuzz.space.batch import NO_SEED, Batch, Origin
from neurofuzz.state import Stateful
from neurofuzz.target.target import Results, Target

_MOST_BYTES = 24 * MEGABYTE
_LARGEST = 1e30


class EliteArchive(Stateful):
    """Sites here are those that can move, numbered among themselves. They share rows, to bound memory."""

    saved = ("x", "seed", "row_scores", "slot", "score", "record", "lowest", "violated")

    def __init__(self, target: Target, device: str = HOST) -> None:
        limits, self.space, self.device = target.limits, target.space, device
        # With nothing to climb, `finite` stands in, so that there is always one input to vary.
        self.sites = np.flatnonzero(limits.movable) if limits.movable.any() else np.array([limits.sites - 2])
        _, self._firsts, self.limit = np.unique(
            limits.limit_of_site[self.sites], return_index=True, return_inverse=True
        )
        self.is_stated = limits.limit_of_site[self.sites] < len(limits.stated)
        self.seed_of_site = limits.seed_of_site[self.sites]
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
        """(tests, sites) to climb. A test that gave no number is the worst start, though it is a finding."""
        with np.errstate(over="ignore"):
            score = cast(results.guide, np.float32)[:, self.sites]
        xp = library(score)
        return xp.fmax(xp.clip(score, None, _LARGEST, out=score), beside(np.float32(-np.inf), score), out=score)

    def of(self, sites: np.ndarray, device: str = HOST) -> Batch:
        slots = self.slot[sites]
        best = Batch.of(self.x[slots], Origin.FREE, self.seed[slots]).on(device)
        # A site that is tied to a seed and has lost its row to a crowd starts again from that seed.
        tied = self.seed_of_site[sites]
        strays = np.flatnonzero((tied >= 0) & (tied != best.seed))
        best.put(strays, self.space.seeds[tied[strays]])
        return best

    def fresh_starts(self, sites: np.ndarray, rng: np.random.Generator, device: str = HOST) -> Batch:
        """For each site: noise, a dark picture, a seed, or another site's best."""
        space, count, tied = self.space, len(sites), self.seed_of_site[sites]
        start, kind = space.uniform(count, rng, tied), rng.integers(4 if space.pictures else 8, size=count)
        start.x[kind == 1] = np.where(space.is_pixel, space.low, start.x[kind == 1])
        seeds, seeded, borrowed = space.starts(), np.flatnonzero(kind == 2), np.flatnonzero(kind == 3)
        start.put(seeded, seeds[np.where(tied >= 0, tied, rng.integers(len(seeds), size=count))[seeded]])
        start, lenders = start.on(device), np.where(tied >= 0, sites, rng.integers(len(self), size=count))
        start.put(borrowed, self.of(lenders[borrowed], device))
        # The numbers beside a picture each have summits of their own, most often at their ends.
        rows = np.flatnonzero(rng.random(count) < (0.6 if space.pictures else 0.2))
        columns = np.flatnonzero(~space.is_pixel)
        ends = np.where(rng.random((len(rows), len(columns))) < 0.5, space.low[columns], space.high[columns])
        start.x[rows[:, None], columns] = beside(ends, start.x)
        return space.project(start)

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
        """Low for a site that has never moved, and for `physical`, which most models keep by construction."""
        return np.where(self.record > self.lowest, 1, 0.1) * np.where(self.is_stated, 1, 0.1)

    def top_matters(self) -> np.ndarray:
        """A worse violation of a seed that is broken matters only once all are."""
        is_tied = self.seed_of_site >= 0
        return np.asarray(~is_tied | self.violated[is_tied].all())

    def closeness(self) -> np.ndarray:
        """From 0, far from a violation, to 1. `physical` sits just under 1 whenever an electrode is off."""
        return np.asarray(np.clip(self.record, 0, 1) * np.where(self.is_stated, 1, 0.3))

    def leaders(self) -> np.ndarray:
        """The site with the top score of each limit."""
        tops = np.maximum.reduceat(self.record, self._firsts)[self.limit]
        return np.asarray(np.maximum.reduceat(np.arange(len(self)) * (self.record == tops), self._firsts))

    def worth(self) -> float:
        """What the search has achieved, in violated sites, with part marks for getting close."""
        leaders = self.leaders()
        top = np.log(np.maximum(self.record[leaders], 1)) * self.top_matters()[leaders]
        # Scores below zero have far to go, and progress there still counts.
        shortfall = np.log1p(-np.clip(self.record, -1e6, 0)).sum() / 4
        return float(self.violated.sum() + 2 * (self.closeness() ** 2).sum() + 10 * top.sum() - shortfall)
