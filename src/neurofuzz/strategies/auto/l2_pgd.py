"""Short steps from the seeds, for a limit with an `or`, whose two sides must be broken at once.

The two sides pull against each other, as a limit and a guard's score do. The climber moves every element by
a whole step, which undoes one side for the other; here each moves in proportion to its gradient.
"""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from neurofuzz.arrays import host
from neurofuzz.space.batch import Batch, Origin
from neurofuzz.strategies.auto.elites import EliteArchive
from neurofuzz.strategies.auto.method import SearchMethod, sample, sample_distinct
from neurofuzz.strategies.base import Proposal
from neurofuzz.target.target import Results, Target

if TYPE_CHECKING:
    from neurofuzz.gradients.torch_surrogate import TorchSurrogate

# Steps are root mean squares, in shares of each input's range.
_FIRST_STEP, _LAST_STEP, _MOMENTUM, _LENGTH = 0.012, 0.0015, 0.8, 100
_FIRST_LANES, _MOST_LANES, _TESTS_PER_NEW_LANE = 4, 32, 150
_TOP_SHARE, _CARRY_ON_SHARE = 0.2, 0.5


def two_sided(target: Target, elites: EliteArchive) -> np.ndarray:
    """Which of the elites' sites belong to such a limit."""
    has_or = [bool(limit.tree and limit.tree.op == "or") for limit in target.limits.all]
    return np.array(has_or)[target.limits.limit_of_site[elites.sites]]


class L2PGD(SearchMethod):
    saved = ("x", "momentum", "seed", "site", "age", "attempts", "lanes", "turn", "spent")

    def __init__(self, target: Target, surrogate: "TorchSurrogate", elites: EliteArchive, batch: int) -> None:
        self.space, self.surrogate, self.elites, self._suits = (
            target.space,
            surrogate,
            elites,
            two_sided(target, elites),
        )
        self.x, self.momentum = np.zeros((2, min(batch, _MOST_LANES), self.space.size), np.float32)
        self.seed, self.site, self.age = np.zeros((3, len(self.x)), np.int32)
        self.attempts = np.zeros(len(elites))
        self.lanes = self.turn = self.spent = 0

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        if not self.lanes:
            # Lanes are opened in `tell`.
            return Proposal(self.space.uniform(1, rng), memo=np.zeros(0, int))
        lanes = (self.turn + np.arange(min(most, self.lanes))) % self.lanes
        forward = partial(self.surrogate.climb, aim=self.elites.sites[self.site[lanes]], seed=self.seed[lanes])
        return Proposal(Batch.of(self.x[lanes], Origin.FREE, self.seed[lanes]), forward, lanes)

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        lanes = memo
        self.spent += len(batch)
        if len(lanes):
            self.turn = int(lanes[-1] + 1) % self.lanes
            self._step(lanes, host(results.extras["gradient"]))
        wanted = min(_FIRST_LANES + self.spent // _TESTS_PER_NEW_LANE, len(self.x))
        opened, self.lanes = np.arange(self.lanes, wanted), wanted
        if len(free := np.concatenate([lanes[self.age[lanes] >= _LENGTH], opened])):
            self._restart(free, rng)

    def _step(self, lanes: np.ndarray, gradient: np.ndarray) -> None:
        x, (low, high) = self.x[lanes], self.space.box(self.seed[lanes])
        # An element at its bound would take a share of the step, and not move.
        pull = (gradient * (high - low) * np.where(gradient > 0, x < high, x > low)).astype(np.float64)
        pull /= np.sqrt(np.square(pull).mean(1, keepdims=True)) + 1e-300
        self.momentum[lanes] = _MOMENTUM * self.momentum[lanes] + pull
        step = _FIRST_STEP * (_LAST_STEP / _FIRST_STEP) ** (self.age[lanes, None] / _LENGTH)
        self.x[lanes] = np.clip(x + step * self.momentum[lanes] * (high - low), low, high)
        self.age[lanes] += 1

    def _restart(self, lanes: np.ndarray, rng: np.random.Generator) -> None:
        elites, count = self.elites, len(lanes)
        promise = self._suits * (elites.closeness() + 0.02) ** 2 / (1 + self.attempts)
        leading = np.isin(np.arange(len(elites)), elites.leaders()) * elites.top_matters()
        is_top = rng.random(count) < (_TOP_SHARE if (promise * ~elites.violated).any() else 1)
        open_sites = sample_distinct(promise * ~elites.violated, count, rng)
        site = np.where(is_top, sample(promise * (leading + 1e-6), count, rng), open_sites)
        np.add.at(self.attempts, site, 1)

        seeds, tied = self.space.starts(), elites.seed_of_site[site]
        start = seeds[np.where(tied >= 0, tied, rng.integers(len(seeds), size=count))]
        carried = np.flatnonzero(rng.random(count) < _CARRY_ON_SHARE)
        start.put(carried, elites.of(site[carried]))
        self.x[lanes], self.seed[lanes], self.site[lanes] = start.x, start.seed, site
        self.momentum[lanes], self.age[lanes] = 0, 0
