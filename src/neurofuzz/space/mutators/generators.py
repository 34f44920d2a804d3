"""Generates inputs without seeds. Each pattern function draws one (height, width) plane in [0, 1]."""

import string

import cv2
import numpy as np

from neurofuzz.space.batch import Batch
from neurofuzz.space.inputs import Input
from neurofuzz.space.space import Space

Rng = np.random.Generator


def generate(space: Space, count: int, rng: Rng) -> Batch:
    batch = space.uniform(count, rng)
    for each in space.searched:
        rows = batch.x[:, space.columns[each.name]]
        if each.is_picture:
            frames = np.stack([_picture(*each.frame_shape, rng) for _ in range(count)])
            rows[:] = each.from_pictures(frames[:, None].repeat(each.frames, 1))
        elif each.is_sound:
            planes = [noise(each.frames, each.frame_shape[2], rng) for _ in range(count)]
            rows[:] = each.from_pictures(np.stack(planes))
        elif not each.only_seeds:
            chosen = rng.random(rows.shape) < rng.random((count, 1))
            rows[:] = np.where(chosen, boundary_values(each, count, rng), rows)
    return batch


def boundary_values(each: Input, count: int, rng: Rng) -> np.ndarray:
    """(count, size): the ends and their neighbours, the middle, zero, one and the smallest floats."""
    ends = [each.low, each.high] * 3 + [np.nextafter(each.low, each.high), np.nextafter(each.high, each.low)]
    special = [np.clip(np.float32(value), each.low, each.high) for value in (0, 1, -1, 1e-38, -1e-38)]
    options = np.stack([*ends, each.low + each.span / 2, *special])
    return np.asarray(options[rng.integers(len(options), size=(count, each.size)), np.arange(each.size)])


def shapes(height: int, width: int, rng: Rng) -> np.ndarray:
    plane = np.full((height, width), _level(rng), np.float32)
    for _ in range(rng.integers(1, 6)):
        corners = rng.integers((width, height), size=(3, 2)).astype(np.int32)
        first, second, _ = (tuple(corner) for corner in corners.tolist())
        size, level = int(rng.integers(1, max(height, width) // 3 + 2)), _level(rng)
        match rng.integers(4):
            case 0:
                cv2.rectangle(plane, first, second, level, cv2.FILLED)
            case 1:
                cv2.circle(plane, first, size, level, int(rng.choice([cv2.FILLED, 1, 3])))
            case 2:
                cv2.line(plane, first, second, level, 1 + size // 4)
            case _:
                cv2.fillPoly(plane, [corners], level)
    return plane


def text(height: int, width: int, rng: Rng) -> np.ndarray:
    ink = np.zeros((height, width), np.uint8)
    word = "".join(rng.choice(list(string.ascii_letters + string.digits), rng.integers(1, 6)))
    scale = height / 24 * rng.uniform(0.3, 1)
    corner = int(rng.integers(width // 3 + 1)), int(height * rng.uniform(0.5, 0.95))
    cv2.putText(ink, word, corner, int(rng.integers(5)), scale, 255, 1 + int(scale * rng.uniform(0, 3)))
    return np.asarray(abs(ink / np.float32(255) - rng.integers(2)), np.float32)


def grating(height: int, width: int, rng: Rng) -> np.ndarray:
    down, across = np.ogrid[:height, :width]
    angle, period = rng.uniform(0, np.pi), 2 * max(height, width) ** rng.random()
    wave = np.sin((down * np.sin(angle) + across * np.cos(angle)) * 2 * np.pi / period + rng.uniform(0, 2 * np.pi))
    return np.asarray(0.5 + wave * 10 ** rng.uniform(-0.7, 0.7), np.float32).clip(0, 1)


def noise(height: int, width: int, rng: Rng) -> np.ndarray:
    """Blue, white, pink or brown noise, at a random contrast."""
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)) + 1 / max(height, width)
    spectrum = np.fft.rfft2(rng.standard_normal((height, width), np.float32)) / frequency ** rng.integers(-1, 3)
    plane = np.fft.irfft2(spectrum, (height, width))
    return np.asarray(0.5 + plane / (plane.std() + 1e-9) * 10 ** rng.uniform(-1, 0.5), np.float32).clip(0, 1)


def speckle(height: int, width: int, rng: Rng) -> np.ndarray:
    """Black and white pixels at random, in a random proportion."""
    return (rng.random((height, width)) < rng.beta(0.5, 0.5)).astype(np.float32)


MAKERS = (shapes, text, grating, noise, speckle)


def _level(rng: Rng) -> float:
    return float(np.clip(rng.uniform(-0.7, 1.7), 0, 1))


def _picture(height: int, width: int, channels: int, rng: Rng) -> np.ndarray:
    plane = MAKERS[rng.integers(len(MAKERS))](height, width, rng)[..., None]
    if channels == 1 or rng.random() < 0.3:
        return plane.repeat(channels, 2)
    dark, light = rng.uniform(-0.5, 1.5, (2, channels)).clip(0, 1).astype(np.float32)
    return np.asarray(dark + plane * (light - dark))
