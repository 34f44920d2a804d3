"""95% intervals for a count of hits, and for the mean of independent replicas."""

import math

import numpy as np

from neurofuzz.store.summary import Range

REPLICAS = 20
_TAIL = 0.025


def of_hits(hits: int, samples: int) -> Range:
    """Give the Clopper-Pearson interval. With no hit, the estimate is the upper bound."""
    from scipy.stats import beta  # Late, since it takes half a second.

    low = float(beta.ppf(_TAIL, hits, samples - hits + 1)) if hits else 0.0
    high = float(beta.isf(_TAIL, hits + 1, samples - hits)) if hits < samples else 1.0
    return Range(estimate=hits / samples or high, low=low, high=high)


def of_replicas(estimates: np.ndarray) -> Range:
    """Give Student's interval on the log scale, widened upwards: replicas that miss a rare high value look alike."""
    from scipy.stats import sem, t

    mean = float(estimates.mean())
    spread = float(t.isf(_TAIL, len(estimates) - 1) * sem(estimates / mean))
    return Range(estimate=mean, low=mean * math.exp(-spread), high=min(1.0, mean * math.exp(spread * (1 + spread))))


def effective_count(estimates: np.ndarray) -> float:
    """Give Kish's effective sample size: how many replicas the mean really rests on."""
    shares = estimates / estimates.sum()
    return float(1 / (shares**2).sum())
