"""Black-box hill climbing, for targets with one site for each seed, or with few inputs and many local maxima."""

from typing import Any

import numpy as np

from neurofuzz.space.batch import Batch
from neurofuzz.strategies.auto.edits import edit, nudged
from neurofuzz.strategies.auto.elites import EliteArchive
from neurofuzz.strategies.auto.method import SearchMethod, sample_distinct
from neurofuzz.strategies.base import Proposal
from neurofuzz.target.results import Results

_MOST_CLIMBERS, _TRIES_A_STEP = 64, 4
_FIRST_SIZE, _GROW, _SHRINK = 0.3, 1.5, 0.8


class RestartHillClimbing(SearchMethod):
    """Independent stochastic hill climbers, each on one site, that restart when they stall."""

    saved = ("points", "seed", "site", "score", "size", "stalls", "starts", "turn")

    def __init__(self, elites: EliteArchive, batch: int) -> None:
        super().__init__(elites)
        count = int(np.clip(batch // _TRIES_A_STEP, 1, _MOST_CLIMBERS))
        self.points = np.zeros((count, self.space.size), np.float32)
        self.seed, self.site = np.zeros((2, count), np.int32)
        self.score, self.size = np.full(count, -np.inf), np.zeros(count)
        self._patience = 10 + 2 * int(np.sqrt(self.space.size))
        self.stalls = np.full(count, self._patience)
        self.starts, self.turn = np.zeros(len(elites)), 0

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        count = min(len(self.points), max(1, most // _TRIES_A_STEP))
        climbers = (self.turn + np.arange(count)) % len(self.points)
        site, seed, points = self.site[climbers], self.seed[climbers], self.points[climbers]
        is_new = (self.stalls[climbers] >= self._patience) | self.elites.is_settled()[site]
        site[is_new] = sample_distinct(self._priority(), is_new.sum(), rng)

        rows = np.repeat(np.arange(count), min(most, _TRIES_A_STEP))
        points, seed = points[rows], seed[rows]
        if self.space.pictures:
            edit(points, self.space, 2, rng)
        else:
            points = nudged(points, self.size[climbers[rows], None], rng)
        if len(new := np.flatnonzero(is_new[rows])):
            start = self.elites.fresh_starts(site[rows[new]], rng)
            points[new], seed[new] = self.cube.points(start), start.seed
        return Proposal(self.cube.batch(points, seed), memo=(climbers, site, is_new))

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        climbers, site, is_new = memo
        tries = len(batch) // len(climbers)
        scores = self.elites.scores(results)[np.arange(len(batch)), np.repeat(site, tries)].reshape(-1, tries)
        best, rows = scores.max(1), np.arange(len(climbers)) * tries + scores.argmax(1)
        has_risen, moves = best > self.score[climbers], is_new | (best >= self.score[climbers])
        moved = batch[rows[moves]]
        self.points[climbers[moves]], self.seed[climbers[moves]] = self.cube.points(moved), moved.seed
        self.score[climbers[moves]], self.site[climbers] = best[moves], site
        size = self.size[climbers] * np.where(moves, _GROW, _SHRINK)
        self.size[climbers] = np.where(is_new, _FIRST_SIZE, np.minimum(size, 1))
        self.stalls[climbers] = np.where(is_new | has_risen, 0, self.stalls[climbers] + 1)
        np.add.at(self.starts, site[is_new], 1)
        self.turn = int(climbers[-1] + 1) % len(self.points)

    def _priority(self) -> np.ndarray:
        elites = self.elites
        wanted = np.where(elites.violated, 0.02 * elites.top_matters(), elites.closeness() + 0.1)
        return np.asarray(wanted * elites.trust / (1 + self.starts) ** 2)
