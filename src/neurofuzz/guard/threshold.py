"""The threshold for a false-alarm rate, by split conformal prediction over sources.

Each of n held-out sources has a share of its inputs that a threshold would flag. The threshold is the lowest at which
(the sum of those shares + 1) / (n + 1) is at most the rate. The expected share of a new source is then at most the
rate, whatever the detector and however alike one source's inputs are. This is conformal risk control. With one input to
a source, it is the k-th highest score, for k = floor((n + 1) * rate).
"""

import math

import numpy as np

_ROUNDING = 1e-9


def fewest_held_out(rate: float) -> int:
    """How many sources a threshold for this rate needs."""
    return math.ceil(1 / rate - _ROUNDING) - 1


def threshold_for(scores: np.ndarray, source: np.ndarray, rate: float) -> float:
    """Scores above it are flagged. `source` numbers the source of each score."""
    _, source, sizes = np.unique(source, return_inverse=True, return_counts=True)
    order = np.argsort(-scores, kind="stable")
    flagged = np.searchsorted((1 / sizes[source[order]]).cumsum(), _allowance(len(sizes), rate) + _ROUNDING, "right")
    return float(scores[order[flagged]])


def rate_interval(source: np.ndarray, rate: float) -> tuple[float, float]:
    """A 95% interval for the true rate of that threshold."""
    from scipy.stats import beta  # Late, since it takes half a second.

    count = len(np.unique(source))
    allowance = _allowance(count, rate)
    if count == len(source):
        rank = math.floor(allowance + _ROUNDING) + 1
        low, high = beta.interval(0.95, rank, count + 1 - rank)
        return float(low), float(high)
    # Bentkus: a sum of shares has at most e times the tail of a sum of coin tosses. The rate may be far lower.
    rank = min(math.ceil(allowance - _ROUNDING) + 1, count)
    return 0.0, float(beta.isf(0.05 / math.e, rank, count + 1 - rank))


def _allowance(sources: int, rate: float) -> float:
    """How many sources' worth of held-out inputs may be flagged."""
    if sources < fewest_held_out(rate):
        raise ValueError(f"{sources} sources are too few for a rate of {rate}")
    return max(0.0, (sources + 1) * rate - 1)
