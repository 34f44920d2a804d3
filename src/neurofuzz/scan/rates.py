"""Rates per hour, with intervals that allow for violations coming together."""

import numpy as np
from scipy import special

from neurofuzz.store.summary import Range

_BLOCKS, _TAIL = 10, 0.025


def per_hour(counts: np.ndarray, seconds: np.ndarray, least_dispersion: float = 1.0) -> Range:
    """Estimate a rate from the events in consecutive stretches of these lengths, with a 95% interval.

    The count is quasi-Poisson: its variance is its mean times a dispersion. That is measured by batch means, over ten
    long blocks, which are far less alike than neighbouring frames. The interval is Garwood's for count / dispersion
    independent events, widened as Student's t is since the dispersion is itself an estimate.
    """
    total, hours = float(counts.sum()), float(seconds.sum()) / 3600
    block = ((np.cumsum(seconds) - seconds / 2) / seconds.sum() * _BLOCKS).astype(int).clip(0, _BLOCKS - 1)
    observed, expected = np.bincount(block, counts), np.bincount(block, seconds) * total / seconds.sum()
    dispersion, used = least_dispersion, expected > 0
    if (freedom := int(used.sum()) - 1) > 0:
        measured = float(((observed - expected)[used] ** 2 / expected[used]).sum()) / freedom
        dispersion = max(dispersion, measured * (special.stdtrit(freedom, _TAIL) / special.ndtri(_TAIL)) ** 2)
    events = total / dispersion
    low, high = special.gammaincinv(events, _TAIL) if events else 0, special.gammaincinv(events + 1, 1 - _TAIL)
    return Range(estimate=total / hours, low=low * dispersion / hours, high=high * dispersion / hours)
