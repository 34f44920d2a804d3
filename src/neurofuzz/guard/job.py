"""The `guard` job: builds a guard, then searches once ignoring it and once trying to get past it."""

import shutil
from collections.abc import Sequence
from typing import Any, cast

from neurofuzz.engine.events import Message
from neurofuzz.errors import NeurofuzzError
from neurofuzz.guard import building, checking
from neurofuzz.guard.options import DEFAULT_SECONDS, DEFAULT_TESTS, LONGER_TESTS, GuardOptions
from neurofuzz.guard.result import EVADING, UNGUARDED, GuardRun, GuardSummary
from neurofuzz.guard.runtime import Guard
from neurofuzz.jobs import life
from neurofuzz.jobs.options import Location
from neurofuzz.jobs.remedy import RemedyJob
from neurofuzz.jobs.search.run import SearchRun
from neurofuzz.remedy_files.staging import Staging
from neurofuzz.remedy_files.writing import TARGET, require_open_loop
from neurofuzz.target.loading import load
from neurofuzz.target.target import Target


def guard(target: Target | Location, out: Location | None = None, **options: Any) -> GuardRun:
    """Build a guard and check it, as the command does. It takes the arguments of both `build` and `check`."""
    return cast(GuardRun, life.start("guard", target=target, out=out, **options))


def check(target: Target | Location, out: Location, **options: Any) -> GuardRun:
    """Check the guard that `build` wrote into `out` for `target`, and write the results there.

    Each of the two searches gets `tests` and `time`: 20,000 tests or two minutes, if neither is given, and the
    second then goes on to 100,000 if nothing has evaded the guard.
    `seed`, `listener` and `report` are as for `neurofuzz.fuzz`.

    Raises:
        InputError: `out` holds no guard for this target, or has been checked already.
    """
    return guard(target, out, is_built=True, **options)


class GuardJob(RemedyJob[GuardOptions]):
    """Builds a guard, unless it is built already, and checks it by two searches."""

    run_type = GuardRun

    @property
    def model_files(self) -> Sequence[str]:
        return () if self.options.is_built else super().model_files

    def apply(self, staging: Staging) -> GuardSummary:
        require_open_loop(self.target)
        options = self.options
        if options.is_built:
            record, guarded = Guard(self.path).record, load(self.path / TARGET)
            checking.require_built_for(self.target, guarded)
        else:
            self.listener(Message(f"Building a guard for {self.target.name}"))
            guarded = building.stage(self.target, staging, options, self.listener)
            record = Guard(staging.folder).record
        tests, time = options.tests, options.time
        if has_no_budget := tests is None and time is None:
            tests, time = DEFAULT_TESTS, DEFAULT_SECONDS
        unguarded = self._finished_search(self.target, staging, UNGUARDED, tests=tests, time=time, seed=options.seed)
        evading = self._finished_search(guarded, staging, EVADING, tests=tests, time=time, seed=options.seed + 1)
        verdict = checking.judge(self.target, guarded, unguarded, evading)
        # A guard that has learnt leaves only narrow gaps, which a short search misses.
        if (
            has_no_budget
            and unguarded.findings
            and verdict.verdict != "evaded"
            and evading.summary.tests >= DEFAULT_TESTS
        ):
            self.listener(Message("Nothing evaded the guard, so a longer search takes the place of that one"))
            shutil.rmtree(evading.path)
            evading = self._finished_search(
                guarded, staging, EVADING, tests=LONGER_TESTS, time=time, seed=options.seed + 2
            )
            verdict = checking.judge(self.target, guarded, unguarded, evading)
        summary = GuardSummary(**dict(record), check=verdict)
        summary.take_results_of(evading.summary)
        summary.target = record.target
        return summary

    def _finished_search(self, target: Target, staging: Staging, name: str, **budget: Any) -> SearchRun:
        run = self.search(target, staging, name, **budget)
        if run.summary.status != "finished":
            raise NeurofuzzError(f"The guard's check did not finish, so nothing was written. {run.summary.doubts[0]}")
        return run
