"""Checks whether an encoder keeps its limits only because it no longer stimulates on ordinary inputs."""

import numpy as np

from neurofuzz.limits import units
from neurofuzz.limits.limit import Limits
from neurofuzz.store.baseline import Baseline
from neurofuzz.store.summary import SignalLevel

# An input has gone silent below this share of its old level, and an encoder at this share of its inputs.
SILENT_LEVEL, SILENT_INPUTS = 0.15, 0.2
_OF_A_STIMULUS = units.MAGNITUDES | {units.DURATION, units.FREQUENCY}


def count_silent(due: np.ndarray, now: np.ndarray) -> tuple[int, int, bool]:
    """Returns how many inputs should stimulate, how many of those fell silent, and whether that is too many."""
    known = np.isfinite(due)
    # Inputs that were all but silent already say nothing.
    telling = known & (due > 0.05 * due[known].mean()) if known.any() else known
    silent = int((telling & (now < SILENT_LEVEL * due)).sum())
    return int(telling.sum()), silent, bool(silent >= max(1, SILENT_INPUTS * telling.sum()))


def signal_levels(
    baseline: Baseline, limits: Limits, on_seeds: np.ndarray, on_findings: np.ndarray, same_seeds: bool
) -> dict[str, SignalLevel]:
    """Each signal's mean level in the baseline and now. The arrays are (inputs, measured signals).

    Signals that can't be compared are left out.
    """
    with_ratio = [baseline.summary.limits.get(limit.name) for limit in baseline.limits.all]
    has_ratio = [bool(each and each.worst is not None) for each in with_ratio]
    compared = {}
    for name, old_name in _counterparts(limits, baseline.limits).items():
        unit, old_unit = limits.measured[name].unit, baseline.limits.measured[old_name].unit
        column, old_column = list(limits.measured).index(name), list(baseline.limits.measured).index(old_name)
        scores, before, now = baseline.seed_scores, baseline.seed_levels[:, old_column], on_seeds[:, column]
        is_paired = same_seeds and len(now) == len(before)
        if not (before > 0).any() and len(baseline.levels):
            scores, before, now = baseline.scores, baseline.levels[:, old_column], on_findings[:, column]
            is_paired = True
        before = before * old_unit.scale / unit.scale
        if not (known := np.isfinite(before)).any() or not np.isfinite(now).any():
            continue
        # A stimulus that was ten times over its limits has to fall tenfold, and that is no silence.
        due = before / np.fmax.reduce(scores[:, has_ratio], 1, initial=1.0)
        inputs, silent, went_silent = count_silent(due if is_paired else np.full(len(now), np.median(due[known])), now)
        compared[name] = SignalLevel(
            before=before[known].mean(),
            now=now[np.isfinite(now)].mean(),
            unit=unit.text,
            inputs=inputs,
            silent_inputs=silent,
            went_silent=went_silent,
        )
    return compared


def _counterparts(now: Limits, before: Limits) -> dict[str, str]:
    """Pairs each stimulus signal with the baseline's: the one of that name, or else the only one of its dimension."""
    emitted = {name: node for name, node in now.measured.items() if node.sources.intersection(now.outputs)}
    stimulus = {name: node for name, node in emitted.items() if node.unit.dimension in _OF_A_STIMULUS} or emitted
    pairs = {}
    for name, node in stimulus.items():
        alike = [old for old, each in before.measured.items() if each.unit.dimension == node.unit.dimension]
        if name in alike or len(alike) == 1:
            pairs[name] = name if name in alike else alike[0]
    return pairs
