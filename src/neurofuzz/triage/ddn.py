"""Moves a violation towards its ordinary input by gradient.

Each step climbs the limit within a ball round the ordinary input. The ball shrinks while the limit
breaks and grows while it holds, so only the gradient's direction is needed.
"""

from typing import TYPE_CHECKING

import numpy as np

from neurofuzz.triage.trials import Minimisation

if TYPE_CHECKING:
    from neurofuzz.gradients.torch_surrogate import TorchSurrogate

_CONFIRMATIONS, _STEPS_PER_WALKER, _MOST_WALKERS = 3, 130, 6
_MOMENTUM = 0.6


def descend(trials: Minimisation, surrogate: "TorchSurrogate", calls: int) -> None:
    """Several walkers, where the calls allow, each aim at another of the sites nearest to breaking."""
    guide = trials.best_sample.results(trials.target.limits).guide[0, trials.columns]
    walkers = int(
        np.clip(calls // _STEPS_PER_WALKER, 1, min(_MOST_WALKERS, (guide > -np.inf).sum() or 1, trials.most_at_once))
    )
    aim = trials.columns.start + np.argsort(-guide, kind="stable")[:walkers]
    steps = min((calls - _CONFIRMATIONS) // walkers, _STEPS_PER_WALKER)
    low, high = trials.box

    change = np.tile(trials.change(trials.best) * trials.movable, (walkers, 1))
    radius, velocity = _lengths(change), np.zeros_like(change)
    candidates: list[np.ndarray] = []
    nearest = float(trials.distance(trials.best))
    for progress in np.linspace(0, 1, max(steps, 0)):
        outcome = trials.climbed(trials.rows(change), aim, surrogate)
        distances = np.where(outcome.breaks, trials.distance(outcome.x), np.inf)
        if distances.min() < nearest:
            nearest = float(distances.min())
            candidates = [outcome.x[distances.argmin()], *candidates][:_CONFIRMATIONS]

        slope = outcome.results.extras["gradient"] * trials.scale * trials.movable
        slope[((change <= low) & (slope < 0)) | ((change >= high) & (slope > 0))] = 0
        velocity = _MOMENTUM * velocity + slope / _lengths(slope)
        pace = (1 + np.cos(np.pi * progress)) / 2
        growth = 0.003 + min(0.25, 8 / steps) * pace
        radius = np.minimum(radius, _lengths(change) * 1.5) * np.where(outcome.breaks, 1 - growth, 1 + growth)[:, None]
        change = np.clip(change + velocity / _lengths(velocity) * radius * (0.02 + 0.3 * pace), low, high)
        change *= np.minimum(1, radius / _lengths(change))
    for candidate in candidates:
        if trials.alone(candidate).breaks[0]:
            return


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.norm(rows.astype(np.float64), axis=1, keepdims=True)).clip(1e-30)
