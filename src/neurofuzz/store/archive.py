"""Which inputs are worth keeping, in bounded memory, and their confirmation on the user's own model.

There is a slot for each site's worst score, for each site that NaN breaks, and for each limit's worst
from each origin. A screened input that beats a slot waits as its candidate. Only once it has been run
alone does it count, with the score that it got there.
"""

import copy
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from neurofuzz.arrays import Array, host
from neurofuzz.files import MEGABYTE
from neurofuzz.limits.evaluation import ON_THE_BOUND
from neurofuzz.space.batch import Batch, Origin
from neurofuzz.state import State, Stateful
from neurofuzz.store.database import RecordKind, same_arrays
from neurofuzz.store.entries import NOBODY, Entries, Entry
from neurofuzz.store.patients import PatientArchive
from neurofuzz.target.results import Results
from neurofuzz.target.target import Target

__all__ = ["NOBODY", "Entry", "FindingArchive"]

_BROKEN = 2.0  # the merit of a NaN: over 1, like any violation
_MOST_PER_SITE, _MOST_SAMPLED, _MOST_BORDERLINE = 3, 200, 50
_SITE_BYTES, _SAMPLE_BYTES = 16 * MEGABYTE, 8 * MEGABYTE
_DISAGREEMENT = 0.05
_FAR, _MOST_FAR_MISSES = 0.9, 200
# A finding holds every output, so one for each site would grow with the square of the array. Past this many findings,
# or as many as fit in these bytes if that is more, a site that is already confirmed keeps the finding that it has.
_MOST_REFINED, _REFINED_BYTES = 1000, 64 * MEGABYTE
RowFinder = Callable[[np.ndarray], np.ndarray]


class FindingArchive(Stateful):
    """Keeps the worst input for each slot, and confirms candidates by running them alone.

    For each slot, `candidate` is the test that waits and `bar` the score to beat; `holder` and `best` are the confirmed
    tests and their scores. `witness` is a test from the largest batch, to check that batching changes no result.
    """

    saved = (
        *("bar", "candidate", "waiting", "sample", "_sample_keys"),
        *("best", "holder", "kept", "first", "_borderline_tests"),
        *("confirmations", "borderline", "borderline_limits", "disagreements"),
        *("witness", "_witnessed_batch", "witness_disagreed", "_by_patient"),
    )

    def __init__(self, target: Target) -> None:
        self.target, limits = target, target.limits
        self.sites, self.limit_count = limits.sites, len(limits.all)
        slots = 2 * self.sites + len(Origin) * self.limit_count
        row_bytes = 4 * target.space.size
        depth = int(np.clip(_SITE_BYTES // (row_bytes * self.sites), 1, _MOST_PER_SITE))
        sampled = int(np.clip(_SAMPLE_BYTES // row_bytes, 8, _MOST_SAMPLED))
        output_bytes = sum(array[:1].nbytes for array in target.runner.fingerprint.values())
        self._most_refined = max(_MOST_REFINED, _REFINED_BYTES // (row_bytes + output_bytes))

        self.bar, self.candidate = np.full(slots, -np.inf), np.zeros(slots, np.int64)
        self.sample, self._sample_keys = np.zeros(sampled, np.int64), np.full(sampled, np.inf)
        self.waiting = Entries()

        self.best, self.holder = np.full((depth, slots), -np.inf), np.zeros((depth, slots), np.int64)
        self.first = np.zeros(self.limit_count, np.int64)
        self._borderline_tests = np.zeros(0, np.int64)
        self.kept = Entries()

        self.confirmations = self.borderline = self.disagreements = 0
        self.borderline_limits = np.zeros(self.limit_count, bool)
        # A model that gives lower outputs in large batches would otherwise have no test from one confirmed.
        self.witness, self._witnessed_batch, self.witness_disagreed = NOBODY, 1, False
        self._by_patient = [PatientArchive(target.space.cohort, limits)] if target.space.cohort else []

    @property
    def patients(self) -> PatientArchive | None:
        """Each patient's own worst inputs, if the target has patients."""
        return self._by_patient[0] if self._by_patient else None

    @property
    def stored(self) -> dict[int, Entry]:
        """Every input that was run alone and is kept, by test number."""
        return {**self.patients.kept, **self.kept} if self.patients else self.kept

    def restore(self, state: State) -> None:
        """A checkpoint from before an origin was added lacks its slots, which come last."""
        whole = dict(state)
        for name in ("bar", "candidate", "best", "holder"):
            whole[name] = getattr(self, name).copy()
            whole[name][..., : state[name].shape[-1]] = state[name]
        super().restore(whole)

    def fork(self) -> "FindingArchive":
        """Return a copy whose candidates can be confirmed without changing this archive."""
        fork = copy.copy(self)
        for name in self.saved:
            setattr(fork, name, copy.copy(getattr(self, name)))
        fork._by_patient = [each.fork() for each in self._by_patient]
        return fork

    @property
    def violated_sites(self) -> np.ndarray:
        """(sites,): whether each has a confirmed violation."""
        return np.asarray((self.best[0, : 2 * self.sites] > 1).reshape(2, -1).any(0))

    def by_origin(self, slots: np.ndarray) -> np.ndarray:
        """(origins, limits) of a per-slot array."""
        return slots[2 * self.sites :].reshape(len(Origin), -1)

    def offer(self, batch: Batch, results: Results, first_test: int, exact: bool, rng: np.random.Generator) -> None:
        """Takes a screened batch. `exact` says that it ran on the model's own runtime."""
        for start, top, rows_of in self._merits(results, batch.origin):
            if len(beaten := np.flatnonzero(top > self.bar[start : start + len(top)])):
                self.bar[start + beaten], self.candidate[start + beaten] = top[beaten], first_test + rows_of(beaten)
        self._forget_far_misses()
        if len(self.waiting) > self._most_refined + len(self.sample) + _MOST_FAR_MISSES:
            self._forget_refinements()
        # The violations with the lowest random keys are a uniform sample of them all.
        violating = np.flatnonzero(results.violating)
        keys = np.concatenate([self._sample_keys, rng.random(len(violating))])
        lowest = np.argsort(keys, kind="stable")[: len(self.sample)]
        self._sample_keys, self.sample = (
            keys[lowest],
            np.concatenate([self.sample, first_test + violating])[lowest],
        )
        if exact and len(batch) > self._witnessed_batch:
            stated = results.limit_scores[:, self.target.limits.stated_limits]
            self.witness = first_test + int(stated.max(1, initial=0).argmax())
            self._witnessed_batch = len(batch)
        wanted = np.concatenate([self.candidate, self.sample, [self.witness]])
        rows = np.flatnonzero(np.bincount(wanted[wanted >= first_test] - first_test))

        def entry_of(row: int, x: Array = None) -> Entry:
            screened, source = results.limit_scores[row].copy(), batch.source(row) if batch.source else ""
            x = host(batch.x[row] if x is None else x).copy()
            return Entry(x, batch.origin[row], batch.seed[row], screened, exact, source=source)

        for row, x in zip(rows.tolist(), host(batch.x[rows]), strict=True):
            self.waiting[first_test + row] = entry_of(row, x)
        if len(rows):
            self.waiting.keep_only(wanted)
        if self.patients:
            self.patients.offer(batch.x, results, first_test, entry_of)

    def next_urgent(self) -> int:
        """The worst candidate that would add a violated site, or much to a limit's worst."""
        confirmed = self.best[0]
        news = confirmed <= 1
        news[2 * self.sites :] |= self.bar[2 * self.sites :] > 1.25 * confirmed[2 * self.sites :]
        # A limit's first violation goes before more sites of another.
        is_first = np.zeros(len(news))
        is_first[: 2 * self.sites] = np.tile((self.first == NOBODY)[self.target.limits.limit_of_site], 2)
        urgent = self._worst_candidate(news & (self.bar > 1), is_first)
        return urgent or (self.patients.next_urgent() if self.patients else NOBODY)

    def settling(self, allowance: int) -> Iterator[int]:
        """The tests to confirm as a run ends: all that a verdict rests on, then more while `allowance` lasts."""
        deciding = np.arange(len(self.bar)) >= 2 * self.sites
        while test := self._worst_candidate(deciding | ((self.bar > 0.99) & self._has_room)):
            yield test
        yield from self.patients.settling() if self.patients else ()
        if self.witness in self.waiting:
            yield self.witness
        while self.confirmations < allowance and (test := self._worst_candidate(self._has_room)):
            yield test
        for test in self.sample.tolist():
            if self.confirmations < allowance and test in self.waiting and test not in self.kept:
                yield test

    def confirm(self, test: int) -> Results:
        """Runs a candidate alone. If the model raises, nothing has changed."""
        entry = self.patients.waiting[test] if self.patients and test not in self.waiting else self.waiting[test]
        results, calls = self._run_alone(entry)
        alone = results.violated_limits[0]
        kind = (
            RecordKind.FINDING
            if alone.any()
            else RecordKind.BORDERLINE
            if (entry.screened > 1).any()
            else RecordKind.NEAR_MISS
        )

        self.confirmations += calls
        stated = self.target.limits.stated_limits
        agrees = np.allclose(results.limit_scores[0, stated], entry.screened[stated], _DISAGREEMENT, _DISAGREEMENT)
        if entry.by_own_runtime and not agrees:
            self.disagreements += 1
            self.witness_disagreed |= test == self.witness
        self.borderline_limits = self.borderline_limits | ((entry.screened > 1) & ~alone)
        if kind is RecordKind.BORDERLINE:
            self.borderline += 1
            self._borderline_tests = np.append(self._borderline_tests, test)[:_MOST_BORDERLINE]
        self._keep(test, replace(entry, kind=kind, outputs=results.outputs), results)
        self.release(test)
        self.kept.keep_only(self.holder, self.first, self.sample, self._borderline_tests)
        return results

    def including(self, findings: Iterable[tuple[int, Entry]], only_if_worse: bool) -> "FindingArchive":
        """A copy that also holds these confirmed findings, by test number. This archive is untouched.

        `only_if_worse` leaves out those that this archive matches at every site, so that a resumed run which finds
        everything again ends exactly as an unbroken one.
        """
        merged, stored = self.fork(), dict(self.stored)
        for test, entry in findings:
            held = stored.get(test)
            if held and same_arrays(held.outputs, entry.outputs):
                continue
            results = self.target.results_of(entry.x[None], entry.outputs)
            merits, best = self._merits_alone(results, entry.origin)[: 2 * self.sites], merged.best[0, : 2 * self.sites]
            is_worse = ((merits > 1) & ((best <= 1) | (merits > best * (1 + ON_THE_BOUND)))).any()
            is_worse = is_worse or (merged.patients and merged.patients.would_worsen(entry, results, ON_THE_BOUND))
            if is_worse or not (only_if_worse or held):
                # A random model may have given another result under the same number.
                stored[number := next(n for n in itertools.count(test) if n not in stored)] = entry
                merged._keep(number, entry, results)
        return merged

    def release(self, test: int) -> None:
        """Drop a candidate, and lower the scores to beat in its slots to what has been confirmed."""
        settled = (self.candidate == test) | (self.bar <= self.best[0])
        self.bar[settled], self.candidate[settled] = self.best[0, settled], NOBODY
        self.waiting.pop(test, None)
        if self.patients:
            self.patients.release(test)

    def _run_alone(self, entry: Entry) -> tuple[Results, int]:
        return self.target.confirm(entry.x, entry.seed)

    @property
    def _has_room(self) -> np.ndarray:
        """(slots,): where a candidate is still worth confirming. A site that is not yet confirmed always is."""
        return np.asarray((self.best[0] <= 1) | (len(self.kept) < self._most_refined))

    def _keep(self, test: int, entry: Entry, results: Results) -> None:
        self.first = np.where(results.violated_limits[0] & (self.first == NOBODY), test, self.first)
        self._rank(test, self._merits_alone(results, entry.origin), entry.kind == RecordKind.FINDING)
        self.kept[test] = entry
        if self.patients:
            self.patients.keep(test, entry, results)

    def _forget_refinements(self) -> None:
        """Of the candidates at sites that are already confirmed, keeps only the worst."""
        sites = np.flatnonzero((self.candidate[: self.sites] != NOBODY) & (self.best[0, : self.sites] > 1))
        tests = self.candidate[sites[np.argsort(-self.bar[sites], kind="stable")]]
        surplus = tests[np.sort(np.unique(tests, return_index=True)[1])[self._most_refined :]]
        self.candidate[sites[np.isin(self.candidate[sites], surplus)]] = NOBODY

    def _forget_far_misses(self) -> None:
        """Drop the candidates that are furthest from violating. Confirming thousands would outlast the search."""
        far = np.flatnonzero((self.candidate[: self.sites] != NOBODY) & (self.bar[: self.sites] <= _FAR))
        if (surplus := len(far) - _MOST_FAR_MISSES) > 0:
            self.candidate[far[self.bar[far].argsort(kind="stable")[:surplus]]] = NOBODY

    def _rank(self, test: int, merits: np.ndarray, is_finding: bool) -> None:
        # Runners-up are kept only where they violate.
        slots = np.flatnonzero((merits > self.best[0]) | (is_finding & (merits > np.maximum(self.best[-1], 1))))
        scores = np.vstack([self.best[:, slots], merits[slots]])
        holders = np.vstack([self.holder[:, slots], np.full(len(slots), test)])
        order = np.argsort(-scores, 0, kind="stable")[:-1]
        scores, holders = np.take_along_axis(scores, order, 0), np.take_along_axis(holders, order, 0)
        holders[1:][scores[1:] <= 1] = NOBODY
        self.best[:, slots], self.holder[:, slots] = scores, holders

    def _worst_candidate(self, among: np.ndarray, priority: np.ndarray | None = None) -> int:
        slots = np.flatnonzero(among & (self.candidate != NOBODY))
        if priority is not None and priority[slots].any():
            slots = slots[priority[slots] > 0]
        return int(self.candidate[slots[self.bar[slots].argmax()]]) if len(slots) else NOBODY

    def _merits_alone(self, results: Results, origin: int) -> np.ndarray:
        """(slots,): one test's score in each slot."""
        merits = np.full(len(self.bar), -np.inf)
        for start, top, _ in self._merits(results, np.array([origin])):
            merits[start : start + len(top)] = top
        return merits

    def _merits(self, results: Results, origin: np.ndarray) -> Iterator[tuple[int, np.ndarray, RowFinder]]:
        """Yield each group of slots: its first index, the batch's best scores, and a function that finds their rows."""
        yield 0, results.site_highest, results.highest_rows
        if results.has_undefined:
            yield self.sites, np.where(results.site_undefined, _BROKEN, -np.inf), results.undefined_rows
        for each in np.flatnonzero(np.bincount(origin)).tolist():
            scores = np.where((origin == each)[:, None], results.limit_scores, -np.inf)
            yield 2 * self.sites + each * self.limit_count, scores.max(0), scores.argmax(0).__getitem__
