"""The median over seeds, with an interval that assumes no distribution and takes "never" as infinity."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_WANTED = 0.95


@dataclass(frozen=True)
class MedianInterval:
    """A median over seeds, with its confidence interval from order statistics."""

    median: float
    low: float
    high: float
    seeds: int

    @classmethod
    def of(cls, values: Sequence[float]) -> "MedianInterval":
        ordered, dropped = sorted(values), _dropped(len(values))
        return cls(float(np.median(ordered)), ordered[dropped], ordered[-1 - dropped], len(values))


def confidence(seeds: int) -> float:
    """The chance that the interval holds the true median. Under six seeds, even the whole range is below 95%."""
    return _holding(seeds, _dropped(seeds))


def _dropped(seeds: int) -> int:
    """How many values at each end lie outside the interval."""
    return max((count for count in range(seeds // 2) if _holding(seeds, count) >= _WANTED), default=0)


def _holding(seeds: int, dropped: int) -> float:
    from scipy.stats import binom  # Late, since it takes half a second.

    return float(1 - 2 * binom.cdf(dropped, seeds, 0.5))
