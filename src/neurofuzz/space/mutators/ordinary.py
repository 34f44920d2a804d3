"""Ordinary inputs in any number: the seeds, and what everyday use makes of them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from neurofuzz.errors import InputError, located
from neurofuzz.space.batch import Batch, Origin
from neurofuzz.space.inputs import Input
from neurofuzz.space.labels import load_labels
from neurofuzz.space.mutators import generators, natural
from neurofuzz.space.seeds import load_seeds
from neurofuzz.space.space import Space

_EACH_TRANSFORMATION, _GAIN, _JITTER = 0.4, 0.3, 0.2


def main_input(space: Space) -> Input:
    """What the model is about, as against the numbers that go with it."""
    return max(space.searched, key=lambda e: (e.is_picture or e.is_sound, not e.only_seeds, bool(e.seed_names), e.size))


def has_seeds(space: Space) -> bool:
    return main_input(space).seeds is not None


def with_data(space: Space, data: str, labels: str | None = None, classes: tuple[str, ...] = ()) -> Space:
    """`data`, in any form that seeds may have, in place of the main input's seeds."""
    main = main_input(space)
    if main.only_seeds:
        raise InputError(f"--data: '{main.name}' takes only the rows of its table. Leave --data out.")
    with located("--data"):
        rows, names = load_seeds(data, Path.cwd(), main)
    with located("--labels"):
        given = load_labels(labels, classes, names, Path.cwd()) if labels else None
    main = replace(main, seeds=rows, seed_names=names, labels=given)
    return Space([main if name == main.name else each for name, each in space.inputs.items()])


def draw(space: Space, count: int, rng: np.random.Generator, varied: float = 0.75) -> Batch:
    """Seeds, this share of them transformed; without seeds, random inputs. They may lie beyond `within`."""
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
    return Batch.of(x, np.where(is_varied, Origin.NATURAL, Origin.SEED), seed)


def _transformed(rows: np.ndarray, each: Input, rng: np.random.Generator) -> np.ndarray:
    if each.is_picture:
        shape = (len(rows), len(natural.STRENGTHS))
        strengths = rng.uniform(-1, 1, shape) * (rng.random(shape) < _EACH_TRANSFORMATION)
        return each.from_pictures(natural.transform(each.to_pictures(rows), strengths, rng, each.frames))
    if each.is_sound:
        frames, delays = each.as_frames(rows), rng.integers(each.frames, size=(len(rows), 1))
        delayed = frames[np.arange(len(rows))[:, None], (np.arange(each.frames) - delays) % each.frames]
        return each.from_frames(delayed) * rng.uniform(1 - _GAIN, 1 + _GAIN, (len(rows), 1))
    assert each.seeds is not None
    spread = each.seeds.std(0) if len(each.seeds) > 1 else each.span / 4
    return rows + rng.standard_normal(rows.shape) * spread * _JITTER * rng.random((len(rows), 1))
