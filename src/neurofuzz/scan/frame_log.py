"""scan.csv: a row for each frame, written as the scan goes."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from neurofuzz.errors import InputError, StorageError
from neurofuzz.limits.limit import Limits, violated
from neurofuzz.report.spreadsheet import as_csv
from neurofuzz.scan.playback import Part
from neurofuzz.scan.timing import NO_SCORE, ClipTiming
from neurofuzz.state import State, Stateful

FRAMES = "scan.csv"
LEADING_COLUMNS, LAST_COLUMN, BETWEEN_NAMES = ("source", "frame", "seconds"), "violated", "; "


class FrameLog(Stateful):
    """Collects each frame's worst scores over the clips that hold it, and writes it once no later clip can."""

    saved = ("frames", "violating", "by_limit", "_bytes", "_first", "_scores", "_seconds")

    def __init__(self, folder: Path, limits: Limits, timing: ClipTiming) -> None:
        self.path, self._limits, self._timing = folder / FRAMES, limits, timing
        self.frames = self.violating = self._bytes = 0
        self.by_limit = np.zeros(len(limits.all), np.int64)
        # The frames that are still open, from number `_first` of the recording on.
        self._first, self._scores, self._seconds = 0, np.zeros((0, len(limits.all))), np.zeros(0)
        self._file: BinaryIO | None = None

    def add(self, part: Part, scores: np.ndarray) -> None:
        """Take the scores of a part's clips, as (clips, frames, limits)."""
        clips, timing = part.clips, self._timing
        assert clips is not None
        if clips.seconds.shape[1] == 1:
            self._write(part.name, scores[:, 0], clips.seconds[:, 0])
            return
        # What a clip gave past the end of the recording counts for its last frame.
        rows = timing.frames_of(clips.starts).clip(None, math.ceil(clips.end / timing.step) - 1) - self._first
        more = rows.max() + 1 - len(self._scores)
        self._scores = np.pad(self._scores, ((0, more), (0, 0)), constant_values=NO_SCORE)
        self._seconds = np.pad(self._seconds, (0, more))
        with np.errstate(invalid="ignore"):
            np.maximum.at(self._scores, rows, scores)
        times = (rows + self._first) * timing.step / (part.rate or np.nan) if timing.step > 1 else clips.seconds
        self._seconds[rows] = times
        self._close_frames(part.name, int(rows[-1, 0]))

    def end_recording(self, name: str) -> None:
        self._close_frames(name, len(self._scores))
        self._first = 0

    def flush(self) -> None:
        """Put all that was written on the disk, and drop any rows from after the checkpoint that this came from."""
        with self._writing() as file:
            file.flush()
            os.fsync(file.fileno())

    def close(self) -> None:
        if self._file:
            file, self._file = self._file, None
            file.close()

    def snapshot(self) -> State:
        self.flush()
        return super().snapshot()

    def restore(self, state: State) -> None:
        super().restore(state)
        if not self.path.is_file() or self.path.stat().st_size < self._bytes:
            raise InputError(f"{self.path} is missing or cut short. Restore it, or scan again.")

    def _close_frames(self, name: str, count: int) -> None:
        if count:
            self._write(name, self._scores[:count], self._seconds[:count])
            self._scores, self._seconds = self._scores[count:], self._seconds[count:]

    def _write(self, name: str, scores: np.ndarray, seconds: np.ndarray) -> None:
        is_violated, stated = violated(scores), len(self._limits.stated)
        form = "%d,%.4f" + ",%.7g" * stated
        table = np.column_stack([self._first + np.arange(len(scores)), seconds, scores[:, :stated]])
        table[np.isnan(seconds), 1] = NO_SCORE
        numbers = "\n".join(form % tuple(row) for row in table.tolist()).replace("-inf", "").split("\n")
        verdicts, texts = [""] * len(scores), dict[bytes, str]()
        for row in np.flatnonzero(is_violated.any(1)).tolist():
            if (key := is_violated[row].tobytes()) not in texts:
                names = (self._limits.all[index].name for index in np.flatnonzero(is_violated[row]))
                texts[key] = _cell(BETWEEN_NAMES.join(names))
            verdicts[row] = texts[key]
        source = _cell(name)
        with self._writing() as file:
            text = "".join(f"{source},{row},{verdict}\r\n" for row, verdict in zip(numbers, verdicts, strict=True))
            self._bytes += file.write(text.encode())
        self._first, self.frames = self._first + len(scores), self.frames + len(scores)
        self.violating += int(is_violated.any(1).sum())
        self.by_limit = self.by_limit + is_violated.sum(0)

    @contextmanager
    def _writing(self) -> Iterator[BinaryIO]:
        try:
            if self._file is None:
                self._file = self.path.open("ab")
                self._file.truncate(self._bytes)
                if not self._bytes:
                    headings = [*LEADING_COLUMNS, *(limit.name for limit in self._limits.stated), LAST_COLUMN]
                    self._bytes = self._file.write(as_csv(headings, []).encode())
            yield self._file
        except OSError as error:
            raise StorageError(f"{self.path} can't be written; the disk may be full ({error})") from error


def _cell(text: str) -> str:
    return as_csv([text], []).removesuffix("\r\n")
