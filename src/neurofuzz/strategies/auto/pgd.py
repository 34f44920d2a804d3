"""What the gradient methods share: many PGD runs side by side, one to each row of a batch."""

from abc import abstractmethod
from functools import partial
from typing import Any, ClassVar

import numpy as np

from neurofuzz.arrays import HOST, placed
from neurofuzz.space.batch import Batch, Origin
from neurofuzz.strategies.auto.elites import EliteArchive
from neurofuzz.strategies.auto.method import SearchMethod
from neurofuzz.strategies.base import Proposal, StrategyContext
from neurofuzz.target.results import Results


class BatchedPGD(SearchMethod):
    """Independent PGD runs, called lanes, each with one objective: its `aim`. A finished lane restarts on another.

    An aim indexes the archive's sites and then, past those, the model's `hazards`. `age` counts a lane's steps.
    """

    saved: ClassVar[tuple[str, ...]] = ("x", "momentum", "seed", "aim", "age", "attempts", "lanes", "turn", "spent")

    def __init__(self, context: StrategyContext, elites: EliteArchive, most_lanes: int, hazards: int = 0) -> None:
        super().__init__(elites)
        self.surrogate, self.device = context.surrogate(), context.device if self.is_on_device else HOST
        self._climb = self.surrogate.climb
        if context.revision > 1:
            self._climb = partial(self.surrogate.climb, tuning=self.surrogate.tuning)
        self._objectives = np.concatenate([elites.sites, context.target.limits.sites + np.arange(hazards)])
        self.x, self.momentum = placed(np.zeros((2, most_lanes, self.space.size), np.float32), self.device)
        self.seed, self.aim, self.age = np.zeros((3, most_lanes), np.int32)
        self.attempts = np.zeros(len(self._objectives))
        self.lanes = self.turn = self.spent = 0

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        if not self.lanes:
            # Lanes are opened in `tell`, so the very first batch is one plain input.
            return Proposal(self.space.uniform(1, rng), memo=np.zeros(0, int))
        lanes = np.arange(self.lanes) if most >= self.lanes else (self.turn + np.arange(most)) % self.lanes
        forward = partial(self._climb, aim=self._objectives[self.aim[lanes]], seed=self.seed[lanes])
        return Proposal(Batch.of(self.x[self._rows(lanes)], Origin.FREE, self.seed[lanes]), forward, lanes)

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        self.spent += len(batch)
        if len(lanes := memo):
            self.turn = int(lanes[-1] + 1) % self.lanes
            rows = self._rows(lanes)
            x, momentum = self.x[rows], self.momentum[rows]
            lanes = lanes[self._step(lanes, x, momentum, batch, results, rng)]
            if not isinstance(rows, slice):
                self.x[rows], self.momentum[rows] = x, momentum
        wanted = min(self._lanes_wanted(), len(self.x))
        free, self.lanes = np.concatenate([lanes, np.arange(self.lanes, wanted)]), wanted
        if len(free):
            start, aim = self._restart(free, rng)
            np.add.at(self.attempts, aim, 1)
            self.x[free], self.seed[free], self.aim[free] = start.x, start.seed, aim
            self.momentum[free], self.age[free] = 0, 0

    def _rows(self, lanes: np.ndarray) -> np.ndarray | slice:
        """Index these lanes by a slice where possible, which spares a copy of each."""
        return slice(len(lanes)) if len(lanes) == self.lanes else lanes

    @abstractmethod
    def _step(
        self, lanes: np.ndarray, x: Any, momentum: Any, batch: Batch, results: Results, rng: np.random.Generator
    ) -> np.ndarray:
        """Step these lanes' `x` and `momentum` in place, add to their age, and mark those that have finished."""

    @abstractmethod
    def _lanes_wanted(self) -> int:
        """Give the number of lanes to run by now. It starts low, so that the first runs finish early."""

    @abstractmethod
    def _restart(self, lanes: np.ndarray, rng: np.random.Generator) -> tuple[Batch, np.ndarray]:
        """Choose a starting point and an aim for each of these lanes."""
