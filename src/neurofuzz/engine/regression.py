"""Replays an earlier run's findings as a search's first tests, and says what became of each."""

from collections import Counter

import numpy as np

from neurofuzz.engine import silence
from neurofuzz.engine.adoption import adopt, has_same_seeds
from neurofuzz.engine.ledger import Ledger
from neurofuzz.engine.tally import Tally
from neurofuzz.errors import InputError, located
from neurofuzz.limits.limit import Limits, violated
from neurofuzz.limits.tree import COMPARISONS
from neurofuzz.models.base import Arrays
from neurofuzz.models.runner import Temper, join
from neurofuzz.space.batch import Batch
from neurofuzz.state import Stateful
from neurofuzz.store.baseline import Baseline, Fate
from neurofuzz.store.summary import BaselineSummary, Counts
from neurofuzz.target.limits import build_limits
from neurofuzz.target.schema import SignalSpec
from neurofuzz.target.target import Look, Results, Target

_WEAKER = 0.5


class Regression(Stateful):
    saved = ("fates", "scores", "still_violated")

    def __init__(self, baseline: Baseline, target: Target) -> None:
        self.baseline, self.target = baseline, target
        self.names = baseline.limit_names(target.limits)
        self._same_seeds = has_same_seeds(target, baseline.manifest)
        with located(f"--baseline {baseline.path}"):
            batch, inside = adopt(target, baseline.manifest, baseline.inputs, baseline.origins, baseline.seeds)
        self.batch = batch[inside]
        self._rows = np.flatnonzero(inside)  # of the baseline, for each row of `batch`
        self._broke = np.zeros((len(inside), len(self.names)), bool)
        self._broke[:, : baseline.scores.shape[1]] = baseline.scores > 1
        self._columns = np.array([self.names.index(name) for name in target.limits.columns])
        self._rewritten = self._rewritten_limits()
        self._violated_before = np.zeros(target.limits.sites, bool)
        for name, columns in target.limits.columns.items():
            before = violated(baseline.site_worst[baseline.limits.columns.get(name, slice(0))])
            if len(before) == columns.stop - columns.start:
                self._violated_before[columns] = before

        self.fates = np.where(self._broke, np.where(inside, Fate.WAITING, Fate.OUTSIDE)[:, None], Fate.KEPT)
        self.fates[self._broke & ~np.isin(self.names, list(target.limits.columns))] = Fate.LIMIT_GONE
        self.scores = np.full(self.fates.shape, np.nan)
        self.still_violated = np.zeros(target.limits.sites, bool)

    def run_alone(self, batch: Batch, look: Look | None) -> tuple[Results, int]:
        """The results, and the model calls beyond one a row. Nothing is called fixed on a batch's word."""
        x = batch.x
        alone, calls = zip(*map(self.target.confirm, x, batch.seed), strict=True)
        extras = look(x)[1] if look else {}
        results = self.target.results_of(x, join([each.outputs for each in alone]), extras)
        return results, sum(calls) - (0 if look else len(x))

    def add(self, first: int, batch: Batch, results: Results) -> None:
        """Takes the results of `self.batch`'s rows from `first` on."""
        cells = np.ix_(self._rows[first : first + len(results)], self._columns)
        fates = np.where(self._broke[cells], Fate.FIXED, Fate.KEPT)
        for name, old in self._rewritten.items():
            column = list(self.target.limits.columns).index(name)
            as_it_was = Results(old, self.target.space.split(batch.x), results.outputs) if old else None
            excused = as_it_was.violated_limits[:, 0] if as_it_was else True
            fates[excused & (fates[:, column] == Fate.FIXED), column] = Fate.LIMIT_CHANGED
        self.fates[cells] = np.where(results.violated_limits, Fate.REMAINING, fates)
        self.scores[cells] = results.limit_scores
        self.still_violated |= results.violated.any(0)

    def measurements(self, ledger: Ledger) -> Arrays:
        new = np.unique(self._new_holders(ledger))
        return {"baseline_fates": self.fates, "baseline_scores": self.scores, "baseline_new": new[new > 0]}

    def summary(self, ledger: Ledger, tally: Tally) -> BaselineSummary:
        holders, columns = self._new_holders(ledger), self.target.limits.columns
        new_sites = ledger.violated_sites & ~self._violated_before
        return BaselineSummary(
            **dict(_counts(self.fates.max(1), holders, new_sites)),
            run=self.baseline.path,
            limits={
                name: _counts(self.fates[:, index], holders[:, sites], new_sites[sites])
                for index, name in enumerate(self.names)
                for sites in [columns.get(name, slice(0))]
            },
            signals=silence.signal_levels(self.baseline, self.target.limits, tally.seed_levels, self._same_seeds),
        )

    def remarks(self, summary: BaselineSummary) -> tuple[list[str], list[str]]:
        """For a finished run: the doubts, which stop it from passing, and the notes."""
        doubts: list[str] = []
        notes: list[str] = []
        for name, level in summary.signals.items():
            fall = f"its mean went from {level.before:.3g} to {level.now:.3g} {level.unit}".strip()
            if level.went_silent:
                (notes if self.target.spec.checks.quiet else doubts).append(
                    f"The encoder went silent on ordinary inputs: {name} fell below {silence.SILENT_LEVEL:.0%} of "
                    f"the baseline's on {level.silent_inputs} of {level.inputs}, and {fall}. That keeps limits "
                    "without fixing anything. If it is meant, say so with quiet = true under [checks]."
                )
            elif level.now < _WEAKER * level.before:
                notes.append(f"On ordinary inputs, {name} is much weaker than the baseline's: {fall}.")
        if not summary.signals and self.target.limits.measured:
            doubts.append(
                "No signal on ordinary inputs could be compared with the baseline's, so the encoder may have gone "
                "silent. Use a baseline that tried its seeds, with the same signals."
            )
        for fate, count in sorted(Counter(map(Fate, self.fates.max(1).tolist())).items()):
            if fate.reason:
                doubts.append(
                    f"{count:,} of the baseline's findings can't be called fixed: for each, {fate.reason}. "
                    "If that is meant, make a new baseline with a run that has none."
                )
        if summary.fixed and self.target.runner.temper is Temper.UNREPEATABLE:
            notes.append("The model is random, so a finding counts as fixed on a few tries. Trust only the search.")
        if self._rewritten:
            notes.append(f"Limits rewritten since the baseline: {', '.join(self._rewritten)}.")
        for table in ("signals", "device"):
            if getattr(self.baseline.manifest.spec, table) != getattr(self.target.spec, table):
                notes.append(f"The [{table}] table differs from the baseline's, so ratios may not compare.")
        if self.baseline.summary.status != "finished":
            notes.append("The baseline run had not finished.")
        return doubts, notes

    def _rewritten_limits(self) -> dict[str, Limits | None]:
        """Each limit whose text changed, as it was. None where the old text no longer fits the signals."""
        spec, rewritten = self.target.spec, dict[str, Limits | None]()
        shapes = {name: array.shape[1:] for name, array in self.target.runner.fingerprint.items()}
        texts = [{each.name: each.text.split() for each in side.limits.stated} for side in (self.baseline, self.target)]
        for name, old in self.baseline.manifest.spec.limits.items():
            if name not in spec.limits:
                continue
            bounds = self._moved_bounds(name)
            if bounds or (texts[0][name], old.exact) != (texts[1][name], spec.limits[name].exact):
                try:
                    as_it_was = spec.model_copy(update={"limits": {name: old}, "signals": spec.signals | bounds})
                    rewritten[name] = build_limits(as_it_was, shapes, len(self.target.space.seeds))
                except InputError:
                    rewritten[name] = None
        return rewritten

    def _moved_bounds(self, name: str) -> dict[str, SignalSpec]:
        """The constant signals that stood in a limit's bounds and have changed, as they were."""
        limits, before = self.baseline.limits, self.baseline.manifest.spec.signals
        tree = next(limit.tree for limit in limits.stated if limit.name == name)
        comparisons = [node for node in tree.walk() if node.op in COMPARISONS] if tree else []
        in_bounds = {node for each in comparisons for node in each.args[1].walk() if not node.sources}
        now = self.target.spec.signals
        return {key: old for key, old in before.items() if limits.signals[key] in in_bounds and now.get(key) != old}

    def _new_holders(self, ledger: Ledger) -> np.ndarray:
        """(2, sites): the finding, by value and by NaN, at each violated site that no old finding still breaks."""
        best, holder = (slots[0, : 2 * ledger.sites].reshape(2, -1) for slots in (ledger.best, ledger.holder))
        return np.where((best > 1) & ~self.still_violated, holder, 0)


def _counts(fates: np.ndarray, new_holders: np.ndarray, new_sites: np.ndarray) -> Counts:
    statuses = Counter(Fate(fate).status for fate in fates.tolist())
    return Counts(
        **{status: statuses[status] for status in ("fixed", "remaining", "unchecked")},
        new=len(np.unique(new_holders[new_holders > 0])),
        new_sites=int(new_sites.sum()),
    )
