"""Reads a scan's recordings in order, a little ahead of the model."""

import itertools
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace

import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.files.recordings import DamagedRecording, read_ahead
from neurofuzz.scan.sources import Playlist, Source
from neurofuzz.scan.timing import ClipTiming
from neurofuzz.space.clips import Clips, clips_of
from neurofuzz.space.inputs import Input
from neurofuzz.space.recordings import Recording

_PARTS_AHEAD = 4
_FAINT_SHARE = 0.005  # just over what values from 0 to 1 use of a range from 0 to 255


@dataclass(frozen=True)
class Part:
    """Some clips of a recording or, with none, its end."""

    name: str
    clips: Clips | None = None  # in the input's range
    rate: float | None = None
    note: str = ""
    doubt: str = ""
    position: tuple[int, int] = (0, 0)  # of what follows it: a source's number, and how many of its parts are done


def play(playlist: Playlist, into: Input, timing: ClipTiming, most: int, first: int) -> Generator[Part, None, None]:
    """Yield the parts of each source from number `first` on, of up to `most` clips. Close it when done."""
    faint = _FAINT_SHARE * float(max(abs(into.low).max(), abs(into.high).max()))

    def parts() -> Generator[Part, None, None]:
        for number, source in itertools.islice(enumerate(playlist.sources), first, None):
            for done, part in enumerate(of_source(source), 1):
                yield replace(part, position=(number, done))
            yield Part(source.name, position=(number + 1, 0))

    def of_source(source: Source) -> Iterator[Part]:
        peak = 0.0  # of values that are taken as they are
        try:
            for recording in source.recordings(into, playlist.rate, playlist.channels):
                name = f"{source.name} {recording.name}".strip()
                cut = clips_of(recording.blocks, into, timing.hop, most, timing.align)
                for part in _parts_of(recording, name, into, cut):
                    if part.clips and not recording.is_unit and peak < faint:
                        peak = max(peak, float(np.fmax.reduce(abs(part.clips.rows), None, initial=0)))
                    yield part
                yield Part(name)
            if 0 < peak < faint:
                doubt = f"{source.name} reaches only {peak:.3g}, a tiny part of the range of '{into.name}'."
                yield Part(source.name, doubt=f"{doubt} It may be in another unit. Scale it, or narrow the range.")
        except (InputError, OSError) as error:
            problem = error if isinstance(error, DamagedRecording) else f"can't be read ({str(error).rstrip('.')})"
            yield Part(source.name, doubt=f"{source.name} {problem}. Repair it, or leave it out.")

    return read_ahead(parts(), _PARTS_AHEAD)


def _parts_of(recording: Recording, name: str, into: Input, cut: Iterator[Clips]) -> Iterator[Part]:
    slack = 1e-6 * np.maximum(abs(into.low), abs(into.high))
    low, high, doubt = into.low - slack, into.high + slack, ""
    for clips in cut:
        rows = clips.rows
        if recording.is_unit:
            clips = clips._replace(rows=into.from_unit(rows))
        elif not doubt and not ((rows >= low) & (rows <= high) | (into.non_finite and ~np.isfinite(rows))).all():
            doubt = (
                f"{name} has values that are not numbers, or lie outside the range of '{into.name}'. They were "
                "moved into it, so the model did not see what was recorded. Widen the range, or clip them first."
            )
        yield Part(name, clips, recording.rate, recording.note, doubt)
