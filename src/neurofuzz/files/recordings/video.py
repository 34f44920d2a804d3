"""Video files, decoded in order by OpenCV."""

import itertools
import math
import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.files import MEGABYTE
from neurofuzz.files.recordings import DamagedRecording, clock, integrity, read_ahead

SUFFIXES = (".mp4", ".m4v", ".avi", ".mov", ".mkv", ".webm", ".gif")
_BLOCK_BYTES, _MOST_IN_BLOCK, _BLOCKS_AHEAD = 4 * MEGABYTE, 256, 2
# A decoder recovers at the next key frame, so reading goes on past this many failures in a row.
_MOST_FAILURES = 600
_TIME_ROUNDING = 1.1e-3  # Matroska keeps times in milliseconds
# FFmpeg would print hundreds of lines about a damaged file.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")


class Video:
    """A video file. `rate` is its frames a second, and `frames` how many it says that it has; either may be 0.

    Raises:
        DamagedRecording: It can't be opened.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as capture:
            rate, frames = capture.get(cv2.CAP_PROP_FPS), capture.get(cv2.CAP_PROP_FRAME_COUNT)
            self.size = int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)), int(capture.get(cv2.CAP_PROP_FRAME_WIDTH))
        self.rate, self.frames = rate if 0 < rate < math.inf else 0.0, int(frames) if 0 < frames < 2**40 else 0

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the frames as 8-bit BGR, (n, height, width, 3), with their times. The next block overwrites them.

        Raises:
            DamagedRecording: After the last frame that can be read, if any could not.
        """
        return read_ahead(self._decoded(), _BLOCKS_AHEAD)

    def _decoded(self) -> Generator[tuple[np.ndarray, np.ndarray], None, None]:
        room = int(np.clip(_BLOCK_BYTES // (3 * max(1, math.prod(self.size))), 1, _MOST_IN_BLOCK))
        # Besides those that wait, one is being read and one filled. Fresh memory would cost as much as decoding.
        buffers = itertools.cycle(list(np.empty((_BLOCKS_AHEAD + 2, room, *self.size, 3), np.uint8)))
        block, times = next(buffers), np.empty(room)
        count = filled = failures = 0
        last, lost_at = 0.0, None
        with self._opened() as capture:
            while failures < _MOST_FAILURES:
                is_read, frame = capture.read(place := block[filled])
                if not is_read:
                    failures += 1
                    continue
                if frame is not place:
                    place[:] = cv2.resize(frame, self.size[::-1], interpolation=cv2.INTER_AREA)
                if failures and lost_at is None:
                    lost_at = last
                time = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                if count and not time > last:
                    time = last + 1 / (self.rate or 1)
                times[filled] = last = time
                count, filled, failures = count + 1, filled + 1, 0
                if filled == room:
                    yield block, self._on_the_beat(times)
                    block, filled = next(buffers), 0
        if filled:
            yield block[:filled], self._on_the_beat(times[:filled])
        if not count:
            raise DamagedRecording("can't be read as a video")
        if lost_at is not None:
            raise DamagedRecording(f"has frames that can't be decoded, the first after {clock(lost_at)}")
        self._require_whole(count, last)

    def frame_at(self, seconds: float) -> np.ndarray:
        """Return the frame at about this time, as RGB in [0, 1]."""
        with self._opened() as capture:
            capture.set(cv2.CAP_PROP_POS_MSEC, 1000 * seconds)
            is_read, frame = capture.read()
        if not is_read:
            # Not every file can be sought in.
            with suppress(DamagedRecording):
                for frames, times in self.blocks():
                    frame = frames[min(int(np.searchsorted(times, seconds)), len(times) - 1)].copy()
                    if times[-1] >= seconds:
                        break
        if frame is None:
            raise InputError(f"{self.path} can't be read at {clock(seconds)}. Replace or remove it.")
        return np.asarray(frame[..., ::-1] / np.float32(255))

    def _on_the_beat(self, times: np.ndarray) -> np.ndarray:
        """Undo the rounding of times, where the rate is steady."""
        exact = np.round(times * self.rate) / self.rate if self.rate else times
        return np.where(abs(exact - times) < _TIME_ROUNDING, exact, times)

    def _require_whole(self, count: int, last: float) -> None:
        # A GIF's frames are counted from what is left of it.
        is_counted = count >= self.frames > 0 and self.path.suffix.lower() != ".gif"
        if integrity.is_cut_short(self.path):
            raise DamagedRecording(f"is cut short after {count:,} frames, at {clock(last)}")
        if not is_counted and integrity.has_errors(self.path, count):
            raise DamagedRecording(f"is damaged, so only {count:,} of its frames can be read")

    @contextmanager
    def _opened(self) -> Iterator[cv2.VideoCapture]:
        capture = cv2.VideoCapture(str(self.path.absolute()), cv2.CAP_FFMPEG)
        try:
            if not capture.isOpened():
                raise DamagedRecording("can't be read as a video")
            yield capture
        finally:
            capture.release()
