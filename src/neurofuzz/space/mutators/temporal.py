"""Mutations over time, for video and sound. A clip is (frames, height, width, channels) in [0, 1]."""

from collections.abc import Callable

import numpy as np

from neurofuzz.space.inputs import Input

Rng = np.random.Generator


def test_signals(each: Input) -> np.ndarray:
    """Rows of whole-field flicker, cuts and flashes. For sound these are square waves, steps and clicks."""
    time = np.arange(each.frames)
    half_periods = np.unique(np.geomspace(1, max(1, each.frames // 2), 8).astype(int))
    waves = [(time // half % 2).astype(float) for half in half_periods]
    waves += [1 - wave for wave in waves] + [time / time[-1], time == each.frames // 2, time != each.frames // 2]
    if each.is_sound:
        waves += [0.5 + 0.5 * np.sin(np.pi * time / half) for half in np.geomspace(1.2, 200, 12)]
        waves += [0.5 + 0.5 * np.sin(np.pi * time**2 / (2 * each.frames))]
    shape = (len(waves), each.frames, *each.frame_shape)
    return np.asarray(each.from_pictures(np.broadcast_to(np.array(waves, np.float32)[..., None, None, None], shape)))


def move(rows: np.ndarray, donors: np.ndarray, each: Input, rng: Rng) -> np.ndarray:
    """Applies one random mutation to a stretch of time in each row. A cut takes its new scene from `donors`."""
    clips, others = (each.as_frames(each.to_unit(array)).copy() for array in (rows, donors))
    moves = [_flicker, _cut, _freeze, _repeat, *((_tone, _gain) if each.is_sound else (_motion, _blink))]
    for clip, other in zip(clips, others, strict=True):
        length = max(2, round(each.frames ** (rng.random() ** 0.4)))
        start = int(np.clip(rng.integers(-length // 2, each.frames - length // 2), 0, each.frames - length))
        chosen: Callable[[np.ndarray, np.ndarray, Rng], np.ndarray] = moves[rng.integers(len(moves))]
        stretch = slice(start, start + length)
        clip[stretch] = chosen(clip[stretch], other[stretch], rng)
    return np.asarray(each.from_unit(each.from_frames(clips)))


def _time(clip: np.ndarray) -> np.ndarray:
    return np.arange(len(clip))[:, None, None, None]


def _beats(clip: np.ndarray, rng: Rng) -> np.ndarray:
    half_period = max(1, int((len(clip) / 2) ** rng.random()))
    return np.asarray((_time(clip) // half_period + rng.integers(2)) % 2 == 1)


def _flicker(clip: np.ndarray, other: np.ndarray, rng: Rng) -> np.ndarray:
    return np.where(_beats(clip, rng), 1 - clip if rng.random() < 0.5 else other, clip)


def _blink(clip: np.ndarray, other: np.ndarray, rng: Rng) -> np.ndarray:
    return np.where(_beats(clip, rng), rng.integers(2), clip)


def _cut(clip: np.ndarray, other: np.ndarray, rng: Rng) -> np.ndarray:
    return other


def _freeze(clip: np.ndarray, other: np.ndarray, rng: Rng) -> np.ndarray:
    return np.asarray(clip[rng.integers(len(clip))])


def _repeat(clip: np.ndarray, other: np.ndarray, rng: Rng) -> np.ndarray:
    period = max(1, int(len(clip) ** rng.random()))
    return np.asarray(clip[rng.integers(len(clip) - period + 1) + np.arange(len(clip)) % period])


def _motion(clip: np.ndarray, other: np.ndarray, rng: Rng) -> np.ndarray:
    """The clip, or one still scene, pans at a steady speed: often by whole pixels, and along one axis."""
    frames, height, width, _ = clip.shape
    speed = rng.normal(size=2) * 0.1 * np.array([height, width])
    if rng.random() < 0.5:
        clip = np.broadcast_to(other[0], clip.shape)
        speed = np.rint(speed) * (rng.random(2) < 0.7)
    down, across = np.rint(np.arange(frames)[:, None] * speed).astype(int).T
    rows, columns = (np.arange(height) - down[:, None]) % height, (np.arange(width) - across[:, None]) % width
    return np.asarray(clip[np.arange(frames)[:, None, None], rows[:, :, None], columns[:, None]])


def _tone(clip: np.ndarray, other: np.ndarray, rng: Rng) -> np.ndarray:
    wave = np.sin(np.pi * 10 ** rng.uniform(-2.5, 0) * _time(clip) + rng.uniform(0, 2 * np.pi))
    return np.asarray(0.5 + (clip - 0.5) * rng.integers(2) + wave * 10 ** rng.uniform(-1, 0.5))


def _gain(clip: np.ndarray, other: np.ndarray, rng: Rng) -> np.ndarray:
    return np.asarray(0.5 + (clip - 0.5) * 10 ** rng.uniform(-1.5, 1.5))
