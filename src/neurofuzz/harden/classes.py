"""Whether a target is a classifier's, and the classes that it gives."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from neurofuzz.limiter.change import outputs_of
from neurofuzz.limits import tree
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.limits.tree import Expression
from neurofuzz.space.mutators import ordinary
from neurofuzz.space.space import Space
from neurofuzz.target.target import Target


def class_scores(target: Target) -> Expression | None:
    """If a limit keeps a class to its seed's: the scores that the class is the highest of."""
    tied = [limit.tree for limit in target.limits.stated if limit.tree and limit.seeds]
    for node in (node for each in tied for node in each.walk()):
        if node.op in ("argmax", "argmin") and node.varies and not node.shape:
            scores = replace(tree.reshape(node.args[0], (node.args[0].size,)), frame=None)
            return scores if node.op == "argmax" else tree.unary("negate", scores)
    return None


def classes(target: Target, x: np.ndarray) -> np.ndarray:
    scores = class_scores(target)
    assert scores is not None
    return np.asarray(Evaluation(target.space.split(x) | outputs_of(target, x)).value(scores).argmax(1))


def labels_of(target: Target, space: Space) -> np.ndarray:
    """(seeds,): the given labels, or else the classes that this model gives the seeds of `space`."""
    given = ordinary.main_input(space).labels
    return classes(target, space.seeds.x) if given is None else np.resize(given, len(space.seeds)).astype(np.int64)


def as_logits(scores: Tensor) -> Tensor:
    are_probabilities = (scores >= 0).all() and ((scores.sum(1) - 1).abs() < 0.02).all()
    return (scores + 1e-45).log() if are_probabilities else scores
