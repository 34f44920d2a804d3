"""Local edits to points of the unit cube, made in place."""

import numpy as np

from neurofuzz.space.inputs import Input
from neurofuzz.space.space import Space
from neurofuzz.strategies.auto.method import sample

_LATTICE_SHARE = 0.35


def edit(points: np.ndarray, space: Space, least_side: float, rng: np.random.Generator) -> None:
    """One edit to each row: a patch on a picture, or a nudge to the other inputs."""
    plain = np.flatnonzero(~space.is_pixel & (space.span > 0))
    # By the root of size, so that a few parameters beside a picture still get their turn.
    part = sample(np.sqrt([*(each.size for each in space.pictures), len(plain)]), len(points), rng)
    for index, each in enumerate(space.pictures):
        frames = each.as_frames(points[:, space.columns[each.name]])
        _paint(frames, np.flatnonzero(part == index), each, least_side, rng)
    if len(rows := np.flatnonzero(part == len(space.pictures))):
        block = np.ix_(rows, plain)
        points[block] = nudged(points[block], 10 ** rng.uniform(-2.5, 0.5, (len(rows), 1)), rng)


def nudged(points: np.ndarray, size: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A Gaussian step in anything from one column to all of them."""
    draw = rng.random(points.shape, np.float32)
    moved = draw <= np.maximum(points.shape[1] ** -rng.random((len(points), 1)), draw.min(1, keepdims=True))
    return np.asarray(np.clip(points + moved * size * rng.standard_normal(points.shape, np.float32), 0, 1))


def _paint(frames: np.ndarray, rows: np.ndarray, each: Input, least_side: float, rng: np.random.Generator) -> None:
    count, shape = len(rows), np.array([each.frames, *each.frame_shape[:2]])
    least = np.minimum([1, least_side, least_side], np.maximum(shape / 8, 1))
    # Mostly small, since small patches add up better than large ones.
    side = least * (shape / least) ** (rng.random((count, 2)) ** [0.7, 2])[:, [0, 1, 1]]
    extent = np.clip(np.rint(side * 2 ** rng.uniform(-0.8, 0.8, (count, 3))), 1, shape).astype(int)
    # Drawn past the border and pushed back in, or the border would seldom be painted.
    corner = np.clip(rng.integers(-(extent // 2), shape - extent // 2), 0, shape - extent)
    # Strided layers weigh the four pixels of each 2 x 2 block differently, so paint those apart too.
    stride = 1 + (rng.random((count, 2)) < _LATTICE_SHARE)[:, [0, 1, 1]]
    first = corner + rng.integers(np.minimum(stride, extent))
    colours = rng.integers(2, size=(count, frames.shape[-1])).astype(np.float32)
    colours = np.where(rng.random((count, 1)) < 0.5, colours[:, :1], colours)
    for row, box, colour in zip(rows, np.stack([first, corner + extent, stride], 2).tolist(), colours, strict=True):
        patch = frames[row, slice(*box[0]), slice(*box[1]), slice(*box[2])]
        patch[:] = 1 - colour if (patch == colour).all() else colour
