"""A first look at many models on one runtime, in a warm worker and, where it starts slowly, packed into one model.

What fails here is only a suspect. It is run again alone before it is reported.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from neurofuzz.runtimes.differential_test import DifferentialTest
from neurofuzz.runtimes.oracle import RunOutcome, RunVerdict
from neurofuzz.runtimes.packing import members_named, pack
from neurofuzz.runtimes.pool import RuntimePool

_MOST_BYTES = 4_000_000  # of a model that is packed; a larger one outweighs the runtime's start


class Screen:
    """Runs tests on one runtime. With `traces`, each verdict holds the kernels that its model used."""

    def __init__(self, pool: RuntimePool, runtime: str, traces: bool = False) -> None:
        self.pool, self.runtime, self.traces = pool, runtime, traces
        self.packs: dict[DifferentialTest, Sequence[DifferentialTest]] = {}  # where each was last run
        self.failed_together: list[Sequence[DifferentialTest]] = []  # packs that fail, though no part of them does

    def verdicts(self, tests: Sequence[DifferentialTest]) -> list[RunVerdict]:
        found, groups = dict[DifferentialTest, RunVerdict](), defaultdict[object, list[DifferentialTest]](list)
        is_packed = self.pool.traits(self.runtime).is_packed
        for test in tests:
            if refusal := test.refusal(self.runtime):
                found[test] = refusal
            else:
                may_share = len(test.case.serialised) < _MOST_BYTES and not test.case.runs_alone
                groups[_mode(test) if is_packed and may_share else test].append(test)
        for group in groups.values():
            found |= self._run(group)
        return [found[test] for test in tests]

    def _run(self, tests: Sequence[DifferentialTest]) -> dict[DifferentialTest, RunVerdict]:
        self.packs |= dict.fromkeys(tests, tests)
        if len(tests) == 1:
            (test,) = tests
            return {test: test.judged(self.pool.run_warm(self.runtime, test.case.serialised, test.feeds, self.traces))}
        model, feeds = pack([test.case.serialised for test in tests], [test.feeds for test in tests])
        answer = self.pool.run_warm(self.runtime, model, feeds, self.traces)
        if answer.outcome is RunOutcome.UNJUDGED and len(answer.found) == sum(len(t.case.outputs) for t in tests):
            return _shared_out(answer, tests)
        # An error often names a value of the model that caused it.
        named = [tests[place] for place in sorted(members_named(answer.detail)) if place < len(tests)]
        first = named if 0 < len(named) < len(tests) else tests[: len(tests) // 2]
        earlier = len(self.failed_together)
        found = self._run(first) | self._run([test for test in tests if test not in first])
        is_explained = any(each.outcome.is_fault or each.outcome is RunOutcome.UNSUPPORTED for each in found.values())
        # The limits of time and memory are for one model, so a pack may pass them.
        is_fault = answer.outcome not in (RunOutcome.UNSUPPORTED, RunOutcome.HANG, RunOutcome.MEMORY)
        if is_fault and not is_explained and len(self.failed_together) == earlier:
            self.failed_together.append(tests)
        return found


def _mode(test: DifferentialTest) -> object:
    """One dynamic or quantised node changes how a runtime compiles a whole model, so those are packed apart."""
    case = test.case
    return case.opset, bool(case.dynamic), any("uantize" in node.op for node in case.nodes)


def _shared_out(answer: RunVerdict, tests: Sequence[DifferentialTest]) -> dict[DifferentialTest, RunVerdict]:
    kernels, outputs = defaultdict(list), iter(answer.found)
    for kernel, names in answer.kernels:
        for place in members_named(names):
            kernels[place].append((kernel, names))
    return {
        test: test.judged(replace(answer, found=[next(outputs) for _ in test.case.outputs], kernels=kernels[place]))
        for place, test in enumerate(tests)
    }
