"""Decides what became of an earlier run's findings. Every command that says "fixed" asks here.

A finding is fixed only if it keeps the new limits and the old ones, gives the same outputs when repeated, and the
model still stimulates on ordinary inputs and raises no doubt.
"""

import math
from collections import Counter

import numpy as np

from neurofuzz.checks import output_collapse
from neurofuzz.checks.run_stats import RunStats
from neurofuzz.limits.limit import violated
from neurofuzz.models.base import Arrays
from neurofuzz.models.runner import BatchingMode, agree, join
from neurofuzz.regressions.adoption import adopt, has_same_seeds
from neurofuzz.regressions.old_limits import OldLimits
from neurofuzz.regressions.patients import renumbered
from neurofuzz.space.batch import Batch
from neurofuzz.state import State, Stateful
from neurofuzz.store.archive import FindingArchive
from neurofuzz.store.baseline import Baseline, FindingStatus
from neurofuzz.store.summary import BaselineSummary, Counts, SignalLevel
from neurofuzz.target.results import Results
from neurofuzz.target.target import Forward, Target

_WEAKER = 0.5
# A model that was random before may be random only now and then, so its findings share this many more calls.
_REPEATS_AFTER_RANDOM = 2000
_VARIED = "varied"


class Regression(Stateful):
    """Replays a baseline's findings on a new target, and tracks whether each is fixed, remaining or unchecked."""

    saved = ("fates", "scores", "still_violated", "levels", "has_varied")

    def __init__(self, baseline: Baseline, target: Target) -> None:
        self.baseline, self.target, old = baseline, target, baseline.manifest
        self.names = baseline.limit_names(target.limits)
        inputs = renumbered(baseline.inputs, list(baseline.summary.patients or ()), target.space.cohort)
        batch, inside = adopt(target, old, inputs, baseline.origins, baseline.seeds)
        self.batch = batch[inside]
        self.rows = np.flatnonzero(inside)  # of the baseline, for each row of `batch`
        self._broke = np.zeros((len(inside), len(self.names)), bool)
        self._broke[:, : baseline.scores.shape[1]] = baseline.scores > 1
        self._columns = np.array([self.names.index(name) for name in target.limits.columns])
        self._old_limits = OldLimits(baseline, target)
        self._violated_before = np.zeros(target.limits.sites, bool)
        for name, columns in target.limits.columns.items():
            before = violated(baseline.site_worst[baseline.limits.columns.get(name, slice(0))])
            if len(before) == columns.stop - columns.start:
                self._violated_before[columns] = before
        self._is_random = target.runner.batching is BatchingMode.UNREPEATABLE
        # If nothing has changed and a finding is gone, then the model is not repeatable, whatever it seemed.
        self._is_unchanged = not target.is_live and old.change_in(target) is None
        was_random = not old.behaviour or baseline.summary.borderline > 0
        self._repeats = math.ceil(_REPEATS_AFTER_RANDOM / max(len(inside), 1)) if was_random else 1

        self.fates = np.where(
            self._broke, np.where(inside, FindingStatus.WAITING, FindingStatus.OUTSIDE)[:, None], FindingStatus.KEPT
        )
        self.fates[self._broke & ~np.isin(self.names, list(target.limits.columns))] = FindingStatus.LIMIT_GONE
        self.scores = np.full(self.fates.shape, np.nan)
        self.still_violated = np.zeros(target.limits.sites, bool)
        self.levels = np.full((len(inside), len(target.limits.measured)), np.nan)
        self.has_varied = False  # whether any finding gave other outputs when repeated

    def restore(self, state: State) -> None:
        # The last two are optional in format 1.
        super().restore(self.snapshot() | state)

    def run_alone(self, batch: Batch, forward: Forward | None = None) -> tuple[Results, int]:
        """The results, and the model calls beyond one a row. Nothing is called fixed on a batch's word."""
        x = batch.x
        alone, calls, varied = zip(*map(self._repeated, x, batch.seed), strict=True)
        extras = (forward(x)[1] if forward else {}) | {_VARIED: np.array(varied)}
        results = self.target.results_of(x, join([each.outputs for each in alone]), extras)
        return results, sum(calls) - (0 if forward else len(x))

    def add(self, first: int, results: Results) -> None:
        """Takes what `run_alone` gave for the rows of `self.batch` from `first` on."""
        rows = self.rows[first : first + len(results)]
        fates = self.fates[rows]
        fates[fates == FindingStatus.WAITING] = FindingStatus.FIXED
        unproven = self._old_limits.unproven(rows, results.outputs)
        old = fates[:, : unproven.shape[1]]
        old[unproven & (old != FindingStatus.LIMIT_GONE)] = FindingStatus.LIMIT_CHANGED
        fates[:, self._columns] = np.where(results.violated_limits, FindingStatus.REMAINING, fates[:, self._columns])
        self.fates[rows], self.levels[rows] = fates, results.signal_levels
        self.scores[np.ix_(rows, self._columns)] = results.limit_scores
        self.still_violated |= results.violated.any(0)
        self.has_varied |= bool(results.extras[_VARIED].any())

    def final_fates(self, stats: RunStats, is_in_doubt: bool) -> np.ndarray:
        """(findings, limits). `stats` has seen the ordinary inputs; `is_in_doubt` is the health checks' word."""
        signals = self._signals(stats)
        if self._is_random or self.has_varied or self._is_unchanged:
            instead = FindingStatus.UNREPEATABLE
        elif any(level.went_silent for level in signals.values()) and not self._is_meant_to_be_silent:
            instead = FindingStatus.SILENT
        elif is_in_doubt or (self.target.limits.measured and not signals):
            instead = FindingStatus.IN_DOUBT
        else:
            return self.fates
        return np.where(self.fates == FindingStatus.FIXED, instead, self.fates)

    def remarks(self, fates: np.ndarray, stats: RunStats) -> tuple[list[str], list[str]]:
        """Once the ordinary inputs have been run: the doubts, which stop a pass, and the notes."""
        doubts: list[str] = []
        notes: list[str] = []
        signals = self._signals(stats)
        for name, level in signals.items():
            fall = f"its mean went from {level.before:.3g} to {level.now:.3g} {level.unit}".strip()
            if level.went_silent:
                remedy = "make a new baseline" if self.target.spec.checks.quiet else "add quiet = true under [checks]"
                (notes if self._is_meant_to_be_silent else doubts).append(
                    f"The encoder went silent on ordinary inputs: {name} fell below "
                    f"{output_collapse.SILENT_LEVEL:.0%} of the baseline's on {level.silent_inputs} of {level.inputs}, "
                    f"and {fall}. That keeps limits "
                    "without fixing anything." + f" If it is meant, {remedy}." * (not self._is_meant_to_be_silent)
                )
            elif level.now < _WEAKER * level.before:
                notes.append(f"On ordinary inputs, {name} is much weaker than the baseline's: {fall}.")
        if not signals and self.target.limits.measured:
            doubts.append(
                "No signal on ordinary inputs could be compared with the baseline's, so the encoder may have gone "
                "silent. Use a baseline that tried its seeds, with the same signals."
            )
        if changed := self._old_limits.changed:
            tables = " and ".join(f"[{name}]" for name in changed)
            notes.append(f"{tables} changed since the baseline, so its findings were judged by the old target too.")
        if self.baseline.summary.status != "finished":
            notes.append("The baseline run had not finished.")
        return [*doubts, *reasons(fates)], notes

    def measurements(self, fates: np.ndarray, archive: FindingArchive) -> Arrays:
        new = np.unique(self._new_holders(archive))
        return {"baseline_fates": fates, "baseline_scores": self.scores, "baseline_new": new[new > 0]}

    def summary(self, fates: np.ndarray, archive: FindingArchive, stats: RunStats) -> BaselineSummary:
        holders, columns = self._new_holders(archive), self.target.limits.columns
        new_sites = archive.violated_sites & ~self._violated_before
        return BaselineSummary(
            **dict(_counts(list(map(FindingStatus.overall, fates)), holders, new_sites)),
            run=self.baseline.path,
            limits={
                name: _counts(list(map(FindingStatus, fates[:, index].tolist())), holders[:, sites], new_sites[sites])
                for index, name in enumerate(self.names)
                for sites in [columns.get(name, slice(0))]
            },
            signals=self._signals(stats),
            reasons=reasons(fates),
        )

    @property
    def _is_meant_to_be_silent(self) -> bool:
        """A `quiet` that the baseline had already says nothing about what happened since."""
        return self.target.spec.checks.quiet and not self.baseline.manifest.spec.checks.quiet

    def _signals(self, stats: RunStats) -> dict[str, SignalLevel]:
        same_seeds = has_same_seeds(self.target, self.baseline.manifest)
        return output_collapse.signal_levels(
            self.baseline, self.target.limits, stats.seed_levels, self.levels, same_seeds
        )

    def _repeated(self, row: np.ndarray, seed: int) -> tuple[Results, int, bool]:
        """One finding's results, the calls that they took, and whether a repeat gave other outputs."""
        results, calls = self.target.confirm(row, seed)
        first = {name: results.outputs[name] for name in self.target.limits.outputs}
        for _ in range(0 if self._is_random or results.violating[0] else self._repeats):
            again, calls = self.target.evaluate_alone(row, seed), calls + 1
            if again.violating[0] or not agree(first, again.outputs, 1e-6):
                return again, calls, True
        return results, calls, False

    def _new_holders(self, archive: FindingArchive) -> np.ndarray:
        """(2, sites): the finding, by value and by NaN, at each violated site that no old finding still breaks."""
        best, holder = (slots[0, : 2 * archive.sites].reshape(2, -1) for slots in (archive.best, archive.holder))
        return np.where((best > 1) & ~self.still_violated, holder, 0)


def reasons(fates: np.ndarray) -> list[str]:
    """A sentence for each reason why findings are unchecked."""
    return [
        f"{count:,} of the earlier findings can't be called fixed: {fate.reason}.{fate.remedy}"
        for fate, count in sorted(Counter(map(FindingStatus.overall, fates)).items())
        if fate.reason
    ]


def _counts(fates: list[FindingStatus], new_holders: np.ndarray, new_sites: np.ndarray) -> Counts:
    statuses = Counter(fate.status for fate in fates)
    return Counts(
        **{status: statuses[status] for status in ("fixed", "remaining", "unchecked")},
        new=len(np.unique(new_holders[new_holders > 0])),
        new_sites=int(new_sites.sum()),
    )
