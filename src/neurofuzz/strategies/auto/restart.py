"""A second search that starts afresh and never hears of the first, so that their agreement is evidence."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from neurofuzz.space.batch import Batch
from neurofuzz.state import State, Stateful
from neurofuzz.strategies.base import Proposal, Strategy, StrategyContext
from neurofuzz.target.results import Results

_SHARE = 0.25
_FIRST_TESTS = 8


class Restart(Stateful):
    """Takes a quarter of the tests until anything is violated. After that no pass is at stake, and it ends."""

    saved = ("searches", "own_tests", "other_tests")

    def __init__(self, context: StrategyContext, create: Callable[[StrategyContext], Strategy]) -> None:
        self.space = context.target.space
        self.searches = [create(replace(context, restarts=False))] if context.restarts else []
        self.own_tests = self.other_tests = 0
        # Where the seeds define the space, it must know them to know where to look.
        self._needs_seeds = any(each.is_tied_to_seeds and not each.table for each in self.space.searched)

    @property
    def is_due(self) -> bool:
        return bool(self.searches) and self.own_tests < _SHARE * (self.own_tests + self.other_tests)

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        if not self.own_tests and not self._needs_seeds:
            return Proposal(self.space.uniform(min(most, _FIRST_TESTS), rng), is_restart=True)
        proposal: Proposal = self.searches[0].ask(most, rng)
        return replace(proposal, is_restart=True)

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        self.own_tests += len(batch)
        self.searches[0].tell(batch, results, memo, rng)
        self._end_if_violated(results)

    def observe(self, batch: Batch, results: Results, is_opening: bool, rng: np.random.Generator) -> None:
        """Count a batch of the main search."""
        if not is_opening:
            self.other_tests += len(batch)
        elif self.searches and self._needs_seeds:
            self.searches[0].tell(batch, results, None, rng)
        self._end_if_violated(results)

    def restore(self, state: State) -> None:
        # A format 1 run had no restart, and goes on without one.
        if not any(key.startswith("searches.") for key in state):
            self.searches = []
        if state:
            super().restore(state)

    def _end_if_violated(self, results: Results) -> None:
        if self.searches and results.violating.any():
            self.searches = []
