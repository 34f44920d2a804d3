"""Splits the ordinary inputs three ways, before any is varied, so that no two parts share a seed."""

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
_VARIED_ROWS, _VARIED_ELEMENTS = 1024, 2**25
_STRENGTH = 0.5


@dataclass(frozen=True)
class DataSplit:
    """The ordinary inputs, as rows of the target's space: for fitting, for tuning and for setting the threshold."""

    fit: np.ndarray
    tune: np.ndarray  # for scales, which would look too small on the rows that were fitted
    held_out: Batch  # one row for each held-out input, so that they are independent
    fitted: int  # distinct inputs behind `fit` and `tune`
    drawn: list[str]


def fewest_inputs(rate: float) -> int:
    """How many distinct inputs a false-alarm rate needs, with at least a third kept for fitting."""
    held_out = fewest_held_out(rate)
    return held_out + max(_FEWEST_FITTED, math.ceil(held_out / 2))


def choose_rate(asked: float | None, inputs: int) -> float:
    """The rate asked for or, without one, the lowest usual rate that so many inputs can vouch for."""
    if asked is not None and not 0 < asked <= 0.5:
        raise OptionError("false_alarms", f"{asked:g} is not over 0 and at most 0.5. Write one such as 0.01 or 1%.")
    allowed = [rate for rate in USUAL_RATES if fewest_inputs(rate) <= inputs]
    rate = asked or min(allowed, default=USUAL_RATES[-1])
    if inputs < fewest_inputs(rate):
        instead = f", or ask for {option('false_alarms')} {allowed[0]:.0%}" if allowed else ""
        raise InputError(
            f"a false-alarm rate of {100 * rate:g}% takes at least {fewest_inputs(rate):,} distinct ordinary inputs, "
            f"and there are {inputs:,}: variations of one input don't count as more. "
            f"Add some with {option('data')}{instead}."
        )
    return rate


def split(pool: InputPool, space: Space, rate: float, variations: bool, rng: np.random.Generator) -> DataSplit:
    inputs = pool.batch[rng.permutation(len(pool.batch))]
    fitted = min(len(inputs) - max(fewest_held_out(rate), len(inputs) // 2), _MOST_FITTED)
    tuned = max(1, fitted // 4)
    drawn = [name for name, columns in space.columns.items() if np.isnan(inputs.x[:, columns]).any()]
    rows = min(_VARIED_ROWS, _VARIED_ELEMENTS // space.size)
    copies = max(1, rows // fitted) if variations or drawn else 1

    fit, tune = (
        sample(part[np.tile(np.arange(len(part)), copies)], space, variations, rng).x
        for part in (inputs[tuned:fitted], inputs[:tuned])
    )
    return DataSplit(fit, tune, sample(inputs[fitted:], space, variations, rng), fitted, drawn)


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
    for each in space.pictures:
        block = batch.x[:, space.columns[each.name]]
        block[:] = each.from_pictures(natural.transform(each.to_pictures(block), strengths, rng, each.frames))
    return Batch.of(batch.x, Origin.NATURAL, batch.seed)


def _inside(batch: Batch, space: Space) -> Batch:
    """The user's own files keep to the ranges, but need not be near any seed."""
    loose = Space([replace(each, within=None) for each in space.inputs.values()])
    for rows, holder in ((batch.seed != NO_SEED, space), (batch.seed == NO_SEED, loose)):
        if rows.any():
            batch.x[rows] = holder.project(batch[rows]).x
    return batch
