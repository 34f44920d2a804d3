"""Sound files and EDF files, each as an array of (samples, channels)."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from neurofuzz.errors import InputError, brief, option, suggest
from neurofuzz.files.recordings import DamagedRecording, StoredArray

SOUND_SUFFIXES, EDF_SUFFIXES = (".wav", ".flac", ".ogg", ".mp3"), (".edf",)
# libsndfile reads what there is of a file that was cut short, and mentions that only in its log.
_SHORT_CHUNK = re.compile(r"^\s*(?:data|SSND)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
_NO_LAST_PAGE = re.compile(r"end-of-stream|ended unexpectedly|junk after", re.IGNORECASE)
_UNKNOWN_SIZES = (0x7FFFFFFF, 0xFFFFFFFF)  # which a program writes when it can't go back to the header


@contextmanager
def open_sound(path: Path) -> Iterator[StoredArray]:
    """Open a sound file. Full scale is from -1 to 1."""
    import soundfile

    def read(_: int, start: int, stop: int) -> np.ndarray:
        try:
            if file.tell() != start:
                file.seek(start)
            return np.asarray(file.read(stop - start, dtype="float32", always_2d=True))
        except soundfile.SoundFileError as error:
            raise DamagedRecording(f"can't be read past sample {start:,} ({brief(error)})") from error

    try:
        file = soundfile.SoundFile(path)
    except soundfile.SoundFileError as error:
        raise DamagedRecording(f"can't be read as sound ({brief(error)})") from error
    with file:
        sizes = [(int(stated), int(found)) for stated, found in _SHORT_CHUNK.findall(file.extra_info)]
        is_short = any(found < stated and stated not in _UNKNOWN_SIZES for stated, found in sizes)
        damage = "is cut short" if is_short or _NO_LAST_PAGE.search(file.extra_info) else ""
        yield StoredArray("", (file.frames, file.channels), np.dtype(np.float32), read, file.samplerate, damage)


@contextmanager
def open_edf(path: Path, labels: Sequence[str], channels: int) -> Iterator[StoredArray]:
    """Open `channels` signals of an EDF file: those with these labels, or else all. Values are in its own units."""
    import edfio

    def opened() -> tuple[edfio.Edf, list[str]]:
        with warnings.catch_warnings(record=True, action="always") as issued:
            try:
                return edfio.read_edf(path, header_encoding="latin-1"), [str(each.message) for each in issued]
            # The parser raises all kinds of error on a damaged header.
            except Exception as error:
                raise DamagedRecording(f"can't be read as EDF ({brief(error)})") from error

    def read(_: int, start: int, stop: int) -> np.ndarray:
        # Opened afresh, since the pages of a mapped file count as memory until it is closed.
        signals = opened()[0].signals
        return np.stack([signals[index].get_data_slice(start / rate, stop / rate) for index in chosen], 1)

    edf, problems = opened()
    if unknown := [label for label in labels if label not in edf.labels]:
        raise InputError(f"it has no channel '{unknown[0]}'. {suggest(unknown[0], edf.labels)}")
    chosen = [edf.labels.index(label) for label in labels] or list(range(edf.num_signals))
    signals = [edf.signals[index] for index in chosen]
    if len(signals) != channels or len({each.sampling_frequency for each in signals}) != 1:
        held = ", ".join(f"{each.label} ({each.sampling_frequency:g} Hz)" for each in signals[:20])
        raise InputError(
            f"the input takes {channels} channels of one rate, and these are {len(signals)}: {held}. "
            f"Name them in the model's order with {option('channels')}."
        )
    rate, units = signals[0].sampling_frequency, ", ".join(sorted({each.physical_dimension for each in signals}))
    note = f"EDF values were given to the model in the file's own unit ({units or 'none stated'})."
    note += " An EDF+D file may have gaps, which were closed up." * edf.reserved.startswith("EDF+D")
    damage = f"is cut short ({problems[0].rstrip('.')})" if problems else ""
    length = edf.num_data_records * signals[0].samples_per_data_record
    yield StoredArray("", (length, channels), np.dtype(np.float64), read, rate, damage, note)
