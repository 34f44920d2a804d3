"""Minimises a violating input without gradients, along a direction that finite differences estimate.

Delta debugging can only remove changes. A gradient also shows where a small new change allows large ones to go.
"""

import numpy as np

from neurofuzz.triage.delta_debugging import by_neighbourhood
from neurofuzz.triage.trials import Minimisation

_ROUNDS, _NUDGE, _HALVINGS, _FEWEST_GROUPS = 3, 0.1, 8, 16
# How much of the change so far each attempt keeps, before the slope makes up the rest.
_KEPT = np.array([0, 0.25, 0.5, 0.65, 0.8, 0.9])[:, None]
_CALLS_TO_STEP = _HALVINGS * len(_KEPT) + 1


def follow_slopes(trials: Minimisation, calls: int) -> None:
    elements, room = np.flatnonzero(trials.movable), calls // _ROUNDS - _CALLS_TO_STEP
    if not len(elements) or room < min(len(elements), _FEWEST_GROUPS):
        return
    groups = np.array_split(by_neighbourhood(trials, elements), min(len(elements), room))
    for _ in range(_ROUNDS):
        before, slope = trials.distance(trials.best), _slope(trials, groups)
        if slope.any():
            _step(trials, slope / np.linalg.norm(slope))
        if trials.distance(trials.best) >= before:
            return


def _slope(trials: Minimisation, groups: list[np.ndarray]) -> np.ndarray:
    change, (low, high) = trials.change(trials.best), trials.box
    slope, room_above = np.zeros(len(change)), high + low - 2 * change
    nudged = trials.screened_variants(groups, lambda own, at: own + _NUDGE * (1 if room_above[at].sum() >= 0 else -1))
    effects = [(each.peak - trials.best_peak, (trials.change(each.x) - change).sum(1)) for each in nudged]
    for group, rise, move in zip(groups, *map(np.concatenate, zip(*effects, strict=True)), strict=True):
        slope[group] = rise / move if abs(move) > _NUDGE / 100 and abs(rise) < 1e20 else 0
    return slope


def _step(trials: Minimisation, direction: np.ndarray) -> None:
    """For each share kept, bisects for the shortest step along `direction` that violates again."""
    kept = trials.change(trials.best) * _KEPT
    short, long = np.zeros_like(_KEPT), np.full_like(_KEPT, 4 * trials.distance(trials.best))
    nearest = trials.best
    for _ in range(_HALVINGS):
        middle = (short + long) / 2
        outcome = trials.screened(trials.rows(kept + middle * direction))
        # Too far from the ordinary input is as useless as further, whether it violates or not.
        enough = (outcome.breaks | (trials.distance(outcome.x) > trials.distance(trials.best)))[:, None]
        short, long = np.where(enough, short, middle), np.where(enough, middle, long)
        nearest = min([nearest, *outcome.x[outcome.breaks]], key=lambda row: float(trials.distance(row)))
    if nearest is not trials.best:
        trials.alone(nearest)
