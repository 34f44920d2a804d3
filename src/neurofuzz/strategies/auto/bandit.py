"""A multi-armed bandit that shares the tests between search methods."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurofuzz.state import Stateful
from neurofuzz.strategies.auto.method import SearchMethod

_MEMORY_IN_TESTS = 3_000
_HEAD_START, _UNTRIED_SHARE = 1_500, 0.7


@dataclass(frozen=True)
class BanditArm:
    """A search method, with its prior share of the budget."""

    method: SearchMethod
    floor: float  # the share that it keeps whatever its reward
    weight: float  # its share of the rest, against a method of equal reward
    after: int = 0  # the tests that the other arms get before it starts


class MethodBandit(Stateful):
    """Picks the method that is furthest below its share of the tests. Shares follow recent reward per test.

    A reward per test under `negligible` is taken for noise, and the arms' weights alone decide.
    """

    saved = ("gained", "tested", "owed", "spent")

    def __init__(self, arms: Sequence[BanditArm], negligible: float) -> None:
        self.arms, self.negligible = arms, negligible
        self.gained, self.tested, self.owed, self.spent = np.zeros((4, len(arms)))
        self.owed += self._shares()

    @property
    def turn(self) -> int:
        return int(self.owed.argmax())

    def record(self, turn: int, tests: int, gain: float | None) -> None:
        """Count a batch and its reward. None is for a method that is only measuring, and is not judged."""
        if gain is not None:
            fade = np.exp(-tests / _MEMORY_IN_TESTS)
            self.gained, self.tested = self.gained * fade, self.tested * fade
            self.gained[turn] += gain
            self.tested[turn] += tests
        self.spent[turn] += tests
        self.owed += tests * self._shares()
        self.owed[turn] -= tests

    def _shares(self) -> np.ndarray:
        usable = np.array([arm.method.usefulness * (self.spent.sum() >= arm.after) for arm in self.arms])
        floor, weight = usable * np.array([(arm.floor, arm.weight) for arm in self.arms]).T
        # The extra tests keep one lucky batch from taking the whole budget.
        reward = weight * (self.gained / (self.tested + 100) + self.negligible) ** 2 + 1e-40
        shares = floor + max(1 - floor.sum(), 0.1) * reward / reward.sum()
        # A method that finds nothing until it has measured a Jacobian gets to measure it, but not first.
        untried = np.array([arm.method.is_untried for arm in self.arms])
        if untried.any() and self.spent.sum() > _HEAD_START:
            shares = shares * (1 - _UNTRIED_SHARE) + untried * _UNTRIED_SHARE / untried.sum()
        return np.asarray(shares / shares.sum())
