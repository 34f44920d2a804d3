"""The `scan` job, and `scan`, which starts it from Python."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

from neurofuzz.engine import targets
from neurofuzz.errors import OptionError, for_option
from neurofuzz.jobs import life
from neurofuzz.jobs.job import open_target
from neurofuzz.jobs.options import Location
from neurofuzz.jobs.search.base import SearchJob
from neurofuzz.limits import parser, units
from neurofuzz.scan import state
from neurofuzz.scan.digest import BURSTS
from neurofuzz.scan.frame_log import FRAMES
from neurofuzz.scan.options import ScanOptions
from neurofuzz.scan.run import ScanRun
from neurofuzz.scan.search import ScanSearch, Workspace
from neurofuzz.scan.sources import Playlist, check_sources, list_sources, scanned_input
from neurofuzz.store.directory import MANIFEST
from neurofuzz.store.summary import Summary
from neurofuzz.target.batch_sizes import default_batch
from neurofuzz.target.target import Target


def scan(
    target: Target | Location, data: Location | Sequence[Location], out: Location | None = None, **options: Any
) -> ScanRun:
    """Run every frame of some recordings through the model. `run.summary.bursts` has the violations and their times.

    Args:
        target: A target from `load`, or the path of a target file.
        data: One or more files, folders or patterns. "session.mat:lfp" names one array of a file.
        out: A new folder for the run. Without one, the run lasts as long as the returned object does.
        **options: `rate`, such as 30 or "30 Hz", for arrays and for pictures that are frames; `channels`, the labels
            to take from an EDF file; and `tests` (in frames), `time`, `listener` and `report` as for `neurofuzz.fuzz`.

    Raises:
        InputError: An argument or the target is wrong, or a recording does not fit the model's input.
    """
    return cast(ScanRun, life.start("scan", target=target, data=data, out=out, **options))


class ScanJob(SearchJob[ScanOptions]):
    """Runs a ScanSearch."""

    search_type = ScanSearch
    run_type = ScanRun

    @cached_property
    def target(self) -> Target:
        """Unlike a search's, this job's `data` leaves the target's seeds as they are."""
        if self.options.target is None and (self.path / MANIFEST).exists():
            return targets.target_of(self.directory.manifest())
        return targets.with_patient(open_target(self.options.target), self.options.patient)

    def manifest(self, leave_out: Any = ()) -> Any:
        # The playlist has the files. Under `data`, they would be taken for seeds when the target is loaded again.
        return super().manifest((*leave_out, "data"))

    def settings(self) -> dict[str, Any]:
        if taken := [name for name in (FRAMES, BURSTS) if (self.path / name).exists()]:
            raise OptionError("out", f"{self.path} already has a {taken[0]}, which is never overwritten. Name another.")
        if not self.options.data:
            raise OptionError("data", "there is nothing to scan. Name a recording, or a folder of them.")
        target, into = self.target, scanned_input(self.target.space)
        playlist = Playlist(sources=[], rate=self._rate(), channels=self.options.channels or [])
        is_over_time = into.frames > 1 or state.has_state(target)
        list_sources(self.options.data, into, playlist, joins_pictures=is_over_time or bool(playlist.rate))
        check_sources(playlist, into)
        search = target.spec.search.updated({"batch": target.spec.search.batch or default_batch(target)})
        return {"black_box": True, "search": search, "options": playlist.model_dump()}

    def user_code(self) -> dict[str, Any]:
        return {"own_strategy": Workspace(self.path, self.resources)}

    def resume(self) -> Summary:
        if (stored := self.directory.summary(Summary)) is None or stored.status != "finished":
            for source in Playlist(**self.directory.manifest().settings.options).sources:
                source.require_unchanged()
        return super().resume()

    def _rate(self) -> float | None:
        if (given := self.options.rate) is None:
            return None
        try:
            rate = float(given)
        except ValueError:
            with for_option("rate"):
                rate = parser.quantity(str(given), units.FREQUENCY)
        if not 0 < rate < 1e9:
            raise OptionError("rate", f"{given} is no rate. Write one such as 30Hz.")
        return rate
