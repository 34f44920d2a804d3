"""Differential testing of one generated model, and minimisation of its faults. Both can run in another process."""

from dataclasses import dataclass, field

import numpy as np

from neurofuzz.models.backends import INTERPRETER
from neurofuzz.runtimes.localisation import FailingCase, localise
from neurofuzz.runtimes.oracle import Expected, RunOutcome, RunVerdict
from neurofuzz.runtimes.pool import DifferentialTest, PoolSpec, pool_for
from neurofuzz.runtimes.shrinking import shrink
from neurofuzz.runtimes.signatures import Signature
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


@dataclass(frozen=True)
class CaseResult:
    """What each runtime did with one test case."""

    outcomes: dict[str, RunOutcome] = field(default_factory=dict)  # by runtime; none for an invalid model
    distances: dict[str, float] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    invalid: str = ""


@dataclass(frozen=True)
class MinimalCase:
    """The smallest test case found for a fault, with the results of the other runtimes on it."""

    case: TestCase
    verdict: RunVerdict
    expected: dict[str, Expected]
    agreeing: list[str]  # other engines that give what the reference does
    alike: list[str]  # other engines that give what this runtime does


def run_case(spec: PoolSpec, case: TestCase) -> CaseResult:
    """Run a test case on every runtime, and localise each failure."""
    pool = pool_for(spec)
    # This may be another machine.
    pool.require_versions(spec.versions)
    try:
        test = DifferentialTest(pool, case)
        verdicts = test.verdicts(spec.names)
        faults = [_traced(FailingCase(name, test, each)) for name, each in verdicts.items() if each.outcome.is_fault]
    except InvalidModel as error:
        return CaseResult(invalid=str(error))
    distances = {name: each.distance for name, each in verdicts.items()}
    return CaseResult({name: each.outcome for name, each in verdicts.items()}, distances, faults)


def minimise(spec: PoolSpec, fault: Fault) -> MinimalCase:
    """Shrink a fault's test case, and run the other runtimes on it."""
    pool = pool_for(spec)
    failing = FailingCase(fault.runtime, DifferentialTest(pool, fault.case), fault.verdict)
    shrink(failing)
    # Our interpreter in float32 is no independent check of itself in float64.
    engines = (fault.signature.engine, INTERPRETER)
    verdicts = failing.test.verdicts([name for name in pool.cross_checks if pool.traits(name).engine not in engines])
    # Where values are not at issue, it is enough to run and give the right shapes.
    enough = [RunOutcome.AGREES] + [RunOutcome.UNJUDGED] * (failing.verdict.outcome.family is not RunOutcome.VALUES)
    agreeing = [name for name, each in verdicts.items() if each.outcome in enough]
    alike = [name for name, each in verdicts.items() if each.outcome.is_fault and _same(each, failing.verdict)]
    return MinimalCase(failing.case, failing.verdict, failing.test.expected, agreeing, alike)


def _traced(failing: FailingCase) -> Fault:
    localise(failing)
    case, engine = failing.case, failing.test.pool.traits(failing.runtime).engine
    signature = Signature.of(engine, failing.verdict.outcome, case)
    layer = case.layers.get(failing.faulty_node.outputs[0], 0)
    return Fault(failing.runtime, signature, failing.faulty_node.op, layer, case, failing.verdict)


def _same(first: RunVerdict, second: RunVerdict) -> bool:
    if not first.found or [a.shape for a in first.found] != [a.shape for a in second.found]:
        return False
    return all(np.allclose(a, b, 1e-3, 1e-4, equal_nan=True) for a, b in zip(first.found, second.found, strict=True))
