"""Minimises a violating input by delta debugging: parts of it are put back to the ordinary input's values."""

import numpy as np

from neurofuzz.store.minimised import Sample
from neurofuzz.triage.trials import Minimisation

_FEWEST_GROUPS, _GROWTH = 4, 3


def put_back_groups(trials: Minimisation, calls: int) -> None:
    """Tries each group of elements put back, then puts back as many as it can, the least needed first.

    Groups get finer each round, down to single elements. Those that are needed are then tried at part strength.
    """
    stop, groups = trials.left - calls, _FEWEST_GROUPS
    strengths = [0.0, 0.5, 0.5, 0.75, 0.75, 0.9, 0.9]
    while strengths:
        changed = np.flatnonzero((trials.change(trials.best) != 0) & trials.movable)
        room = trials.left - stop
        count = min(groups, len(changed), room - 1 - min(groups, room).bit_length())
        if count < 1:
            return
        is_finest, is_last = count == len(changed), count < min(groups, len(changed))
        parts = np.array_split(by_neighbourhood(trials, changed), count)
        # A coarse round that used all of the margin would leave the finer ones nothing to choose with.
        _round(trials, parts, strengths[0], 1.0 if is_last else 0.5 if is_finest else 0.1)
        if is_last:
            return
        if is_finest:
            strengths.pop(0)
        groups *= _GROWTH if groups < len(changed) else 1


def put_back_slight_changes(trials: Minimisation, steps: int) -> None:
    change = trials.change(trials.best)
    changed = np.flatnonzero((change != 0) & trials.movable)
    ordered = changed[np.argsort(abs(change[changed]), kind="stable")]
    if len(ordered):
        _longest_prefix(trials, np.array_split(ordered, min(len(ordered), 2**steps - 1)), 0.0, -np.inf)


def bisect_towards(trials: Minimisation, end: np.ndarray, steps: int) -> Sample | None:
    """Narrows down where the limit breaks between `end` and the best. Returns the last input that kept it."""
    start, goal = trials.change(end), trials.change(trials.best)
    low, high, passing = 0.0, 1.0, None
    for _ in range(min(steps, trials.left)):
        middle = (low + high) / 2
        outcome = trials.alone(trials.rows(start + middle * (goal - start))[0])
        low, high = (low, middle) if outcome.breaks[0] else (middle, high)
        passing = trials.sample(outcome) if outcome.keeps[0] else passing
    return passing


def _round(trials: Minimisation, parts: list[np.ndarray], strength: float, share_of_margin: float) -> None:
    change = trials.change(trials.best)
    peaks = [each.peak for each in trials.screened_variants(parts, lambda own, _: own * strength)]
    saved = np.array([(change[part].astype(np.float64) ** 2).sum() for part in parts])
    order = np.argsort((trials.best_peak - np.concatenate(peaks)) / saved, kind="stable")
    floor = -np.inf if share_of_margin == 1 else 1 + (trials.best_peak - 1) * (1 - share_of_margin)
    _longest_prefix(trials, [parts[index] for index in order], strength, floor)


def _longest_prefix(trials: Minimisation, parts: list[np.ndarray], strength: float, floor: float) -> None:
    """Weakens the first so many parts, as many as leave a violation at least `floor` high."""
    low, high, chosen = 0, len(parts) + 1, None
    while high - low > 1 and trials.left > 1:
        middle = (low + high) // 2
        (outcome,) = trials.screened_variants([np.concatenate(parts[:middle])], lambda own, _: own * strength)
        if outcome.breaks[0] and outcome.peak[0] >= floor:
            low, chosen = middle, outcome.x[0]
        else:
            high = middle
    if chosen is not None:
        trials.alone(chosen)


def by_neighbourhood(trials: Minimisation, elements: np.ndarray) -> np.ndarray:
    """Pixels in Z order, so that a run of them is a compact patch and not a stripe."""
    space = trials.target.space
    keys = np.zeros(len(elements), np.int64)
    inputs = np.searchsorted([columns.stop for columns in space.columns.values()], elements, "right")
    for number, each in enumerate(space.searched):
        if each.layout and each.is_picture:
            own = inputs == number
            index = np.unravel_index(elements[own] - space.columns[each.name].start, each.shape)
            down, across = (index[each.layout.index(axis)] for axis in "HW")
            for bit in range(max(each.shape).bit_length()):
                keys[own] |= (down >> bit & 1) << (2 * bit + 1) | (across >> bit & 1) << (2 * bit)
    return elements[np.lexsort((keys, inputs))]
