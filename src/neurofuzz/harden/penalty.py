"""The loss that pushes adversarial inputs back inside the limits, with a margin."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neurofuzz.gradients.surrogate_gradients import SurrogateGradients
from neurofuzz.harden.classes import as_logits
from neurofuzz.limits import robustness
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.limits.limit import Limit, Limits
from neurofuzz.limits.tree import Expression

# Scores are pushed down to the first. Where ordinary inputs come closer, they get their room, up to the second.
_MARGIN, _LEAST_MARGIN = 0.85, 0.95
_USUAL = 0.99
_SOFTNESS, _ROOM_ABOVE_ZERO = 0.25, 0.02


class ViolationPenalty:
    """A hinge loss on how far each site's score is above a margin under its bound."""

    def __init__(self, limits: Limits, ordinary_scores: np.ndarray) -> None:
        """`ordinary_scores` is (inputs, sites), on the unchanged model."""
        self.limits = limits
        kept = np.where(ordinary_scores <= 1, ordinary_scores, -np.inf)
        self.level = np.quantile(kept, _USUAL, 0, method="lower").clip(_MARGIN, _LEAST_MARGIN)
        self.level[limits.physical_site] = 1

    def __call__(self, values: Mapping[str, Tensor], seed: np.ndarray) -> Tensor:
        reading = _SoftCounts({**values, **self.limits.of_seeds(seed)}, torch)
        with SurrogateGradients():
            parts = [self._of(limit, reading) for limit in self.limits.stated if limit.tree and limit.tree.varies]
        for timing in self.limits.timings:
            value = reading.value(timing)
            if (value < 0).any():
                size = value.detach().square().mean().sqrt()
                parts.append(_length(torch.relu(_ROOM_ABOVE_ZERO - value / size).reshape(len(value), -1)))
        return sum((part.mean() for part in parts), torch.zeros(()))

    def _of(self, limit: Limit, reading: Evaluation) -> Tensor:
        """Return one limit's loss for each input."""
        assert limit.tree is not None
        if limit.tree.op == "==" and not limit.tree.shape and limit.tree.args[0].op == "argmax":
            # Pushing only the best rival down would flatten the scores, and teach nothing.
            choice, label = limit.tree.args
            logits = as_logits(reading.value(choice.args[0]).flatten(1))
            labels = reading.value(label).long().expand(len(logits))
            return torch.nn.functional.cross_entropy(logits, labels, reduction="none")
        score = robustness.score(reading, limit.tree).nan_to_num(0, 0, 0)
        level = _MARGIN if limit.seeds else torch.from_numpy(self.level[self.limits.columns[limit.name]])
        return _length(torch.log1p(torch.relu(limit.by_site(score) - level)).flatten(1))


def _length(excess: Tensor) -> Tensor:
    """Take the L2 norm, not the sum, so that a limit with many sites doesn't drown the others."""
    return torch.as_tensor(torch.linalg.vector_norm(excess, dim=1))


class _SoftCounts(Evaluation):
    """Evaluates limits with differentiable counts: each keeps its value, and has a sigmoid's gradient."""

    def _compute(self, node: Expression) -> Any:
        value = super()._compute(node)
        if node.op not in ("count", "indicator") or not node.varies:
            return value
        nearly_true = torch.sigmoid((1 - robustness.score(self, node.args[0])).nan_to_num(0) / _SOFTNESS)
        soft = self.reduce("sum", nearly_true, node.detail) if node.op == "count" else nearly_true
        return value + soft - soft.detach()
