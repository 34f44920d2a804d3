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
_SAME_PICTURE = 0.02  # on average, as a share of the range, which allows for rounding to an input's levels


def extremes_and_faults(space: Space) -> Batch:
    if space.natural_only:
        return _number_extremes(space, space.seeds[:1])
    start = space.starts()[:1]
    parts = [_corners(space), _number_extremes(space, start)]
    for each in (each for each in space.pictures if not each.only_seeds):
        cards = np.stack([card for _, card in _test_cards(*each.frame_shape)])[:, None].repeat(each.frames, 1)
        parts.append(_with(start, space, each, each.from_pictures(cards), Origin.CAMERA, NO_SEED))
        if each.seeds is not None:
            for seed in np.unique(np.linspace(0, len(space.seeds) - 1, _FAULTY_SEEDS).astype(int)):
                base = space.seeds[[seed]]
                frames = each.as_frames(each.to_unit(base.x[:, space.columns[each.name]]))[0]
                faulty = each.from_pictures(np.stack([faulty for _, faulty in _faults_of(frames)]))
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


def name_of_fault(each: Input, values: np.ndarray, seed: np.ndarray | None) -> str:
    """Say which camera fault a picture or video is, given the seed that it came from. Returns "" if it is none."""
    frames, before = (None if x is None else each.as_frames(each.to_unit(x.reshape(1, -1)))[0] for x in (values, seed))
    assert frames is not None
    if blank := name_of_blank(frames):
        return f"an {blank} frame"
    if np.ptp(frames, axis=(1, 2, 3)).max() == 0:
        return "the whole frame flickering or changing"
    known = itertools.chain(_test_cards(*each.frame_shape), () if before is None else _faults_of(before))
    gap, name = min((float(abs(frames - picture).mean()), name) for name, picture in known)
    return name if gap < _SAME_PICTURE else ""


def name_of_blank(picture: np.ndarray) -> str:
    """Describe a picture in [0, 1] that is all one shade, as in "all-black". Returns "" for any other."""
    if not np.ptp(picture) < 1 / 255:
        return ""
    return "all-black" if picture.max() < 0.01 else "all-white" if picture.min() > 0.99 else "all-grey"


def _test_cards(height: int, width: int, channels: int) -> Iterator[tuple[str, np.ndarray]]:
    """Flat frames, stripes and checkerboards, each with its name."""
    shape = (height, width, channels)
    down, across = np.indices((height, width, 1))[:2]
    for level in (0, 1, 0.5, 0.25, 0.75, 1 / 255):
        yield "a blank frame", np.full(shape, level, np.float32)
    if 1 < channels <= 4:
        for colour in np.eye(channels, dtype=np.float32):
            yield "a frame of one colour", np.broadcast_to(colour, shape)
    longest = max(height, width)
    for size in sorted({1, 2, 4, max(1, longest // 8), max(1, longest // 2)}):
        patterns = {"horizontal stripes": down // size, "vertical stripes": across // size}
        for name, stripes in (patterns | {"a checkerboard": down // size + across // size}).items():
            is_halved = size == max(1, longest // 2)
            shown = "a half-white frame" if is_halved and name in patterns else name
            yield shown, np.broadcast_to(stripes % 2, shape).astype(np.float32)
            if is_halved:
                yield shown, np.broadcast_to(1 - stripes % 2, shape).astype(np.float32)


def _faults_of(picture: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """A real scene, (frames, height, width, channels), through a failing camera. Each comes with its name."""
    down, across = np.indices((*picture.shape[1:3], 1))[:2]
    yield "overexposure", np.minimum(picture * 8, 1)
    yield "glare", np.minimum(picture + 0.5, 1)
    yield "underexposure", picture / 16
    yield "dead rows of pixels", np.where(down % 4 == 1, 0, picture)
    yield "stuck columns of pixels", np.where(across % 8 == 3, 1, picture)
    yield "half the frame lost", np.where(down < len(down) // 2, picture, 0)
