"""The Python interface. The command line calls the same functions."""

import os
import re
import shlex
import shutil
import tempfile
import traceback
import weakref
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from neurofuzz.engine import session
from neurofuzz.engine.events import Event, Listener
from neurofuzz.errors import InputError, brief, located
from neurofuzz.execution.cluster import connected
from neurofuzz.execution.gpu import AUTO, chosen_device
from neurofuzz.files.validation import validate
from neurofuzz.regressions.replay import Replay, replay
from neurofuzz.report.export import export
from neurofuzz.store.database import RecordKind
from neurofuzz.store.directory import RunDirectory
from neurofuzz.store.evidence import Evidence, Finding, require_writable, write_npz
from neurofuzz.store.manifest import Settings
from neurofuzz.store.minimised import Minimised
from neurofuzz.store.summary import NOTHING_FOUND, Summary
from neurofuzz.target.loading import load
from neurofuzz.target.target import Target
from neurofuzz.triage import minimise as minimising
from neurofuzz.triage.problems import Problem, group

__all__ = ["Finding", "Minimised", "Problem", "Run", "Target", "fuzz", "load", "resume"]

DEFAULT_TESTS = 100_000
Location = str | os.PathLike[str]


class Run(Evidence):
    """A run directory: `Run("runs/retina")` opens one."""

    def __init__(self, path: Location, target: Target | None = None, summary: Summary | None = None) -> None:
        super().__init__(Path(path))
        self._target = target
        # After a full disk, the summary in hand is later than the one stored.
        self.summary = summary or self.summary
        self.warnings: list[str] = []  # what went wrong after the verdict, which they never change
        self._awaits_minimising = False

    @property
    def target(self) -> Target:
        self._target = self._target or session.target_of(self.manifest)
        return self._target

    @property
    def passed(self) -> bool:
        """The search finished, could have found a violation, and found none. That is not proof of safety.

        An estimate that met a violation has not passed, although its exit code is 0.
        """
        return self.summary.outcome == NOTHING_FOUND

    def replay(self, target: Target | Location | None = None, finding: int | None = None) -> Replay:
        """Runs the findings again, or just one, on this run's target or another."""
        findings = self.findings if finding is None else [self.record(finding)]
        return replay(self, self.target if target is None else as_target(target), findings)

    def export(self, path: Location) -> int:
        """Writes the findings, worst first, and returns how many. See `neurofuzz export` for the forms."""
        return export(self, Path(path))

    @cached_property
    def problems(self) -> list[Problem]:
        """The findings grouped by cause, worst first."""
        return group(self)

    def minimise(
        self, findings: Iterable[int] | None = None, calls: int = 10_000, out: Location | None = None
    ) -> list[Minimised]:
        """Minimises each problem's worst finding, or these, within `calls` model calls each.

        The forms are stored in the run and, with `out`, written as .npz. `report` then shows them.
        """
        if out is not None:
            require_writable(Path(out), ".npz")
        if calls < minimising.FEWEST_CALLS:
            raise InputError(f"calls: {calls} is too few to minimise with. Give {minimising.FEWEST_CALLS} or more.")
        wanted = [(problem.lead, problem.limit.name) for problem in self.problems]
        if findings is not None:
            wanted = [pair for test in dict.fromkeys(findings) for pair in self._limits_to_minimise(test)]
        forms = []
        if wanted:
            with located(self.path):
                self.manifest.require_unchanged(self.target)
            forms = minimising.thoroughly(self, self.target, wanted, calls)
            self.keep_minimised(forms)
        if out is not None:
            write_npz(Path(out), self.stacked([form.smallest for form in forms]))
        return forms

    def report(self, path: Location | None = None) -> Path:
        """Writes the page to `path` or, without one, every report file into the run directory."""
        from neurofuzz.report import case, writing

        self._minimise_briefly()
        subject = case.ReportData(self, self.problems)
        return writing.write_all(subject) if path is None else writing.write_page(subject, Path(path))

    def _limits_to_minimise(self, test: int) -> list[tuple[Finding, str]]:
        finding = self.record(test)
        if finding.kind is not RecordKind.FINDING:
            raise InputError(f"{self.path}: test {test} breaks no limit when run alone. Name a finding.")
        led = [problem.limit.name for problem in self.problems if problem.lead is finding]
        return [(finding, limit) for limit in led or [finding.worst.limit]]

    def _minimise_briefly(self) -> None:
        awaited, self._awaits_minimising = self._awaits_minimising, False
        # A finished run may be resumed again, and an interrupted one may have been minimised already.
        if awaited and all(form.thorough for form in self.minimised.values()):
            missing = [each for each in self.problems if (each.lead.test, each.limit.name) not in self.minimised]
            self.keep_minimised(minimising.briefly(self, self.target, missing))

    def concluded(self, write_report: bool) -> "Run":
        """The verdict and the findings are on disk by now, and nothing here may cost the caller either."""
        self._awaits_minimising = self.summary.status == "finished" and self.summary.violated
        steps: dict[str, Callable[[], object]] = {"minimise": self._minimise_briefly, "report": self.report}
        for command, step in steps.items() if write_report else ():
            try:
                step()
            except (Exception, KeyboardInterrupt) as error:
                if os.environ.get("NEUROFUZZ_DEBUG"):
                    traceback.print_exc()
                self.warnings.append(
                    f"The {command} step failed ({brief(error)}). The verdict and findings stand. "
                    f"Try again with: {shlex.join(['neurofuzz', command, str(self.path)])}"
                )
        return self

    def __repr__(self) -> str:
        return f"<Run of {self.summary.target}: {self.summary.tests:,} tests, {self.summary.sites} sites violated>"


def ignore(_: Event) -> None:
    pass


def fuzz(
    target: Target | Location,
    *,
    out: Location | None = None,
    tests: int | None = None,
    time: float | str | None = None,
    seed: int = 0,
    strategy: str | None = None,
    black_box: bool = False,
    device: str = AUTO,
    workers: int | None = None,
    ray: str | None = None,
    baseline: Evidence | Location | None = None,
    report: bool = True,
    listener: Listener = ignore,
    **search: Any,
) -> Run:
    """Searches until `tests` or `time` (seconds, or "5m") is spent; 100,000 tests if neither is given.

    Without `out`, the run lives in a temporary folder for as long as the returned object does.
    With it, the report is written there, unless `report` is false.
    `baseline` is an earlier run, whose findings are replayed first and compared.
    `workers` spreads the model over that many Ray workers, here or on the cluster at the address `ray`.
    Other keywords override the target's [search] table.
    """
    target = as_target(target)
    given = {
        "tests": DEFAULT_TESTS if tests is None and time is None else tests,
        "seconds": None if time is None else to_seconds(time),
        "seed": seed,
        "black_box": black_box,
        "device": chosen_device(target, device, has_workers=workers is not None or ray is not None),
        "search": target.spec.search.updated({"strategy": strategy, **search}),
    }
    settings = validate(Settings, given)
    with located("--baseline"):
        old = baseline if baseline is None or isinstance(baseline, Evidence) else Evidence(Path(baseline))
    with connected(workers, ray) as cluster:
        path = Path(tempfile.mkdtemp(prefix="neurofuzz-") if out is None else out)
        summary = session.start(target, settings, path, listener, old.as_baseline() if old else None, cluster=cluster)
    run = Run(path, target, summary)
    if out is None:
        weakref.finalize(run, shutil.rmtree, path, ignore_errors=True)
    return run.concluded(write_report=report and out is not None)


def resume(
    path: Location,
    target: Target | None = None,
    listener: Listener = ignore,
    *,
    workers: int | None = None,
    ray: str | None = None,
) -> Run:
    """Carries on an interrupted run. `target` is needed only if its model was a Python object."""
    target = target or session.target_of(RunDirectory(Path(path)).manifest())
    with connected(workers, ray) as cluster:
        summary = session.resume(Path(path), target, listener, cluster=cluster)
    return Run(path, target, summary).concluded(write_report=True)


def to_seconds(time: float | str) -> float:
    if not isinstance(time, str):
        return float(time)
    if not (parts := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(s|sec|m|min|h|)\s*", time)) or not float(parts[1]):
        raise InputError(f"--time: '{time}' is not a duration. Write one such as 90s, 5m or 1.5h.")
    return float(parts[1]) * {"m": 60, "h": 3600}.get(parts[2][:1], 1)


def as_target(target: Target | Location) -> Target:
    return target if isinstance(target, Target) else load(target)
