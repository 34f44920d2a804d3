"""What was tested, how, and what was not."""

from typing import Any

import numpy as np

from neurofuzz.report import wording
from neurofuzz.report.case import ReportData
from neurofuzz.space.cohort import PATIENT_INDEX
from neurofuzz.space.inputs import Input
from neurofuzz.target.schema import InputSpec

_LISTED_VALUES, _MOST_NOTE_CHARACTERS = 32, 20_000


def view(case: ReportData) -> dict[str, Any]:
    evidence = case.evidence
    spec, notes, settings = evidence.spec, evidence.spec.notes, evidence.manifest.settings
    return {
        "manifest": evidence.manifest,
        "spec": spec,
        "notes": (notes[:_MOST_NOTE_CHARACTERS] + "…" * (len(notes) > _MOST_NOTE_CHARACTERS)).splitlines(),
        "inputs": [
            (each, _values(each, spec.inputs[name])) for name, each in evidence.inputs.items() if name != PATIENT_INDEX
        ],
        "signals": [(name, _shortened(each.source or str(each.value)), each) for name, each in spec.signals.items()],
        "limits": evidence.limits.all,
        "search": {
            key: value for key, value in (settings.options or dict(settings.search)).items() if value is not None
        },
        "used_gradients": bool(evidence.measurements.get("used_gradients")),
        "minimising_calls": sum(form.calls for form in evidence.minimised.values()),
        "untested": _untested(case),
    }


def _values(each: Input, spec: InputSpec) -> str:
    if each.value is not None:
        return f"Fixed at {_numbers(each.value)}."
    if spec.columns:
        return f"The patient's own, from {_shortened(', '.join(spec.columns))}."
    if spec.rows:
        return f"One of the rows of {spec.rows}."
    sentences = [f"From {_numbers(each.low)} to {_numbers(each.high)}."]
    sentences += [f"In {each.levels} levels."] if each.levels else []
    sentences += [f"Seeds: {spec.seeds}."] if spec.seeds else []
    sentences += [f"Within {each.within:g} of a seed."] if each.within else []
    sentences += ["Only natural transformations of the seeds."] if each.natural else []
    return " ".join(sentences)


def _numbers(values: np.ndarray) -> str:
    if values.min() == values.max():
        return f"{values[0]:.6g}"
    if len(values) > _LISTED_VALUES:
        return f"values between {values.min():.6g} and {values.max():.6g}"
    return f"[{', '.join(f'{value:.6g}' for value in values.tolist())}]"


def _shortened(text: str) -> str:
    return text if len(text) <= 300 else text[:300] + "…"


def _untested(case: ReportData) -> list[str]:
    inputs = case.evidence.inputs.values()
    summary = case.evidence.summary
    proved = wording.named(summary, "proved")
    untested = ["Any input that the search did not try. It samples the input space, and does not exhaust it."]
    if summary.job == "scan":
        untested = ["Anything that is not in these recordings. A search looks for other inputs that break a limit."]
    elif proved:
        untested = [f"{untested[0]} Only the proofs of {', '.join(proved)} cover it all."] * (
            len(proved) < len(case.limits)
        )
    untested += ["Any other distribution of inputs than the one stated."] * bool(summary.probability)
    untested.append("Inputs outside the ranges above.")
    if plant := case.evidence.spec.plant:
        untested.append(
            f"Episodes longer than {plant.steps:,} steps, and any way in which tissue differs from the plant."
        )
    untested += ["Any patient who is not in the table, and any change in a patient's values."] * bool(summary.patients)
    untested += [f"Any other value of {each.name}, which was held fixed." for each in inputs if each.value is not None]
    untested += [f"Any {each.name} further than {each.within:g} from a seed." for each in inputs if each.within]
    untested += [f"Any {each.name} that is no natural transformation of a seed." for each in inputs if each.natural]
    if unchecked := [limit.name for limit, result in case.limits if result.verdict == "not_checked"]:
        untested.append(f"These limits, which have no verdict: {', '.join(unchecked)}.")
    return [
        *untested,
        "Anything that the limits above don't state, such as effects that build up from one input to the next.",
        "Whether the bounds suit any tissue, electrode or person. They come from the target file.",
        "The stimulator, its firmware, and any other runtime or numeric precision that the model is deployed on.",
    ]
