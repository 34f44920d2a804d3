"""Sign PGD on the worst sites of many patients at once.

A site has several local maxima, and the highest is seldom reached from a random start. Once one patient's run has found
it, a few steps carry it over to the others.
"""

from typing import Any

import numpy as np

from neurofuzz.arrays import host
from neurofuzz.gradients.ascent import SignAscent
from neurofuzz.space.batch import Batch
from neurofuzz.strategies.auto.elites import EliteArchive
from neurofuzz.strategies.auto.method import sample
from neurofuzz.strategies.auto.pgd import BatchedPGD
from neurofuzz.strategies.base import StrategyContext
from neurofuzz.strategies.cohort.elites import PatientElites
from neurofuzz.target.results import Results

# A run starts afresh, or from a best input: another patient's, the cohort's for the site, or the patient's own.
_FRESH, _BORROWED, _SITE_BEST, _OWN = range(4)
_SHARES, _STEPS = np.array([0.25, 0.45, 0.2, 0.1]), np.array([32, 14, 16, 24])
_FIRST_STEP, _LAST_STEP, _MOMENTUM = np.array([0.6, 0.3, 0.3, 0.4]), 0.025, 0.7
_LANES_A_PATIENT, _MOST_LANES, _RIVALRY, _DONORS = 6, 256, 0.1, 4


class CohortPGD(BatchedPGD):
    """Takes the patients in turn, so that they have had about as many tests whenever the budget ends."""

    saved = (*BatchedPGD.saved, "kind", "patient")

    def __init__(self, context: StrategyContext, elites: EliteArchive, patients: PatientElites) -> None:
        lanes = min(context.host_batch, _MOST_LANES, _LANES_A_PATIENT * len(patients.cohort))
        super().__init__(context, elites, lanes)
        self.patients, self.cohort, self.kind, self.patient = patients, patients.cohort, np.zeros(lanes, np.int64), 0
        self._limit = patients.limits.limit_of_site[elites.sites]
        counts = np.bincount(self._limit, minlength=patients.limit_count)[: patients.limit_count]
        self._weight = np.where(counts > 1, 1, 0.4 * counts)

    def _lanes_wanted(self) -> int:
        return len(self.x)

    def _step(
        self, lanes: np.ndarray, x: Any, momentum: Any, batch: Batch, results: Results, rng: np.random.Generator
    ) -> np.ndarray:
        ascent, kind = SignAscent(*self.space.box(self.seed[lanes]), _MOMENTUM), self.kind[lanes]
        ascent.accumulate(x, momentum, host(results.extras["gradient"]))
        ascent.move(
            x, momentum, _FIRST_STEP[kind] * (_LAST_STEP / _FIRST_STEP[kind]) ** (self.age[lanes] / _STEPS[kind])
        )
        self.age[lanes] += 1
        return np.asarray(self.age[lanes] >= _STEPS[kind])

    def _restart(self, lanes: np.ndarray, rng: np.random.Generator) -> tuple[Batch, np.ndarray]:
        best, count = self.patients, len(lanes)
        patient = (self.patient + np.arange(count)) % len(self.cohort)
        self.patient = int(patient[-1] + 1)
        score = best.score[patient]
        # A limit that is nearly broken matters most, since the verdict hangs on it.
        limit = _drawn(self._weight * np.where(score > 1, 1, 0.1 + 1.5 * score.clip(0, 1) ** 2), rng)
        kind = sample(_SHARES, count, rng)
        donor = np.where(kind == _OWN, patient, self._donors(patient, rng))
        kind[np.isin(kind, (_BORROWED, _OWN)) & (best.score[donor, limit] == -np.inf)] = _FRESH
        carried = np.flatnonzero(np.isin(kind, (_BORROWED, _OWN)))

        aim = _drawn(self._rivalry(patient, limit) + self._rivalry(donor, limit), rng)
        aim[carried] = np.searchsorted(self.elites.sites, best.site[donor, limit][carried]).clip(
            0, len(self.elites) - 1
        )
        start = self.elites.fresh_starts(aim, rng)
        start.put(carried, best.of(donor[carried], limit[carried]))
        start.put(rows := np.flatnonzero(kind == _SITE_BEST), self.elites.of(aim[rows]))
        self.kind[lanes] = kind
        return self.space.project(self.cohort.assigned(start, patient)), aim

    def _donors(self, patient: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each patient, the most similar of a few others."""
        others = (patient[:, None] + rng.integers(1, len(self.cohort), (len(patient), _DONORS))) % len(self.cohort)
        return np.asarray(others[np.arange(len(patient)), self.cohort.distance(patient[:, None], others).argmin(1)])

    def _rivalry(self, patient: np.ndarray, limit: np.ndarray) -> np.ndarray:
        """(runs, sites): a weight for each site of the limit, which falls with its lag behind the patient's worst."""
        is_own = self._limit == limit[:, None]
        scores = np.where(is_own, self.patients.site_score[patient][:, self.elites.sites].clip(-1e6), -np.inf)
        top = scores.max(1, keepdims=True).clip(-1e6)
        return np.asarray(np.exp((scores - top) / np.maximum(abs(top), 0.1) / _RIVALRY))


def _drawn(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw one column for each row, by weight."""
    return np.asarray((weights / rng.exponential(size=weights.shape)).argmax(1))
