"""Small changes that a real sensor makes to its signal: a shift, blur, noise and rounding to 8 bits."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from neurofuzz.space.inputs import Input
from neurofuzz.space.space import Space

MOST_SHIFT, MOST_BLUR, MOST_NOISE = 2, 1.0, 0.03
_STEPS = 255


class Disturbance(NamedTuple):
    """One disturbance. It is the same in every frame of a video, apart from its noise."""

    down: int = 0  # pixels, or samples of sound
    right: int = 0
    blur: float = 0.0  # a Gaussian's standard deviation, in those
    noise: float = 0.0  # a standard deviation, as a share of the range
    is_rounded: bool = False

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Self:
        """Draw one that has all four parts, each of a random size."""
        down, right = rng.integers(-MOST_SHIFT, MOST_SHIFT + 1, 2).tolist()
        return cls(down, right, rng.uniform(0, MOST_BLUR), rng.uniform(0, MOST_NOISE), True)

    def applied(self, row: np.ndarray, space: Space, rng: np.random.Generator) -> np.ndarray:
        """Return a disturbed copy of one row of the space. It has yet to be projected."""
        row = row.copy()
        for each in sensed_inputs(space):
            columns = space.columns[each.name]
            values = self._moved(each.to_unit(row[None, columns]), each, 1, cv2.BORDER_REPLICATE)
            if self.noise:
                values += np.float32(self.noise) * rng.standard_normal(values.shape, np.float32)
            row[columns] = each.from_unit(np.round(values * _STEPS) / _STEPS if self.is_rounded else values)[0]
        return row

    def pulled_back(self, gradient: np.ndarray, space: Space) -> np.ndarray:
        """Turn the gradient at a disturbed row into that at the row itself, leaving out the edges."""
        gradient = gradient.copy()
        for each in sensed_inputs(space):
            columns = space.columns[each.name]
            gradient[columns] = self._moved(gradient[None, columns], each, -1, cv2.BORDER_CONSTANT)[0]
        return gradient

    def _moved(self, rows: np.ndarray, each: Input, sign: int, border: int) -> np.ndarray:
        """Shift and blur a batch of one. Sound is treated as a picture that is one pixel wide."""
        frames = np.array(each.as_frames(rows), np.float32)
        planes = frames[0].transpose(0, 3, 1, 2) if each.is_picture else frames[0].transpose(1, 3, 0, 2)
        shift = sign * np.array([self.down, self.right * each.is_picture])
        for plane in (planes[index] for index in np.ndindex(planes.shape[:2])):
            (height, width), (top, left) = plane.shape, MOST_SHIFT - shift
            padded = cv2.copyMakeBorder(np.ascontiguousarray(plane), *[MOST_SHIFT] * 4, border)  # type: ignore[call-overload]
            moved = padded[top : top + height, left : left + width]
            plane[:] = cv2.GaussianBlur(moved, (0, 0), self.blur) if self.blur else moved
        return np.asarray(each.from_frames(frames))


def sensed_inputs(space: Space) -> list[Input]:
    """The pictures and sounds that a disturbance can change."""
    return [each for each in space.searched if each.layout and not each.only_seeds]
