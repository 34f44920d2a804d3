"""What every detector provides."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from neurofuzz.guard.builder import GuardBuilder


class FittedScore(NamedTuple):
    """The name of a detector's score in the graph, and a description of how it is computed."""

    score: str  # the name of a value of (batch,), never negative, and higher for stranger inputs
    method: str  # in a few words, for the user


class Detector(ABC):
    """An out-of-distribution detector that is built into the model's own graph."""

    name: ClassVar[str]

    @abstractmethod
    def add_score(
        self, graph: GuardBuilder, fit: np.ndarray, tune: np.ndarray, rng: np.random.Generator
    ) -> FittedScore:
        """Fit on `fit`, set scales on `tune`, and add the score's nodes. The two come from different seeds."""
