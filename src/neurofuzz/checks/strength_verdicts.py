"""Applies the rule for a pass to a finished search's summary."""

import math

from neurofuzz.checks import strength_wording
from neurofuzz.checks.strength import StrengthRecord
from neurofuzz.limits.limit import COMPLETES
from neurofuzz.store.summary import LimitSummary, PatientSummary, SearchStrength, Summary


def add_strength(summary: Summary, record: StrengthRecord, is_black_box: bool) -> None:
    """State the strength of each "not found" and, if that is all that stands in the way of a pass, add a doubt.

    A limit keeps the verdict "not_found" however weak its search. A patient whose search was too weak is not checked.
    """
    limits = record.limits
    stated = {limit.name: index for index, limit in enumerate(limits.stated) if record.has_margin(limit.name)}
    weak_for_some: dict[str, SearchStrength] = {}
    for number, patient in enumerate((summary.patients or {}).values()):
        own = {
            name: strength_wording.strength_of(name, patient.worst.get(name), record.evidence(index, number))
            for name, index in stated.items()
            if patient.limits[name] == "not_found"
        }
        _add_to_patient(patient, own, summary.limits)
        for name, each in own.items() if patient.verdict == "not_checked" else ():
            if not each.supports_pass:
                weak_for_some[name] = max(
                    each, weak_for_some.get(name, each), key=lambda s: s.tests_to_settle or math.inf
                )
    for name, limit in summary.limits.items():
        if limit.verdict == "not_found" and name not in stated:
            limit.strength = strength_wording.of_built_in(name, summary.tests, record.is_exhaustive)
        elif limit.verdict == "not_found" and not summary.patients:
            limit.strength = strength_wording.strength_of(name, limit.worst, record.evidence(stated[name]))
    rated = {name: limit.strength for name, limit in summary.limits.items() if limit.strength}
    # That the model did not crash, or give a NaN, is no headline beside a limit on the stimulus.
    searched = [rated[each.name] for each in limits.stated if each.name in rated.keys() - {COMPLETES}]
    if weakest := strength_wording.weakest(searched if searched or summary.violated else [*rated.values()]):
        summary.strength = weakest.sentence
    weak = {name: each for name, each in rated.items() if not each.supports_pass}
    if weak and not summary.violated and not summary.doubts:
        summary.too_weak, summary.doubts = True, [strength_wording.remedy(weak, is_black_box, len(record.tests))]
    elif weak_for_some and summary.violated:
        summary.notes.append(
            f"For some patients: {strength_wording.remedy(weak_for_some, is_black_box, len(record.tests))}"
        )


def _add_to_patient(patient: PatientSummary, own: dict[str, SearchStrength], limits: dict[str, LimitSummary]) -> None:
    """Rate one patient, and let each limit of the cohort be as weak as its weakest patient."""
    if weakest := strength_wording.weakest([*own.values()]):
        patient.strength = weakest.sentence
        if patient.verdict == "not_found" and not weakest.supports_pass:
            patient.verdict = "not_checked"
    for name, strength in own.items():
        if not strength.supports_pass:
            patient.limits[name] = "not_checked"
        if (limit := limits[name]).verdict == "not_found":
            named = strength.model_copy(update={"sentence": f"For the least certain patient: {strength.sentence}"})
            limit.strength = strength_wording.weakest([named, *filter(None, [limit.strength])])
