"""The run directory of a scan."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from neurofuzz.errors import InputError
from neurofuzz.jobs.job import open_target
from neurofuzz.jobs.options import Location
from neurofuzz.jobs.run import Run
from neurofuzz.jobs.search.run import SearchRun
from neurofuzz.regressions.replay import Replay
from neurofuzz.report import page, sections
from neurofuzz.report.blocks import Block
from neurofuzz.scan import presentation
from neurofuzz.scan.frame_log import FRAMES
from neurofuzz.scan.replay import in_recordings
from neurofuzz.scan.sources import Playlist
from neurofuzz.scan.summary import ScanSummary
from neurofuzz.store.minimised import Minimised
from neurofuzz.target.target import Target
from neurofuzz.triage import fragility
from neurofuzz.triage.minimise import spare_calls

if TYPE_CHECKING:
    import pandas as pd


class ScanRun(SearchRun):
    """A scan's verdicts, bursts and worst frames."""

    summary_type: ClassVar[type[ScanSummary]] = ScanSummary
    summary: ScanSummary

    @cached_property
    def playlist(self) -> Playlist:
        """The files that were scanned, with their hashes. A relative path is one from the run's directory."""
        playlist = Playlist(**self.manifest.settings.options)
        for source in playlist.sources:
            source.paths = [str(self.path.absolute() / path) for path in source.paths]
        return playlist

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
        names = ("patients", "array", "problems", *["fragility"] * (not self.summary.carries_state), "scope")
        return [first, timeline, *sections.of_search(self.report_data, names)]

    def conclude(self, report: bool) -> None:
        """Nothing is minimised unless asked for: a recorded frame is already as ordinary as an input can be."""
        if report and self.summary.status == "finished" and not self.summary.carries_state:
            self._attempt("minimise", lambda: fragility.measure(self, self.target, self.problems, spare_calls(self)))
        Run.conclude(self, report)

    def minimise(self, *given: Any, **options: Any) -> list[Minimised]:
        if self.summary.carries_state:
            raise InputError(f"{self.path}: these findings depend on the frames before them, and can't be minimised.")
        return super().minimise(*given, **options)

    def replay(self, target: Target | Location | None = None, finding: int | None = None) -> Replay:
        """Run the findings again. If state was carried, one that holds by itself is judged in its whole recording."""
        opened = self.target if target is None else open_target(target)
        alone = super().replay(opened, finding)
        return in_recordings(alone, self.playlist, opened) if self.summary.carries_state else alone
