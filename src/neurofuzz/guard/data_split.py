"""Splits the ordinary inputs three ways, before any is varied, so that no two parts share a source."""

import math
from dataclasses import dataclass, replace

import numpy as np

from neurofuzz.errors import InputError, OptionError, option
from neurofuzz.guard.sources import InputPool
from neurofuzz.guard.threshold import fewest_held_out
from neurofuzz.space.batch import NO_SEED, Batch, Origin
from neurofuzz.space.mutators import natural
from neurofuzz.space.space import Space

USUAL_RATES = (0.01, 0.02, 0.05, 0.1, 0.2)
_FEWEST_FITTED, _MOST_FITTED = 4, 2000
_VARIED_ROWS, _VARIED_ELEMENTS, _MOST_HELD_OUT_COPIES = 1024, 2**25, 8
_STRENGTH = 0.5


@dataclass(frozen=True)
class OrdinaryRows:
    """Complete rows of the target's space. Several may have been made from one input."""

    batch: Batch
    input: np.ndarray  # (rows,): its place in the pool
    source: np.ndarray  # (rows,)

    def __getitem__(self, rows: np.ndarray) -> "OrdinaryRows":
        return OrdinaryRows(self.batch[rows], self.input[rows], self.source[rows])

    @property
    def inputs(self) -> int:
        return len(np.unique(self.input))

    @property
    def sources(self) -> int:
        return len(np.unique(self.source))


@dataclass(frozen=True)
class DataSplit:
    """The ordinary inputs that a detector learns from, and those that then set its threshold."""

    learnt: OrdinaryRows
    is_tuning: np.ndarray  # of `learnt`: for scales and choices, which would look too good on the rows that were fitted
    held_out: OrdinaryRows
    drawn: list[str]


def fewest_sources(rate: float) -> int:
    """How many sources a false-alarm rate needs, with at least a third kept for fitting."""
    held_out = fewest_held_out(rate)
    return held_out + max(_FEWEST_FITTED, math.ceil(held_out / 2))


def choose_rate(asked: float | None, pool: InputPool) -> float:
    """The rate asked for or, without one, the lowest usual rate that the pool's sources can vouch for."""
    if asked is not None and not 0 < asked <= 0.5:
        raise OptionError("false_alarms", f"{asked:g} is not over 0 and at most 0.5. Write one such as 0.01 or 1%.")
    allowed = [rate for rate in USUAL_RATES if fewest_sources(rate) <= pool.sources]
    rate = asked or min(allowed, default=USUAL_RATES[-1])
    if pool.sources >= fewest_sources(rate):
        return rate
    instead = f", or ask for {option('false_alarms')} {allowed[0]:.0%}" if allowed else ""
    grouping = (
        f" The {len(pool.batch):,} inputs count as so few because these were taken for one source: "
        f"{'; '.join(pool.grouping)}. If each file or each input really is independent of the rest, "
        f"say so with {option('sources')} files or inputs."
    )
    raise InputError(
        f"a false-alarm rate of {100 * rate:g}% takes at least {fewest_sources(rate):,} independent sources, such as "
        f"photographs, recordings or patients, and there {'are' if pool.sources > 1 else 'is'} {pool.sources:,}. "
        f"Add {fewest_sources(rate) - pool.sources:,} more with {option('data')}{instead}."
        + grouping
        * bool(pool.grouping)
    )


def split(
    pool: InputPool, space: Space, rate: float, variations: bool, tuned_share: float, rng: np.random.Generator
) -> DataSplit:
    """Hold out half of the sources, or more if the rate needs them. `tuned_share` of the rest are for tuning."""
    place = rng.permutation(pool.sources)[pool.source]
    learnt = min(pool.sources - max(fewest_held_out(rate), pool.sources // 2), _MOST_FITTED)
    drawn = [name for name, columns in space.columns.items() if np.isnan(pool.batch.x[:, columns]).any()]
    wanted = min(_VARIED_ROWS, _VARIED_ELEMENTS // space.size) if variations or drawn else 0

    def rows_of(inputs: np.ndarray, most_copies: int) -> OrdinaryRows:
        inputs = np.tile(inputs, np.clip(wanted // len(inputs), 1, most_copies))
        return OrdinaryRows(sample(pool.batch[inputs], space, variations, rng), inputs, pool.source[inputs])

    own = rows_of(_evenly(np.flatnonzero(place < learnt), pool.source, _MOST_FITTED, rng), _VARIED_ROWS)
    held_out = rows_of(np.flatnonzero(place >= learnt), _MOST_HELD_OUT_COPIES)
    return DataSplit(own, place[own.input] < max(1, int(learnt * tuned_share)), held_out, drawn)


def _evenly(rows: np.ndarray, source: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `most` of the rows in a random order, taken from each source in turn."""
    rows = rng.permutation(rows)
    rows = rows[np.argsort(source[rows], kind="stable")]
    turn = np.arange(len(rows)) - np.searchsorted(source[rows], source[rows])
    return rng.permutation(rows[np.argsort(turn, kind="stable")[:most]])


def sample(inputs: Batch, space: Space, variations: bool, rng: np.random.Generator) -> Batch:
    """One complete row of the space for each of the pool's."""
    batch = _completed(Batch.of(inputs.x.copy(), inputs.origin, inputs.seed), space, rng)
    return _inside(_varied(batch, space, rng) if variations else batch, space)


def _completed(batch: Batch, space: Space, rng: np.random.Generator) -> Batch:
    """An input that the source left out takes one of its own seeds or, without any, any value of its range."""
    for each in space.searched:
        block = batch.x[:, space.columns[each.name]]
        if count := int((missing := np.isnan(block[:, 0])).sum()):
            if each.seeds is None:
                block[missing] = rng.uniform(each.low, each.high, (count, each.size))
            else:
                block[missing] = rng.choice(each.seeds, count)
    return batch


def _varied(batch: Batch, space: Space, rng: np.random.Generator) -> Batch:
    """Each natural transformation has an even chance to act, at up to half its strength."""
    shape = (len(batch), len(natural.STRENGTHS))
    strengths = rng.uniform(-_STRENGTH, _STRENGTH, shape) * (rng.random(shape) < 0.5)
    return Batch.of(transformed(space, batch.x, strengths, rng), Origin.NATURAL, batch.seed)


def transformed(space: Space, x: np.ndarray, strengths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply natural transformations to the pictures in these rows, in place."""
    for each in space.pictures:
        block = x[:, space.columns[each.name]]
        block[:] = each.from_pictures(natural.transform(each.to_pictures(block), strengths, rng, each.frames))
    return x


def _inside(batch: Batch, space: Space) -> Batch:
    """The user's own files keep to the ranges, but need not be near any seed."""
    loose = Space([replace(each, within=None) for each in space.inputs.values()])
    for rows, holder in ((batch.seed != NO_SEED, space), (batch.seed == NO_SEED, loose)):
        if rows.any():
            batch.x[rows] = holder.project(batch[rows]).x
    return batch
