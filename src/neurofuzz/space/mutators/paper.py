"""The eleven mutations of "Fuzzing the brain". The paper gives no strengths, so those are ours."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from neurofuzz.arrays import Array, beside, device_of, laid_out, library, uniform
from neurofuzz.errors import InputError
from neurofuzz.space.batch import Batch, LazyBatch, Origin
from neurofuzz.space.inputs import Input
from neurofuzz.space.mutators import natural
from neurofuzz.space.mutators.sparse import Sparse
from neurofuzz.space.space import Space

MUTATIONS = ("uniform", "invert", "pixel", *natural.TRANSFORMATIONS)
_UNIFORM, _INVERT, _PIXEL = range(3)
_NEEDS_PICTURE = ("translate", "scale", "shear", "rotate", "blur")
_PIXELS_CHANGED = 9
# (mutation, strength): which strengths each mutation draws.
_DRAWS = np.array([[s in natural.TRANSFORMATIONS.get(m, ()) for s in natural.STRENGTHS] for m in MUTATIONS])
_BITS = 1 << np.arange(len(MUTATIONS))
UNNATURAL = int(_BITS[:3].sum())
# Takes one input's values in some rows of a batch, which it may overwrite, and gives their new values.
Change = Callable[[Array, slice], Array]


def usable(names: Sequence[str], space: Space) -> np.ndarray:
    """The indices of the named mutations that can act in this space."""
    kept = [name for name in names if space.pictures or name not in _NEEDS_PICTURE]
    kept = [name for name in kept if name in natural.TRANSFORMATIONS or not space.natural_only]
    if not kept:
        raise InputError(f"none of the mutations {', '.join(names)} can act on these inputs. Allow others.")
    return np.array(sorted({MUTATIONS.index(name) for name in kept}))


def mutate(
    pool: Batch, parents: np.ndarray, history: np.ndarray, allowed: np.ndarray, space: Space, rng: np.random.Generator
) -> tuple[LazyBatch, np.ndarray]:
    """Mutates each parent, which is a row of `pool`, once. Returns the children and the mutations that each has had.

    A history has one bit for each mutation applied since the seed. A picture stays natural
    while each natural transformation has been applied at most once.
    """
    chance = rng.random((len(parents), len(allowed)))
    if space.natural_only:
        chance -= (history[:, None] & _BITS[allowed]) > 0
    chosen, device = allowed[chance.argmax(1)], device_of(pool.x)
    changes = {
        each.name: _redrawing(len(parents), each, rng)
        if space.pictures and not each.is_picture
        else _mutating(chosen, each, device, rng)
        for each in space.searched
    }

    def children(rows: slice) -> Array:
        x = pool.x[parents[rows]]
        parts = [change(x[:, space.columns[name]], rows) for name, change in changes.items()]
        return parts[0] if len(parts) == 1 else library(x).concatenate(parts, 1)

    repeated = (history & _BITS[chosen]) > 0
    history = history | _BITS[chosen] | np.where(repeated | (pool.origin[parents] == Origin.FREE), UNNATURAL, 0)
    is_natural = ((history & UNNATURAL) == 0) & bool(space.pictures)
    origin = np.where(is_natural, Origin.NATURAL, Origin.FREE).astype(np.int8)
    return LazyBatch(children, origin, pool.seed[parents]), history


def exhausted(history: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Whether every allowed mutation has been applied."""
    return np.asarray((history[:, None] & _BITS[allowed]).all(1))


def redraw(rows: Array, each: Input, rng: np.random.Generator) -> Array:
    """For the numbers that go with a picture: new values, often extreme, for a few elements of half the rows."""
    return _redrawing(len(rows), each, rng)(rows, slice(0, len(rows)))


def _redrawing(count: int, each: Input, rng: np.random.Generator) -> Change:
    changed = rng.random((count, 1)) < 0.5
    if each.only_seeds and each.seeds is not None:
        fresh = rng.choice(each.seeds, count)
    else:
        fresh = each.from_unit(rng.uniform(-0.25, 1.25, (count, each.size)).clip(0, 1)).astype(np.float32)
        changed = changed & (rng.random((count, each.size)) < max(0.3, 1 / each.size))
    return lambda old, rows: library(old).where(beside(changed[rows], old), beside(fresh[rows], old), old)


def _mutating(chosen: np.ndarray, each: Input, device: Any, rng: np.random.Generator) -> Change:
    strengths = rng.uniform(-1, 1, (len(chosen), len(natural.STRENGTHS))).astype(np.float32)
    strengths[:, -1] = 1
    strengths *= _DRAWS[chosen]
    shape, frames = (each.picture_shape, each.frames) if each.is_picture else ((1, each.size, 1), 1)
    transformations = natural.Transformations(strengths, shape, frames, device, rng)
    redrawn, inverted, poked = (np.flatnonzero(chosen == kind) for kind in (_UNIFORM, _INVERT, _PIXEL))
    draws, inversions = Sparse(redrawn, uniform(rng, (len(redrawn), each.size), device)), Sparse(inverted)
    pokes = Sparse(poked, *_pokes(len(poked), each.size, rng))

    def change(old: Array, rows: slice) -> Array:
        unit = laid_out(each.to_pictures(old) if each.is_picture else each.to_unit(old), np.float32)
        transformations.apply(unit, rows)
        flat = unit.reshape(len(old), each.size)
        (redrawn, drawn), (inverted,), (poked, places, values) = draws[rows], inversions[rows], pokes[rows]
        flat[redrawn] = drawn
        flat[inverted] = 1 - flat[inverted]
        flat[poked[:, None], places] = beside(values, flat)
        return each.from_pictures(unit) if each.is_picture else each.from_unit(unit)

    return change


def _pokes(count: int, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    places = rng.integers(size, size=(count, min(_PIXELS_CHANGED, max(1, size // 4))))
    # A pixel that is drawn twice gets one value, since a GPU writes in no set order.
    firsts = (places[..., None] == places[:, None]).argmax(2)
    return places, np.take_along_axis(rng.random(places.shape, np.float32), firsts, 1)
