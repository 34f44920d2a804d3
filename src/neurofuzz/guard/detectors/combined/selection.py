"""Chooses terms and their weights, by how well the highest weighted term tells outliers from ordinary inputs."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from neurofuzz.guard.detectors.combined.terms import Term

_WEIGHTS = (0.0, *4.0 ** np.arange(1, -4, -1))  # of equally good ones, the first and most sensitive wins
_LEAST_GAIN, _MOST_STEPS, _FLOOR = 5e-3, 20, 0.02
# In spreads of the ordinary scores. Winning by these counts too, which ranks the choices that all separate perfectly.
_MARGINS = np.array([[0], [0.5], [2]])


def is_sound(fitted: np.ndarray, ordinary: np.ndarray, outliers: Sequence[np.ndarray]) -> np.ndarray:
    """(terms,): which may be chosen. If none passes, all may.

    Some outliers must raise a term: on a layer that reads only a fixed input, it is rounding error. And the term as it
    will run must score the rows that it was `fitted` to no higher than its cross-fitted forms score `ordinary` rows.
    """
    usual = np.quantile(ordinary, 0.9, axis=0)
    raised = np.max([np.quantile(each, 0.9, axis=0) for each in outliers], 0)
    passes = (raised > usual + 0.05 * abs(usual)) & (np.median(fitted, 0) <= usual)
    return np.asarray(passes | ~passes.any())


class TermSelection:
    """Weighs terms by the AUROC of their maximum on each kind of outlier, within the time `allowance`.

    It starts from the best pair of a mutant term and a neighbour term, which it keeps even if they cost more than is
    allowed, and then changes one weight at a time.

    Args:
        ordinary: (rows, terms).
        outliers: For each kind, (rows, terms).
    """

    def __init__(
        self, terms: Sequence[Term], ordinary: np.ndarray, outliers: Sequence[np.ndarray], allowance: float
    ) -> None:
        self._costs, is_mutant = np.array([term.cost for term in terms]), np.array([term.is_mutant for term in terms])
        self._families = [np.flatnonzero(each) for each in (is_mutant, ~is_mutant) if each.any()]
        self._allowance = max(allowance, sum(self._costs[family].min() for family in self._families)) + 1e-6
        # A term that ordinary inputs leave at zero has no spread of its own.
        self._units = 1 / (ordinary.std(0) + 1e-3 * np.concatenate(outliers).mean(0) + 1e-20)
        self._ordinary, self._outliers, nothing = ordinary, outliers, np.zeros(len(terms))
        self.medians = np.median(ordinary, 0)
        pairs = itertools.product(itertools.product(*self._families), _WEIGHTS[1:])
        starts = (self._changed(nothing, pair, [weight, 1.0][-len(pair) :]) for pair, weight in pairs)
        self._best = self._climbed(max(starts, key=self._merit), self._merit)

    def weights(self, findings: np.ndarray) -> np.ndarray:
        """(terms,), with 0 for those left out. `findings` are caught as far as no outlier is given up for it."""
        if not len(findings):
            return self._best.copy()
        least = self._merit(self._best) - _LEAST_GAIN

        def on_findings(weights: np.ndarray) -> float:
            return self._merit(weights, [findings]) if self._merit(weights) >= least else -np.inf

        return self._climbed(self._best, on_findings).copy()

    def combined(self, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(rows,): the most that any chosen term is over its median. In a sum, one would drown in the others' noise."""
        chosen = np.flatnonzero(weights)
        return np.asarray(((scores[:, chosen] - self.medians[chosen]) * weights[chosen]).max(1))

    def _merit(self, weights: np.ndarray, abnormal: Sequence[np.ndarray] = ()) -> float:
        if self._costs @ (weights > 0) > self._allowance or not all(weights[each].any() for each in self._families):
            return -np.inf
        usual = np.sort(self.combined(self._ordinary, weights))
        margins = _MARGINS * usual.std()
        beaten = [
            np.searchsorted(usual, self.combined(each, weights) - margins).mean() for each in abnormal or self._outliers
        ]
        # In logarithms, so that a kind which is nearly always caught is not given up for a hopeless one.
        return float(-np.log(1 + _FLOOR - np.array(beaten) / len(usual)).mean())

    def _climbed(self, best: np.ndarray, merit: Callable[[np.ndarray], float]) -> np.ndarray:
        for _ in range(_MOST_STEPS):
            steps = [self._changed(best, [at], [weight]) for at in range(len(best)) for weight in _WEIGHTS]
            swaps = itertools.product(np.flatnonzero(best), np.flatnonzero(best == 0), _WEIGHTS[1:])
            steps += [self._changed(best, [old, new], [0, weight]) for old, new, weight in swaps]
            if merit(rival := max(steps, key=merit)) < merit(best) + _LEAST_GAIN:
                break
            best = rival
        return best

    def _changed(self, weights: np.ndarray, chosen: Sequence[int], values: Sequence[float]) -> np.ndarray:
        weights = weights.copy()
        weights[list(chosen)] = self._units[list(chosen)] * values
        return weights
