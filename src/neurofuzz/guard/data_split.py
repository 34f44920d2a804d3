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
_COMMON = 0.1  # of the false-alarm rate: the least share of the inputs that a common one has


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
    unvaried: OrdinaryRows  # the held-out inputs as they were given, where `held_out` has variations of them
    common: OrdinaryRows  # inputs that recur exactly, such as a blank frame, and so count for more than one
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

    def rows_of(inputs: np.ndarray, is_varied: bool | np.ndarray) -> OrdinaryRows:
        return OrdinaryRows(sample(pool.batch[inputs], space, is_varied, rng), inputs, pool.source[inputs])

    def repeated(inputs: np.ndarray, most_copies: int) -> np.ndarray:
        return np.tile(inputs, np.clip(wanted // len(inputs), 1, most_copies))

    is_common = (pool.copies > 2 * np.median(pool.copies)) & (pool.copies >= _COMMON * rate * pool.copies.sum())
    common, others = np.flatnonzero(is_common), np.flatnonzero(place >= learnt)
    own = _evenly(np.flatnonzero(place < learnt), pool.source, _MOST_FITTED, rng)
    varied, plain = repeated(own, _VARIED_ROWS), np.append(own[: len(own) * variations], common)
    rows = rows_of(np.append(varied, plain), np.repeat([variations, False], [len(varied), len(plain)]))
    is_tuning = place[rows.input] < max(1, int(learnt * tuned_share))
    is_tuning[len(is_tuning) - len(common) :] = False
    held_out = rows_of(repeated(others, _MOST_HELD_OUT_COPIES), variations)
    unvaried = rows_of(others[: len(others) * variations], False)
    return DataSplit(rows, is_tuning, held_out, unvaried, rows_of(common, False), drawn)


def _evenly(rows: np.ndarray, source: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `most` of the rows in a random order, taken from each source in turn."""
    rows = rng.permutation(rows)
    rows = rows[np.argsort(source[rows], kind="stable")]
    turn = np.arange(len(rows)) - np.searchsorted(source[rows], source[rows])
    return rng.permutation(rows[np.argsort(turn, kind="stable")[:most]])


def sample(inputs: Batch, space: Space, variations: bool | np.ndarray, rng: np.random.Generator) -> Batch:
    """One complete row of the space for each of the pool's. `variations` says which to vary, or all or none."""
    batch = _completed(Batch.of(inputs.x.copy(), inputs.origin.copy(), inputs.seed), space, rng)
    if len(rows := np.flatnonzero(np.broadcast_to(variations, len(batch)))):
        batch.x[rows], batch.origin[rows] = _varied(batch.x[rows], space, rng), Origin.NATURAL
    return _inside(batch, space)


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


def _varied(x: np.ndarray, space: Space, rng: np.random.Generator) -> np.ndarray:
    """Each natural transformation has an even chance to act, at up to half its strength."""
    shape = (len(x), len(natural.STRENGTHS))
    strengths = rng.uniform(-_STRENGTH, _STRENGTH, shape) * (rng.random(shape) < 0.5)
    return transformed(space, x, strengths, rng)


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
