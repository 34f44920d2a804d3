"""The run directory of a search, a proof or an estimate."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import ClassVar

from neurofuzz import files
from neurofuzz.engine.targets import target_of
from neurofuzz.errors import InputError, OptionError, located
from neurofuzz.jobs.job import open_target
from neurofuzz.jobs.options import Location
from neurofuzz.jobs.run import Run
from neurofuzz.models.base import Arrays
from neurofuzz.regressions.replay import Replay, replay
from neurofuzz.report import listings, overview, page, patients, sections, writing
from neurofuzz.report.blocks import Block, Output
from neurofuzz.report.case import ReportData
from neurofuzz.report.export import export
from neurofuzz.space.batch import Batch
from neurofuzz.space.scenes import Scene, View
from neurofuzz.store.database import RecordKind
from neurofuzz.store.evidence import Evidence, Finding, require_writable, write_npz
from neurofuzz.store.manifest import Manifest
from neurofuzz.store.minimised import Minimised
from neurofuzz.store.summary import JobSummary, Summary
from neurofuzz.target.target import Target
from neurofuzz.triage import fragility
from neurofuzz.triage import minimise as minimising
from neurofuzz.triage.problems import Problem, group, most_plausible_first


class SearchRun(Evidence, Run):
    """A search's verdicts and findings. Only `replay` and `minimise` need the model."""

    summary_type: ClassVar[type[Summary]] = Summary
    manifest: Manifest
    summary: Summary

    def __init__(self, path: Location, target: Target | None = None, summary: JobSummary | None = None) -> None:
        Run.__init__(self, path, target, summary)
        self._awaits_minimising = False

    def _open(self) -> None:
        Evidence.__init__(self, self.path)

    @property
    def target(self) -> Target:
        """The target that was searched, loaded on first use."""
        self._target = self._target or target_of(self.manifest)
        return self._target

    @property
    def evidence(self) -> "SearchRun":
        return self

    @cached_property
    def problems(self) -> list[Problem]:
        """The findings grouped by cause, worst first."""
        return group(self)

    @property
    def report_data(self) -> ReportData:
        """What the sections of a report are made from."""
        return ReportData(self, most_plausible_first(self.problems), str(self.shown_as))

    def replay(self, target: Target | Location | None = None, finding: int | None = None) -> Replay:
        """Run the findings again, or the one with this number, on this run's target or on another."""
        findings = self.findings if finding is None else [self.record(finding)]
        return replay(self, self.target if target is None else open_target(target), findings)

    def survival(self, finding: Finding, limit: str | None = None) -> float | None:
        """Return the share of small disturbances under which a finding still breaks a limit, by default its worst.

        It is None unless it was measured, which is done for each problem's worst finding and for robust ones.
        """
        measured = fragility.stored(self).get(finding.test)
        return measured.share(limit or finding.worst.limit) if measured else None

    def remake(self, finding: Finding, view: View | None = None) -> Arrays:
        """Render a `scene` finding's pictures again from its photograph, with its own view or with another.

        Raises:
            InputError: The finding has another origin, or the seeds have changed.
        """
        view = view or View.parse(finding.seed_name)
        if self.target.hashes()["seeds"] != self.manifest.hashes["seeds"]:
            raise InputError(f"{self.path}: the seeds changed since this run began. Restore them.")
        space = self.target.space
        x = space.flatten(self.stacked([finding]))
        for each in space.pictures:
            x[:, space.columns[each.name]] = each.from_pictures(Scene.of_seed(each, finding.seed).render(view)[None])
        inputs = space.split(space.project(Batch.of(x, finding.origin, finding.seed)).x)
        return {name: array[0] for name, array in inputs.items()}

    def export(self, path: Location) -> int:
        """Write the findings, worst first, and return how many. See `neurofuzz export` for the forms."""
        if Path(path).suffix.lower() == ".csv" and self.summary.patients:
            require_writable(Path(path), ".csv")
            files.write_text(Path(path), patients.spreadsheet(self.identified_summary))
            return len(self.summary.patients)
        return export(self, Path(path))

    def minimise(
        self, findings: Iterable[int] | None = None, calls: int = 10_000, out: Location | None = None
    ) -> list[Minimised]:
        """Find the smallest change from an ordinary input that still violates, and store it for the report.

        With up to a quarter of the calls, it first measures how fragile each problem is.

        Args:
            findings: The numbers of the findings to minimise. By default, each problem's worst.
            calls: The most calls of the model for each.
            out: A .npz file for the minimised inputs.
        """
        if out is not None:
            require_writable(Path(out), ".npz")
        if calls < minimising.FEWEST_CALLS:
            raise OptionError("calls", f"{calls} is too few to minimise with. Give {minimising.FEWEST_CALLS} or more.")
        wanted = [(problem.lead, problem.limit.name) for problem in self.problems]
        if findings is not None:
            wanted = [pair for test in dict.fromkeys(findings) for pair in self._limits_to_minimise(test)]
        forms = []
        if wanted:
            with located(self.path):
                self.manifest.require_unchanged(self.target)
            spent = fragility.measure(self, self.target, self.problems, len(wanted) * (calls // 4))
            forms = minimising.thoroughly(self, self.target, wanted, calls - math.ceil(spent / len(wanted)))
            self.keep_minimised(forms)
        if out is not None:
            write_npz(Path(out), self.stacked([form.smallest for form in forms]))
        return forms

    def report(self, path: Location | None = None) -> Path:
        self.minimise_briefly()
        if path is None:
            # CI's files come first, so that a fault in the far larger page can't cost them.
            writing.write_for_ci(self.report_data)
        return super().report(path)

    def describe(self) -> Iterator[Block]:
        return overview.of_search(self.summary, self.shown_as)

    def sections(self) -> list[page.ReportSection]:
        return sections.of_search(self.report_data)

    def shown(self, finding: int | None, limit: str | None, top: int) -> Output:
        if finding is not None:
            record = self.record(finding)
            return Output(listings.of_finding(self, record, top), listings.finding_facts(record))
        if limit is not None:
            return Output(listings.of_sites(self, limit, top), None)
        facts = self.summary.model_dump(mode="json") | {
            "problems": listings.problem_facts(self.problems, fragility.stored(self))
        }
        return Output(chain(self.describe(), listings.of_problems(self.report_data, top)), facts)

    def replayed(self, target: Location | None, finding: int | None) -> Output:
        result = self.replay(target, finding)
        return Output(listings.of_replay(result), listings.replay_facts(result), result.exit_code)

    def conclude(self, report: bool) -> None:
        self._awaits_minimising = self.summary.status == "finished" and self.summary.violated
        if report:
            self._attempt("minimise", self.minimise_briefly)
        super().conclude(report)

    def _limits_to_minimise(self, test: int) -> list[tuple[Finding, str]]:
        finding = self.record(test)
        if finding.kind is not RecordKind.FINDING:
            raise InputError(f"{self.path}: test {test} breaks no limit when run alone. Name a finding.")
        led = [problem.limit.name for problem in self.problems if problem.lead is finding]
        return [(finding, limit) for limit in led or [finding.worst.limit]]

    def minimise_briefly(self) -> None:
        """Minimise each problem and measure its fragility, once, after a search that found a violation."""
        awaited, self._awaits_minimising = self._awaits_minimising, False
        # A finished run may be resumed again, and an interrupted one may have been minimised already.
        if awaited and all(form.thorough for form in self.minimised.values()):
            missing = [each for each in self.problems if (each.lead.test, each.limit.name) not in self.minimised]
            spare = minimising.spare_calls(self)
            calls = max(spare // 2, spare - minimising.MOST_BRIEF_CALLS)
            spent = fragility.measure(self, self.target, self.problems, calls)
            self.keep_minimised(minimising.briefly(self, self.target, missing, spent))

    def __repr__(self) -> str:
        return f"<Run of {self.summary.target}: {self.summary.tests:,} tests, {self.summary.sites} sites violated>"
