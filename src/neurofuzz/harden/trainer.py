"""One step of adversarial training: the penalty on adversarial inputs, plus the retention loss on ordinary ones."""

import math

import numpy as np
import torch

from neurofuzz.harden.penalty import ViolationPenalty
from neurofuzz.harden.retention import RetentionLoss
from neurofuzz.harden.student import Student
from neurofuzz.space.batch import Batch

_SMALLEST_SIZE = 0.01
_WARM_UP_STEPS, _LAST_RATE = 30, 0.03
_SMOOTHING, _ADAPTING, _MOST_WEIGHT = 0.05, 0.03, 1e5


class Trainer:
    """Updates the student's weights with Adam.

    The retention loss's weight rises while its cost is over `drift`, and falls while it is under.
    """

    def __init__(self, student: Student, retention: RetentionLoss, drift: float, rng: np.random.Generator) -> None:
        self.student, self.retention, self.drift, self.batch = student, retention, drift, student.batch
        teacher = student.teacher
        usual = teacher.space.project(retention.draw(8 * self.batch, rng))
        self.penalty = ViolationPenalty(teacher.limits, teacher.evaluate(usual.x, seed=usual.seed).score)
        self._weights = list(student.weights.values())
        self._sizes = [max(float(weight.float().square().mean().sqrt()), _SMALLEST_SIZE) for weight in self._weights]
        # Half precision would lose small steps, so they are taken on a copy. Other weights are their own.
        self._precise = [each.float() if each.dtype == torch.float16 else each for each in self._weights]
        self._optimiser = torch.optim.Adam(
            [{"params": [each]} for each in self._precise], betas=(0.9, 0.99), fused=True
        )
        self.steps, self.cost, self.weight = 0, 0.0, retention.weights[1]

    def step(self, adversarial: Batch, progress: float, rng: np.random.Generator) -> None:
        """`progress` runs from 0 to 1 over the whole training."""
        usual = self.retention.draw(self.batch, rng)
        with self.student.learning(), torch.enable_grad():
            usual, held = self._finite(usual)
            if not len(usual):
                return
            loss, cost = self.retention(usual, held)
            loss = loss * self.weight
            if len(adversarial):
                adversarial, values = self._finite(adversarial)
                loss = loss + (self.penalty(values, adversarial.seed) if len(adversarial) else 0)
            gradients = torch.autograd.grad(loss, self._weights, materialize_grads=True)
        self._descend(gradients, progress)
        self.steps += 1
        self.cost += (cost - self.cost) * _SMOOTHING
        self.weight *= math.exp(_ADAPTING * np.clip(4 * (self.cost / self.drift - 1), -1, 1))
        self.weight = float(np.clip(self.weight, self.retention.weights[0], _MOST_WEIGHT))

    def _finite(self, batch: Batch) -> tuple[Batch, dict[str, torch.Tensor]]:
        """Without the rows that give NaN, since one would spoil every weight's gradient."""
        values = self.student(batch.x)
        outputs = (values[name].reshape(len(batch), -1) for name in self.student.teacher.limits.outputs)
        is_finite = torch.stack([each.isfinite().all(1) for each in outputs]).all(0).numpy()
        if is_finite.all() or not is_finite.any():
            return batch[is_finite], values
        return batch[is_finite], self.student(batch.x[is_finite])

    def _descend(self, gradients: tuple[torch.Tensor, ...], progress: float) -> None:
        for weight, gradient in zip(self._precise, gradients, strict=True):
            weight.grad = torch.empty_like(weight).copy_(gradient).nan_to_num_(0, 0, 0)
        fading = _LAST_RATE + (1 - _LAST_RATE) * (1 + math.cos(math.pi * min(progress, 1))) / 2
        rate = self.retention.rate * min(1, (self.steps + 1) / _WARM_UP_STEPS) * fading
        for group, size in zip(self._optimiser.param_groups, self._sizes, strict=True):
            group["lr"] = rate * size
        self._optimiser.step()
        for weight, precise in zip(self._weights, self._precise, strict=True):
            if weight is not precise:
                weight.copy_(precise)
