"""What every detector provides."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from neurofuzz.guard.builder import GuardBuilder


class FittedScore(NamedTuple):
    score: str  # the name of a value of (batch,), never negative, and higher for stranger inputs
    method: str  # in a few words, for the user


class Detector(ABC):
    name: ClassVar[str]

    @abstractmethod
    def add_score(
        self, graph: GuardBuilder, fit: np.ndarray, tune: np.ndarray, rng: np.random.Generator
    ) -> FittedScore:
        """`fit` and `tune` are ordinary rows from different inputs."""
