"""What a scene and a camera do to a picture. Each transformation has a strength from -1 to 1.

Pictures are (n, height, width, channels) in [0, 1]. A strength of 0 changes nothing.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import cv2
import numpy as np

from neurofuzz.arrays import HOST, Array, beside, cast, device_of, normal, on_host
from neurofuzz.space.mutators.sparse import Sparse

STRENGTHS = ("right", "down", "scale", "shear", "rotate", "contrast", "brightness", "blur", "noise")
TRANSFORMATIONS = {
    "translate": ("right", "down"),
    **{name: (name,) for name in STRENGTHS[2:]},
}
_SHIFT, _SHRINK, _GROW, _SHEAR, _DEGREES = 0.1, 0.3, 0.2, 0.6, 50
_CONTRAST, _BRIGHTNESS, _WIDEST_BLUR, _NOISE = 0.5, 0.1, 5, 0.05
_STORED_NOISE = 2**20


def transform(pictures: Array, strengths: np.ndarray, rng: np.random.Generator, frames: int = 1) -> Array:
    """Returns transformed copies. `strengths` is (n, len(STRENGTHS)); blur and noise ignore its sign.

    All the frames of a video are transformed alike.
    """
    result = cast(pictures, np.float32)
    Transformations(strengths, result.shape[1:], frames, device_of(result), rng).apply(result, slice(0, len(result)))
    return result


class Transformations:
    """A natural transformation for each picture of a batch. Its noise is drawn up front, so it can run in parts."""

    def __init__(
        self, strengths: np.ndarray, shape: Sequence[int], frames: int, device: Any, rng: np.random.Generator
    ) -> None:
        self._frames, self._shape = frames, (shape[0] // frames, *shape[1:])
        strengths = np.repeat(strengths, frames, 0)
        contrast, brightness, blur, noise = strengths[:, 5:].T.astype(np.float32)
        moved, blurred = np.flatnonzero(strengths[:, :5].any(1)), np.flatnonzero(blur)
        lit, noisy = np.flatnonzero((contrast != 0) | (brightness != 0)), np.flatnonzero(noise)
        grain = _grain(len(noisy), math.prod(self._shape), device, rng)
        grain *= beside(_NOISE * noise[noisy, None], grain)
        self._moves = Sparse(moved, _affine(strengths[moved, :5], *self._shape[:2]))
        self._blurs = Sparse(blurred, 1 + np.ceil(abs(blur[blurred]) * (_WIDEST_BLUR - 1)).astype(int))
        self._lights = Sparse(lit, 1 + _CONTRAST * contrast[lit, None], _BRIGHTNESS * brightness[lit, None])
        self._grains = Sparse(noisy, grain)

    def apply(self, pictures: Array, rows: slice) -> None:
        """Transforms `pictures` in place. They are the rows `rows` of the batch, and must be contiguous."""
        rows = slice(rows.start * self._frames, rows.stop * self._frames)
        frames = pictures.reshape(rows.stop - rows.start, *self._shape)
        _warp_and_blur(frames, *self._moves[rows], *self._blurs[rows])
        flat = frames.reshape(len(frames), math.prod(self._shape))
        lit, gain, lift = self._lights[rows]
        flat[lit] = flat[lit] * beside(gain, flat) + beside(lift, flat)
        noisy, grain = self._grains[rows]
        flat[noisy] += grain


def _warp_and_blur(
    pictures: Array, moved: np.ndarray, matrices: np.ndarray, blurred: np.ndarray, sizes: np.ndarray
) -> None:
    if on_host(pictures):
        # One OpenCV call a picture is several times faster than any batched warp on a CPU.
        extent, shape = pictures.shape[2:0:-1], pictures.shape[1:]
        for row, matrix in zip(moved.tolist(), matrices, strict=True):
            pictures[row] = cv2.warpAffine(pictures[row], matrix, extent).reshape(shape)
        for row, size in zip(blurred.tolist(), sizes.tolist(), strict=True):
            pictures[row] = cv2.blur(pictures[row], (size, size)).reshape(shape)
        return
    from neurofuzz.space.mutators import batched

    if len(moved):
        pictures[moved] = batched.warp(pictures[moved], matrices)
    for size in np.unique(sizes).tolist():
        pictures[blurred[sizes == size]] = batched.blur(pictures[blurred[sizes == size]], size)


def _grain(count: int, size: int, device: Any, rng: np.random.Generator) -> Array:
    """Gaussian noise. On a CPU, drawing it costs more than many models, so two stretches of a store are added."""
    if device != HOST or size > _STORED_NOISE // 4:
        return normal(rng, (count, size), device)
    stretches = np.lib.stride_tricks.sliding_window_view(_noise_store(), size)
    first, second = rng.integers(len(stretches), size=(2, count))
    return stretches[first] - stretches[second]


@cache
def _noise_store() -> np.ndarray:
    return np.random.default_rng(0).standard_normal(_STORED_NOISE, np.float32) * np.float32(0.5**0.5)


def _affine(strengths: np.ndarray, height: int, width: int) -> np.ndarray:
    """(n, 2, 3): shear, then scale and rotate about the centre, then shift."""
    right, down, scale, shear, rotate = strengths.T.astype(np.float64)
    zoom, angle = 1 + scale * np.where(scale < 0, _SHRINK, _GROW), np.radians(rotate * _DEGREES)
    cos, sin, lean = zoom * np.cos(angle), zoom * np.sin(angle), shear * _SHEAR
    linear = np.stack([cos, cos * lean + sin, -sin, cos - sin * lean], 1).reshape(-1, 2, 2)
    centre = np.array([width - 1, height - 1]) / 2
    offset = centre - linear @ centre + np.stack([right * width, down * height], 1) * _SHIFT
    return np.concatenate([linear, offset[..., None]], 2)
