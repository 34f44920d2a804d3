"""How the tests are spent: plain sampling first, then splitting for each limit that it hit too seldom."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import numpy as np

from neurofuzz.estimate import intervals, splitting
from neurofuzz.estimate.chains import MarkovChains, MetropolisKernel, Testing
from neurofuzz.estimate.distribution import InputDistribution
from neurofuzz.store.summary import Probability, Range

_FIRST_SHARE, _COMMON_SHARE, _PILOT_SHARE = 0.1, 0.5, 0.25
_COMMON_HITS, _FEWEST_EFFECTIVE_REPLICAS = 20, 4
# How far a pilot's own rough figure may be out.
_PILOT_MARGIN = 30


class SamplingPlan:
    """Spends an estimate's tests on Monte Carlo sampling and multilevel splitting, and combines their results.

    `climbable` are the limits whose score says how near a violation is, which splitting needs.
    """

    def __init__(self, distribution: InputDistribution, limits: int, climbable: Sequence[int], tests: int, seed: int):
        self.distribution, self.climbable, self.left = distribution, climbable, tests
        self.rng = np.random.default_rng([seed, limits])
        self.samples, self.any_hits, self.hits = 0, 0, np.zeros(limits, np.int64)
        self.patient_samples, self.patient_hits = np.zeros((2, len(distribution.space.cohort or [0])), np.int64)
        self.replicas: dict[int, np.ndarray] = {}  # see `splitting.climb`
        self.unreached: dict[int, float] = {}  # the probability of the highest level that a pilot got to
        self.climbing: int | None = None
        self._chunk = max(1, min(4096, 2**20 // distribution.size))

    def run(self) -> Testing[None]:
        """Yield each batch of points to test, to be sent back their importance, until the tests are spent."""
        stages = self._stages()
        with suppress(StopIteration):
            points = next(stages)
            while True:
                self.left -= len(points)
                points = stages.send((yield points))

    def _stages(self) -> Testing[None]:
        tests = self.left
        yield from self._sample(int(tests * _FIRST_SHARE))
        rare = [limit for limit in self.climbable if self.hits[limit] < _COMMON_HITS]
        if self.any_hits >= _COMMON_HITS:
            yield from self._sample(int(tests * _COMMON_SHARE) - self.samples)
            rare = [limit for limit in rare if self.hits[limit] < 3 * _COMMON_HITS]
        if rare and (each := int(self.left * _PILOT_SHARE / len(rare))) >= splitting.FEWEST_PILOT_TESTS:
            yield from self._split(rare, each)
        yield from self._sample(self.left)

    def of_limit(self, limit: int) -> Probability:
        return self._combined(int(self.hits[limit]), self.replicas[limit][0] if limit in self.replicas else None)

    def of_patient(self, patient: int) -> Probability:
        """The probability of any violation for one patient, from the plain samples that were theirs."""
        if len(self.patient_samples) == 1:
            return self.in_all()
        hits, samples = int(self.patient_hits[patient]), int(self.patient_samples[patient])
        method: Literal["sampling", "upper bound"] = "sampling" if hits else "upper bound"
        return Probability(**dict(intervals.of_hits(hits, samples)), method=method, hits=hits, samples=samples)

    def in_all(self) -> Probability:
        if not self.replicas or np.delete(self.hits, list(self.replicas)).any():
            return self._combined(self.any_hits, None)
        beyond = _PILOT_MARGIN * sum(self.unreached.values())
        return self._combined(self.any_hits, np.sum([each[1] for each in self.replicas.values()], 0), beyond)

    def _combined(self, hits: int, estimates: np.ndarray | None, beyond: float = 0) -> Probability:
        """Choose the tighter interval. Plain sampling overrules splitting where the two disagree."""
        plain = intervals.of_hits(hits, self.samples)
        best, method = plain, "sampling" if hits else "upper bound"
        if estimates is not None:
            split = intervals.of_replicas(estimates)
            is_shaky = intervals.effective_count(estimates) < _FEWEST_EFFECTIVE_REPLICAS
            high = max(split.high, plain.high if is_shaky else min(split.high + beyond, plain.high))
            is_contradicted = high < plain.low or split.low > plain.high
            if not is_contradicted and high * plain.low <= plain.high * split.low:
                best, method = Range(estimate=split.estimate, low=split.low, high=high), "splitting"
        return Probability.model_validate({**dict(best), "method": method, "hits": hits, "samples": self.samples})

    def _split(self, rare: list[int], pilot_tests: int) -> Testing[None]:
        kernels = {limit: MetropolisKernel(self.distribution.blocks, limit, self.rng) for limit in rare}
        chosen = {}
        for self.climbing in rare:
            schedule = yield from splitting.pilot(kernels[self.climbing], self._draw, pilot_tests)
            if schedule.is_complete:
                chosen[self.climbing] = schedule
            else:
                self.unreached[self.climbing] = float(np.prod(schedule.shares))
        for done, (self.climbing, schedule) in enumerate(chosen.items()):
            tests, kernel = self.left // (len(chosen) - done), kernels[self.climbing]
            estimates = yield from splitting.climb(kernel, self._draw, schedule, tests, list(self.replicas))
            if estimates.any():
                self.replicas[self.climbing] = estimates
            else:
                self.unreached[self.climbing] = 1.0
        self.climbing = None

    def _sample(self, tests: int) -> Testing[None]:
        for start in range(0, tests, self._chunk):
            yield from self._draw(min(self._chunk, tests - start))

    def _draw(self, count: int) -> Testing[MarkovChains]:
        """Independent points, which always count as plain samples too."""
        points = self.distribution.draw(count, self.rng)
        importance = yield points
        self.samples += count
        self.hits += (importance == np.inf).sum(0)
        self.any_hits += int((importance == np.inf).any(1).sum())
        patients = self.distribution.patients_of(points)
        np.add.at(self.patient_samples, patients, 1)
        np.add.at(self.patient_hits, patients, (importance == np.inf).any(1))
        return MarkovChains(points, importance)
