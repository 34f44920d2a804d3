"""The runtimes under test and the reference, each in its worker process."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from neurofuzz.errors import InputError, NeurofuzzError, located
from neurofuzz.models.backends import BUILT_IN, SECOND_OPINION
from neurofuzz.models.base import Arrays
from neurofuzz.processes import supervisor
from neurofuzz.processes.supervisor import Worker, WorkerFailure
from neurofuzz.runtimes.oracle import Expected, RunOutcome, RunVerdict
from neurofuzz.runtimes.test_case import InvalidModel
from neurofuzz.target.wrappers import hosted_runtime

_FAILURES = {
    supervisor.EXCEPTION: RunOutcome.ERROR,
    supervisor.CRASH: RunOutcome.CRASH,
    supervisor.HANG: RunOutcome.HANG,
    supervisor.OUT_OF_MEMORY: RunOutcome.MEMORY,
}
_REFERENCE_SECONDS, _REFERENCE_MB, _MOST_CHARACTERS = 120, 4096, 700


@dataclass(frozen=True)
class PoolSpec:
    """Which runtimes to test, and their time and memory limits: all that a process needs to start a `RuntimePool`."""

    runtimes: tuple[tuple[str, str], ...]  # name, and file or "" for a built-in one
    seconds: float
    memory_mb: int
    versions: Mapping[str, str] = field(default_factory=dict, compare=False)

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.runtimes]

    def file(self, name: str) -> Path:
        return Path(dict(self.runtimes).get(name) or BUILT_IN[name])


class RuntimePool:
    """A worker process for each runtime, and one for the reference. Each starts when it is first needed."""

    def __init__(self, spec: PoolSpec) -> None:
        self.spec = spec
        self._workers: dict[str, Worker] = {}
        self._reference: Worker | None = None
        self._used: set[str] = set()  # the runtimes whose copy has run a model

    def start(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._workers:
                self._workers[name] = hosted_runtime.start(self.spec.file(name), self.spec.memory_mb, is_hunted=True)

    def traits(self, name: str) -> hosted_runtime.RuntimeTraits:
        """Raises InputError if that runtime can't be started."""
        self.start([name])
        return hosted_runtime.traits_of(self._workers[name])

    def require_versions(self, versions: Mapping[str, str]) -> None:
        self.start(versions)
        for name, wanted in versions.items():
            with located(name):
                if (found := self.traits(name).version) != wanted:
                    raise InputError(
                        f"this hunt began with version {wanted}, not {found}. Install that, or start anew."
                    )

    def reference(self) -> Worker:
        opener = "neurofuzz.runtimes.reference:host"
        self._reference = self._reference or Worker(opener, (), _REFERENCE_MB, hosted_runtime.ONE_THREAD)
        return self._reference

    def expected(self, model: bytes, inputs: Arrays, pairs: int) -> dict[str, Expected]:
        """What the reference gives for each computed value. Raises InvalidModel if it can't run the model."""
        try:
            self.reference().facts()
        except WorkerFailure as failure:
            raise NeurofuzzError(f"the reference can't be started ({failure})") from failure
        try:
            return dict(self.reference().call("expected", model, inputs, pairs, seconds=_REFERENCE_SECONDS))
        except WorkerFailure as failure:
            raise InvalidModel(f"the reference fails: {failure}") from failure

    @property
    def cross_checks(self) -> list[str]:
        return list(dict.fromkeys([*self.spec.names, SECOND_OPINION]))

    def run(self, name: str, model: bytes, feeds: Sequence[Arrays]) -> RunVerdict:
        """As `run_warm`, for a verdict that may be reported: no earlier model may be to blame for it."""
        self.renew(name)
        verdict = self.run_warm(name, model, feeds)
        # After that, the worker is a fresh one.
        return self.run_warm(name, model, feeds) if verdict.outcome.is_process_failure else verdict

    def run_warm(self, name: str, model: bytes, feeds: Sequence[Arrays], traces: bool = False) -> RunVerdict:
        """Load a model and run it on each feed. A runtime that answers is UNJUDGED, with its last outputs.

        With `traces`, the verdict holds the kernels that the runtime used, if it shows them.
        """
        traits = self.traits(name)
        self._used.add(name)
        try:
            found, kernels = self._workers[name].call("run_once", model, feeds, traces, seconds=self.spec.seconds)
        except WorkerFailure as failure:
            outcome = RunOutcome.UNSUPPORTED if traits.declines(failure) else _FAILURES[failure.kind]
            return RunVerdict(outcome, hosted_runtime.error_of(failure)[:_MOST_CHARACTERS])
        return RunVerdict(RunOutcome.UNJUDGED, found=found, kernels=kernels)

    def renew(self, name: str) -> None:
        """Give the next model a fresh copy of the process, if that runtime shares one within a batch."""
        if name in self._used and self.traits(name).forks == hosted_runtime.EACH_BATCH:
            self._used.remove(name)
            # A copy that fails here has ended as well.
            with suppress(WorkerFailure):
                self._workers[name].call("retire", seconds=self.spec.seconds)

    def close(self) -> None:
        for worker in (*self._workers.values(), *filter(None, [self._reference])):
            worker.close()


_PANELS: dict[PoolSpec, RuntimePool] = {}


def pool_for(spec: PoolSpec) -> RuntimePool:
    """This process's pool for these runtimes. Its workers live until `closing_pools` ends."""
    return _PANELS.setdefault(spec, RuntimePool(spec))


@contextmanager
def closing_pools() -> Iterator[None]:
    """On leaving, end the workers of the pools that were first used inside."""
    before = set(_PANELS)
    try:
        yield
    finally:
        for spec in _PANELS.keys() - before:
            _PANELS.pop(spec).close()
