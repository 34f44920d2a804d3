"""Video and sound files, brought to an input's rate and length."""

from pathlib import Path

import cv2
import numpy as np

from neurofuzz.errors import InputError, brief
from neurofuzz.files import MEGABYTE, require_file
from neurofuzz.space.inputs import Input

VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".webm", ".gif")
SOUND_SUFFIXES = (".wav", ".flac", ".ogg", ".mp3")
MOST_BYTES = 1024 * MEGABYTE


def read_video(path: Path, into: Input) -> list[np.ndarray]:
    """Its first frames, at the input's rate if it has one, each (height, width, 3) in [0, 1]."""
    require_file(path, MOST_BYTES)
    video = cv2.VideoCapture(str(path.absolute()))
    stride = video.get(cv2.CAP_PROP_FPS) / into.rate if into.rate else 1
    wanted = (np.arange(into.frames) * (stride or 1) + 1e-6).astype(int)
    frames: list[np.ndarray] = []
    for position in range(wanted[-1] + 1):
        is_read, frame = video.read()
        if not is_read:
            break
        if repeats := int((wanted == position).sum()):
            small = cv2.resize(frame, into.frame_shape[1::-1], interpolation=cv2.INTER_AREA)
            frames += [small[..., ::-1].astype(np.float32) / 255] * repeats
    video.release()
    if not frames:
        raise InputError(f"{path} can't be read as a video. Replace or remove it.")
    return frames


def read_sound(path: Path, into: Input) -> np.ndarray:
    """One row: its beginning, with full scale mapped onto the input's range, and silence after its end."""
    import soundfile

    require_file(path, MOST_BYTES)
    if into.rate is None:
        raise InputError(f'{path} is a recording. Give the input its sample rate, as in rate = "16 kHz".')
    try:
        stride = soundfile.info(path).samplerate / into.rate
        length = max(1, round(into.frames * stride))
        samples, _ = soundfile.read(path, length, dtype="float32", always_2d=True, fill_value=0)
    except soundfile.SoundFileError as error:
        raise InputError(f"{path} can't be read as sound ({brief(error)}). Replace or remove it.") from error
    channels = into.frame_shape[2]
    if samples.shape[1] != channels:
        samples = samples.mean(1, keepdims=True).repeat(channels, 1)
    if length != into.frames:
        samples = np.fft.irfft(np.fft.rfft(samples, axis=0), into.frames, axis=0) * (into.frames / length)
    return np.asarray(into.from_pictures((samples.clip(-1, 1)[None] + 1) / 2))
