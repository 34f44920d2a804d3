"""Any recording as a stream of an input's frames, at the input's rate."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from neurofuzz.errors import InputError, option
from neurofuzz.files import pictures
from neurofuzz.files.recordings import DamagedRecording, StoredArray, arrays, signals, video
from neurofuzz.space.array_axes import ArrayAxes, choose_array, in_layout
from neurofuzz.space.inputs import Input

_BLOCK_ELEMENTS = 2**19
_ON_TIME = 1e-6  # of a frame
# Half the length of scipy's resampling filter, in samples of the slower rate, and a margin.
_FILTER_REACH, _FINEST_RATIO = 12, 2000


class Frames(NamedTuple):
    """Consecutive frames, or samples of sound."""

    values: np.ndarray  # (n, frame size) float32, in the order of the input's layout
    seconds: np.ndarray  # (n,); NaN without a rate


@dataclass(frozen=True)
class Recording:
    """One unbroken stream. `blocks` raises DamagedRecording after its last frame if some could not be read."""

    name: str  # within its file, which may hold several
    blocks: Iterator[Frames]
    rate: float | None
    length: int  # about how many frames its file has
    is_unit: bool = True  # its values run from 0 to 1, and are not yet in the input's range
    note: str = ""


@dataclass(frozen=True)
class ReadingHints:
    """What the user says of recordings, where their files don't."""

    key: str = ""  # the name of one array
    rate: float | None = None
    channels: Sequence[str] = ()  # of an EDF file


def suffixes_for(into: Input) -> tuple[str, ...]:
    """The kinds of file that can fill this input."""
    if into.is_picture:
        return (*pictures.SUFFIXES, *video.SUFFIXES, *arrays.SUFFIXES)
    return (*(signals.SOUND_SUFFIXES if into.is_sound else ()), *signals.EDF_SUFFIXES, *arrays.SUFFIXES)


def recordings_in(files: Sequence[Path], into: Input, hints: ReadingHints) -> Iterator[Recording]:
    """Yield the recordings of one file, or the one that a series of pictures makes. Read each before the next."""
    path, suffix = files[0], files[0].suffix.lower()
    if suffix in pictures.SUFFIXES or (into.is_picture and suffix not in (*video.SUFFIXES, *arrays.SUFFIXES)):
        rate = hints.rate or into.rate
        yield at_rate(Recording("", _timed(_pages(files, into), rate), rate, len(files)), into)
    elif suffix in video.SUFFIXES:
        file = video.Video(path)
        blocks = (
            Frames(in_layout(into.camera.capture_video(frames, into.frame_shape, into.bgr), into), times)
            for frames, times in file.blocks()
        )
        yield at_rate(Recording("", blocks, file.rate or None, file.frames), into)
    elif suffix in signals.SOUND_SUFFIXES:
        require_rate(into)
        with signals.open_sound(path) as sound:
            samples = _timed((mixed(each, into) for each in _stretches(sound, 0)), sound.rate)
            heard = at_rate(Recording("", samples, sound.rate, sound.shape[0]), into)
            yield replace(heard, blocks=(Frames((each.clip(-1, 1) + 1) / 2, at) for each, at in heard.blocks))
    elif suffix in signals.EDF_SUFFIXES:
        with signals.open_edf(path, hints.channels, into.size // into.frames) as array:
            yield from _of_array(array, ArrayAxes(0), into, hints)
    else:
        with arrays.open_arrays(path) as held:
            yield from _of_array(*choose_array(held, into, hints.key, path), into, hints)


def require_rate(into: Input) -> float:
    if into.rate is None:
        raise InputError(f'it is a recording. Give inputs.{into.name} its sample rate, as in rate = "16 kHz".')
    return into.rate


def mixed(samples: np.ndarray, into: Input) -> np.ndarray:
    """Sound with the input's channels. If the file has another number of them, each gets their mean."""
    channels = into.frame_shape[2]
    return samples if samples.shape[1] == channels else samples.mean(1, keepdims=True).repeat(channels, 1)


def _held_at(blocks: Iterable[Frames], own_rate: float, rate: float) -> Iterator[Frames]:
    """Resample frames as a camera would: at each tick of `rate`, it takes the latest frame."""
    tick, latest = 0, None
    ended = itertools.chain(blocks, [None])
    for block in ended:
        if latest is not None:
            until = block.seconds[0] if block else latest.seconds[-1] + 1 / own_rate
            ticks = np.arange(tick, max(tick, math.ceil(until * rate - _ON_TIME), 1))
            shown = (np.searchsorted(latest.seconds, (ticks + _ON_TIME) / rate, "right") - 1).clip(0)
            step = max(1, _BLOCK_ELEMENTS // latest.values.shape[1])
            for at in range(0, len(ticks), step):
                yield Frames(latest.values[shown[at : at + step]], ticks[at : at + step] / rate)
            tick += len(ticks)
        latest = block


def at_rate(recording: Recording, into: Input) -> Recording:
    """Resample a recording to the input's rate, if both have one."""
    own, rate = recording.rate, into.rate
    if not own or not rate or (math.isclose(own, rate) and not into.is_picture):
        return recording
    failures: list[DamagedRecording] = []

    def readable() -> Iterator[Frames]:
        # The resampler holds some frames back, and must give those up before the damage is reported.
        try:
            yield from recording.blocks
        except DamagedRecording as error:
            failures.append(error)

    def blocks() -> Iterator[Frames]:
        yield from _timed(_filtered(readable(), own, rate), rate) if into.is_sound else _held_at(readable(), own, rate)
        if failures:
            raise failures[0]

    note = recording.note
    if rate < own * (1 - 1e-3) and not into.is_sound:
        note += f" Of a recording's {own:.4g} frames a second, only the {rate:g} of inputs.{into.name}.rate were run."
    return replace(
        recording, blocks=blocks(), rate=rate, length=round(recording.length * rate / own), note=note.strip()
    )


def _filtered(blocks: Iterable[Frames], own_rate: float, rate: float) -> Iterator[np.ndarray]:
    """Polyphase resampling. Each block is filtered with its neighbours' ends, so no seam shows."""
    from scipy.signal import resample_poly

    up, down = Fraction(rate / own_rate).limit_denominator(_FINEST_RATIO).as_integer_ratio()
    if not up:
        raise InputError(f"its rate, {own_rate:g} Hz, is too far above the input's. Resample it first.")
    margin = math.ceil(_FILTER_REACH * max(1, down / up) / down) * down
    held, done = None, 0  # the samples still needed, of which the first `done` have been given out
    for block in itertools.chain(blocks, [None]):
        if block:
            held = block.values if held is None else np.concatenate([held, block.values])
        if held is not None and (ready := (len(held) - margin) // down * down if block else len(held)) > done:
            yield resample_poly(held, up, down, padtype="edge")[done * up // down : math.ceil(ready * up / down)]
            held, done = held[max(0, ready - margin) :], min(ready, margin)


def _timed(blocks: Iterable[np.ndarray], rate: float | None) -> Iterator[Frames]:
    done = 0
    for values in blocks:
        yield Frames(np.asarray(values, np.float32), np.arange(done, done + len(values)) / (rate or np.nan))
        done += len(values)


def _pages(files: Sequence[Path], into: Input) -> Iterator[np.ndarray]:
    failure = None
    for file in files:
        try:
            for page in pictures.read_pages(file):
                yield in_layout(into.camera.capture(page, into.frame_shape, into.bgr)[None], into)
        except InputError as error:
            failure = failure or DamagedRecording(f"was not read whole: {str(error).rstrip('.')}")
    if failure:
        raise failure


def _stretches(array: StoredArray, axis: int) -> Iterator[np.ndarray]:
    """Read the array along an axis, which each stretch has first."""
    length = array.shape[axis]
    step = max(1, _BLOCK_ELEMENTS * length // max(1, math.prod(array.shape)))
    for start in range(0, length, step):
        stop = min(start + step, length)
        if len(stretch := np.moveaxis(array.read(axis, start, stop), axis, 0)):
            yield stretch
        if len(stretch) < stop - start:
            raise DamagedRecording(f"ends after {start + len(stretch):,} samples, which is before it should")
    if array.damage or not length:
        raise DamagedRecording(array.damage or "is empty")


def _of_array(array: StoredArray, axes: ArrayAxes, into: Input, hints: ReadingHints) -> Iterator[Recording]:
    rate = hints.rate or array.rate or into.rate
    full_scale = _full_scale(array, axes, into)
    note = array.note
    if into.rate and not (hints.rate or array.rate):
        note = (
            f"An array has no rate, so it was given the input's, {into.rate:g} Hz. For another, use {option('rate')}."
        )

    def frames_of(stretch: np.ndarray) -> np.ndarray:
        values = np.asarray(stretch, np.float32) / np.float32(full_scale) if full_scale else stretch
        return axes.frames(values, into, is_unit=bool(full_scale))

    def recording(name: str, stretches: Iterable[np.ndarray], length: int) -> Recording:
        blocks = _timed(map(frames_of, stretches), rate)
        return at_rate(Recording(name, blocks, rate, length, bool(full_scale), note), into)

    if axes.time is None:
        yield recording("", [array.read(0, 0, array.shape[0])[None]], 1)
    elif axes.has_clips:
        for number, clip in enumerate(itertools.chain.from_iterable(_stretches(array, axes.time))):
            yield recording(f"#{number}", [clip], array.shape[0] * into.frames)
    else:
        yield recording("", _stretches(array, axes.time), array.shape[axes.time])


def _full_scale(array: StoredArray, axes: ArrayAxes, into: Input) -> int:
    """As for seeds, 8- and 16-bit pictures that exceed the input's range are scaled like picture files. Else 0."""
    if not into.is_picture or array.dtype.name not in ("uint8", "uint16"):
        return 0
    top = int(np.iinfo(array.dtype).max)
    stretches = _stretches(replace(array, damage=""), axes.time or 0)
    return top if top > into.high.max() and any(each.max() > into.high.max() for each in stretches) else 0
