"""The work on one model. Both functions are plain and picklable, and depend on nothing but their arguments."""

from dataclasses import dataclass, field

import numpy as np

from neurofuzz.models.backends import INTERPRETER
from neurofuzz.runtimes.judging import Expected, Outcome, Verdict
from neurofuzz.runtimes.panel import Lineup, Trial, panel_of
from neurofuzz.runtimes.shrinking import shrink
from neurofuzz.runtimes.signatures import Signature
from neurofuzz.runtimes.test_case import Invalid, TestCase
from neurofuzz.runtimes.tracing import Suspect, trace


@dataclass(frozen=True, eq=False)
class Fault:
    runtime: str
    signature: Signature
    operator: str  # the first that diverges
    layer: int  # which of the generator's steps added that
    specimen: TestCase
    verdict: Verdict


@dataclass(frozen=True)
class Examination:
    outcomes: dict[str, Outcome] = field(default_factory=dict)  # by runtime; none for an invalid model
    distances: dict[str, float] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    invalid: str = ""


@dataclass(frozen=True)
class Exhibit:
    """A fault at its smallest, with what the other runtimes say of that model."""

    specimen: TestCase
    verdict: Verdict
    expected: dict[str, Expected]
    agreeing: list[str]  # other engines that give what the reference does
    alike: list[str]  # other engines that give what this runtime does


def examine(lineup: Lineup, specimen: TestCase) -> Examination:
    panel = panel_of(lineup)
    # This may be another machine.
    panel.require_versions(lineup.versions)
    try:
        trial = Trial(panel, specimen)
        verdicts = trial.verdicts(lineup.names)
        faults = [_traced(Suspect(name, trial, each)) for name, each in verdicts.items() if each.outcome.is_fault]
    except Invalid as error:
        return Examination(invalid=str(error))
    distances = {name: each.distance for name, each in verdicts.items()}
    return Examination({name: each.outcome for name, each in verdicts.items()}, distances, faults)


def exhibit(lineup: Lineup, fault: Fault) -> Exhibit:
    panel = panel_of(lineup)
    suspect = Suspect(fault.runtime, Trial(panel, fault.specimen), fault.verdict)
    shrink(suspect)
    # Our interpreter in float32 is no witness for itself in float64.
    engines = (fault.signature.engine, INTERPRETER)
    verdicts = suspect.trial.verdicts([name for name in panel.witnesses if panel.traits(name).engine not in engines])
    # Where values are not at issue, it is enough to run and give the right shapes.
    enough = [Outcome.AGREES] + [Outcome.UNJUDGED] * (suspect.verdict.outcome.family is not Outcome.VALUES)
    agreeing = [name for name, each in verdicts.items() if each.outcome in enough]
    alike = [name for name, each in verdicts.items() if each.outcome.is_fault and _same(each, suspect.verdict)]
    return Exhibit(suspect.specimen, suspect.verdict, suspect.trial.expected, agreeing, alike)


def _traced(suspect: Suspect) -> Fault:
    trace(suspect)
    specimen, engine = suspect.specimen, suspect.trial.panel.traits(suspect.runtime).engine
    signature = Signature.of(engine, suspect.verdict.outcome, specimen)
    layer = specimen.layers.get(suspect.culprit.outputs[0], 0)
    return Fault(suspect.runtime, signature, suspect.culprit.op, layer, specimen, suspect.verdict)


def _same(first: Verdict, second: Verdict) -> bool:
    if not first.found or [a.shape for a in first.found] != [a.shape for a in second.found]:
        return False
    return all(np.allclose(a, b, 1e-3, 1e-4, equal_nan=True) for a, b in zip(first.found, second.found, strict=True))
