"""Successive halving over the sites: each gets a short climb, and more only while it gains fast or comes close."""

from typing import NamedTuple

import numpy as np

from neurofuzz.state import State, Stateful
from neurofuzz.strategies.auto.elites import EliteArchive
from neurofuzz.strategies.auto.method import sample_distinct

_FEWEST_SITES = 16
# The steps of each round. With few sites, every round can afford more.
_LENGTHS, _TESTS_OF_A_SHORT_ROUND = np.array([7, 16, 18, 26, 30]), 1_200
# How near its goal a site must be after its first round, in the logarithm of its score. Later rounds ask for more.
_NEAR = 0.36
_FAST = 0.15
_SITES_TO_LEARN_FROM, _MOST_FALLEN, _SHRINK, _LEAST_SCALE = 48, 0.7, 0.94, 0.2


class Climbs(NamedTuple):
    """Short climbs to make, with one element of each array for each."""

    sites: np.ndarray
    lengths: np.ndarray
    rounds: np.ndarray  # from 1
    is_fresh: np.ndarray  # it starts from a dark picture
    lenders: np.ndarray  # otherwise from this site's best input
    refines: np.ndarray  # that input is the site's own, and is near its peak


class SiteRace(Stateful):
    """Says which sites are due a short climb. Most that can be violated are within a few steps of some best input.

    `step_scale` shrinks the first steps for a model on which they overshoot, as they do in a deep convolutional one.
    """

    saved = ("is_waiting", "is_gaining", "rounds", "step_scale")

    def __init__(self, elites: EliteArchive, is_held: bool) -> None:
        self.elites = elites
        self.is_waiting = elites.is_stated & (is_held and len(elites) >= _FEWEST_SITES)
        self.is_gaining, self.rounds = np.zeros(len(elites), bool), np.zeros(len(elites), np.int64)
        self.step_scale, self._is_alone = 1.0, elites.is_stated & (np.bincount(elites.limit)[elites.limit] == 1)

    def draw(self, most: int, rng: np.random.Generator) -> Climbs:
        """Take up to `most` waiting sites: each limit's worst, and then those nearest to their limit."""
        elites = self.elites
        self.is_waiting &= ~elites.is_settled()
        weight = (elites.closeness() + 0.05) ** 2 * np.where(elites.violated, 0.2, 1)
        weight[elites.leaders()] = 1e3
        sites = sample_distinct(weight * self.is_waiting, min(most, int(self.is_waiting.sum())), rng)
        self.is_waiting[sites] = False
        self.rounds[sites] += 1
        rounds = self.rounds[sites]
        lengths = np.maximum(_LENGTHS[rounds - 1], min(_TESTS_OF_A_SHORT_ROUND // len(elites), _LENGTHS[-1]))
        has_stalled = (rounds > 1) & ~self.is_gaining[sites]
        lenders = np.where(has_stalled & (rounds % 2 == 1), self.lenders(sites, rng), sites)
        is_fresh = has_stalled & (rounds % 2 == 0)
        return Climbs(sites, lengths, rounds, is_fresh, lenders, has_stalled & ~is_fresh & (lenders == sites))

    def lenders(self, sites: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For a limit on the whole array, another such limit; for any other site, itself.

        The picture that switches most electrodes on is the best start for their sum, whose gradient ignores the silent.
        """
        alone, lenders = np.flatnonzero(self._is_alone), sites.copy()
        if len(alone) > 1:
            rows = np.flatnonzero(self._is_alone[sites])
            others = np.searchsorted(alone, sites[rows]) + rng.integers(1, len(alone), len(rows))
            lenders[rows] = alone[others % len(alone)]
        return lenders

    def note_first_steps(self, has_fallen: np.ndarray) -> None:
        """Learn from early steps of first climbs, and whether each is below its start."""
        # Later climbs start from better inputs, which any step makes worse.
        if (self.rounds > 0).sum() <= _SITES_TO_LEARN_FROM and len(has_fallen) and has_fallen.mean() > _MOST_FALLEN:
            self.step_scale = max(self.step_scale * _SHRINK ** has_fallen.sum(), _LEAST_SCALE)

    def review(self, sites: np.ndarray, before: np.ndarray) -> None:
        """Queue again those sites that may yet be violated, or become their limit's worst."""
        elites, rounds = self.elites, self.rounds[sites]
        is_violated, top = elites.violated[sites], elites.limit_records()[sites]
        start, reached, goal = map(
            _logarithm, (before, elites.record[sites], np.where(is_violated, top, top.clip(max=1)))
        )
        gain, left = reached - start, goal - reached
        is_near = left < _NEAR / rounds / (1 + is_violated)
        # A site that is still far off, or has a limit to itself, does better to go on than to start again.
        is_far = ~(is_near | is_violated) & (gain > left)
        self.is_gaining[sites] = np.where(self._is_alone[sites], gain > _FAST, is_far)
        self.is_waiting[sites] = (self.is_gaining[sites] | is_near) & (rounds < len(_LENGTHS))

    def restore(self, state: State) -> None:
        if state:  # a format 1 checkpoint has none
            super().restore(state)


def _logarithm(score: np.ndarray) -> np.ndarray:
    """An electrode that is off may be many orders of magnitude from its limit, and yet a few steps away."""
    return np.asarray(np.log(np.clip(score.astype(np.float64), 1e-30, 1e30)))
