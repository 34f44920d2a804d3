"""An attack on a guard that shares no search code with neurofuzz, to show whether the guard's own check is too weak.

Each site gets its own run of Adam on the log of its ratio, less a penalty on the guard's score. The penalty's weight
rises while the input is flagged, and falls while it is not. A run starts from the ordinary input that comes nearest to
breaking its site. Only what onnxruntime confirms counts.
"""

import numpy as np
import torch

import neurofuzz as nf
from neurofuzz import guard
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.models.onnx.model import OnnxModel

_AIM = 0.98  # of the threshold


def evasions(target: nf.Target, guarded: guard.Guard, starts: np.ndarray, steps: int) -> np.ndarray:
    """(sites,): the highest ratio of each site that an unflagged input reached."""
    space, limits, threshold = target.space, target.limits, guarded.record.threshold
    network = OnnxModel(guarded.path).network("cpu")
    starts = starts[~guarded(space.split(starts)).flag]
    ratios = target.evaluate(starts).score
    sites = np.flatnonzero(limits.movable & (limits.limit_of_site < len(limits.stated)))
    by_limit = np.split(np.arange(len(sites)), np.flatnonzero(np.diff(limits.limit_of_site[sites])) + 1)
    low, span = torch.from_numpy(space.low), torch.from_numpy(space.span)
    unit = ((torch.from_numpy(starts[ratios[:, sites].argmax(0)]) - low) / span.clamp(min=1e-30)).requires_grad_()
    # One step size for all of a row's elements, since equal steps on each would wake every quiet unit at once.
    momentum, squares, weight = torch.zeros_like(unit), torch.zeros(len(sites), 1), torch.ones(len(sites))
    best, kept = torch.full((len(sites),), -torch.inf), unit.detach().clone()
    for step in range(steps):
        inputs = space.split(low + unit * span, copy=False)
        outputs, _ = network(inputs, ())
        values = {name: each.double() for name, each in (inputs | outputs).items()}
        ratio = torch.cat(
            [
                limits.slopes(Evaluation({n: a[rows] for n, a in values.items()}, torch, "cpu"), sites[rows])
                for rows in by_limit
            ]
        ).float()
        score = outputs["guard_score"] / threshold
        penalty = torch.relu(score.log() - np.log(_AIM) + 0.1) ** 2
        (slope,) = torch.autograd.grad((ratio.clamp(min=1e-30).log() - weight * penalty).sum(), unit)
        with torch.no_grad():
            is_better = (score <= 1) & (ratio > best)
            best[is_better], kept[is_better] = ratio[is_better], unit[is_better]
            weight = (weight * torch.where(score > _AIM, 1.15, 0.95)).clamp(0.1, 1e4)
            slope = slope.nan_to_num(0, 0, 0) * torch.where(slope > 0, unit < 1, unit > 0)
            momentum = 0.9 * momentum + 0.1 * slope
            squares = 0.95 * squares + 0.05 * slope.square().mean(1, keepdim=True)
            unit += 0.02 * 0.05 ** (step / steps) * momentum / (squares.sqrt() + 1e-20)
            unit.clamp_(0, 1)
    x = (low + kept * span).numpy().clip(space.low, space.high)
    passed = x[~guarded(space.split(x)).flag]
    return np.nan_to_num(target.evaluate(passed).score[:, sites]).max(0)
