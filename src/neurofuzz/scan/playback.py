"""Reads a scan's recordings in order, a little ahead of the model."""

import itertools
import queue
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.files.recordings import DamagedRecording
from neurofuzz.scan.sources import Playlist, Source
from neurofuzz.scan.timing import ClipTiming
from neurofuzz.space.clips import Clips, clips_of
from neurofuzz.space.inputs import Input
from neurofuzz.space.recordings import Recording

_PARTS_AHEAD = 4


@dataclass(frozen=True)
class Part:
    """Some clips of a recording or, with none, its end."""

    name: str
    clips: Clips | None = None  # in the input's range
    rate: float | None = None
    note: str = ""
    doubt: str = ""
    position: tuple[int, int] = (0, 0)  # of what follows it: a source's number, and how many of its parts are done


class Playback:
    """The parts of every recording from one source on. A thread decodes them, so that the model need not wait."""

    def __init__(self, playlist: Playlist, into: Input, timing: ClipTiming, most: int, first_source: int) -> None:
        self._playlist, self._into, self._timing, self._most = playlist, into, timing, most
        self._ready: queue.Queue[Part | BaseException] = queue.Queue(_PARTS_AHEAD)
        self._is_closed = threading.Event()
        self._thread = threading.Thread(target=self._read, args=(first_source,), name="neurofuzz-reader", daemon=True)
        self._thread.start()

    def take(self) -> Part:
        """Wait for the next part. There is one as long as the last one's position names a source."""
        if isinstance(part := self._ready.get(), BaseException):
            raise part
        return part

    def close(self) -> None:
        self._is_closed.set()
        with suppress(queue.Empty):
            while True:
                self._ready.get_nowait()
        self._thread.join()

    def _read(self, first_source: int) -> None:
        try:
            for number, source in itertools.islice(enumerate(self._playlist.sources), first_source, None):
                with closing(self._parts(source)) as parts:
                    for done, part in enumerate(parts, 1):
                        if self._is_closed.is_set():
                            return
                        self._ready.put(replace(part, position=(number, done)))
                self._ready.put(Part(source.name, position=(number + 1, 0)))
        except BaseException as error:
            self._ready.put(error)

    def _parts(self, source: Source) -> Generator[Part, Any, None]:
        try:
            for recording in source.recordings(self._into, self._playlist.rate, self._playlist.channels):
                name = f"{source.name} {recording.name}".strip()
                yield from self._parts_of(recording, name)
                yield Part(name)
        except (InputError, OSError) as error:
            problem = error if isinstance(error, DamagedRecording) else f"can't be read ({str(error).rstrip('.')})"
            yield Part(source.name, doubt=f"{source.name} {problem}. Repair it, or leave it out.")

    def _parts_of(self, recording: Recording, name: str) -> Iterator[Part]:
        into, timing = self._into, self._timing
        slack = 1e-6 * np.maximum(abs(into.low), abs(into.high))
        low, high, doubt = into.low - slack, into.high + slack, ""
        for clips in clips_of(recording.blocks, into, timing.hop, self._most, timing.align):
            rows = clips.rows
            if recording.is_unit:
                clips = clips._replace(rows=into.from_unit(rows))
            elif not doubt and not ((rows >= low) & (rows <= high) | (into.non_finite and ~np.isfinite(rows))).all():
                doubt = (
                    f"{name} has values that are not numbers, or lie outside the range of '{into.name}'. They were "
                    "moved into it, so the model did not see what was recorded. Widen the range, or clip them first."
                )
            yield Part(name, clips, recording.rate, recording.note, doubt)
