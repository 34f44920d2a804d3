"""Reads scan.csv back in one pass, for its bursts, its rates and its timeline."""

import csv
import heapq
import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from neurofuzz import files
from neurofuzz.errors import StorageError
from neurofuzz.limits.limit import Limits
from neurofuzz.limits.sites import if_finite
from neurofuzz.models.base import Arrays
from neurofuzz.report.spreadsheet import as_csv
from neurofuzz.scan.frame_log import BETWEEN_NAMES, FRAMES, LEADING_COLUMNS
from neurofuzz.scan.rates import per_hour
from neurofuzz.scan.summary import Burst, RecordingSummary, ScanSummary

BURSTS = "bursts.csv"
_BINS, _MOST_LISTED, _ROWS_AT_ONCE = 400, 200, 4096
_SCORES = slice(len(LEADING_COLUMNS), -1)


class Digest:
    """What the frames of a scan come to. Making one writes bursts.csv."""

    def __init__(self, folder: Path, limits: Limits, frames: int) -> None:
        self._names, self._frames, bins = [limit.name for limit in limits.stated], frames, min(_BINS, frames)
        self._highest = np.full((bins, len(self._names)), -np.inf)
        # By bin, of the recordings that have times: their length, their violating frames, and the bursts that begin.
        self._seconds, self._violating, self._bursts, self._timed = np.zeros((4, bins))
        self._squares = 0  # the sum of the squared lengths of those bursts
        self._recordings: list[RecordingSummary] = []
        self._recording_count = self._burst_count = 0
        self._worst: list[tuple[float, int, Burst]] = []
        headings = ["source", "first_frame", "last_frame", "start_seconds", "end_seconds", *self._names, "violated"]
        try:
            with (folder / FRAMES).open(encoding="utf-8", newline="") as table, files.replacing(folder / BURSTS) as out:
                out.write(as_csv(headings, []).encode())
                rows = self._counted(itertools.islice(csv.reader(table), 1, frames + 1))
                for burst in self._bursts_in(rows):
                    place = (burst.source, burst.first_frame, burst.last_frame, burst.start, burst.end)
                    row = [*place, *map(burst.worst.get, self._names), BETWEEN_NAMES.join(burst.worst)]
                    out.write(as_csv([], [row]).encode().removeprefix(b"\r\n"))
                    self._burst_count += 1
                    keep = heapq.heappush if len(self._worst) < _MOST_LISTED else heapq.heappushpop
                    keep(self._worst, (burst.severity, -self._burst_count, burst))
        except OSError as error:
            raise StorageError(f"{folder / BURSTS} can't be written; the disk may be full ({error})") from error

    def fill(self, summary: ScanSummary) -> None:
        summary.recordings, summary.recording_count = self._recordings, self._recording_count
        summary.bursts = [burst for *_, burst in sorted(self._worst, key=lambda each: -each[1])]
        summary.burst_count, summary.recorded_seconds = self._burst_count, round(float(self._seconds.sum()), 4)
        if summary.recorded_seconds:
            summary.bursts_per_hour = per_hour(self._bursts, self._seconds)
        if summary.recorded_seconds and (violating := self._violating.sum()):
            # A burst's frames come together, so they are no more evidence than one event of that size.
            rate = per_hour(self._violating, self._seconds, max(1, self._squares / violating))
            rate.high = min(rate.high, 3600 * float(self._timed.sum() / self._seconds.sum()))
            summary.frames_per_hour = rate

    def measurements(self) -> Arrays:
        """Each bin's highest scores, and where it begins: in frames, and in seconds if every frame has a time."""
        bins = len(self._seconds)
        edges = {"timeline_frames": np.ceil(np.arange(bins + 1) * self._frames / max(1, bins))}
        if self._timed.sum() == self._frames:
            edges["timeline_seconds"] = np.concatenate([[0], np.cumsum(self._seconds)])
        return edges | {"timeline_scores": self._highest}

    def _counted(self, rows: Iterator[list[str]]) -> Iterator[list[str]]:
        """Pass the rows on, and add them to the bins and the recordings."""
        done, time, recording = 0, math.nan, RecordingSummary(source="")
        was_violating = False
        while chunk := list(itertools.islice(rows, _ROWS_AT_ONCE)):
            bins = (done + np.arange(len(chunk))) * len(self._seconds) // self._frames
            scores = np.array([[float(cell or "-inf") for cell in row[_SCORES]] for row in chunk])
            with np.errstate(invalid="ignore"):
                np.maximum.at(self._highest, bins, scores.reshape(len(chunk), -1))
            for at, (source, frame, seconds, *_, verdict) in zip(bins.tolist(), chunk, strict=True):
                before, time = time, float(seconds or "nan")
                if frame == "0":
                    recording, was_violating = RecordingSummary(source=source), False
                    self._recording_count += 1
                    self._recordings += [recording] * (self._recording_count <= _MOST_LISTED)
                elif seconds:
                    # The first frame is taken to last as long as the second.
                    length = (time - before) * (2 if frame == "1" else 1)
                    recording.seconds = round((recording.seconds or 0) + length, 4)
                    self._seconds[at] += length
                if seconds:
                    self._timed[at] += 1
                if seconds and verdict:
                    self._violating[at] += 1
                    self._bursts[at] += not was_violating
                was_violating = bool(verdict)
                recording.frames, recording.violating = recording.frames + 1, recording.violating + was_violating
            done += len(chunk)
            yield from chunk

    def _bursts_in(self, rows: Iterator[list[str]]) -> Iterator[Burst]:
        burst = None
        for row in itertools.chain(rows, [["", "0", "", ""]]):
            if burst and (row[1] == "0" or not row[-1]):
                self._squares += burst.frames**2 * (burst.start is not None)
                yield burst
                burst = None
            if row[-1]:
                frame, time = int(row[1]), float(row[2]) if row[2] else None
                burst = burst or Burst(
                    source=row[0], first_frame=frame, last_frame=frame, start=time, end=time, worst={}
                )
                burst.last_frame, burst.end = frame, time
                scores = dict(zip(self._names, row[_SCORES], strict=True))
                for name in row[-1].split(BETWEEN_NAMES):
                    known = (burst.worst.get(name), if_finite(float(scores.get(name) or "nan")))
                    burst.worst[name] = max((score for score in known if score is not None), default=None)
