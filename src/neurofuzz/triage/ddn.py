"""Minimises a violating input by gradient, with the decoupled direction and norm (DDN) attack of Rony et al.

Each step ascends the limit's score within a ball round the ordinary input. The ball shrinks while the limit is broken
and grows while it holds, so only the gradient's direction is needed.
"""

import numpy as np

from neurofuzz.gradients.ascent import L2Ascent
from neurofuzz.triage.trials import Minimisation

_CONFIRMATIONS, _STEPS_PER_RUN, _MOST_RUNS = 3, 130, 6
_MOMENTUM = 0.6


def descend(trials: Minimisation, calls: int) -> None:
    """Run DDN within `calls` model calls. If they allow several runs, each aims at another of the highest sites."""
    guide = trials.best_sample.results(trials.target.limits).guide[0, trials.columns]
    runs = int(np.clip(calls // _STEPS_PER_RUN, 1, min(_MOST_RUNS, (guide > -np.inf).sum() or 1, trials.most_at_once)))
    aim = trials.columns.start + np.argsort(-guide, kind="stable")[:runs]
    steps = min((calls - _CONFIRMATIONS) // runs, _STEPS_PER_RUN)
    ascent = L2Ascent(*trials.box, _MOMENTUM, scale=np.ones(1))

    change = np.tile(trials.change(trials.best) * trials.movable, (runs, 1)).astype(np.float64)
    radius, momentum = _lengths(change), np.zeros_like(change)
    candidates: list[np.ndarray] = []
    nearest = float(trials.distance(trials.best))
    for progress in np.linspace(0, 1, max(steps, 0)):
        outcome = trials.climbed(trials.rows(change), aim)
        distances = np.where(outcome.breaks, trials.distance(outcome.x), np.inf)
        if distances.min() < nearest:
            nearest = float(distances.min())
            candidates = [outcome.x[distances.argmin()], *candidates][:_CONFIRMATIONS]

        ascent.accumulate(change, momentum, outcome.results.extras["gradient"] * trials.scale * trials.movable)
        pace = (1 + np.cos(np.pi * progress)) / 2
        growth = 0.003 + min(0.25, 8 / steps) * pace
        radius = np.minimum(radius, _lengths(change) * 1.5) * np.where(outcome.breaks, 1 - growth, 1 + growth)[:, None]
        ascent.move(change, momentum, (radius * (0.02 + 0.3 * pace) / _lengths(momentum))[:, 0])
        change *= np.minimum(1, radius / _lengths(change))
    for candidate in candidates:
        if trials.alone(candidate).breaks[0]:
            return


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.norm(rows.astype(np.float64), axis=1, keepdims=True)).clip(1e-30)
