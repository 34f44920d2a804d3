"""How fast a method has lately raised each site, and so which site it should visit next."""

import numpy as np

from neurofuzz.state import Stateful
from neurofuzz.strategies.auto.elites import EliteArchive
from neurofuzz.strategies.auto.method import sample

_LINEAR_BELOW = 0.05
_FIRST_PACE, _PACE_MEMORY = 0.1, 0.7
# Keeps a site that is stuck just under its limit from taking every visit.
_MARGIN = 0.1
_FIRST_FOCUS, _TOP_FOCUS = 9.0, 2.0
_TOP_WORTH = 15.0  # the violated sites that one level on a limit's top ratio is worth
_RIVALRY = 0.08


def level(score: np.ndarray) -> np.ndarray:
    """Compress scores like a logarithm, as outputs tend to fade exponentially, but defined at zero and below."""
    return np.asarray(np.arcsinh(np.clip(score, -1e6, 1e6) / _LINEAR_BELOW))


def difference(score: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Subtract scores, with 0 wherever one is NaN or infinite."""
    with np.errstate(invalid="ignore", over="ignore"):
        change = score - reference
    return np.where(np.isfinite(change), change, 0)


class SiteScheduler(Stateful):
    """Chooses the next site to work on, by how near it is to violating and how fast it has lately risen.

    A higher `focus` favours the most promising sites more. `top_share` is the least and the most share of the visits
    that go to raising each limit's worst ratio.
    """

    saved = ("pace", "visits")

    def __init__(self, elites: EliteArchive, focus: float = 3.0, top_share: tuple[float, float] = (0.15, 0.6)) -> None:
        self.elites, self._focus, self._top_share = elites, focus, top_share
        self.pace, self.visits = np.full(len(elites), _FIRST_PACE), np.zeros(len(elites), np.int64)

    def choose(self, rng: np.random.Generator) -> int:
        elites = self.elites
        reached, is_open = level(elites.score), ~elites.violated
        pace = self.pace * elites.trust
        # Pace over distance is one over the visits that a violation should take.
        promise = is_open * pace / (np.maximum(level(np.ones(1)) - reached, 0) + _MARGIN)
        if is_open.all():
            return _favour(promise, _FIRST_FOCUS, rng)
        # A limit's highest site may be at a low local maximum, so those close behind count too.
        top = elites.limit_records()
        lag = np.maximum(difference(level(top), reached), 0)
        top_promise = _TOP_WORTH * pace * np.exp(-lag / _RIVALRY) * np.clip(top, 0, 1) ** 4 * elites.top_matters()
        top_share = top_promise.max() / (top_promise.max() + promise.max() + 1e-30)
        if not is_open.any() or (top_share and rng.random() < np.clip(top_share, *self._top_share)):
            return _favour(top_promise, _TOP_FOCUS, rng)
        return _favour(promise, self._focus, rng)

    def visited(self, site: int, score_before: float) -> None:
        before, after = level(np.array([score_before, self.elites.score[site]]))
        self.visits[site] += 1
        weight = max(1 / (self.visits[site] + 0.5), 1 - _PACE_MEMORY)
        self.pace[site] += weight * (np.clip(after - before, 1e-4, 1) - self.pace[site])


def _favour(promise: np.ndarray, focus: float, rng: np.random.Generator) -> int:
    return int(sample((promise / (promise.max() + 1e-30)) ** focus, 1, rng)[0])
