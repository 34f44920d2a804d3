"""The losses that hold a model's behaviour on ordinary inputs while it is repaired."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from neurofuzz.errors import OptionError
from neurofuzz.harden.classes import as_logits, class_scores, labels_of
from neurofuzz.limiter.change import SignalChange, fields
from neurofuzz.limiter.loss import Loss, Tensors, call_loss, loss_of
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.limits.tree import Expression
from neurofuzz.models.base import Arrays
from neurofuzz.space.batch import Batch, Origin
from neurofuzz.space.mutators import ordinary
from neurofuzz.target.target import Target

_SURVEYED, _OVERLAID, _MOST_EXCUSED = 256, 0.25, 0.2


class RetentionLoss(ABC):
    """Keeps the student close to `teacher`, the unchanged model, on ordinary inputs.

    Its cost is the relative change, which training keeps under the allowed drift.
    """

    weights: tuple[float, float]  # of this loss against the penalty: the least, and the first
    rate = 0.01  # each tensor's learning rate, as a share of its own size, so that no unit or scale matters

    def __init__(self, teacher: Target) -> None:
        self.teacher, self.space = teacher, teacher.space

    def draw(self, count: int, rng: np.random.Generator) -> Batch:
        return ordinary.draw(self.space, count, rng)

    @abstractmethod
    def __call__(self, batch: Batch, values: Tensors) -> tuple[Tensor, float]:
        """The loss and the cost, from the student's inputs and outputs on `batch`."""


class SignalRetention(RetentionLoss):
    """For an encoder: the mean squared error against the teacher's signals.

    `inside` brings the teacher's outputs inside the limits, since those that break one can't be kept.
    """

    weights = 6.0, 100.0

    def __init__(self, teacher: Target, inside: Callable[[Arrays], Arrays], rng: np.random.Generator) -> None:
        super().__init__(teacher)
        self._inside, self._fields = inside, list(fields(teacher).values())
        inputs = self.space.split(self.draw(_SURVEYED, rng).x)
        raw = inputs | teacher.runner(inputs)
        reading = Evaluation(inside(raw))
        # No network can copy a limiter exactly, so it may miss by as much as the limiter itself changes.
        moved = (SignalChange.of(node, reading, Evaluation(raw)).relative_rms for node in self._fields)
        self._excused = torch.tensor([min(share or 0, _MOST_EXCUSED) ** 2 for share in moved])
        self._powers = [
            float(np.mean(np.nan_to_num(reading.value(node), posinf=0, neginf=0) ** 2)) for node in self._fields
        ]

    def draw(self, count: int, rng: np.random.Generator) -> Batch:
        """Draw ordinary inputs, and splice some pairs of pictures, as CutMix does: a few seeds span little."""
        batch = super().draw(count, rng)
        for each in self.space.pictures:
            rows, mixed = batch.x[:, self.space.columns[each.name]], round(count * _OVERLAID)
            frames = each.as_frames(rows)
            height, width, _ = each.frame_shape
            angle = rng.uniform(0, 2 * np.pi, (mixed, 1, 1))
            side = np.cos(angle) * np.linspace(-1, 1, height)[:, None] + np.sin(angle) * np.linspace(-1, 1, width)
            is_other = (side > rng.uniform(-0.3, 0.3, (mixed, 1, 1)))[:, None, :, :, None]
            rows[:mixed] = each.from_frames(np.where(is_other, frames[count - mixed :], frames[:mixed]))
        return batch

    def __call__(self, batch: Batch, values: Tensors) -> tuple[Tensor, float]:
        wanted, found = self._wanted(batch), Evaluation(values, torch)
        errors = torch.stack(
            [
                (found.value(node) - torch.from_numpy(wanted.value(node))).nan_to_num(0, 0, 0).square().mean()
                / (power or node.unit.scale**2)
                for node, power in zip(self._fields, self._powers, strict=True)
            ]
        )
        return errors.sum(), float((errors.detach() - self._excused).max().clamp(min=0).sqrt())

    def _wanted(self, batch: Batch) -> Evaluation:
        inputs = self.space.split(batch.x)
        return Evaluation(self._inside(inputs | self.teacher.runner(inputs)))


class ClassRetention(RetentionLoss):
    """For a classifier: cross-entropy against each seed's class, which its variations keep too."""

    weights = 1.0, 1.0
    rate = 0.04

    def __init__(self, teacher: Target, scores: Expression) -> None:
        super().__init__(teacher)
        self._scores = scores
        self._labels = labels_of(teacher, self.space)

    def __call__(self, batch: Batch, values: Tensors) -> tuple[Tensor, float]:
        logits, labels = (
            as_logits(Evaluation(values, torch).value(self._scores)),
            torch.from_numpy(self._labels[batch.seed]),
        )
        is_wrong = (logits.argmax(1) != labels).numpy()[batch.origin == Origin.SEED]
        return torch.nn.functional.cross_entropy(logits, labels), float(is_wrong.sum() / max(len(is_wrong), 1))


class CustomRetention(RetentionLoss):
    """The user's own loss, on unaugmented data, since nothing says what augmentation would do to it."""

    weights = 0.1, 1.0

    def __init__(self, teacher: Target, loss: Loss, rng: np.random.Generator) -> None:
        super().__init__(teacher)
        self._loss = loss
        self._size = abs(self._of_teacher(self.draw(_SURVEYED, rng))) or 1.0

    def draw(self, count: int, rng: np.random.Generator) -> Batch:
        return ordinary.draw(self.space, count, rng, varied=0)

    def __call__(self, batch: Batch, values: Tensors) -> tuple[Tensor, float]:
        loss = call_loss(self._loss, self.teacher, batch, values)
        if not loss.requires_grad:
            raise OptionError("loss", "its value has no gradient. Compute it from the outputs, with torch.")
        return loss / self._size, (float(loss.detach()) - self._of_teacher(batch)) / self._size

    def _of_teacher(self, batch: Batch) -> float:
        return loss_of(self._loss, self.teacher, batch)


def choose(
    teacher: Target, loss: Loss | None, inside: Callable[[Arrays], Arrays], rng: np.random.Generator
) -> RetentionLoss:
    if loss:
        return CustomRetention(teacher, loss, rng)
    scores = class_scores(teacher)
    return ClassRetention(teacher, scores) if scores else SignalRetention(teacher, inside, rng)
