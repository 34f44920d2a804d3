"""How a picture of any size and colour becomes one frame of an input. Seeds, scenes and scans all go through it."""

from dataclasses import dataclass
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
# An integral image of 8-bit values fits 32 bits up to this many pixels.
_MOST_INTEGRAL_PIXELS = 2**23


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
        method = cv2.INTER_AREA if picture.shape[0] >= height and picture.shape[1] >= width else cv2.INTER_LINEAR
        planes = [cv2.resize(picture[..., c], (width, height), interpolation=method) for c in range(shape[2])]
        return np.asarray(_between_bars(np.dstack(planes).clip(0, 1)[None], shape)[0])

    def capture_video(self, frames: np.ndarray, shape: FrameShape, bgr: bool = False) -> np.ndarray:
        """`capture` for 8-bit BGR frames, (n, height, width, 3). It is far faster, and agrees within 1/255."""
        rows, columns, height, width = self._placement(frames.shape[1], frames.shape[2], shape)
        frames = frames[:, rows, columns]
        count, tall, wide = frames.shape[:3]
        if tall < height or wide < width or shape[2] not in (1, 3):
            whole = Camera("fit" if self.resize == "fit" else "stretch", self.grey)
            return np.stack([whole.capture(each[..., ::-1] / np.float32(255), shape, bgr) for each in frames])
        # One below the other, the frames take one call of OpenCV between them.
        strip = frames.reshape(count * tall, wide, 3)
        if shape[2] == 1 and self.grey == "luma":
            strip = cv2.cvtColor(strip, cv2.COLOR_BGR2GRAY)
        elif shape[2] == 1:
            strip = cv2.transform(strip, np.array([_RGB_WEIGHTS[self.grey][::-1]], np.float32))
        small = _area_means(strip, count * height, width).reshape(count, height, width, shape[2]) / np.float32(255)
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


def _area_means(picture: np.ndarray, height: int, width: int) -> np.ndarray:
    """Shrink an 8-bit picture as INTER_AREA does, to float32. An integral image does that several times as fast."""
    tall, wide = picture.shape[:2]
    if tall * wide < 16 * height * width or tall * wide > _MOST_INTEGRAL_PIXELS:
        values = picture.astype(np.float32)
        is_same = (tall, wide) == (height, width)
        return values if is_same else cv2.resize(values, (width, height), interpolation=cv2.INTER_AREA)
    sums = np.atleast_3d(cv2.integral(picture))
    (top, down), (left, across) = _edges(tall, height), _edges(wide, width)
    corners = sums[np.concatenate([top, top + 1])][:, np.concatenate([left, left + 1])]
    rows = corners[: height + 1] + down[:, None, None] * (corners[height + 1 :] - corners[: height + 1])
    exact = rows[:, : width + 1] + across[:, None] * (rows[:, width + 1 :] - rows[:, : width + 1])
    means = np.diff(np.diff(exact, axis=0), axis=1) * (height * width / (tall * wide))
    return np.asarray(means.clip(0, 255), np.float32)


def _edges(length: int, parts: int) -> tuple[np.ndarray, np.ndarray]:
    """Where equal parts begin and end: the pixel that each edge lies in, and how far into it."""
    edges = np.arange(parts + 1) * length / parts
    pixels = np.minimum(edges.astype(int), length - 1)
    return pixels, edges - pixels
