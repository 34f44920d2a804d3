"""What every detector provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from neurofuzz.errors import OptionError
from neurofuzz.guard.builder import GuardBuilder


class FittedScore(NamedTuple):
    """The name of a detector's score in the graph, and a description of how it is computed."""

    score: str  # the name of a value of (batch,), never negative, and higher for stranger inputs
    method: str  # in a few words, for the user
    # Gives a new score that also learns from these rows, which break a limit. None if the detector can't learn so.
    learn: "Callable[[np.ndarray], FittedScore] | None" = None
    # If the score was fitted to the tuning rows too: what it would be on ordinary inputs that it had not seen.
    unseen: np.ndarray | None = None


class Detector(ABC):
    """An out-of-distribution detector that is built into the model's own graph."""

    name: ClassVar[str]
    tuned_share: ClassVar[float] = 0.25  # of the sources that it learns from

    @abstractmethod
    def add_score(
        self, graph: GuardBuilder, fit: np.ndarray, tune: np.ndarray, rng: np.random.Generator
    ) -> FittedScore:
        """Fit on `fit`, set scales on `tune`, and add the score's nodes. The two come from different sources."""


def require_mutants(detector: str, mutants: int, fewest: int, most: int) -> None:
    """Raise OptionError unless the detector can have this many mutants."""
    if not fewest <= mutants <= most:
        raise OptionError("mutants", f"{detector} takes {fewest} to {most}, not {mutants}.")
