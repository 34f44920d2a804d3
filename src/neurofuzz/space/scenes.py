"""A view of a photograph: where the head points, how near it is, how it tilts and moves, and the light."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.space.inputs import Input

DIGITS = 3  # to which a view is rounded before it is rendered, so that its text describes it exactly
_LEAST_ROOM, _MOST_DETAIL = 1.2, 8
_GAMMA = 2.2


class View(NamedTuple):
    """How the camera sees a photograph. The view never leaves the photograph, nor enlarges it."""

    across: float = 0.5  # from its left edge, 0, to its right edge, 1
    down: float = 0.5
    near: float = 0.0  # from the widest view that fits, 0, to the narrowest, 1
    tilt: float = 0.0  # degrees
    exposure: float = 0.0  # stops
    black: float = 0.0  # the level that the camera's contrast takes for black, as a share of white
    glare: float = 0.0  # what a light adds at its centre, as a share of white
    glare_across: float = 0.5  # its place in the frame
    glare_down: float = 0.5
    glare_width: float = 0.2  # a standard deviation, as a share of the frame
    # For video: how far the head has moved by the last frame, in the units above.
    pan_across: float = 0.0
    pan_down: float = 0.0
    approach: float = 0.0
    roll: float = 0.0

    def __str__(self) -> str:
        shown = self._fields if any(self[STILL:]) else self._fields[:STILL]
        return "view " + " ".join(f"{name}={getattr(self, name):g}" for name in shown)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a view from a text that ends in one, such as a finding's `seed_name`. Raises InputError."""
        if not (found := re.search(rf"view((?: (?:{'|'.join(cls._fields)})=-?\d+(?:\.\d+)?)+)$", text)):
            raise InputError(f"'{text}' names no view. Only a finding whose origin is 'scene' has one.")
        return cls(**{name: float(value) for name, value in (pair.split("=") for pair in found[1].split())})


STILL = View._fields.index("pan_across")  # the number of fields that a still picture has
LOWEST = View(0, 0, 0, -45, -4, 0, 0, 0, 0, 0.02, -1, -1, -0.5, -20)
HIGHEST = View(1, 1, 1, 45, 4, 0.35, 4, 1, 1, 0.25, 1, 1, 0.5, 20)


def has_room(size: Sequence[int], into: Input) -> bool:
    """Whether a picture of this height and width is enough larger than the input to have several views."""
    scales = [own / wanted for own, wanted in zip(size[:2], into.frame_shape[:2], strict=True)]
    return min(scales) >= 1 and max(scales) >= _LEAST_ROOM and into.frame_shape[2] in (1, 3)


class Scene:
    """A photograph, prepared so that views of it are quick to render.

    Args:
        photograph: Grey or RGB, (height, width, 1 or 3), in [0, 1].
        into: The input whose camera looks at it.
    """

    def __init__(self, photograph: np.ndarray, into: Input) -> None:
        self._into, (height, width, channels) = into, into.frame_shape
        picture = into.camera.coloured(photograph, channels, into.bgr).astype(np.float32)
        room = min(picture.shape[0] / height, picture.shape[1] / width)
        self._room = min(room, _MOST_DETAIL)  # pixels of the first level to one of the widest view
        # Each level is half as detailed as the one before it. Sampling the nearest keeps a wide view from aliasing.
        self._levels = []
        for level in range(int(math.log2(self._room)) + 1):
            size = [round(n * self._room / room / 2**level) for n in picture.shape[1::-1]]
            self._levels.append(cv2.resize(picture, size, interpolation=cv2.INTER_AREA))

    @classmethod
    def of_seed(cls, into: Input, seed: int) -> Self:
        """Read the photograph that a seed was made from. Raises InputError if it was no larger than the input."""
        if (read := into.photographs.get(seed % max(1, len(into.seed_names)))) is None:
            raise InputError(f"seed {seed} of '{into.name}' is no larger than the input, so it has no views.")
        return cls(read(), into)

    @staticmethod
    def usual_bytes(into: Input) -> int:
        """The memory that a scene takes, with all its levels, if it is half as wide again as the input."""
        return 2 * 4 * _MOST_DETAIL**2 * math.prod(into.frame_shape)

    def render(self, view: View) -> np.ndarray:
        """Return what the input gets, as (frames, height, width, channels) in [0, 1]."""
        height, width, _ = shape = self._into.frame_shape
        steps = self._into.frames
        frames = np.stack([self._framed(view, step / max(1, steps - 1)).reshape(shape) for step in range(steps)])
        frames *= np.float32(2 ** (view.exposure / _GAMMA))
        if view.glare:
            down, across = (
                np.exp(-0.5 * ((np.arange(n, dtype=np.float32) / n - centre) / view.glare_width) ** 2)
                for n, centre in ((height, view.glare_down), (width, view.glare_across))
            )
            frames += (view.glare * down)[:, None, None] * across[:, None]
        return np.asarray(((frames - np.float32(view.black)) / np.float32(1 - view.black)).clip(0, 1))

    def _framed(self, view: View, progress: float) -> np.ndarray:
        (height, width, _), (tall, wide) = self._into.frame_shape, self._levels[0].shape[:2]
        moves = zip(view[:3], (view.pan_across, view.pan_down, view.approach), strict=True)
        across, down, near = (min(1, max(0, start + progress * change)) for start, change in moves)
        angle = math.radians(view.tilt + progress * view.roll)
        cos, sin = math.cos(angle), math.sin(angle)
        box_wide, box_tall = width * abs(cos) + height * abs(sin), width * abs(sin) + height * abs(cos)
        widest = min(wide / box_wide, tall / box_tall)
        scale = widest * min(1, 1 / widest) ** near  # pixels of the first level to one of the frame
        x = scale * box_wide / 2 + across * (wide - scale * box_wide)
        y = scale * box_tall / 2 + down * (tall - scale * box_tall)
        level = self._levels[min(max(0, int(math.log2(scale))), len(self._levels) - 1)]
        # Two samples each way for every pixel, averaged, as a sensor's pixel gathers the light over its area.
        u, v, half = level.shape[1] / wide, level.shape[0] / tall, scale / 2
        left, top = width - 0.5, height - 0.5
        matrix = np.array(
            [
                [u * half * cos, -u * half * sin, u * (x - half * (cos * left - sin * top)) - 0.5],
                [v * half * sin, v * half * cos, v * (y - half * (sin * left + cos * top)) - 0.5],
            ]
        )
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        fine = cv2.warpAffine(level, matrix, (2 * width, 2 * height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        return cv2.resize(fine, (width, height), interpolation=cv2.INTER_AREA)
