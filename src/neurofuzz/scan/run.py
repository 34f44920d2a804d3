"""The run directory of a scan."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.jobs import life
from neurofuzz.jobs.job import open_target
from neurofuzz.jobs.options import Location
from neurofuzz.jobs.run import Run
from neurofuzz.jobs.search.run import SearchRun
from neurofuzz.regressions.replay import Replay, Replayed
from neurofuzz.report import page, sections
from neurofuzz.report.blocks import Block
from neurofuzz.scan import presentation
from neurofuzz.scan.frame_log import FRAMES
from neurofuzz.scan.sources import Playlist
from neurofuzz.scan.summary import ScanSummary
from neurofuzz.store.baseline import Baseline, FindingStatus
from neurofuzz.store.evidence import Finding
from neurofuzz.target.target import Target

if TYPE_CHECKING:
    import pandas as pd


class ScanRun(SearchRun):
    """A scan's verdicts, bursts and worst frames."""

    summary_type: ClassVar[type[ScanSummary]] = ScanSummary
    summary: ScanSummary

    @cached_property
    def playlist(self) -> Playlist:
        """The files that were scanned, with their hashes."""
        return Playlist(**self.manifest.settings.options)

    def frames(self) -> "pd.DataFrame":
        """Return scan.csv as a pandas table, with a row for each frame."""
        import pandas as pd

        return pd.read_csv(self.path / FRAMES, dtype={"source": str, "violated": str})

    def describe(self) -> Iterator[Block]:
        return presentation.overview(self.summary, self.shown_as)

    def sections(self) -> list[page.ReportSection]:
        first = page.from_blocks("verdict", "Verdict", self.describe())
        view = presentation.timeline(self.report_data, self.summary, self.playlist)
        timeline = page.from_template("timeline", "Timeline", view, "neurofuzz.scan")
        return [first, timeline, *sections.of_search(self.report_data, ("patients", "array", "problems", "scope"))]

    def conclude(self, report: bool) -> None:
        """Nothing is minimised unless asked for: a recorded frame is already as ordinary as an input can be."""
        Run.conclude(self, report)

    def as_baseline(self, findings: Sequence[Finding] | None = None) -> Baseline:
        """Signals that built up over a recording can't be compared with those of a clip by itself."""
        baseline = super().as_baseline(findings)
        return replace(baseline, levels=np.zeros(0)) if self.summary.carries_state else baseline

    def replay(self, target: Target | Location | None = None, finding: int | None = None) -> Replay:
        """Run the findings again. If state was carried, one that holds by itself is judged in its whole recording."""
        alone = super().replay(target, finding)
        if not self.summary.carries_state or all(each.violates for each in alone.findings):
            return alone
        findings, doubts = alone.findings, [] if alone.exit_code == 1 else list(alone.doubts)
        for source in self.playlist.sources:
            own = [
                not each.violates and any(f"{source.name}{end}" in each.finding.seed_name for end in (", frame", " #"))
                for each in findings
            ]
            if not any(own):
                continue
            try:
                source.require_unchanged()
                data = [path + f":{source.key}" * bool(source.key) for path in source.paths]
                hints = self.playlist.model_dump(include={"rate", "channels"})
                again = life.start("scan", target=open_target(target or self.target), data=data, **hints)
            except InputError as error:
                again, problem = None, f"It may need the frames before it, and {error}"
            else:
                problem = " ".join(again.summary.doubts)
            doubts += [problem] * bool(problem)
            findings = [
                _in_context(each, again, problem) if is_own else each
                for each, is_own in zip(findings, own, strict=True)
            ]
        note = "The model has state, so the recordings of findings that hold by themselves were scanned again."
        return replace(alone, findings=findings, notes=[*alone.notes, note], doubts=doubts)


def _in_context(replayed: Replayed, again: Run | None, problem: str) -> Replayed:
    """A finding remains as long as its recording breaks any limit that it broke."""
    broken = {site.limit for site in replayed.finding.violations}
    for name, limit in (again.summary.limits if again else {}).items():
        if name in broken and limit.verdict == "violated":
            return Replayed(replayed.finding, limit.worst_site, FindingStatus.REMAINING)
    return Replayed(replayed.finding, None, FindingStatus.IN_DOUBT, problem) if problem else replayed
