"""Looks for the violation nearest to each seed, by sign PGD in a ball that shrinks while it holds one."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from neurofuzz.arrays import host
from neurofuzz.gradients import surrogate_of
from neurofuzz.gradients.ascent import SignAscent
from neurofuzz.models.base import NoNetwork
from neurofuzz.prove.radius.balls import Balls
from neurofuzz.space.batch import Batch, Origin
from neurofuzz.state import Stateful
from neurofuzz.target.results import Results

if TYPE_CHECKING:
    from neurofuzz.gradients.torch_surrogate import TorchSurrogate

_ROUNDS, _STEPS, _SEEDS_AT_ONCE, _MOMENTUM = 8, 30, 32, 0.7
_FIRST_RADIUS, _SHRINK, _GROWTH = 0.25, 0.12, 0.06


class NearestViolations(Stateful):
    """For each seed, the nearest input that broke a limit when it was run alone on the model's own runtime."""

    saved = ("radius", "limit", "x", "turns", "tests")

    def __init__(self, balls: Balls) -> None:
        self.balls, self.target, self.turns, self.tests = balls, balls.target, 0, 0
        self.radius, self.limit = np.full(len(balls), np.inf), np.zeros(len(balls), np.int64)
        self.x = self.target.space.seeds.x.copy()
        self._batches = -(-len(balls) // _SEEDS_AT_ONCE)

    @property
    def is_over(self) -> bool:
        return self.turns >= _ROUNDS * self._batches

    @cached_property
    def _surrogate(self) -> "TorchSurrogate | None":
        try:
            surrogate = surrogate_of(self.target)
            _ = surrogate.hazards
        except NoNetwork:
            return None
        return surrogate

    def step(self, known: np.ndarray | None, rng: np.random.Generator) -> Batch:
        """Attack some seeds, perhaps from a `known` violation elsewhere. Returns the violations that came nearer."""
        round_, batch = divmod(self.turns, self._batches)
        seeds, self.turns = np.arange(len(self.balls))[batch :: self._batches], self.turns + 1
        x, before = self.target.space.seeds.x[seeds], self.radius[seeds]
        self._confirm(x, seeds, self._results(x, seeds).violating)
        radii = np.minimum(np.minimum(self.radius[seeds], _FIRST_RADIUS * 2**round_), self.balls.largest)
        if round_ % 2:
            x = np.where(np.isfinite(before)[:, None], self.x[seeds], x if known is None else known)
        elif round_:
            x = rng.uniform(*self.balls.ends(seeds, radii)).astype(np.float32)
        self._attack(x, seeds, radii, rng if round_ % 2 == 0 and round_ else None)
        nearer = seeds[self.radius[seeds] < before]
        return Batch.of(self.x[nearer], Origin.FREE, nearer)

    def _attack(self, x: np.ndarray, seeds: np.ndarray, radii: np.ndarray, rng: np.random.Generator | None) -> None:
        """Each row climbs its highest site, of all limits or, given `rng`, of one that it draws."""
        limits, momentum = self.target.limits, np.zeros_like(x)
        is_aim = np.tile(limits.movable, (len(x), 1))
        if rng:
            is_aim &= limits.limit_of_site == rng.choice(np.unique(limits.limit_of_site[limits.movable]), (len(x), 1))
        nearest, distances, aim = x.copy(), self.radius[seeds], None
        for pace in np.linspace(1, 0.1, _STEPS):
            low, high = self.balls.ends(seeds, radii)
            x = x.clip(low, high)
            tested = self.target.space.project(Batch.of(x.copy(), Origin.FREE, seeds)).x
            results = self._results(tested, seeds, aim)
            found = np.where(results.violating, self.balls.distances(tested, seeds), np.inf)
            nearest[found < distances], distances = tested[found < distances], np.minimum(found, distances)
            aim = np.where(is_aim, np.nan_to_num(host(results.guide), nan=0), -np.inf).argmax(1)
            if "gradient" in results.extras:
                ascent = SignAscent(low, high, _MOMENTUM)
                ascent.accumulate(x, momentum, np.nan_to_num(host(results.extras["gradient"])))
                ascent.move(x, momentum, np.full(len(x), 0.4 * pace))
            radii = np.minimum(radii * (1 + pace * np.where(results.violating, -_SHRINK, _GROWTH)), self.balls.largest)
        self._confirm(nearest, seeds, distances < self.radius[seeds])

    def _results(self, x: np.ndarray, seeds: np.ndarray, aim: np.ndarray | None = None) -> Results:
        self.tests += len(x)
        if aim is None or not (surrogate := self._surrogate):
            return self.target.evaluate(x, seed=seeds)
        return self.target.evaluate(x, lambda rows: surrogate.climb(rows, aim, seeds), seeds)

    def _confirm(self, x: np.ndarray, seeds: np.ndarray, is_candidate: np.ndarray) -> None:
        for row, seed, distance in zip(
            *(each[is_candidate] for each in (x, seeds, self.balls.distances(x, seeds))), strict=True
        ):
            results, _ = self.target.confirm(row, int(seed))
            if results.violating[0] and distance < self.radius[seed]:
                self.radius[seed], self.limit[seed], self.x[seed] = distance, results.violated_limits[0].argmax(), row
