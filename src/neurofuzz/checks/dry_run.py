"""Runs the seeds once, so that a wrong unit is seen before a long search."""

import shlex
from dataclasses import dataclass

import numpy as np

from neurofuzz.checks.inconclusive import early_doubts
from neurofuzz.checks.run_stats import RunStats
from neurofuzz.limits.limit import severity
from neurofuzz.limits.sites import SiteValue
from neurofuzz.models.runner import join
from neurofuzz.space.batch import Batch
from neurofuzz.target.batch_sizes import default_batch
from neurofuzz.target.results import Results
from neurofuzz.target.target import Target

_MOST_SEEDS, _RANDOM_INPUTS = 1000, 15


@dataclass(frozen=True)
class SignalRange:
    """The values that one signal took on the seeds."""

    name: str
    shape: tuple[int, ...]
    unit: str
    quantiles: tuple[float, ...]  # lowest, median, highest; empty if no value is finite

    def in_words(self) -> list[str]:
        return [f"{value:.4g} {self.unit}".strip() for value in self.quantiles] or ["NaN"] * 3


@dataclass(frozen=True)
class LimitCheck:
    """How the seeds did on one limit."""

    text: str
    worst: SiteValue
    input_name: str
    violating: int


@dataclass(frozen=True)
class DryRun:
    """What `neurofuzz check` prints."""

    description: str
    signals: list[SignalRange]
    limits: list[LimitCheck]
    warnings: list[str]


def dry_run(target: Target) -> DryRun:
    batch, names, description = _ordinary_inputs(target)
    if cohort := target.space.cohort:
        rows = np.arange(max(len(batch), min(len(cohort), _MOST_SEEDS)))
        names = [f"{names[row % len(names)]} for {cohort.ids[row % len(cohort)]}" for row in rows]
        batch = cohort.assigned(batch[rows % len(batch)], rows % len(cohort))
        description += f", shared among {min(len(cohort), len(rows)):,} patients"
    size = default_batch(target)
    parts = (batch[start : start + size] for start in range(0, len(batch), size))
    results = target.results_of(batch.x, join([target.evaluate(part.x, None, part.seed).outputs for part in parts]))
    limits = []
    for index, limit in enumerate(target.limits.all):
        row = int(severity(results.score)[:, target.limits.columns[limit.name]].max(1).argmax())
        violating = int(results.violated_limits[:, index].sum())
        limits.append(LimitCheck(limit.text, results.worst(row, limit.name), names[row], violating))
    stats = RunStats(target)
    stats.add(results)
    warnings = list(filter(None, (*target.notes, *(doubt.text for doubt in early_doubts(target, stats)))))
    if len(target.space.seeds) and results.violating.any() and any(each.layout for each in target.space.searched):
        warnings.append(
            "Ordinary inputs already break a limit. To see when and how often that happens in whole recordings, run: "
            + shlex.join(["neurofuzz", "scan", str(target.path or "TARGET"), "RECORDINGS"])
        )
    return DryRun(description, [_range(results, name) for name in target.limits.signals], limits, warnings)


def _ordinary_inputs(target: Target) -> tuple[Batch, list[str], str]:
    space = target.space
    if len(space.seeds):
        rows = np.unique(np.linspace(0, len(space.seeds) - 1, _MOST_SEEDS).astype(int))
        share = f" of {len(space.seeds):,}" if len(rows) < len(space.seeds) else ""
        names = [space.seed_names[row] for row in rows]
        return space.project(space.seeds[rows]), names, f"{len(rows):,}{share} seed{'s' * (len(rows) > 1)}"
    batch = space.project(Batch.join([space.starts(), space.uniform(_RANDOM_INPUTS, np.random.default_rng(0))]))
    return (
        batch,
        ["mid-range", *["random"] * _RANDOM_INPUTS],
        f"{len(batch)} mid-range and random inputs (no seeds)",
    )


def _range(results: Results, name: str) -> SignalRange:
    node, values = results.limits.signals[name], results.signal(name)
    finite = values[np.isfinite(values)]
    quantiles = tuple(np.quantile(finite, [0, 0.5, 1]).tolist()) if finite.size else ()
    return SignalRange(name, node.shape, node.unit.text, quantiles)
