"""Seeds from a long recording: clips from all of it, evenly spaced."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from neurofuzz.errors import InputError, ReadingDoubt, ReadingNote
from neurofuzz.files import pictures
from neurofuzz.files.recordings import DamagedRecording, arrays, clock, signals, video
from neurofuzz.space import recordings
from neurofuzz.space.array_axes import in_layout
from neurofuzz.space.camera import Camera
from neurofuzz.space.clips import clips_of
from neurofuzz.space.inputs import Input
from neurofuzz.space.recordings import Frames, ReadingHints, Recording
from neurofuzz.space.scenes import has_room

Photograph = Callable[[], np.ndarray]


class Seed(NamedTuple):
    """One seed, with its place in its file and, if it was scaled down, a way to read the picture that it shows."""

    row: np.ndarray
    label: str
    photograph: Photograph | None = None


def read_clips(path: Path, key: str, into: Input, most: int | None) -> list[Seed]:
    """Return up to `most` clips, or all. One is the first; more include the last. A note says what was left out."""
    is_sound, damage = into.is_sound and path.suffix.lower() not in (*arrays.SUFFIXES, *signals.EDF_SUFFIXES), ""
    clips = _sound_clips(path, into) if is_sound else _frame_clips(path, key, into)
    kept, last, count, stride = list[Seed](), None, 0, 1
    try:
        for count, last in enumerate(itertools.islice(clips, 2 if most == 1 else None), 1):
            kept += [last] * ((count - 1) % stride == 0)
            if most and len(kept) > most:
                kept, stride = kept[::2], 2 * stride
    except DamagedRecording as error:
        damage = str(error)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if last is None:
        raise InputError(f"{path} {damage or 'is empty'}. Replace or remove it.")
    if most != 1 and kept[-1] is not last:
        kept = [*kept[: (most or count) - 1], last]
    if damage:
        kind = ReadingDoubt if into.is_tied_to_seeds else ReadingNote
        warnings.warn(kind(f"{path.name} {damage}, so it gave seeds only from the rest."), stacklevel=1)
    if len(kept) < count:
        taken = "only the beginning" if most == 1 else "evenly spaced samples"
        note = f"The seeds of '{into.name}' hold {taken} of longer recordings. To run every frame, use neurofuzz scan."
        warnings.warn(ReadingNote(note), stacklevel=1)
    return kept if count > 1 else [kept[0]._replace(label="")]


def _frame_clips(path: Path, key: str, into: Input) -> Iterator[Seed]:
    suffix, file = path.suffix.lower(), None
    if suffix in video.SUFFIXES:
        file = video.Video(path)
        blocks = (Frames(_shrunk(frames, into), times) for frames, times in file.blocks())
        streams: Iterable[Recording] = [recordings.at_rate(Recording("", blocks, file.rate or None, 0), into)]
    else:
        streams = recordings.recordings_in([path], into, ReadingHints(key))
    for each in streams:
        for rows, starts, seconds, _ in clips_of(each.blocks, into, into.frames, 1):
            time = float(seconds[0, 0])
            place = (
                f"from frame {starts[0]}" if math.isnan(time) or suffix in pictures.SUFFIXES else f"at {clock(time)}"
            )
            photograph = partial(file.frame_at, time) if file and has_room(file.size, into) else None
            if suffix in pictures.SUFFIXES and not starts[0] and has_room(pictures.read_page(path, 0).shape, into):
                photograph = partial(pictures.read_page, path, 0)
            row = into.from_unit(rows[0]) if each.is_unit else rows[0]
            yield Seed(row.copy(), f"{each.name} {place}".strip(), photograph)


def _shrunk(frames: np.ndarray, into: Input) -> np.ndarray:
    """Stored runs hold a hash of their seeds, so the default camera must round these exactly as it always has."""
    if into.camera != Camera():
        return in_layout(into.camera.capture_video(frames, into.frame_shape, into.bgr), into)
    small = (cv2.resize(frame, into.frame_shape[1::-1], interpolation=cv2.INTER_AREA) for frame in frames)
    unit = (each[..., ::-1].astype(np.float32) / 255 for each in small)
    return in_layout(np.stack([into.camera.capture(each, into.frame_shape, into.bgr) for each in unit]), into)


def _sound_clips(path: Path, into: Input) -> Iterator[Seed]:
    """Full scale is mapped onto the input's range, and silence follows a sound that is too short."""
    rate = recordings.require_rate(into)
    with signals.open_sound(path) as sound:
        own_rate, total = sound.rate or rate, sound.shape[0]
        length = max(1, round(into.frames * own_rate / rate))
        for start in itertools.chain(range(0, total - length, length), [max(0, total - length)]):
            samples = sound.read(0, start, start + length)
            if start and not len(samples):
                raise DamagedRecording("ends before it should")
            samples = recordings.mixed(np.pad(samples, ((0, length - len(samples)), (0, 0))), into)
            if length != into.frames:
                samples = np.fft.irfft(np.fft.rfft(samples, axis=0), into.frames, axis=0) * (into.frames / length)
            yield Seed(into.from_pictures((samples.clip(-1, 1)[None] + 1) / 2)[0], f"at {clock(start / own_rate)}")
        if sound.damage:
            raise DamagedRecording(sound.damage)
