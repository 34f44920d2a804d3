"""Each patient's worst input on each limit. The time for one batch does not grow with the number of patients."""

import copy
from collections.abc import Callable, Iterator

import numpy as np

from neurofuzz.arrays import Array, host
from neurofuzz.errors import InputError
from neurofuzz.limits.limit import JUST_OVER, Limits
from neurofuzz.models.base import Arrays
from neurofuzz.space.cohort import Cohort
from neurofuzz.state import Stateful
from neurofuzz.store.entries import NOBODY, Entries, Entry
from neurofuzz.target.results import Results

_MOST_SCORES = 2**27


class PatientArchive(Stateful):
    """The part of a `FindingArchive` that is by patient. As there, a screened input waits until it is run alone.

    Arrays are (patients, limits), except `tests`, which is (patients,), and `site_highest`, (patients, sites).
    """

    saved = ("tests", "site_highest", "bar", "candidate", "waiting", "best", "holder", "kept", "is_borderline")

    def __init__(self, cohort: Cohort, limits: Limits) -> None:
        if len(cohort) * limits.sites > _MOST_SCORES:
            raise InputError(
                f"patients: {len(cohort):,} patients with {limits.sites:,} sites each are too many for one run. "
                "Split the table, or bound a max(...) instead."
            )
        self.cohort, self.limits, shape = cohort, limits, (len(cohort), len(limits.all))
        self.tests = np.zeros(len(cohort), np.int64)
        self.site_highest = np.full((len(cohort), limits.sites), -np.inf, np.float32)  # as screened
        self.bar, self.candidate, self.waiting = np.full(shape, -np.inf), np.zeros(shape, np.int64), Entries()
        self.best, self.holder, self.kept = np.full(shape, -np.inf), np.zeros(shape, np.int64), Entries()
        self.is_borderline = np.zeros(shape, bool)
        self._is_stated = np.arange(len(limits.all)) < len(limits.stated)

    def fork(self) -> "PatientArchive":
        fork = copy.copy(self)
        for name in self.saved:
            setattr(fork, name, copy.copy(getattr(self, name)))
        return fork

    def offer(self, x: Array, results: Results, first_test: int, entry_of: Callable[[int], Entry]) -> None:
        """Take a screened batch. `entry_of` makes the entry for one of its rows."""
        patients, merits = self.cohort.of(x), self._merits(results)
        order = np.argsort(patients, kind="stable")
        present, starts, counts = np.unique(patients[order], return_index=True, return_counts=True)
        self.tests[present] += counts
        self._note_sites(patients, host(results.score))
        is_beaten = np.maximum.reduceat(merits[order], starts) > self.bar[present]
        for at in np.flatnonzero(is_beaten.any(1)):
            patient, own, beaten = present[at], order[starts[at] : starts[at] + counts[at]], is_beaten[at]
            rows, before = own[merits[own].argmax(0)][beaten], self.candidate[patient].copy()
            self.bar[patient, beaten], self.candidate[patient, beaten] = merits[rows, beaten], first_test + rows
            self.waiting.update({first_test + row: entry_of(row) for row in np.unique(rows).tolist()})
            _forget(self.waiting, before, self.candidate[patient])

    def next_urgent(self) -> int:
        """A candidate that would be a patient's first violation of some limit, or NOBODY."""
        return int(self.candidate[(self.bar > 1) & (self.best <= 1)].max(initial=NOBODY))

    def settling(self) -> Iterator[int]:
        """Yield every candidate, since each patient's verdict rests on their own."""
        yield from (test for test in sorted(self.waiting) if test in self.waiting)

    def keep(self, test: int, entry: Entry, results: Results) -> None:
        """Take an input that was run alone."""
        patient, merits = self._patient_of(entry), self._merits(results)[0]
        if entry.screened.size:
            self.is_borderline[patient] |= (entry.screened > 1) & (merits <= 1)
        self._note_sites(np.array([patient]), results.score)
        if (beaten := merits > self.best[patient]).any():
            before = self.holder[patient].copy()
            self.best[patient, beaten], self.holder[patient, beaten], self.kept[test] = merits[beaten], test, entry
            _forget(self.kept, before, self.holder[patient])

    def would_worsen(self, entry: Entry, results: Results, tolerance: float) -> bool:
        """Whether this finding breaks a limit by more than any that is held for its patient."""
        merits, best = self._merits(results)[0], self.best[self._patient_of(entry)]
        return bool(((merits > 1) & ((best <= 1) | (merits > best * (1 + tolerance)))).any())

    def release(self, test: int) -> None:
        """End a candidacy, and lower its slots to what has been confirmed."""
        if entry := self.waiting.pop(test, None):
            patient = self._patient_of(entry)
            own = self.candidate[patient] == test
            self.bar[patient, own], self.candidate[patient, own] = self.best[patient, own], NOBODY

    def measurements(self) -> Arrays:
        return {"patient_site_highest": self.confirmed_site_highest, "patient_values": self.cohort.table}

    @property
    def confirmed_site_highest(self) -> np.ndarray:
        """`site_highest`, but over 1 only on a limit that the patient is confirmed to break."""
        is_confirmed = (self.best > 1)[:, self.limits.limit_of_site]
        return np.where(is_confirmed, self.site_highest, np.minimum(self.site_highest, 1))

    def _note_sites(self, patients: np.ndarray, scores: np.ndarray) -> None:
        """A score that is NaN or barely over 1 must still be over 1 in float32."""
        least = np.where(scores <= 1, -np.inf, np.nextafter(np.float32(1), np.float32(2)))
        self.cohort.raise_to(self.site_highest, patients, np.fmax(scores.clip(-1e30, 1e30), least))

    def _patient_of(self, entry: Entry) -> int:
        return int(self.cohort.of(entry.x[None])[0])

    def _merits(self, results: Results) -> np.ndarray:
        """(tests, limits). The built-in limits have no near misses that are worth keeping."""
        scores = results.limit_scores
        return np.where(self._is_stated | (scores >= JUST_OVER), scores, -np.inf)


def _forget(entries: Entries, before: np.ndarray, now: np.ndarray) -> None:
    for test in {*before.tolist()} - {*now.tolist(), NOBODY}:
        del entries[test]
