"""Judges a new model by an earlier run's target, so that editing the target file can't fix a finding."""

import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.limits.limit import COMPLETES, FINITE, Limits
from neurofuzz.models.base import Arrays
from neurofuzz.regressions.adoption import has_same_seeds
from neurofuzz.store.baseline import Baseline
from neurofuzz.target.limits import LABEL, build_limits
from neurofuzz.target.results import Results
from neurofuzz.target.schema import SignalSpec
from neurofuzz.target.seed_values import seed_tables
from neurofuzz.target.target import Target


class OldLimits:
    """The baseline's limits with its constants, derived signals and device, applied to the new model's outputs."""

    def __init__(self, baseline: Baseline, target: Target) -> None:
        self.baseline, self.target, self._spec = baseline, target, baseline.manifest.spec
        tables = ("signals", "device", "limits")
        self.changed = [name for name in tables if getattr(self._spec, name) != getattr(target.spec, name)]
        self._versions = self._build_versions() if self.changed else []

    def unproven(self, rows: np.ndarray, outputs: Arrays) -> np.ndarray:
        """(rows, old limits): where these findings of the baseline are not shown to keep the limit as it was."""
        baseline, names = self.baseline, list(self.baseline.limits.columns)
        broke: np.ndarray = baseline.scores[rows] > 1
        if self._versions is None:
            return broke
        unproven: np.ndarray = broke & np.isin(names, self._weakened())
        if len(baseline.labels) and LABEL in outputs:
            unproven |= broke & (outputs[LABEL] != baseline.labels[rows])[:, None]
        inputs = {name: array[rows] for name, array in baseline.inputs.items()}
        for limits in self._versions:
            results = Results(limits, inputs, outputs | limits.of_seeds(baseline.seeds[rows]))
            for name, violated in zip(limits.columns, results.violated_limits.T, strict=True):
                if name in names:
                    unproven[:, names.index(name)] |= violated
        return unproven

    def _weakened(self) -> list[str]:
        """The built-in limits that now ask less: an output is no longer seen, or a crash has more room."""
        old, new = self._spec.model, self.target.spec.model
        lacks_outputs = not set(self.baseline.limits.outputs) <= set(self.target.limits.outputs)
        return [FINITE] * lacks_outputs + [COMPLETES] * (old.timeout != new.timeout or old.memory_mb < new.memory_mb)

    def _build_versions(self) -> list[Limits] | None:
        """Each must hold. None if the old limits don't fit the new model.

        A signal whose `from` or `unit` changed may follow a change in the model, or may hide a violation. Nothing
        says which, so it is read both ways, wherever the old way still fits the outputs.
        """
        written = self._spec.signals
        followed = {name: self._followed(name, signal) for name, signal in written.items()}
        if (limits := self._build(followed)) is None:
            return None
        as_written = self._build(written) if followed != written else None
        return [limits, as_written] if as_written else [limits]

    def _followed(self, name: str, old: SignalSpec) -> SignalSpec:
        """The old signal, read from the output and in the unit that the new target gives it."""
        if name not in self.baseline.limits.measured:
            return old
        signals, measured = self.target.spec.signals, self.target.limits.measured
        dimension = self.baseline.limits.measured[name].unit.dimension
        for matches in (
            [key for key in measured if key == name],
            [key for key in measured if signals[key].source == old.source],
            [key for key in measured if measured[key].unit.dimension == dimension and key not in self._spec.signals],
        ):
            if len(matches) == 1:
                return old.model_copy(update={"source": signals[matches[0]].source, "unit": signals[matches[0]].unit})
        return old

    def _build(self, signals: dict[str, SignalSpec]) -> Limits | None:
        target = self.target
        shapes = {name: array.shape[1:] for name, array in target.runner.fingerprint.items()}
        # A Python function is not stored, so it can be applied again only if the new target has the same one.
        functions = {name: target.spec.limits.get(name) for name in self._spec.function_limits}
        if any(limit != self._spec.limits[name] for name, limit in functions.items()):
            return None
        changes = {"signals": signals, "model": target.spec.model, "limits": self._spec.limits | functions}
        spec = self._spec.model_copy(update=changes)
        try:
            limits = build_limits(spec, shapes, len(target.space.seeds))
            if any(limit.seeds for limit in self.baseline.limits.stated):
                if not has_same_seeds(target, self.baseline.manifest):
                    return None
                limits.seed_tables = seed_tables(limits, target.space, target.runner)
        except InputError:
            return None
        sources = {source for limit in limits.stated if limit.tree for source in limit.tree.sources}
        sites = {limit.name: limit.sites for limit in self.baseline.limits.all}
        has_lost_sites = any(limit.sites < sites.get(limit.name, 0) for limit in limits.all)
        return None if has_lost_sites or (LABEL in sources and LABEL not in limits.seed_tables) else limits
