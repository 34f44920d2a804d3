"""The runtimes under test and the reference, each in its worker process."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from neurofuzz.errors import InputError, NeurofuzzError, located
from neurofuzz.models.backends import BUILT_IN, SECOND_OPINION
from neurofuzz.models.base import Arrays
from neurofuzz.processes import supervisor
from neurofuzz.processes.supervisor import Worker, WorkerFailure
from neurofuzz.runtimes import specification
from neurofuzz.runtimes.oracle import Expected, RunOutcome, RunVerdict, judge
from neurofuzz.runtimes.test_case import InvalidModel, TestCase
from neurofuzz.target.wrappers import hosted_runtime

_FAILURES = {
    supervisor.EXCEPTION: RunOutcome.ERROR,
    supervisor.CRASH: RunOutcome.CRASH,
    supervisor.HANG: RunOutcome.HANG,
    supervisor.OUT_OF_MEMORY: RunOutcome.MEMORY,
}
_QUICK_PAIRS, _THOROUGH_PAIRS = 1, 10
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

    @property
    def cross_checks(self) -> list[str]:
        return list(dict.fromkeys([*self.spec.names, SECOND_OPINION]))

    def run(self, names: Sequence[str], model: bytes, inputs: Arrays) -> dict[str, RunVerdict]:
        """Run a model on these runtimes at once. One that answers is UNJUDGED, with its outputs."""
        self.start(names)
        for name in names:
            self._ask(name, model, inputs)
        verdicts = {name: self._answer(name) for name in names}
        for name in names:
            # An earlier model or a busy machine may be to blame, so a fresh process has the last word.
            if verdicts[name].outcome.is_process_failure:
                self._ask(name, model, inputs)
                verdicts[name] = self._answer(name)
        return verdicts

    def close(self) -> None:
        for worker in (*self._workers.values(), *filter(None, [self._reference])):
            worker.close()

    def _ask(self, name: str, model: bytes, inputs: Arrays) -> None:
        self.traits(name)
        self._workers[name].send("run_once", model, inputs)

    def _answer(self, name: str) -> RunVerdict:
        try:
            return RunVerdict(RunOutcome.UNJUDGED, found=self._workers[name].answer(self.spec.seconds))
        except WorkerFailure as failure:
            is_open = failure.kind == supervisor.EXCEPTION and self.traits(name).declines(failure)
            outcome = RunOutcome.UNSUPPORTED if is_open else _FAILURES[failure.kind]
            return RunVerdict(outcome, hosted_runtime.error_of(failure)[:_MOST_CHARACTERS])


class DifferentialTest:
    """Runs one test case on runtimes, against the reference. Raises InvalidModel if the case is not well defined."""

    def __init__(self, pool: RuntimePool, case: TestCase) -> None:
        specification.check(case)
        self.pool, self.case = pool, case
        self._quick = self._expected(_QUICK_PAIRS)
        if any(each.value.shape != case.shapes[name] for name, each in self._quick.items()):
            raise InvalidModel("the reference and ONNX's inference differ on a shape")

    @property
    def values(self) -> Arrays:
        """What each node should give."""
        return {name: each.rounded for name, each in self._quick.items()}

    @cached_property
    def expected(self) -> dict[str, Expected]:
        return self._outputs(self._expected(_THOROUGH_PAIRS))

    def verdicts(self, names: Sequence[str]) -> dict[str, RunVerdict]:
        case = self.case
        rank = min(len(case.shapes[name]) for name in (*case.inputs, *case.computed))
        able = [name for name in names if rank >= self.pool.traits(name).least_rank]
        answers = self.pool.run(able, case.serialised, case.inputs)
        declined = RunVerdict(RunOutcome.UNSUPPORTED, f"it has no tensors of {rank} axes")
        return {name: self._judged(answers[name]) if name in answers else declined for name in names}

    def verdict(self, name: str) -> RunVerdict:
        return self.verdicts([name])[name]

    def _judged(self, answer: RunVerdict) -> RunVerdict:
        if answer.outcome is not RunOutcome.UNJUDGED:
            return answer
        # More disturbances only widen the tolerance, so they are needed only to confirm a fault.
        verdict = judge(self._outputs(self._quick), answer.found)
        return judge(self.expected, answer.found) if verdict.outcome.family is RunOutcome.VALUES else verdict

    def _outputs(self, expected: dict[str, Expected]) -> dict[str, Expected]:
        return {name: expected[name] for name in self.case.outputs}

    def _expected(self, pairs: int) -> dict[str, Expected]:
        reference, arguments = self.pool.reference(), (self.case.serialised, self.case.inputs, pairs)
        try:
            reference.facts()
        except WorkerFailure as failure:
            raise NeurofuzzError(f"the reference can't be started ({failure})") from failure
        try:
            return dict(reference.call("expected", *arguments, seconds=_REFERENCE_SECONDS))
        except WorkerFailure as failure:
            raise InvalidModel(f"the reference fails: {failure}") from failure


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
