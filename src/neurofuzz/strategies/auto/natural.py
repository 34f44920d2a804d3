"""Searches the natural transformations of the seeds by their strengths, so every input stays plausible."""

from typing import Any

import numpy as np

from neurofuzz.space.batch import Batch, Origin
from neurofuzz.space.mutators import natural, paper
from neurofuzz.strategies.auto.elites import EliteArchive
from neurofuzz.strategies.auto.method import SearchMethod, sample
from neurofuzz.strategies.base import Proposal
from neurofuzz.target.results import Results

_MOST_NUMBERS = 4_000_000
_FRESH_SHARE, _OTHER_SEED_SHARE = 0.2, 0.15


class NaturalSearch(SearchMethod):
    """Hill climbing over a seed, its transformations' strengths and the parameters. Each site keeps its best."""

    saved = ("score", "seed", "strengths", "numbers")

    def __init__(self, elites: EliteArchive) -> None:
        super().__init__(elites)
        self.score = np.full(len(elites), -np.inf, np.float32)
        self.seed = np.zeros(len(elites), np.int32)
        self.strengths = np.zeros((len(elites), len(natural.STRENGTHS)), np.float32)
        rows = int(np.clip(_MOST_NUMBERS // max(1, len(elites.parameters)), 1, len(elites)))
        self.numbers = np.repeat(self.space.seeds.x[:1, self.elites.parameters], rows, 0)

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        sites = sample(self._promise(), most, rng)
        is_fresh = (rng.random(most) < _FRESH_SHARE) | (self.score[sites] == -np.inf)
        any_seed = rng.integers(len(self.space.seeds), size=most)
        seed = np.where(is_fresh | (rng.random(most) < _OTHER_SEED_SHARE), any_seed, self.seed[sites])
        seed = np.where(self.elites.seed_of_site[sites] >= 0, self.elites.seed_of_site[sites], seed)
        shape = (most, len(natural.STRENGTHS))
        nudge = rng.normal(size=shape) * 10 ** rng.uniform(-1.3, 0, (most, 1)) * (rng.random(shape) < 0.4)
        strengths = np.where(is_fresh[:, None], rng.uniform(-1.3, 1.3, shape), self.strengths[sites] + nudge)
        # Blur and noise must be able to switch off altogether.
        strengths = strengths.clip([-1] * (shape[1] - 2) + [0, 0], 1).astype(np.float32)

        x = self.space.seeds.x[seed]
        x[:, self.elites.parameters] = self.numbers[sites % len(self.numbers)]
        for each in self.space.searched:
            rows = x[:, self.space.columns[each.name]]
            if each.is_picture:
                rows[:] = each.from_pictures(natural.transform(each.to_pictures(rows), strengths, rng, each.frames))
            else:
                rows[:] = paper.redraw(rows, each, rng)
        return Proposal(Batch.of(x, Origin.NATURAL, seed), memo=strengths)

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        score = self.elites.scores(results)
        sites = np.flatnonzero(score.max(0) >= self.score)
        rows = score[:, sites].argmax(0)
        self.score[sites], self.seed[sites], self.strengths[sites] = score[rows, sites], batch.seed[rows], memo[rows]
        self.numbers[sites % len(self.numbers)] = batch.x[:, self.elites.parameters][rows]

    def _promise(self) -> np.ndarray:
        """Weight the sites: each limit's highest and, if nothing else searches, the nearly violated."""
        limit, score = self.elites.limit, np.maximum(self.score, -1e6).astype(np.float64)
        top = np.full(limit.max() + 1, -np.inf)
        np.maximum.at(top, limit, score)
        rival = np.exp((score - top[limit]) / np.maximum(abs(top[limit]), 0.1) / 0.1)
        promise = rival / np.bincount(limit, rival)[limit] * self.elites.trust * self.elites.top_matters()
        if self.space.natural_only:
            near = (self.elites.closeness() ** 3 + 0.01) * ~self.elites.violated
            promise += near * 2 * len(top) / max(near.sum(), 1)
        return np.asarray(promise)
