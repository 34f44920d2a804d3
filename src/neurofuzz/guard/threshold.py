"""The threshold for a false-alarm rate, by split conformal prediction.

A new ordinary input is as likely to take any rank among n held-out ones. So it scores over the k-th highest
of them with a chance of k / (n + 1) at most, whatever the detector and the data.
"""

import math

import numpy as np

_ROUNDING = 1e-9


def fewest_held_out(rate: float) -> int:
    return math.ceil(1 / rate - _ROUNDING) - 1


def threshold_for(scores: np.ndarray, rate: float) -> float:
    """Scores above it are flagged."""
    return float(np.sort(scores)[-_rank(len(scores), rate)])


def rate_interval(held_out: int, rate: float) -> tuple[float, float]:
    """The true rate of that threshold follows Beta(k, n + 1 - k). These are the ends of its middle 95%."""
    from scipy.stats import beta  # Late, since it takes half a second.

    rank = _rank(held_out, rate)
    low, high = beta.interval(0.95, rank, held_out + 1 - rank)
    return float(low), float(high)


def _rank(held_out: int, rate: float) -> int:
    if held_out < fewest_held_out(rate):
        raise ValueError(f"{held_out} scores are too few for a rate of {rate}")
    return max(1, math.floor((held_out + 1) * rate + _ROUNDING))
