"""The profiling set: ordinary inputs from which a coverage criterion learns each value's usual range."""

from pathlib import Path

import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.space.batch import Batch
from neurofuzz.space.mutators import natural, paper
from neurofuzz.space.seeds import load_seeds
from neurofuzz.space.space import Space

# Profiling calls the model outside the budget of tests, so it is kept small.
FROM_SEEDS, FROM_FILES = 200, 1000


def from_seeds(space: Space, size: int) -> Batch:
    """The seeds, made up to `size` with one natural transformation each; uniform draws if there are none."""
    rng = np.random.default_rng(0)
    if not len(space.seeds):
        return space.project(space.uniform(size, rng))
    if len(space.seeds) >= size:
        return space.project(space.seeds[_spread(len(space.seeds), size)])
    parents = np.arange(size - len(space.seeds)) % len(space.seeds)
    allowed = paper.usable(list(natural.TRANSFORMATIONS), space)
    children, _ = paper.mutate(space.seeds, parents, np.zeros(len(parents), np.int64), allowed, space, rng)
    return space.project(Batch.join([space.seeds, children[:]]))


def from_files(pattern: str, folder: Path, space: Space, size: int) -> Batch:
    """Files that fill the first picture, or else the first searched input. The others take their seeds in turn."""
    if space.natural_only:
        raise InputError("with 'natural', only transformations of the seeds may reach the model. Remove this key.")
    filled, starts = (space.pictures or space.searched)[0], space.starts()
    rows, _ = load_seeds(pattern, folder, filled)
    if len(rows) < 2:
        raise InputError(f"{pattern} holds one input, which spans no range. Give it more.")
    rows = rows[_spread(len(rows), size)]
    x = starts.x[np.arange(len(rows)) % len(starts)]
    x[:, space.columns[filled.name]] = rows
    return space.project(Batch.of(x, seed=space.nearest_seed(x)))


def _spread(available: int, most: int) -> np.ndarray:
    """Evenly spaced, since a set is often sorted by class."""
    return np.linspace(0, available - 1, min(available, most)).round().astype(int)
