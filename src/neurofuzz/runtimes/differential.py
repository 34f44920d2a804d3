"""The work on one model. Both functions are plain and picklable, and depend on nothing but their arguments."""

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
    runtime: str
    signature: Signature
    operator: str  # the first that diverges
    layer: int  # which of the generator's steps added that
    case: TestCase
    verdict: RunVerdict


@dataclass(frozen=True)
class CaseResult:
    outcomes: dict[str, RunOutcome] = field(default_factory=dict)  # by runtime; none for an invalid model
    distances: dict[str, float] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    invalid: str = ""


@dataclass(frozen=True)
class MinimalCase:
    """A fault at its smallest, with what the other runtimes say of that model."""

    case: TestCase
    verdict: RunVerdict
    expected: dict[str, Expected]
    agreeing: list[str]  # other engines that give what the reference does
    alike: list[str]  # other engines that give what this runtime does

    @property
    def specimen(self) -> TestCase:
        return self.case


def run_case(lineup: PoolSpec, case: TestCase) -> CaseResult:
    panel = pool_for(lineup)
    # This may be another machine.
    panel.require_versions(lineup.versions)
    try:
        trial = DifferentialTest(panel, case)
        verdicts = trial.verdicts(lineup.names)
        faults = [_traced(FailingCase(name, trial, each)) for name, each in verdicts.items() if each.outcome.is_fault]
    except InvalidModel as error:
        return CaseResult(invalid=str(error))
    distances = {name: each.distance for name, each in verdicts.items()}
    return CaseResult({name: each.outcome for name, each in verdicts.items()}, distances, faults)


def exhibit(lineup: PoolSpec, fault: Fault) -> MinimalCase:
    panel = pool_for(lineup)
    suspect = FailingCase(fault.runtime, DifferentialTest(panel, fault.case), fault.verdict)
    shrink(suspect)
    # Our interpreter in float32 is no witness for itself in float64.
    engines = (fault.signature.engine, INTERPRETER)
    verdicts = suspect.trial.verdicts([name for name in panel.witnesses if panel.traits(name).engine not in engines])
    # Where values are not at issue, it is enough to run and give the right shapes.
    enough = [RunOutcome.AGREES] + [RunOutcome.UNJUDGED] * (suspect.verdict.outcome.family is not RunOutcome.VALUES)
    agreeing = [name for name, each in verdicts.items() if each.outcome in enough]
    alike = [name for name, each in verdicts.items() if each.outcome.is_fault and _same(each, suspect.verdict)]
    return MinimalCase(suspect.case, suspect.verdict, suspect.trial.expected, agreeing, alike)


def _traced(suspect: FailingCase) -> Fault:
    localise(suspect)
    case, engine = suspect.case, suspect.trial.panel.traits(suspect.runtime).engine
    signature = Signature.of(engine, suspect.verdict.outcome, case)
    layer = case.layers.get(suspect.culprit.outputs[0], 0)
    return Fault(suspect.runtime, signature, suspect.culprit.op, layer, case, suspect.verdict)


def _same(first: RunVerdict, second: RunVerdict) -> bool:
    if not first.found or [a.shape for a in first.found] != [a.shape for a in second.found]:
        return False
    return all(np.allclose(a, b, 1e-3, 1e-4, equal_nan=True) for a, b in zip(first.found, second.found, strict=True))
