"""Runs a model in a worker process, under limits of time and memory, and turns its failures into findings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from neurofuzz.errors import InputError, located
from neurofuzz.limits import parser, units
from neurofuzz.limits.limit import FAILED, TRACE
from neurofuzz.models.base import Arrays, Model, NoNetwork, Observed
from neurofuzz.models.runner import Runner, count, join, take
from neurofuzz.processes.supervisor import TRACE_BYTES, Worker, WorkerFailure
from neurofuzz.target.schema import TargetSpec

_BOOKKEEPING_SECONDS = 600


class IsolatedModel(Model):
    """A model that runs in a worker process, so that its crash or hang can't end the search."""

    def __init__(self, spec: TargetSpec, folder: Path) -> None:
        with located("model.timeout"):
            self._seconds = parser.quantity(spec.model.timeout, units.DURATION)
        with located("model.isolate"):
            self._worker = Worker(
                "neurofuzz.target.wrappers.opening:host", (spec.as_written(), folder), spec.model.memory_mb
            )
        self.kind, self.inputs, self.outputs, self.files, self.fixed_batch, self._hashes = self._loaded()
        self.has_known_batch_axis = self.reports_failures = spec.plant is not None
        self._first_hashes, self._facts = self._hashes, self._loaded()
        self._state_matters: bool | None = None  # known once the probes are done

    def _loaded(self) -> Any:
        try:
            return self._worker.facts()
        except WorkerFailure as failure:
            raise InputError(f"model: it can't be loaded in a worker ({failure}). Fix that first.") from failure

    def _ask(self, method: str, *arguments: Any, calls: int = 1) -> Any:
        # A failure to load again is no finding about these inputs.
        if (facts := self._loaded()) is not self._facts:
            if facts[-1] != self._first_hashes:
                raise InputError("model: its files changed while it was in use. Start again once they are written.")
            self._facts = facts
            if self._state_matters is not None:
                self._worker.call("end_probing", self._state_matters, seconds=_BOOKKEEPING_SECONDS)
        return self._worker.call(method, *arguments, seconds=self._seconds * calls if calls else _BOOKKEEPING_SECONDS)

    def run(self, inputs: Arrays) -> Arrays:
        return self.run_fresh([inputs])[0]

    def run_fresh(self, calls: Sequence[Arrays]) -> list[Arrays]:
        return list(self._ask("run_fresh", calls, calls=len(calls)))

    def observed(self) -> Observed:
        observed: Observed = self._ask("observed", calls=0)
        return observed

    def end_probing(self, state_matters: bool) -> None:
        self._ask("end_probing", state_matters, calls=0)
        self._state_matters, self._hashes = state_matters, self._ask("hashes", calls=0)

    def first_non_finite(self, inputs: Arrays) -> str | None:
        try:
            layer: str | None = self._ask("first_non_finite", inputs)
        except WorkerFailure:
            return None
        return layer

    def hashes(self) -> dict[str, str]:
        return dict(self._hashes)

    def network(self, device: str) -> Any:
        raise NoNetwork("an isolated model is a black box")


class CrashCatchingRunner(Runner):
    """Runs batches on an isolated model, and reports a crash or hang as the result of the test behind it."""

    def __init__(self, model: Model, probes: Arrays) -> None:
        self._is_probing = True
        super().__init__(model, probes)
        self._is_probing = False

    def __call__(self, inputs: Arrays) -> Arrays:
        tests = count(inputs)
        if tests == 1:
            return self.alone(inputs)
        try:
            outputs = super().__call__(inputs)
            return outputs if FAILED in outputs else outputs | _outcome(tests)
        except Exception as error:
            if not isinstance(error.__cause__, WorkerFailure):
                raise
        # One by one, a hang costs one more timeout; halving would cost one for each halving.
        return join([self.alone(take(inputs, [row])) for row in range(tests)])

    def in_turn(self, inputs: Arrays) -> Arrays:
        return _outcome(count(inputs)) | super().in_turn(inputs)

    def alone(self, inputs: Arrays) -> Arrays:
        if self._is_probing:
            return super().alone(inputs)
        try:
            outputs = super().alone(inputs)
            return outputs if FAILED in outputs else outputs | _outcome(1)
        except Exception as error:
            if not isinstance(failure := error.__cause__, WorkerFailure):
                raise
        return {name: np.zeros_like(array[:1]) for name, array in self.fingerprint.items()} | _outcome(1, failure)


def _outcome(tests: int, failure: WorkerFailure | None = None) -> Arrays:
    trace = failure.trace.encode(errors="replace")[-TRACE_BYTES:] if failure else b""
    return {FAILED: np.full(tests, failure.kind if failure else 0), TRACE: np.full(tests, trace, f"S{TRACE_BYTES}")}
