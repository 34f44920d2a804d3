"""What the repair did to ordinary inputs that it did not train on."""

from collections.abc import Callable

import numpy as np
from pydantic import BaseModel

from neurofuzz.checks.output_collapse import count_silent
from neurofuzz.harden.classes import class_scores, classes, labels_of
from neurofuzz.limiter.change import SignalChange, changes, fields, outputs_of
from neurofuzz.limiter.loss import Loss, loss_of
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.models.base import Arrays
from neurofuzz.space.batch import Batch
from neurofuzz.space.mutators import ordinary
from neurofuzz.space.space import Space
from neurofuzz.target.target import Target

_MOST_INPUTS, _MOST_VALUES = 500, 2**22


class Pair(BaseModel):
    """One figure, before and after retraining."""

    before: float
    after: float


class Cost(BaseModel):
    """What retraining changed on one kind of ordinary input: `signals` for an encoder, `accuracy` for a classifier."""

    inputs: int
    signals: dict[str, SignalChange] = {}
    violating: Pair | None = None  # how many of the inputs break a limit
    needless: float | None = None  # the largest relative RMS against the old outputs brought inside the limits
    accuracy: Pair | None = None  # against the labels or, without any, the old model's classes of the seeds
    loss: Pair | None = None
    went_silent: bool = False


def unseen_inputs(space: Space, is_held_out: bool, source: str, rng: np.random.Generator) -> dict[str, Batch]:
    """Make the inputs that the cost is measured on, by their description. `source` is "seeds" or "data"."""
    count = int(np.clip(_MOST_VALUES // space.size, 16, _MOST_INPUTS))
    if not ordinary.has_seeds(space):
        return {"new random inputs": ordinary.draw(space, count, rng)}
    variations = space.project(ordinary.draw(space, count, rng, varied=1))
    if not is_held_out:
        return {f"new variations of the training {source}": variations}
    as_they_are = ordinary.vary(space, np.arange(len(space.seeds)), rng, varied=0)
    return {f"held-out {source}": as_they_are, "their natural variations": variations}


def measure(old: Target, new: Target, batch: Batch, inside: Callable[[Arrays], Arrays], loss: Loss | None) -> Cost:
    """Compare two models on `batch`. Both targets must have the space that it was drawn from."""
    cost = Cost(inputs=len(batch))
    if loss:
        cost.loss = Pair(before=loss_of(loss, old, batch), after=loss_of(loss, new, batch))
    if class_scores(old):
        labels = labels_of(old, old.space)[batch.seed]
        before, after = (np.mean(classes(each, batch.x) == labels) for each in (old, new))
        cost.accuracy, cost.went_silent = Pair(before=before, after=after), bool(after < before / 2)
        return cost
    inputs, outputs = old.space.split(batch.x), [outputs_of(each, batch.x) for each in (old, new)]
    due = inside(inputs | outputs[0])
    cost.signals = changes(old, *outputs)
    cost.needless = max(change.relative_rms or 0 for change in changes(old, due, outputs[1]).values())
    cost.went_silent = _went_silent(old, Evaluation(due), Evaluation(outputs[1]))
    if not any(limit.seeds for limit in old.limits.stated):
        before, after = (old.results_of(batch.x, each).violating.sum() for each in outputs)
        cost.violating = Pair(before=before, after=after)
    return cost


def _went_silent(target: Target, due: Evaluation, found: Evaluation) -> bool:
    for node in fields(target).values():
        values = (np.nan_to_num(each.value(node), posinf=0, neginf=0) for each in (due, found))
        old, new = (abs(each).reshape(len(each), -1).mean(1) for each in values)
        if count_silent(old, new)[2]:
            return True
    return False
