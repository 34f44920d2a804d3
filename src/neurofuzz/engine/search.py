"""The search, one step at a time. What it tests follows from the target and the settings, never a clock."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from neurofuzz import strategies
from neurofuzz.arrays import HOST
from neurofuzz.checks import inconclusive
from neurofuzz.checks.inconclusive import InconclusiveReason
from neurofuzz.checks.run_stats import RunStats
from neurofuzz.checks.strength import StrengthRecord
from neurofuzz.checks.strength_verdicts import add_strength
from neurofuzz.engine import patient_verdicts, proof_verdicts, verdicts
from neurofuzz.engine.events import Found, Tested
from neurofuzz.engine.patient_bounds import PatientBounds
from neurofuzz.errors import ModelError, is_out_of_device_memory, located, option
from neurofuzz.execution.gpu import require_device
from neurofuzz.gradients import surrogate_of
from neurofuzz.limits.limit import FINITE
from neurofuzz.models.base import Arrays
from neurofuzz.regressions.baseline_replay import Regression
from neurofuzz.regressions.patients import add_changes
from neurofuzz.relational import CombinedProofs
from neurofuzz.space.batch import Batch, LazyBatch
from neurofuzz.space.mutators.faults import extremes_and_faults
from neurofuzz.state import Stateful
from neurofuzz.store.archive import NOBODY, FindingArchive
from neurofuzz.store.baseline import Baseline
from neurofuzz.store.database import RecordKind
from neurofuzz.store.manifest import Settings
from neurofuzz.store.summary import LimitSummary, PatientSummary, Status, Summary
from neurofuzz.strategies.base import Proposal, Strategy, StrategyContext
from neurofuzz.strategies.cohort import CohortSearch
from neurofuzz.target.results import Results
from neurofuzz.target.target import Target

_FIRST_BATCH = 10
# Shares of the tests that confirmations may add: during the run, and by its end.
_CONFIRMING_SHARE, _SETTLING_SHARE, _FREE_CONFIRMATIONS = 0.01, 0.035, 20


class _Screened(NamedTuple):
    """A batch that has been run, with its results, before any of it is recorded."""

    batch: Batch  # as it was run
    results: Results
    memo: Any
    is_exact: bool  # on the model's own runtime
    extra_calls: int  # of the model, beyond the tests
    is_restart: bool = False


class Search(Stateful):
    """Asks a strategy for batches, tests them, and keeps the findings. A proof and an estimate are subclasses."""

    job: ClassVar[str] = "run"
    summary_type: ClassVar[type[Summary]] = Summary  # a subclass's `summary` fills in the fields that this adds
    saved: ClassVar[tuple[str, ...]] = (
        "step",
        "seconds",
        "stats",
        "archive",
        "strategy",
        "_regressions",
        "batch",
        "patient_bounds",
        "strength",
    )
    stored_as: ClassVar[dict[str, str]] = {"stats": "tally", "archive": "ledger"}

    def __init__(self, target: Target, settings: Settings, baseline: Baseline | None = None) -> None:
        self.target, self.settings, self.baseline = target, settings, baseline
        require_device(target, settings.device)
        self._screen = None if settings.device == HOST else surrogate_of(target, settings.device)
        self.batch = self._first_batch = strategies.batch_size(target, settings.search, settings.device)
        self.proofs = self._first_proofs()
        self.patient_bounds = [PatientBounds(target, self.proofs)] if target.space.cohort else []
        aim = proof_verdicts.unproved(target, self.proofs)
        # Of the jobs that are searches, only `run` takes finding nothing for a pass.
        is_guided = settings.search.strategy == "auto" and not settings.own_strategy
        self.strength = [StrengthRecord(target, is_guided)] if self.job == "run" else []
        space = target.space
        restarts = bool(self.strength) and len(space.cohort or ()) < 2
        self.strategy = self._strategy(
            StrategyContext(aim, settings.search, self.batch, settings.black_box, settings.device, restarts)
        )
        with located(f"{option('baseline')} {baseline and baseline.path}"):
            self.regression = Regression(baseline, target) if baseline else None
        self._replays = self.regression.batch if self.regression else space.seeds[:0]
        self._fates = np.zeros((0, 0), int)  # of the baseline's findings, as of the latest summary
        self._faults = extremes_and_faults(space) if settings.search.faults else space.seeds[:0]
        self._seeds = space.starts()
        self.step, self.seconds = 0, 0.0
        self.stats, self.archive = RunStats(target), FindingArchive(target)
        self.is_whole = True  # false while a step is half recorded
        self.running: Batch | None = None  # with the model right now

    @property
    def activity(self) -> str:
        return f"Searching {self.target.name} with {self.settings.strategy_name}"

    @property
    def opening(self) -> int:
        """How many tests come before the strategy's own."""
        return len(self._replays) + len(self._faults) + len(self._seeds)

    @property
    def _regressions(self) -> list[Regression]:
        return [self.regression] if self.regression else []

    @property
    def budget(self) -> int | None:
        """The tests to spend. With `most_tests`, it doubles each time that it ends without a verdict."""
        tests, most, done = self.settings.tests, self.settings.most_tests, self.stats.tests
        if not tests or not most or done < tests:
            return tests
        if self.archive.violated_sites.any() and not self._neglects_a_patient():
            return done
        while tests < done:
            tests *= 2
        return min(most, 2 * tests if tests == done and self._needs_more_tests() else tests)

    def _needs_more_tests(self) -> bool:
        return self._neglects_a_patient() or self.summary(self.archive, "finished").too_weak

    def _neglects_a_patient(self) -> bool:
        """Whether someone has had no search of their own, and is neither violated nor proved safe."""
        if not (patients := self.archive.patients):
            return False
        waiting = np.flatnonzero(~self._checked_patients().all(1) & (patients.best <= 1).all(1)).tolist()
        return any(not self.patient_bounds[0].proved(slice(each, each + 1)).all() for each in waiting)

    @property
    def is_spent(self) -> bool:
        tests, seconds = self.budget, self.settings.seconds
        return (tests is not None and self.stats.tests >= tests) or (seconds is not None and self.seconds >= seconds)

    def advance(self) -> Tested:
        """Tests one batch. If the model raises, nothing has changed."""
        began, done = time.perf_counter(), self.stats.tests
        replaying = self.regression if done < len(self._replays) else None
        while True:
            rng = np.random.default_rng([self.settings.seed, self.step])
            try:
                batch, results, memo, is_exact, extra_calls, is_restart = self._screened(done, replaying, rng)
                break
            except Exception as error:
                if self.batch == 1 or not is_out_of_device_memory(error):
                    raise
                self.batch = min(self.batch, self._most_after(done)) // 2 or 1
        self.running = None
        with self._recording():
            if replaying:
                replaying.add(done, results)
                self.archive.confirmations += extra_calls
            self.archive.offer(batch, results, done + 1, is_exact, rng)
            self.stats.add(results)
            for record in self.strength:
                record.add(batch, results, is_restart)
            if 0 <= (seed := done - self.opening + len(self._seeds)) < len(self._seeds):
                self.stats.add_seeds(seed, results)
            self.strategy.tell(batch, results, memo, rng)
            self.step += 1
            self.seconds += time.perf_counter() - began
            if self.stats.tests >= self.stats.next_mark or self.is_spent:
                self.stats.mark(self.seconds, self.strategy.coverage)
        is_extended = self.stats.tests > (self.settings.tests or np.inf)
        remark = f"carrying on to settle the verdict, up to {self.settings.most_tests:,}" if is_extended else ""
        return Tested(batch, results, self.stats.tests, self.seconds, self._sites_in(self.archive), remark)

    def confirm_urgent(self) -> Iterator[Found]:
        """Confirm the candidates that would add a violated site, so that a crash loses little."""
        archive = self.archive
        allowance = _FREE_CONFIRMATIONS + _CONFIRMING_SHARE * self.stats.tests
        while archive.confirmations < allowance and (test := archive.next_urgent()):
            began, unviolated = time.perf_counter(), archive.first == NOBODY
            with self._recording():
                results = archive.confirm(test)
            self.seconds += time.perf_counter() - began
            for index in np.flatnonzero(unviolated & results.violated_limits[0]):
                yield Found(test, results.worst(0, self.target.limits.all[index].name))

    def settled(self) -> tuple[FindingArchive, ModelError | None]:
        """Return a copy of the archive with its candidates confirmed, and the model's error if it raised."""
        archive, failure = self.archive.fork(), None
        for test in archive.settling(int(3 * _FREE_CONFIRMATIONS + _SETTLING_SHARE * self.stats.tests)):
            try:
                archive.confirm(test)
            except ModelError as error:
                archive.release(test)
                failure = error
        return archive, failure

    def summary(self, archive: FindingArchive, status: Status, problem: str = "") -> Summary:
        if status == "finished":
            doubts = self._doubts(archive)
        else:
            doubts = [inconclusive.InconclusiveReason(problem or "The run has not finished.")]
        for bounds in self.patient_bounds:
            bounds.reconcile()
        limits = verdicts.limit_summaries(archive, self.stats, doubts)
        doubts += proof_verdicts.add_proofs(limits, self.proofs, archive)
        patients = self._patients(archive, limits, doubts, status) if archive.patients else None
        origin_of_nan = "" if status == "running" else verdicts.trace_non_finite(archive, limits[FINITE])
        findings = sum(entry.kind == RecordKind.FINDING for entry in archive.stored.values())
        baseline, objections, remarks = None, list[str](), list[str]()
        if self.regression:
            self._fates = self.regression.final_fates(self.stats, is_in_doubt=bool(doubts))
            baseline = self.regression.summary(self._fates, archive, self.stats)
            if status == "finished" and self.stats.tests >= self.opening:
                objections, remarks = self.regression.remarks(self._fates, self.stats)
        summary = self.summary_type(
            job=self.job,
            target=self.target.name,
            strategy=self.settings.strategy_name,
            status=status,
            tests=self.stats.tests,
            seconds=round(self.seconds, 3),
            violating=max(self.stats.violating - archive.borderline, findings) if findings else 0,
            sites=self._sites_in(archive),
            borderline=archive.borderline,
            findings=findings,
            confirmations=archive.confirmations,
            coverage=self.strategy.coverage,
            limits=limits,
            patients=patients,
            worst_by_origin=verdicts.worst_by_origin(limits),
            baseline=baseline,
            doubts=[*objections, *(doubt.text for doubt in doubts)],
            notes=list(filter(None, (origin_of_nan, *self.target.notes, *self._notes(), *remarks))),
        )
        for record in self.strength if status == "finished" else ():
            add_strength(summary, record, self.settings.black_box)
        return summary

    def measurements(self, archive: FindingArchive) -> Arrays:
        """Return the arrays to store beside the latest summary."""
        compared = self.regression.measurements(self._fates, archive) if self.regression else {}
        return self.stats.measurements() | compared | (archive.patients.measurements() if archive.patients else {})

    def _doubts(self, archive: FindingArchive) -> list[inconclusive.InconclusiveReason]:
        return inconclusive.doubts(self.target, self.stats, archive, self.opening)

    def _checked_patients(self) -> np.ndarray:
        """(patients, limits): where a patient had enough tests for finding nothing to count."""
        assert self.archive.patients
        if isinstance(self.strategy, CohortSearch):
            return np.broadcast_to(self.strategy.visits[:, None] > 0, self.archive.patients.best.shape)
        return np.broadcast_to(self.archive.patients.tests[:, None] > 0, self.archive.patients.best.shape)

    def _tests_for_all_patients(self) -> int:
        """Estimate how many more tests it takes until every patient is checked."""
        return self.strategy.tests_for_a_verdict() if isinstance(self.strategy, CohortSearch) else self.stats.tests

    def _patients(
        self, archive: FindingArchive, limits: dict[str, LimitSummary], doubts: list[InconclusiveReason], status: Status
    ) -> dict[str, PatientSummary]:
        """Summarise each patient. What that shows of the whole cohort is added to `limits` and `doubts`."""
        bounds, more = self.patient_bounds[0], self._tests_for_all_patients()
        table = patient_verdicts.decide(
            archive, bounds, self._checked_patients(), limits, doubts, self.stats.tests + more
        )
        patients = patient_verdicts.summaries(archive, table, None if status == "running" else bounds)
        if self.baseline and status == "finished":
            add_changes(patients, self.baseline.summary.patients or {})
        return patients

    def _sites_in(self, archive: FindingArchive) -> int:
        return int(archive.violated_sites[self.target.limits.stated_sites].sum())

    def _screened(self, done: int, replaying: Regression | None, rng: np.random.Generator) -> _Screened:
        proposal = self._propose(done, self._most_after(done), rng)
        forward = proposal.forward or (self._screen.outputs if self._screen and done >= self.opening else None)
        extra_calls, space = 0, self.target.space
        if isinstance(proposal.batch, LazyBatch) and not forward:
            self.running = batch = Batch.of(np.empty((len(proposal.batch), space.size), np.float32))
            results = self.target.evaluate_lazily(proposal.batch, batch)
        else:
            self.running = batch = space.project(proposal.batch[:])
            if replaying:
                results, extra_calls = replaying.run_alone(batch, forward)
            else:
                results = self.target.evaluate(batch.x, forward, batch.seed)
        # Scored here, where running out of memory can still be undone.
        _ = results.limit_scores
        return _Screened(batch, results, proposal.memo, forward is None, extra_calls, proposal.is_restart)

    def _notes(self) -> Iterator[str]:
        yield from self.strategy.notes
        if self.stats.tests > (usual := self.settings.tests or np.inf):
            most = self.settings.most_tests
            yield f"{usual:,} tests did not settle the verdict, so the search carried on. It stops by {most:,}."
        if len(paired := self.target.space.paired) > 1:
            yield f"Each seed of {paired[0]} was tried only with its own of {', '.join(paired[1:])}: first with first."
        if self.batch < self._first_batch:
            yield f"The GPU ran out of memory, so the batch shrank to {self.batch}, and a rerun may differ."
        for failure in filter(None, (each.failure for each in self.target.surrogates.values())):
            yield f"Some batches ran without gradients, on the model's own runtime, since PyTorch raised {failure}."

    def _first_proofs(self) -> CombinedProofs:
        return CombinedProofs(self.target)

    def _strategy(self, context: StrategyContext) -> Strategy:
        create = partial(strategies.create, custom=self.settings.own_strategy, mutators=self.settings.own_mutators)
        return CohortSearch(context, create) if len(context.target.space.cohort or ()) > 1 else create(context)

    def _most_after(self, done: int) -> int:
        """Return the next batch's size. The first are small, so that a slow model keeps to its time."""
        return min(self.batch, max(_FIRST_BATCH, done // 2), (self.budget or done + self.batch) - done)

    def _propose(self, done: int, most: int, rng: np.random.Generator) -> Proposal:
        for part in (self._replays, self._faults, self._seeds):
            if done < len(part):
                return Proposal(part[done : done + most], self.strategy.opening_forward)
            done -= len(part)
        proposal: Proposal = self.strategy.ask(most, rng)
        return proposal

    @contextmanager
    def _recording(self) -> Iterator[None]:
        self.is_whole = False
        try:
            yield
        except ModelError:
            self.is_whole = True
            raise
        self.is_whole = True
