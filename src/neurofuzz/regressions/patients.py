"""Compares two runs patient by patient. Patients are matched by id, wherever the table now has them."""

from collections.abc import Mapping

import numpy as np

from neurofuzz.devices.cells import name_key
from neurofuzz.models.base import Arrays
from neurofuzz.space.cohort import PATIENT_INDEX, Cohort
from neurofuzz.store.summary import PatientChange, PatientSummary

# Two searches of one model differ by about this much.
_NOISE = 0.05
ABSENT = -1


def renumbered(inputs: Arrays, old_ids: list[str], cohort: Cohort | None) -> Arrays:
    """An old run's inputs with each patient's index in this cohort, or ABSENT, which lies outside its space."""
    if cohort is None or PATIENT_INDEX not in inputs:
        return inputs
    now = {name_key(name): index for index, name in enumerate(cohort.ids)}
    indices = np.array([now.get(name_key(name), ABSENT) for name in old_ids], np.int32)
    return inputs | {PATIENT_INDEX: indices[inputs[PATIENT_INDEX].astype(int)]}


def add_changes(patients: Mapping[str, PatientSummary], before: Mapping[str, PatientSummary]) -> None:
    """Say in each patient's summary how they fared in the baseline, and whether they are worse off now."""
    old = {name_key(name): each for name, each in before.items()}
    for name, now in patients.items():
        then = old.get(name_key(name))
        now.change, now.worst_before = (_change(then, now), then.worst) if then else ("new", {})


def _change(then: PatientSummary, now: PatientSummary) -> PatientChange:
    signs = set()
    for limit, verdict in now.limits.items():
        was, old, new = then.limits.get(limit), then.worst.get(limit), now.worst.get(limit)
        if "not_checked" in (was, verdict) or was is None:
            signs.add("unknown")
        elif (verdict == "violated") != (was == "violated"):
            signs.add("worse" if verdict == "violated" else "better")
        elif old is not None and new is not None and abs(new - old) > _NOISE * max(abs(old), 1):
            signs.add("worse" if new > old else "better")
    in_order: tuple[PatientChange, ...] = ("worse", "unknown", "better")
    return next((each for each in in_order if each in signs), "same")
