"""Differential testing of a batch of models, and minimisation of a fault. Both can run in another process."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from neurofuzz.graph.node import Node
from neurofuzz.models.backends import INTERPRETER
from neurofuzz.models.base import Arrays
from neurofuzz.runtimes.coverage import paths_taken
from neurofuzz.runtimes.differential_test import DifferentialTest
from neurofuzz.runtimes.localisation import FailingCase, failing_together, localise
from neurofuzz.runtimes.oracle import Expected, RunOutcome, RunVerdict
from neurofuzz.runtimes.pool import PoolSpec, RuntimePool, pool_for
from neurofuzz.runtimes.screening import Screen
from neurofuzz.runtimes.shrinking import shrink
from neurofuzz.runtimes.signatures import Signature, symptom_of
from neurofuzz.runtimes.test_case import InvalidModel, TestCase


@dataclass(frozen=True, eq=False)
class Fault:
    """A failure of one runtime, localised to a few nodes."""

    runtime: str
    signature: Signature
    operator: str  # the first that diverges
    layer: int  # which of the generator's steps added that
    case: TestCase
    verdict: RunVerdict
    is_recognised: bool = False  # as one that was known, and so not traced again


@dataclass
class CaseResult:
    """What each runtime did with one test case."""

    outcomes: dict[str, RunOutcome] = field(default_factory=dict)  # by runtime; none for an invalid model
    distances: dict[str, float] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    judged: dict[str, set[str]] = field(default_factory=dict)  # by runtime, the values whose nodes were judged
    paths: dict[str, dict[str, int]] = field(default_factory=dict)  # by runtime, as from `paths_taken`
    unrepeated: set[str] = field(default_factory=set)  # runtimes that answered wrongly, and not when asked again
    invalid: str = ""


@dataclass(frozen=True)
class MinimalCase:
    """The smallest test case found for a fault, with the results of the other runtimes on it."""

    case: TestCase
    feeds: list[Arrays]
    verdict: RunVerdict
    expected: dict[str, Expected]
    agreeing: list[str]  # other engines that give what the reference does
    alike: list[str]  # other engines that give what this runtime does


def run_cases(spec: PoolSpec, known: Sequence[Signature], traces: bool, cases: Sequence[TestCase]) -> list[CaseResult]:
    """Run test cases on every runtime, and localise each failure that no `known` fault explains.

    With `traces`, the results hold the kernels and rewrites that the runtimes used.
    """
    pool = pool_for(spec)
    # This may be another machine.
    pool.require_versions(spec.versions)
    results, tests, seen = [CaseResult() for _ in cases], {}, list(known)
    for case, result in zip(cases, results, strict=True):
        try:
            tests[DifferentialTest(pool, case)] = result
        except InvalidModel as error:
            result.invalid = str(error)
    for name in spec.names:
        _Examination(pool, name, seen, tests).run(traces)
    return results


class _Examination:
    """A batch on one runtime. What it declines or fails is taken apart, so that no node hides a fault of another."""

    def __init__(
        self, pool: RuntimePool, runtime: str, known: list[Signature], results: dict[DifferentialTest, CaseResult]
    ) -> None:
        self.pool, self.runtime, self.known, self.engine = pool, runtime, known, pool.traits(runtime).engine
        self.results = dict(results)  # for a part, that of its whole
        self.screen = Screen(pool, runtime)

    def run(self, traces: bool) -> None:
        self.pool.renew(self.runtime)
        self.screen.traces = traces
        verdicts = self._screened(list(self.results))
        for test, verdict in verdicts.items():
            result = self.results[test]
            # It is a fault only once it has been confirmed.
            result.outcomes[self.runtime] = RunOutcome.UNJUDGED if verdict.outcome.is_fault else verdict.outcome
            result.distances[self.runtime], result.judged[self.runtime] = verdict.distance, set()
            result.paths[self.runtime] = paths_taken(test.case, verdict.kernels)
        self.screen.traces = False
        while verdicts:
            declined = [test for test, verdict in verdicts.items() if verdict.outcome is RunOutcome.UNSUPPORTED]
            rests = [*self._settle(verdicts), *self._without_the_declined(declined)]
            verdicts = self._screened(rests)
        for pack in self.screen.failed_together:
            self._trace_together(pack)

    def _screened(self, tests: Sequence[DifferentialTest]) -> dict[DifferentialTest, RunVerdict]:
        return dict(zip(tests, self.screen.verdicts(tests), strict=True))

    def _parts(
        self, test: DifferentialTest, groups: Iterable[Collection[Node]], is_static: bool = False
    ) -> list[DifferentialTest]:
        parts = []
        for nodes in filter(None, groups):
            with suppress(InvalidModel):
                parts.append(test.part(nodes, is_static))
                self.results[parts[-1]] = self.results[test]
        return parts

    def _without_the_declined(self, tests: Sequence[DifferentialTest]) -> list[DifferentialTest]:
        """Judge each node alone, and return what is left of each model without those that are declined."""
        lone = {
            test: self._parts(test, ([node] for node in test.case.nodes), is_static=True)
            for test in tests
            if len(test.case.nodes) > 1
        }
        verdicts = self._screened([part for parts in lone.values() for part in parts])
        self._settle(verdicts)
        rests = []
        for test, parts in lone.items():
            nodes = [part.case.nodes[0] for part in parts if verdicts[part].outcome is RunOutcome.AGREES]
            is_joined = any(first.outputs[0] in second.inputs for first in nodes for second in nodes)
            if is_joined and (len(nodes) < len(test.case.nodes) or test.case.dynamic):
                rests += self._parts(test, [nodes], is_static=True)
        return rests

    def _settle(self, verdicts: dict[DifferentialTest, RunVerdict]) -> list[DifferentialTest]:
        """Record what agrees, and confirm what fails. Returns what is left of each model without its fault."""
        for test, verdict in verdicts.items():
            if verdict.outcome is RunOutcome.AGREES:
                self.results[test].judged[self.runtime].update(test.case.computed)
        suspects = {test: verdict for test, verdict in verdicts.items() if verdict.outcome.is_fault}
        recognised, rests = self._recognised(suspects), []
        for test in suspects:
            if fault := recognised.get(test) or self._traced(test, suspects[test]):
                self._record(self.results[test], fault)
                others = [node for node in test.case.nodes if node.outputs[0] not in fault.case.computed]
                rests += self._parts(test, [others] * (len(others) < len(test.case.nodes)))
        return rests

    def _recognised(self, suspects: dict[DifferentialTest, RunVerdict]) -> dict[DifferentialTest, Fault]:
        """Where the nodes that a known fault needs fail by themselves, there is nothing to trace."""
        trials: list[tuple[DifferentialTest, DifferentialTest, Signature]] = []
        for test, verdict in suspects.items():
            error = symptom_of(verdict.outcome, verdict.detail, "") if verdict.outcome is RunOutcome.ERROR else None
            for known in self.known:
                if error and (known.engine, known.symptom) == (self.engine, error):
                    trials.append((test, test, known))
                elif known.engine == self.engine and bool(known.ending) == verdict.outcome.is_process_failure:
                    for nodes in known.suspects(test.case.nodes):
                        parts = [test] if len(nodes) == len(test.case.nodes) else self._parts(test, [nodes])
                        trials += [(test, part, known) for part in parts]
        verdicts = suspects | self._screened([part for test, part, _ in trials if part is not test])
        faults = {}
        for test, part, known in reversed(trials):
            outcome = verdicts[part].outcome
            if outcome.is_fault and known.ending == outcome.value * outcome.is_process_failure:
                faults[test] = _fault(FailingCase(self.runtime, part, verdicts[part]), known)
        return faults

    def _traced(self, test: DifferentialTest, first: RunVerdict) -> Fault | None:
        verdict = test.verdict(self.runtime)
        if verdict.outcome.is_fault:
            return self._localised(FailingCase(self.runtime, test, verdict))
        result = self.results[test]
        # A busy machine may be to blame for a hang, and an earlier model for a crash.
        if not first.outcome.is_process_failure:
            result.unrepeated.add(self.runtime)
        if verdict.outcome is RunOutcome.AGREES and result.outcomes[self.runtime] is RunOutcome.UNJUDGED:
            result.outcomes[self.runtime] = verdict.outcome
        if len(pack := self.screen.packs[test]) > 1 and pack not in self.screen.failed_together:
            self.screen.failed_together.append(pack)
        return None

    def _trace_together(self, pack: Sequence[DifferentialTest]) -> None:
        """Models that are sound alone may still meet a fault side by side."""
        sound = [test for test in pack if not self.results[test].outcomes[self.runtime].is_fault]
        if found := failing_together(self.runtime, sound):
            member, failing = found
            self._record(self.results[member], self._localised(failing))

    def _localised(self, failing: FailingCase) -> Fault:
        localise(failing)
        fault = _fault(failing)
        if not any(map(fault.signature.matches, self.known)):
            self.known.append(fault.signature)
        return fault

    def _record(self, result: CaseResult, fault: Fault) -> None:
        result.faults.append(fault)
        result.judged[self.runtime].update(fault.case.computed)
        if not result.outcomes[self.runtime].is_fault:
            result.outcomes[self.runtime] = fault.verdict.outcome


def minimise(spec: PoolSpec, fault: Fault) -> MinimalCase:
    """Shrink a fault's test case, and run the other runtimes on it."""
    pool = pool_for(spec)
    failing = FailingCase(fault.runtime, DifferentialTest(pool, fault.case), fault.verdict)
    shrink(failing)
    # Our interpreter in float32 is no independent check of itself in float64.
    engines, test = (fault.signature.engine, INTERPRETER), failing.test
    verdicts = {name: test.verdict(name) for name in pool.cross_checks if pool.traits(name).engine not in engines}
    # Where values are not at issue, it is enough to run and give the right shapes.
    enough = [RunOutcome.AGREES] + [RunOutcome.UNJUDGED] * (failing.verdict.outcome.family is not RunOutcome.VALUES)
    agreeing = [name for name, each in verdicts.items() if each.outcome in enough]
    alike = [name for name, each in verdicts.items() if each.outcome.is_fault and _same(each, failing.verdict)]
    return MinimalCase(failing.case, test.feeds, failing.verdict, test.expected, agreeing, alike)


def _fault(failing: FailingCase, known: Signature | None = None) -> Fault:
    case, node, engine = failing.case, failing.faulty_node, failing.test.pool.traits(failing.runtime).engine
    signature = known or Signature.of(engine, failing.verdict, case, node.op)
    layer = case.layers.get(node.outputs[0], 0)
    return Fault(failing.runtime, signature, node.op, layer, case, failing.verdict, bool(known))


def _same(first: RunVerdict, second: RunVerdict) -> bool:
    if not first.found or [a.shape for a in first.found] != [a.shape for a in second.found]:
        return False
    return all(np.allclose(a, b, 1e-3, 1e-4, equal_nan=True) for a, b in zip(first.found, second.found, strict=True))
