"""Splits the ordinary inputs into a training set, and a held-out set that the cost is measured on."""

from dataclasses import dataclass, replace

import numpy as np

from neurofuzz.errors import InputError, OptionError, option
from neurofuzz.space.mutators import ordinary
from neurofuzz.space.space import Space
from neurofuzz.target.limits import LABEL
from neurofuzz.target.reseeding import only_seeds, with_space
from neurofuzz.target.target import Target

_HELD_OUT, _MOST_HELD_OUT, FEWEST_SEEDS = 0.2, 1000, 5


@dataclass(frozen=True)
class TrainTestSplit:
    """The target over the training inputs, and the space of the held-out ones."""

    training: Target
    unseen: Space  # with too few seeds to spare any, the training ones
    is_held_out: bool
    held_out_seeds: np.ndarray  # those of the target's own, by number; none if data took their place


def split(target: Target, data: str | None, labels: str | None, rng: np.random.Generator) -> TrainTestSplit:
    space = target.space
    if not target.spec.limits:
        raise InputError("limits: there are none to train towards. To remove NaN, use neurofuzz limit.")
    if labels and not data:
        raise OptionError(
            "labels", f"these belong to {option('data')}. The seeds' own labels are named in the target file."
        )
    if data:
        if not labels and LABEL in target.limits.seed_tables:
            raise OptionError("data", f"the limits read each input's label. Give them with {option('labels')}.")
        classes = target.spec.inputs[ordinary.main_input(space).name].classes
        space = ordinary.with_data(space, data, labels, tuple(classes or ()))
    count = len(ordinary.main_input(space).seed_names)
    if count < FEWEST_SEEDS:
        return TrainTestSplit(with_space(target, space), space, False, np.zeros(0, int))
    held_out, kept = np.split(rng.permutation(count), [min(round(count * _HELD_OUT), _MOST_HELD_OUT)])
    training, unseen = (only_seeds(space, np.sort(rows)) for rows in (kept, held_out))
    return TrainTestSplit(with_space(target, training), unseen, True, held_out[: 0 if data else None])


def seen_over(target: Target, space: Space) -> Target:
    """Give the target another space, to run its model on other seeds. Limits tied to seeds are not updated."""
    return replace(target, space=space, surrogates={})
