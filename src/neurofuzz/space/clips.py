"""Cuts a stream of frames into the clips that an input takes."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from neurofuzz.files.recordings import DamagedRecording
from neurofuzz.space.inputs import Input
from neurofuzz.space.recordings import Frames


class Clips(NamedTuple):
    """Some clips of one recording, in order. For a still input, a clip is one frame."""

    rows: np.ndarray  # (n, input size)
    starts: np.ndarray  # (n,): the number of each one's first frame
    seconds: np.ndarray  # (n, frames)
    end: int  # the number of the frame after the last that they hold, leaving out any padding

    def first(self, count: int) -> "Clips":
        return Clips(self.rows[:count], self.starts[:count], self.seconds[:count], self.end)


def clips_of(blocks: Iterable[Frames], into: Input, hop: int, most: int, align: int = 1) -> Iterator[Clips]:
    """Yield a clip every `hop` frames, up to `most` at a time, and then one that reaches the end.

    The last starts at a multiple of `align`, and repeats its last frame if it runs past the end. A DamagedRecording
    is raised only after the clips of all that could be read.
    """
    length, failure = into.frames, None
    held, first, end = None, 0, 0  # the frames still needed, and the numbers that they run between
    start = covered = 0
    try:
        for block in blocks:
            held = Frames(*map(np.concatenate, zip(held, block, strict=True))) if held and first < end else block
            end += len(block.values)
            while start + length <= end:
                starts = np.arange(start, min(end - length + 1, start + most * hop), hop)
                start, covered = int(starts[-1]) + hop, int(starts[-1]) + length
                yield _cut(held, first, starts, into, covered)
            needed = max(first, end - length + (covered == end))
            held, first = Frames(held.values[needed - first :], held.seconds[needed - first :]), needed
    except DamagedRecording as error:
        failure = error
    if held and covered < end:
        start = math.ceil(max(0, end - length) / align) * align
        padded = np.arange(start + length - first).clip(None, end - first - 1)
        yield _cut(Frames(held.values[padded], held.seconds[padded]), first, np.array([start]), into, end)
    if failure:
        raise failure


def _cut(held: Frames, first: int, starts: np.ndarray, into: Input, end: int) -> Clips:
    if into.frames == 1:
        taken = slice(starts[0] - first, starts[-1] - first + 1)
        return Clips(held.values[taken], starts, held.seconds[taken, None], end)
    frames, axis = (starts - first)[:, None] + np.arange(into.frames), (into.layout or "").index("T")
    clips = held.values[frames].reshape(*frames.shape, *into.shape[:axis], *into.shape[axis + 1 :])
    return Clips(np.moveaxis(clips, 1, axis + 1).reshape(len(starts), -1), starts, held.seconds[frames], end)
