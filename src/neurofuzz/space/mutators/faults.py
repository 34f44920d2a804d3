"""The inputs that every run tries first: the extremes of each input, test patterns and camera faults."""

import itertools
from collections.abc import Iterator

import numpy as np

from neurofuzz.space.batch import NO_SEED, Batch, Origin
from neurofuzz.space.inputs import Input
from neurofuzz.space.mutators import temporal
from neurofuzz.space.space import Space

_FAULTY_SEEDS = 4
_MOST_SINGLE_ELEMENTS = 16
_MOST_CORNER_ELEMENTS = 5


def extremes_and_faults(space: Space) -> Batch:
    if space.natural_only:
        return _number_extremes(space, space.seeds[:1])
    start = space.starts()[:1]
    parts = [_corners(space), _number_extremes(space, start)]
    for each in (each for each in space.pictures if not each.only_seeds):
        cards = np.stack(list(_test_cards(*each.frame_shape)))[:, None].repeat(each.frames, 1)
        parts.append(_with(start, space, each, each.from_pictures(cards), Origin.CAMERA, NO_SEED))
        if each.seeds is not None:
            for seed in np.unique(np.linspace(0, len(space.seeds) - 1, _FAULTY_SEEDS).astype(int)):
                base = space.seeds[[seed]]
                frames = each.as_frames(each.to_unit(base.x[:, space.columns[each.name]]))[0]
                faulty = each.from_pictures(np.stack(list(_faults_of(frames))))
                parts.append(_with(base, space, each, faulty, Origin.CAMERA, seed))
    for each in space.searched:
        if each.frames > 1 and not each.only_seeds:
            origin = Origin.CAMERA if each.is_picture else Origin.FREE
            parts.append(_with(start, space, each, temporal.test_signals(each), origin, NO_SEED))
        if each.non_finite:
            rows = np.repeat(start.x[:, space.columns[each.name]], 6, 0)
            rows[:3] = rows[3:, :1] = np.array([[np.nan], [np.inf], [-np.inf]])
            parts.append(_with(start, space, each, rows, Origin.FREE, start.seed[0]))
    return Batch.join(parts)


def _with(base: Batch, space: Space, each: Input, rows: np.ndarray, origin: int, seed: int) -> Batch:
    x = np.repeat(base.x, len(rows), 0)
    x[:, space.columns[each.name]] = rows
    return Batch.of(x, origin, seed)


def _corners(space: Space) -> Batch:
    """Black and white pictures, each combined with the other inputs at their lowest, highest and zero."""
    zero = np.clip(0, space.low, space.high)
    levels = (space.low, space.high, zero)
    x = np.stack([np.where(space.is_pixel, pixels, numbers) for pixels in levels for numbers in levels])
    distinct = np.sort(np.unique(x, axis=0, return_index=True)[1])
    return Batch.of(x[distinct], Origin.CAMERA if space.pictures else Origin.FREE)


def _number_extremes(space: Space, start: Batch) -> Batch:
    """The ends of each input that is not a picture: all elements at once and, if it is short, one at a time."""
    parts = [start[:0]]
    for each in space.numbers:
        if each.only_seeds:
            continue
        usual = start.x[0, space.columns[each.name]]
        rows = [each.low, each.high, each.low + each.span / 2]
        if each.size <= _MOST_CORNER_ELEMENTS:
            ends = itertools.product((False, True), repeat=each.size)
            rows += [np.where(high, each.high, each.low) for high in ends]
        if each.size <= _MOST_SINGLE_ELEMENTS:
            alone = np.eye(each.size, dtype=bool)
            rows += [*np.where(alone, each.low, usual), *np.where(alone, each.high, usual)]
        if each.boxes is not None:
            rows += [*each.boxes[:_MOST_SINGLE_ELEMENTS].reshape(-1, each.size)]
        origin = start.origin[0] if space.pictures else Origin.FREE
        parts.append(_with(start, space, each, np.unique(rows, axis=0), origin, start.seed[0]))
    return Batch.join(parts)


def _test_cards(height: int, width: int, channels: int) -> Iterator[np.ndarray]:
    """Flat frames, stripes and checkerboards."""
    shape = (height, width, channels)
    down, across = np.indices((height, width, 1))[:2]
    for level in (0, 1, 0.5, 0.25, 0.75, 1 / 255):
        yield np.full(shape, level, np.float32)
    if 1 < channels <= 4:
        yield from (np.broadcast_to(colour, shape) for colour in np.eye(channels, dtype=np.float32))
    longest = max(height, width)
    for size in sorted({1, 2, 4, max(1, longest // 8), max(1, longest // 2)}):
        for stripes in (down // size, across // size, down // size + across // size):
            yield np.broadcast_to(stripes % 2, shape).astype(np.float32)
            if size == max(1, longest // 2):
                yield np.broadcast_to(1 - stripes % 2, shape).astype(np.float32)


def _faults_of(picture: np.ndarray) -> Iterator[np.ndarray]:
    """A real scene, (frames, height, width, channels), through a failing camera."""
    down, across = np.indices((*picture.shape[1:3], 1))[:2]
    yield np.minimum(picture * 8, 1)  # saturated
    yield np.minimum(picture + 0.5, 1)  # glare
    yield picture / 16  # underexposed
    yield np.where(down % 4 == 1, 0, picture)  # dead rows
    yield np.where(across % 8 == 3, 1, picture)  # stuck columns
    yield np.where(down < len(down) // 2, picture, 0)  # half a frame lost
