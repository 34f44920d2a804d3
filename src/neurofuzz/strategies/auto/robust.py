"""Expectation over transformation (EOT): climbs the mean score over small disturbances, for findings that last."""

from functools import partial
from typing import Any

import numpy as np

from neurofuzz.arrays import host
from neurofuzz.gradients.ascent import SignAscent
from neurofuzz.space.batch import Batch, Origin
from neurofuzz.space.disturbances import Disturbance
from neurofuzz.strategies.auto.elites import EliteArchive
from neurofuzz.strategies.auto.method import SearchMethod
from neurofuzz.strategies.base import Proposal, StrategyContext
from neurofuzz.target.results import Results

_COPIES, _LENGTH, _MOST_CLIMBS_EACH = 16, 50, 4
_FIRST_STEP, _LAST_STEP, _MOMENTUM, _MEMORY = 0.4, 0.03, 0.7, 0.8
_ROBUST, _ENOUGH = 0.25, 0.9  # shares of the disturbances under which a climb's end still violates


class RobustPGD(SearchMethod):
    """Sign PGD on the mean gradient of disturbed copies. The violated limits take turns, a climb each.

    A climb's end is tested with the origin `robust` if it survives more disturbances than its limit's earlier ones.
    """

    saved = ("x", "momentum", "seed", "aim", "age", "mean_score", "survival", "best", "climbs")

    def __init__(self, context: StrategyContext, elites: EliteArchive) -> None:
        super().__init__(elites)
        self.surrogate = context.surrogate()
        self._device = context.device
        self.x, self.momentum = np.zeros((2, 1, self.space.size), np.float32)
        self.seed, self.aim, self.age = np.zeros(1, np.int32), 0, -1  # an age of -1 is between climbs
        # Running means over the copies, by site.
        self.mean_score, self.survival = np.zeros((2, len(elites)))
        self.best, self.climbs = np.zeros((2, elites.limit.max() + 1))  # by limit

    @property
    def usefulness(self) -> float:
        return float(self.age >= 0 or self._open_sites().any())

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        if self.age < 0:
            # A climb begins in `tell`, so its first batch is only its start.
            aim = self._next_aim(rng)
            is_first = not self.climbs[self.elites.limit[aim]]
            sites = np.array([aim])
            return Proposal(self.elites.of(sites) if is_first else self.elites.fresh_starts(sites, rng), memo=aim)
        if self.age == _LENGTH:
            is_best = self._survived() > max(_ROBUST, self.best[self.elites.limit[self.aim]])
            return Proposal(
                Batch.of(self.x.copy(), Origin.ROBUST if is_best else Origin.FREE, self.seed), memo=self.aim
            )
        disturbances = [Disturbance.draw(rng) for _ in range(min(most, _COPIES))]
        batch = Batch.of(np.stack([each.applied(self.x[0], self.space, rng) for each in disturbances]), seed=self.seed)
        forward = partial(self.surrogate.climb, aim=np.full(len(batch), self.elites.sites[self.aim]), seed=batch.seed)
        return Proposal(batch.on(self._device), forward, disturbances)

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        limit = self.elites.limit[self.aim]
        if self.age < 0:
            self.x, self.seed, self.aim, self.age = host(batch.x).copy(), batch.seed.copy(), memo, 0
            self.momentum[:] = self.mean_score[:] = self.survival[:] = 0
        elif self.age == _LENGTH:
            self.best[limit], self.age = max(self.best[limit], self._survived()), -1
            self.climbs[limit] += 1
        else:
            self._step(results, memo)

    def _step(self, results: Results, disturbances: list[Disturbance]) -> None:
        scores, gradients = host(self.elites.scores(results)), host(results.extras["gradient"])
        self.mean_score += (1 - _MEMORY) * (scores.clip(-1e6, 1e6).mean(0) - self.mean_score)
        self.survival += (1 - _MEMORY) * (host(results.violated)[:, self.elites.sites].mean(0) - self.survival)
        # Each gradient is known only up to a factor.
        gradients = gradients / (abs(gradients).mean(1, keepdims=True) + 1e-30)
        mean = np.mean([each.pulled_back(g, self.space) for each, g in zip(disturbances, gradients, strict=True)], 0)
        ascent = SignAscent(*self.space.box(self.seed), _MOMENTUM)
        ascent.accumulate(self.x, self.momentum, mean[None])
        size = _FIRST_STEP * (_LAST_STEP / _FIRST_STEP) ** (self.age / _LENGTH)
        ascent.move(self.x, self.momentum, np.array([size]))
        self.age += 1
        if not self.elites.seed_of_site[self.aim] >= 0 and self.age == _LENGTH // 3:
            # The worst site may be a fragile one. By now it shows if another of the limit's does better.
            rivals = np.flatnonzero(self.elites.limit == self.elites.limit[self.aim])
            self.aim = int(rivals[self.mean_score[rivals].argmax()])

    def _survived(self) -> float:
        return float(self.survival[self.elites.limit == self.elites.limit[self.aim]].max())

    def _open_sites(self) -> np.ndarray:
        """Mark the violated sites of the limits that have no robust finding yet, and have not been given up."""
        is_open = (self.best < _ENOUGH) & (self.climbs < _MOST_CLIMBS_EACH)
        return np.asarray(
            self.elites.violated & self.elites.is_stated & (self.elites.record > 1) & is_open[self.elites.limit]
        )

    def _next_aim(self, rng: np.random.Generator) -> int:
        """Of the limits with the fewest climbs, take one of the highest sites."""
        sites = np.flatnonzero(self._open_sites() | (not self._open_sites().any()))
        climbs = self.climbs[self.elites.limit[sites]]
        ranked = sorted(sites[climbs == climbs.min()], key=lambda site: -self.elites.record[site])
        return int(ranked[rng.integers(min(len(ranked), 1 + 3 * int(climbs.min())))])
