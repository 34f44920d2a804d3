"""The base class of the default search's methods, and weighted sampling for them."""

import numpy as np

from neurofuzz.strategies.auto.elites import EliteArchive
from neurofuzz.strategies.auto.unit_cube import UnitCube
from neurofuzz.strategies.base import Strategy


class SearchMethod(Strategy):
    """One method within the default search. It is told only of its own batches, after the archive has seen them."""

    is_on_device = False  # whether it makes its inputs on the search's device, and so can use a GPU's larger batches
    learns_from_opening = False  # whether it is also told of the seeds and extremes

    def __init__(self, elites: EliteArchive) -> None:
        self.elites, self.space, self.cube = elites, elites.space, UnitCube(elites.space)

    @property
    def usefulness(self) -> float:
        """From 0 to 1: how much of its usual share it can use on this model."""
        return 1.0

    @property
    def is_untried(self) -> bool:
        """Whether it is too early to judge by its reward."""
        return False

    @property
    def is_preparing(self) -> bool:
        """Whether its tests are measurements, whose reward comes only later."""
        return False


def sample(weight: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    weight = weight.astype(np.float64) + 1e-30
    return rng.choice(len(weight), count, p=weight / weight.sum())


def sample_distinct(weight: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Sample indices by weight without replacement, repeating them only if too few have any weight."""
    order = np.argsort(-weight / rng.exponential(size=len(weight)), kind="stable")
    return np.resize(order[: max(1, np.count_nonzero(weight))], count)
