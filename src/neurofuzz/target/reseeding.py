"""A target with other seeds, so that a remedy can learn from some inputs and be judged on the rest."""

from dataclasses import replace

import numpy as np

from neurofuzz.space.inputs import Input
from neurofuzz.space.space import Space
from neurofuzz.target.limits import build_limits
from neurofuzz.target.seed_values import seed_tables
from neurofuzz.target.target import Target


def only_seeds(space: Space, rows: np.ndarray) -> Space:
    """The space with only these seeds. An input that takes the rows of a table keeps them all."""

    def cut(each: Input) -> Input:
        if each.seeds is None or each.only_seeds:
            return each
        own = rows % len(each.seeds)
        return replace(
            each,
            seeds=each.seeds[own],
            seed_names=tuple(each.seed_names[i] for i in own),
            labels=None if each.labels is None else each.labels[own],
            photographs={new: each.photographs[old] for new, old in enumerate(own.tolist()) if old in each.photographs},
        )

    return Space([cut(each) for each in space.inputs.values()])


def with_space(target: Target, space: Space) -> Target:
    """The target over another space, with the limits that are tied to seeds following the new ones."""
    # A remedy's own copy of the model runs in this process, whatever the user's model does.
    spec = target.spec.model_copy(update={"model": target.spec.model.model_copy(update={"isolate": False})})
    shapes = {name: array.shape[1:] for name, array in target.runner.fingerprint.items()}
    limits = build_limits(spec, shapes, len(space.seeds))
    if any(limit.seeds for limit in limits.stated):
        limits.seed_tables = seed_tables(limits, space, target.runner)
    return replace(target, spec=spec, space=space, limits=limits, surrogates={})
