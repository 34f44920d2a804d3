"""What limits that are tied to the seed compare with: each seed's label, and its own outputs."""

import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.limits.limit import SEED_INDEX, Limits
from neurofuzz.models.base import Arrays
from neurofuzz.models.runner import Runner, join
from neurofuzz.space.space import Space
from neurofuzz.target.limits import LABEL

_ELEMENTS_AT_ONCE = 2**20


def seed_tables(limits: Limits, space: Space, runner: Runner) -> Arrays:
    """Each array has the seeds on axis 0."""
    seeds = np.arange(len(space.seeds))
    tables = {SEED_INDEX: seeds}
    for each in space.searched:
        if each.labels is not None:
            tables[LABEL] = each.labels[seeds % len(each.labels)]
            _check_labels(each.name, each.labels, limits)
    if limits.on_seeds:
        parts = np.array_split(space.seeds.x, min(len(seeds), 1 + space.seeds.x.size // _ELEMENTS_AT_ONCE))
        tables |= join([_values(part, limits, space, runner) for part in parts])
    return tables


def _values(x: np.ndarray, limits: Limits, space: Space, runner: Runner) -> Arrays:
    reading = Evaluation(space.split(x) | runner(space.split(x)))
    return {name: np.broadcast_to(reading.value(node), (len(x), *node.shape)) for name, node in limits.on_seeds.items()}


def _check_labels(name: str, labels: np.ndarray, limits: Limits) -> None:
    for node in (node for limit in limits.stated if limit.tree for node in limit.tree.walk()):
        if node.op in ("==", "!=") and node.args[0].op == "argmax" and node.args[1].sources == {LABEL}:
            classes = node.args[0].args[0].size
            if node.args[1].op == "source" and not np.isin(labels, np.arange(classes)).all():
                raise InputError(f"inputs.{name}.labels: the model's classes are 0 to {classes - 1}. Use those.")
