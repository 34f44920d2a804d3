"""How a picture of any size and colour becomes one frame of an input. Seeds, scenes and scans all go through it."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import cv2
import numpy as np

from neurofuzz.errors import InputError

Resize = Literal["stretch", "crop", "fit"]
Grey = Literal["luma", "bt709", "mean", "red", "green", "blue"]
FrameShape = tuple[int, int, int]  # height, width, channels
_RGB_WEIGHTS = {
    "luma": (0.299, 0.587, 0.114),
    "bt709": (0.2126, 0.7152, 0.0722),
    "mean": (1 / 3, 1 / 3, 1 / 3),
    "red": (1, 0, 0),
    "green": (0, 1, 0),
    "blue": (0, 0, 1),
}
_CACHED_BYTES, _UNTHREADED_PIXELS = 2**19, 90_000


@dataclass(frozen=True)
class Camera:
    """The user's camera. `crop` keeps the middle of a picture, and `fit` keeps all of it between black bars."""

    resize: Resize = "stretch"
    grey: Grey = "luma"

    def capture(self, picture: np.ndarray, shape: FrameShape, bgr: bool = False) -> np.ndarray:
        """Turn a grey or RGB picture, (height, width, 1 or 3) in [0, 1], into a frame of this shape."""
        picture = self.coloured(picture, shape[2], bgr)
        rows, columns, height, width = self._placement(picture.shape[0], picture.shape[1], shape)
        picture = picture[rows, columns]
        method = _method(picture.shape[0], picture.shape[1], height, width)
        planes = [cv2.resize(picture[..., c], (width, height), interpolation=method) for c in range(shape[2])]
        return np.asarray(_between_bars(np.dstack(planes).clip(0, 1)[None], shape)[0])

    def capture_video(self, frames: np.ndarray, shape: FrameShape, bgr: bool = False) -> np.ndarray:
        """`capture` for 8-bit BGR frames, (n, height, width, 3). It is far faster, and agrees within 1/255."""
        if shape[2] not in (1, 3):
            return np.stack([self.capture(each[..., ::-1] / np.float32(255), shape, bgr) for each in frames])
        if len(frames) > (step := max(1, _CACHED_BYTES // frames[0].nbytes)):
            parts = (frames[start : start + step] for start in range(0, len(frames), step))
            return np.concatenate([self.capture_video(part, shape, bgr) for part in parts])
        rows, columns, height, width = self._placement(frames.shape[1], frames.shape[2], shape)
        frames = frames[:, rows, columns]
        count, tall, wide = frames.shape[:3]
        # One below the other, the frames take one call of OpenCV between them.
        strip = frames.reshape(count * tall, wide, 3)
        if shape[2] == 1 and self.grey == "luma":
            strip = _luma(strip)
        elif shape[2] == 1:
            strip = cv2.transform(strip, np.array([_RGB_WEIGHTS[self.grey][::-1]], np.float32))
        small = _resized(strip.reshape(count, tall, wide, -1), height, width)
        small /= np.float32(255)
        return _between_bars(small if bgr else small[..., ::-1], shape)

    def coloured(self, picture: np.ndarray, channels: int, bgr: bool = False) -> np.ndarray:
        """Give a grey or RGB picture this many channels, in the model's order."""
        if picture.shape[2] == 1:
            picture = np.repeat(picture, channels, 2)
        elif (picture.shape[2], channels) == (3, 1):
            picture = (picture @ np.array(_RGB_WEIGHTS[self.grey], np.float32))[..., None]
        elif (picture.shape[2], channels) == (3, 4):
            picture = np.dstack([picture, np.ones_like(picture[..., 0])])
        elif picture.shape[2] != channels:
            raise InputError(
                f"a picture with {picture.shape[2]} channels can't fill {channels}. "
                "Check the layout, or give the seeds as .npy."
            )
        return picture[..., [2, 1, 0, 3][:channels]] if bgr and channels in (3, 4) else picture

    def _placement(self, tall: int, wide: int, shape: FrameShape) -> tuple[slice, slice, int, int]:
        """The rows and columns of a picture that are kept, and the height and width that they are scaled to."""
        height, width = shape[:2]
        if self.resize == "crop":
            scale = min(tall / height, wide / width)
            rows, columns = max(1, round(height * scale)), max(1, round(width * scale))
            top, left = (tall - rows) // 2, (wide - columns) // 2
            return slice(top, top + rows), slice(left, left + columns), height, width
        if self.resize == "fit":
            scale = min(height / tall, width / wide)
            height, width = max(1, round(tall * scale)), max(1, round(wide * scale))
        return slice(None), slice(None), height, width


def _between_bars(frames: np.ndarray, shape: FrameShape) -> np.ndarray:
    spare = [shape[0] - frames.shape[1], shape[1] - frames.shape[2]]
    return np.pad(frames, [(0, 0), *((n // 2, n - n // 2) for n in spare), (0, 0)]) if any(spare) else frames


def _luma(picture: np.ndarray) -> np.ndarray:
    """In pieces too small for OpenCV to spread over threads, which would take cores from the decoder."""
    grey, step = np.empty(picture.shape[:2], np.uint8), max(1, _UNTHREADED_PIXELS // picture.shape[1])
    for top in range(0, len(picture), step):
        cv2.cvtColor(picture[top : top + step], cv2.COLOR_BGR2GRAY, grey[top : top + step])
    return grey


def _method(tall: int, wide: int, height: int, width: int) -> int:
    return cv2.INTER_AREA if tall >= height and wide >= width else cv2.INTER_LINEAR


def _resized(frames: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize (n, rows, columns, channels) to float32, as OpenCV would but faster, by two matrix products."""
    count, tall, wide, channels = frames.shape
    if (tall, wide) == (height, width):
        return frames.astype(np.float32)
    method = _method(tall, wide, height, width)
    sources, weights = _bands(tall, height, method)
    rows = weights @ frames.reshape(count, tall, -1)[:, sources].astype(np.float32)
    planes = rows.reshape(-1, wide, channels).transpose(0, 2, 1).reshape(-1, wide) @ _weights(wide, width, method).T
    return np.asarray(planes.reshape(count, height, channels, width).transpose(0, 1, 3, 2))


@lru_cache(8)
def _weights(length: int, parts: int, method: int) -> np.ndarray:
    """(parts, length): what each pixel along one axis gives to each of the result's."""
    return np.asarray(cv2.resize(np.eye(length, dtype=np.float32), (length, parts), interpolation=method))


@lru_cache(8)
def _bands(length: int, parts: int, method: int) -> tuple[np.ndarray, np.ndarray]:
    """`_weights` without most of its zeros: the pixels that each of the result's draws on, and their weights."""
    weights = _weights(length, parts, method)
    sources = np.sort(np.argsort(weights == 0, kind="stable")[:, : np.count_nonzero(weights, 1).max()])
    return sources, np.take_along_axis(weights, sources, 1)[:, None]
