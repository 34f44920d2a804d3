"""A small Gaussian process, to guess which candidates are worth a test."""

import numpy as np

_NOISE = 0.02
_LENGTH_SCALES = (0.25, 0.6, 1.5)  # in root-mean-square distances between the known points
_CLIPPED_QUANTILE = 0.2


def upper_confidence(known: np.ndarray, scores: np.ndarray, candidates: np.ndarray, optimism: float) -> np.ndarray:
    """Return each candidate's predicted score plus `optimism` standard deviations, on an arbitrary rising scale.

    Args:
        known: (points, features), with their finite `scores`.
        candidates: (candidates, features).
    """
    # Ranks keep a few extreme scores from deciding the fit.
    ranks = np.searchsorted(np.sort(scores), scores) / len(scores)
    values = _standardised(_standardised(ranks**2) + _standardised(scores.clip(np.quantile(scores, _CLIPPED_QUANTILE))))
    among, across = _squared_distances(known, known), _squared_distances(candidates, known)
    fits = []
    for scale in _LENGTH_SCALES:
        width = scale**2 * among.mean() + 1e-12
        inverse = np.linalg.inv(_matern(among / width) + _NOISE * np.eye(len(known)))
        weights = inverse @ values
        leave_one_out_error = ((weights / inverse.diagonal()) ** 2).mean()
        fits.append((leave_one_out_error, width, inverse, weights))
    _, width, inverse, weights = min(fits, key=lambda fit: fit[0])
    kernel = _matern(across / width)
    variance = (1 - ((kernel @ inverse) * kernel).sum(1)).clip(0)
    return np.asarray(kernel @ weights + optimism * np.sqrt(variance))


def _standardised(values: np.ndarray) -> np.ndarray:
    return np.asarray((values - values.mean()) / (values.std() + 1e-30))


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first, second = first.astype(np.float64), second.astype(np.float64)
    return np.asarray(((first**2).sum(1)[:, None] + (second**2).sum(1) - 2 * first @ second.T).clip(0))


def _matern(squared: np.ndarray) -> np.ndarray:
    distance = np.sqrt(3 * squared)
    return np.asarray((1 + distance) * np.exp(-distance))
