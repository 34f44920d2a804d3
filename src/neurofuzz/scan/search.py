"""A scan as a search whose tests are the recordings' frames, so that its violations are confirmed and kept."""

import copy
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from neurofuzz.checks import inconclusive, model_calls
from neurofuzz.checks.inconclusive import InconclusiveReason
from neurofuzz.checks.run_stats import RunStats
from neurofuzz.engine.events import Tested
from neurofuzz.engine.search import Search
from neurofuzz.errors import StorageError
from neurofuzz.files.recordings import clock
from neurofuzz.models.base import Arrays
from neurofuzz.models.runner import BatchingMode, join, take
from neurofuzz.scan import state
from neurofuzz.scan.digest import Digest
from neurofuzz.scan.frame_log import FrameLog
from neurofuzz.scan.other_inputs import other_rows
from neurofuzz.scan.playback import Part, play
from neurofuzz.scan.sources import Playlist, scanned_input
from neurofuzz.scan.summary import ScanSummary
from neurofuzz.scan.timing import ClipTiming
from neurofuzz.space.batch import Batch, Origin
from neurofuzz.store.archive import Entry, FindingArchive
from neurofuzz.store.baseline import Baseline
from neurofuzz.store.manifest import Settings
from neurofuzz.store.summary import Status
from neurofuzz.strategies.base import Strategy, StrategyContext
from neurofuzz.target.results import Results
from neurofuzz.target.target import Target

_MOST_REMARKS = 20


@dataclass(frozen=True)
class Workspace:
    """What a scan needs and no manifest can store. It stands where a search has the user's own strategy."""

    folder: Path
    resources: ExitStack
    __name__ = "recordings"


class _NoStrategy(Strategy):
    def ask(self, most: int, rng: np.random.Generator) -> Any:
        raise AssertionError("a scan takes its tests from the recordings")


class _ContinuousArchive(FindingArchive):
    """Where state is carried, a clip has been through the user's own model already, and alone would lack its past."""

    def _run_alone(self, entry: Entry) -> tuple[Results, int]:
        return self.target.judge(entry.x[None], entry.outputs), 0

    def offer(self, batch: Batch, results: Results, first_test: int, exact: bool, rng: np.random.Generator) -> None:
        super().offer(batch, results, first_test, exact, rng)
        for waiting in (self.waiting, *([self.patients.waiting] if self.patients else ())):
            for test in [test for test in waiting if test >= first_test]:
                waiting[test] = replace(waiting[test], outputs=take(results.outputs, [test - first_test]))


class ScanSearch(Search):
    """Tests the clips of each recording in order, and writes a row for each frame."""

    job = "scan"
    summary_type = ScanSummary
    saved: ClassVar[tuple[str, ...]] = ("step", "seconds", "stats", "archive", "log", "position", "doubts", "notes")

    def __init__(self, target: Target, settings: Settings, baseline: Baseline | None = None) -> None:
        super().__init__(target, settings, baseline)
        self._faults = self._seeds = self._seeds[:0]
        self.workspace: Workspace = settings.own_strategy
        self.playlist, self.into = Playlist(**settings.options), scanned_input(target.space)
        self._others, self._other_doubt = other_rows(target.space, self.into)
        self._continuous = None
        if state.can_carry_state(target):
            self._continuous = state.ContinuousRun(target, self.into, len(self._others))
            self.archive = _ContinuousArchive(target)
        self._is_in_chunks = bool(self._continuous) and not target.spec.model.per_frame
        self.timing = ClipTiming(target, self.into, self._is_in_chunks)
        self.log = FrameLog(self.workspace.folder, target.limits, self.timing)
        self.position = np.zeros(2, np.int64)  # see `Part.position`
        self.doubts = self.notes = np.zeros(0, str)
        self._expected = max(1, sum(source.frames for source in self.playlist.sources) // self.timing.step)
        self._playback: Generator[Part, None, None] | None = None
        self._digest: Digest | None = None
        self.workspace.resources.callback(self._release)

    @property
    def activity(self) -> str:
        sources = self.playlist.sources
        return f"Scanning {sources[0].name if len(sources) == 1 else f'{len(sources):,} files'} with {self.target.name}"

    @property
    def is_spent(self) -> bool:
        return bool(self.position[0] == len(self.playlist.sources))

    def advance(self) -> Tested:
        began, rng = time.perf_counter(), np.random.default_rng([self.settings.seed, self.step])
        parts = self._next_parts()
        self.running = batch = self._batch_of(parts)
        results = self._results_of(parts, batch)
        scores = self.timing.scores(results) if len(batch) else np.zeros((0, 1, 1))
        self.running = None
        with self._recording():
            if len(batch):
                self.archive.offer(batch, results, self.stats.tests + 1, True, rng)
                self.stats.add(results)
            for part, rows in zip(parts, self._rows_of(parts), strict=True):
                if part.clips:
                    self.log.add(part, scores[rows].reshape(-1, len(self._others), *scores.shape[1:]).max(1))
                else:
                    self.log.end_recording(part.name)
                self.doubts, self.notes = _with(self.doubts, part.doubt), _with(self.notes, part.note)
                self.position = np.array(part.position)
            self.step += 1
            self.seconds += time.perf_counter() - began
        sites, share = self._sites_in(self.archive), self.log.frames / self._expected
        return Tested(batch, results, self.log.frames, self.seconds, sites, parts[-1].name, share)

    def summary(self, archive: FindingArchive, status: Status, problem: str = "") -> ScanSummary:
        if status != "running":
            try:
                self.log.flush()
                self._digest = Digest(self.workspace.folder, self.target.limits, self.log.frames)
            except StorageError as error:
                status, problem = "failed", f"The scan stopped because {error}. Make room, then resume."
            self._stop_reading()
        summary = super().summary(archive, status, problem)
        assert isinstance(summary, ScanSummary)
        summary.tests, summary.carries_state = self.log.frames, bool(self._continuous)
        summary.violating = max(self.log.violating - archive.borderline, 1) if summary.violated else 0
        for limit, frames in zip(summary.limits.values(), self.log.by_limit.tolist(), strict=True):
            limit.proof, limit.violating = None, max(frames, 1) if limit.sites else 0
            limit.verdict = "not_found" if limit.verdict == "proved" else limit.verdict
        if self._continuous:
            summary.notes = [note for note in summary.notes if note not in self.target.runner.notes]
        if self._digest:
            self._digest.fill(summary)
        return summary

    def measurements(self, archive: FindingArchive) -> Arrays:
        return super().measurements(archive) | (self._digest.measurements() if self._digest else {})

    def _next_parts(self) -> list[Part]:
        """Take about a batch of clips."""
        most = max(1, self.batch // len(self._others))
        if self._playback is None:
            self._playback = play(self.playlist, self.into, self.timing, most, int(self.position[0]))
            # After a resume, pass over what was done. A recurrent model runs it again, to regain its state.
            for _ in range(self.position[1]):
                done = next(self._playback)
                if self._continuous:
                    self._outputs_of(done, self._batch_of([done]).x)
        parts, count, end = list[Part](), 0, (len(self.playlist.sources), 0)
        while count < most and not (parts and parts[-1].position == end):
            part, allowed = next(self._playback), self._clips_allowed() - count
            if part.clips and len(part.clips.starts) > allowed:
                parts += [replace(part, clips=part.clips.first(int(allowed)))] * (allowed > 0)
                doubt = f"The budget ended in {part.name}, so the rest was not scanned. Give it more."
                return [*parts, Part(part.name, doubt=doubt, position=end)]
            parts.append(part)
            count += len(part.clips.starts) if part.clips else 0
        return parts

    def _clips_allowed(self) -> float:
        """How many more clips the budget has room for."""
        timing, frames = self.timing, self.settings.tests
        if self.seconds >= (self.settings.seconds or np.inf):
            return 0
        in_all = max(0, frames - timing.frames) * timing.step // timing.hop + 1 if frames else np.inf
        return in_all - self.stats.tests // len(self._others)

    def _rows_of(self, parts: list[Part]) -> list[slice]:
        ends = np.cumsum([len(part.clips.starts) * len(self._others) if part.clips else 0 for part in parts]).tolist()
        return list(map(slice, [0, *ends], ends))

    def _batch_of(self, parts: list[Part]) -> Batch:
        """Each clip, once with every row of the other inputs."""
        space, slices = self.target.space, self._rows_of(parts)
        x = np.empty((slices[-1].stop, space.size), np.float32)
        by_clip = x.reshape(-1, len(self._others), space.size)
        for name, columns in space.columns.items():
            if name != self.into.name:
                by_clip[..., columns] = self._others[:, columns]
            elif len(x):
                by_clip[..., columns] = np.concatenate([part.clips.rows for part in parts if part.clips])[:, None]
        batch = replace(Batch.of(x, Origin.RECORDED), source=self._namer(parts, slices))
        return space.project(batch) if len(x) else batch

    def _namer(self, parts: list[Part], slices: list[slice]) -> Callable[[int], str]:
        def name(row: int) -> str:
            part, rows = next((part, rows) for part, rows in zip(parts, slices, strict=True) if row < rows.stop)
            assert part.clips is not None
            clip = (row - rows.start) // len(self._others)
            first, last = self.timing.frames_of(part.clips.starts[clip : clip + 1])[0, [0, -1]]
            place = f"frame {first}" if first == last else f"frames {first} to {last}"
            seconds = float(part.clips.seconds[clip, 0])
            return f"{part.name}, {place}" + ("" if np.isnan(seconds) else f", at {clock(seconds)}")

        return name

    def _results_of(self, parts: list[Part], batch: Batch) -> Results:
        target = self.target
        nothing = take(target.runner.fingerprint, [])
        if self._continuous:
            each = [
                self._outputs_of(part, batch.x[rows]) for part, rows in zip(parts, self._rows_of(parts), strict=True)
            ]
            outputs = join([*filter(None, each)] or [nothing])
            return target.judge(batch.x, outputs) if len(batch) else Results(target.limits, {}, nothing)
        return target.evaluate(batch.x, None, batch.seed) if len(batch) else Results(target.limits, {}, nothing)

    def _outputs_of(self, part: Part, x: np.ndarray) -> Arrays:
        assert self._continuous
        if part.clips:
            return self._continuous.outputs(x, part.clips)
        self._continuous.end()
        return {}

    def _doubts(self, archive: FindingArchive) -> list[InconclusiveReason]:
        target, left_out = self.target, self.playlist.left_out
        texts = [*map(str, self.doubts), self._other_doubt, state.lost_state(target, self.into)]
        if len(self.doubts) >= _MOST_REMARKS:
            texts.append("Further files may have such faults too.")
        if left_out:
            more = f" and {len(left_out) - 3:,} more" * (len(left_out) > 3)
            texts.append(f"{', '.join(left_out[:3])}{more} can't fill '{self.into.name}'. Convert, or move away.")
        if self._is_in_chunks and self.timing.reach:
            texts.append(f"A limit's windows were checked only within each clip. {state.REMEDY}")
        if not self.log.frames:
            texts.append("No frame was scanned.")
        # A dark or still recording is no sign of a dead model or a wrong unit, so the start-up probes count too.
        health = RunStats(target)
        health.restore(self.stats.snapshot())
        health.add(target.judge(target.space.flatten(target.runner.probes), dict(target.runner.fingerprint)))
        answered = model_calls.growing_with_state(target)[0] if self._continuous else ""
        usual = [doubt for doubt in inconclusive.doubts(target, health, archive, 0) if doubt.text != answered]
        return [*map(InconclusiveReason, filter(None, texts)), *usual]

    def _notes(self) -> Iterator[str]:
        yield from map(str, self.notes)
        if self._continuous:
            yield "The model's state was carried through each recording, from a fresh one at its start."
        if (rows := len(self._others)) > 1:
            kind = "patients" if rows == len(self.target.space.cohort or ()) else "rows of the other inputs"
            yield f"Each frame was run for all {rows:,} {kind}, and its row has the worst of them."
        if series := [source.name for source in self.playlist.sources if len(source.paths) > 1]:
            yield f"Numbered pictures were taken for the frames of one recording: {', '.join(series[:3])}."

    def _first_proofs(self) -> Any:
        """Bounds would cover one clip from a fresh state, so they are shown a model that they can't look into."""
        target, runner = self.target, copy.copy(self.target.runner)
        runner.batching = BatchingMode.UNREPEATABLE
        self.target = replace(target, runner=runner)
        proofs = super()._first_proofs()
        self.target = target
        return proofs

    def _strategy(self, context: StrategyContext) -> Strategy:
        return _NoStrategy(context)

    def _stop_reading(self) -> None:
        if self._playback:
            self._playback.close()
        if self._continuous:
            self._continuous.end()

    def _release(self) -> None:
        self._stop_reading()
        self.log.close()


def _with(remarks: np.ndarray, text: str) -> np.ndarray:
    return np.append(remarks, text) if text and text not in remarks and len(remarks) < _MOST_REMARKS else remarks
