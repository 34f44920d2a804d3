"""Draws ordinary inputs: the seeds, with the mild changes that everyday use makes to them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from neurofuzz.errors import OptionError, for_option
from neurofuzz.files.in_memory import path_or_array
from neurofuzz.space.batch import Batch, Origin
from neurofuzz.space.inputs import Input
from neurofuzz.space.labels import FROM_FOLDERS, load_labels
from neurofuzz.space.mutators import generators, natural
from neurofuzz.space.seeds import read_seeds
from neurofuzz.space.space import Space

_EACH_TRANSFORMATION, _GAIN, _JITTER = 0.4, 0.3, 0.2


def main_input(space: Space) -> Input:
    """The picture or sound if there is one, and otherwise the largest input that has seeds."""
    return max(space.searched, key=lambda e: (e.is_picture or e.is_sound, not e.only_seeds, bool(e.seed_names), e.size))


def has_seeds(space: Space) -> bool:
    return main_input(space).seeds is not None


def with_data(space: Space, data: Any, labels: Any = None, classes: tuple[str, ...] = ()) -> Space:
    """The same space with `data` as the main input's seeds. It may be a path, a pattern or an array."""
    main = main_input(space)
    if main.only_seeds:
        raise OptionError("data", f"'{main.name}' takes only the rows of its table. Leave this option out.")
    one_each = labels is not None and path_or_array(labels) != FROM_FOLDERS
    with for_option("data"):
        rows, names, photographs = read_seeds(path_or_array(data), Path.cwd(), main, one_each)
    with for_option("labels"):
        given = None if labels is None else load_labels(path_or_array(labels), classes, names, Path.cwd())
    main = replace(main, seeds=rows, seed_names=names, labels=given, photographs=photographs)
    return Space([main if name == main.name else each for name, each in space.inputs.items()])


def draw(space: Space, count: int, rng: np.random.Generator, varied: float = 0.75) -> Batch:
    """Random seeds, of which the share `varied` is transformed. They may lie beyond `within`.

    Without seeds, it generates random inputs.
    """
    if not has_seeds(space):
        return space.project(generators.generate(space, count, rng) if space.pictures else space.uniform(count, rng))
    return vary(space, rng.integers(len(space.seeds), size=count), rng, varied)


def vary(space: Space, seed: np.ndarray, rng: np.random.Generator, varied: float = 1.0) -> Batch:
    x, is_varied = space.seeds.x[seed], rng.random(len(seed)) < varied
    for each in space.searched:
        rows = x[:, space.columns[each.name]]
        if each.only_seeds and each.seeds is not None:
            rows[:] = rng.choice(each.seeds, len(rows))
        elif each.seeds is None:
            rows[:] = each.from_unit(rng.random(rows.shape, np.float32))
        elif is_varied.any() and not each.encoded:
            rows[is_varied] = _transformed(rows[is_varied], each, rng)
        rows[:] = each.snap(rows.clip(each.low, each.high))
    return Batch.of(space.tied(x), np.where(is_varied, Origin.NATURAL, Origin.SEED), seed)


def _transformed(rows: np.ndarray, each: Input, rng: np.random.Generator) -> np.ndarray:
    if each.is_picture:
        shape = (len(rows), len(natural.STRENGTHS))
        strengths = rng.uniform(-1, 1, shape) * (rng.random(shape) < _EACH_TRANSFORMATION)
        return np.asarray(each.from_pictures(natural.transform(each.to_pictures(rows), strengths, rng, each.frames)))
    if each.is_sound:
        frames, delays = each.as_frames(rows), rng.integers(each.frames, size=(len(rows), 1))
        delayed = frames[np.arange(len(rows))[:, None], (np.arange(each.frames) - delays) % each.frames]
        return np.asarray(each.from_frames(delayed) * rng.uniform(1 - _GAIN, 1 + _GAIN, (len(rows), 1)))
    assert each.seeds is not None
    spread = each.seeds.std(0) if len(each.seeds) > 1 else each.span / 4
    return np.asarray(rows + rng.standard_normal(rows.shape) * spread * _JITTER * rng.random((len(rows), 1)))
