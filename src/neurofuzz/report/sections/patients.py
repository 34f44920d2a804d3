"""Each patient's verdict in a table that sorts without a script, and maps of patients by electrodes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurofuzz.limits.sites import noun, show_ratio
from neurofuzz.report import patients as words
from neurofuzz.report import wording
from neurofuzz.report.case import ReportData
from neurofuzz.report.figures import heat_map
from neurofuzz.space.cohort import PATIENT_INDEX
from neurofuzz.store.evidence import Evidence
from neurofuzz.store.summary import PatientSummary

_MOST_MAPS, _NAMED_ELECTRODES, _MOST_PARAMETERS, _MOST_ROWS, _MOST_LETTERS = 4, 4, 12, 2000, 40


@dataclass(frozen=True)
class PatientColumn:
    """A column of the table: for each row its text, its style, and its place when the table is sorted by it."""

    heading: str
    texts: list[str]
    ranks: list[int]
    styles: list[str]
    is_number: bool = True

    @property
    def width(self) -> float:
        """Room for its longest text, in rem."""
        longest = min(max(map(len, [self.heading, *self.texts])), _MOST_LETTERS)
        return round(1.3 + 0.52 * longest + 0.8 * self.styles[0].startswith("badge"), 1)


def view(case: ReportData) -> dict[str, Any] | None:
    evidence, summary = case.evidence, case.evidence.summary
    if not (patients := words.by_risk(summary)):
        return None
    index = {name: row for row, name in enumerate(evidence.patient_names)}
    rows, names = np.array([index[name] for name in patients]), list(patients)
    listed = dict(list(patients.items())[:_MOST_ROWS])
    columns = _results(listed, evidence) + _parameters(evidence, rows[:_MOST_ROWS])
    limits, scores = evidence.limits, evidence.measurements["patient_site_highest"]
    drawn = [(limit, result) for limit, result in case.drawn_limits if noun(limit) == "electrode"][:_MOST_MAPS]
    violated = next((each for each in patients.values() if each.verdict == "violated" and each.worst_finding), None)
    example = violated and next(t for name, t in violated.worst_finding.items() if violated.limits[name] == "violated")
    return {
        "words": words,
        "columns": [column for column in columns if any(column.texts)],
        "rows": len(listed),
        "strengths": [each.strength for each in listed.values()],
        "left_out": len(patients) - len(listed),
        "has_proved_gain": any(each.proved_gain is not None for each in patients.values()),
        "is_anonymised": evidence.is_anonymised,
        "maps": [
            (limit.name, heat_map.of_patients(limit, scores[rows, limits.columns[limit.name]], names, result.worst))
            for limit, result in drawn
        ],
        "replay": example and case.command("replay", "--finding", example),
    }


def _column(
    heading: str, texts: list[str], keys: list[Any], styles: list[str] | None = None, is_number: bool = True
) -> PatientColumn:
    ranks = np.argsort(sorted(range(len(keys)), key=keys.__getitem__)).tolist()
    return PatientColumn(heading, texts, ranks, styles or [""] * len(texts), is_number)


def _highest_first(values: list[float | None]) -> list[float]:
    return [math.inf if value is None else -value for value in values]


def _results(patients: dict[str, PatientSummary], evidence: Evidence) -> list[PatientColumn]:
    each, places = list(patients.values()), {name: at for at, name in enumerate(evidence.summary.patients or ())}
    verdicts = [words.verdict(one, evidence.summary) for one in each]
    columns = [
        _column("Patient", list(patients), [places[name] for name in patients], is_number=False),
        _column("Verdict", verdicts, list(range(len(each))), [f"badge {one.verdict}" for one in each], False),
    ]
    for limit in words.ratio_limits(patients)[: words.MOST_LIMITS]:
        ratios, results = [one.worst.get(limit) for one in each], [one.limits[limit] for one in each]
        texts = [
            show_ratio(ratio) + "?" * (result == "not_checked") for ratio, result in zip(ratios, results, strict=True)
        ]
        columns.append(_column(limit, texts, _highest_first(ratios), ["over" * (r == "violated") for r in results]))
    gains = [-1 if one.gain is None and one.verdict == "violated" else one.gain for one in each]
    chances, proved = [one.probability for one in each], [one.proved_gain for one in each]
    odds = [f"{wording.probability(chance)} ({wording.interval(chance)})" if chance else "" for chance in chances]
    return [
        *columns,
        _column("Gain", [*map(words.gain, each)], [math.inf if gain is None else gain for gain in gains]),
        _column(
            "Proved gain", [*map(words.proved_gain, each)], [math.inf if gain is None else gain for gain in proved]
        ),
        _column("Probability", odds, _highest_first([chance.estimate if chance else None for chance in chances])),
        _column(
            "Baseline",
            [one.change or "" for one in each],
            [one.change != "worse" for one in each],
            ["over" * (one.change == "worse") for one in each],
            False,
        ),
        _column("Electrodes over", [*map(_electrodes, each)], [-len(one.electrodes) for one in each], is_number=False),
        _column("Tests", [f"{one.tests:,}" for one in each], [one.tests for one in each]),
    ]


def _electrodes(patient: PatientSummary) -> str:
    more = len(patient.electrodes) - _NAMED_ELECTRODES
    return ", ".join(patient.electrodes[:_NAMED_ELECTRODES]) + f" and {more:,} more" * (more > 0)


def _parameters(evidence: Evidence, rows: np.ndarray) -> list[PatientColumn]:
    """A column for each of the patients' values, by its heading. One that has many shows their range."""
    if evidence.is_anonymised:
        return []
    table, columns, start = evidence.measurements["patient_values"][rows], [], 0
    for name, spec in ((name, spec) for name, spec in evidence.spec.inputs.items() if spec.columns):
        each, unit = evidence.inputs[name], f" ({spec.unit})" if spec.unit not in (None, "1") else ""
        values, start = table[:, start : start + each.size], start + each.size
        label = name if spec.to_model else name.removeprefix("patient_")
        if name == PATIENT_INDEX:
            continue
        if label == "disabled":
            columns.append(_column(label, [f"{n:.0f}" for n in values.sum(1)], (-values.sum(1)).tolist()))
        elif each.size == 1 or (each.size <= _MOST_PARAMETERS and spec.to_model):
            headings = each.names or [f"{label}[{element}]" for element in range(each.size)]
            for heading, own in zip(headings, values.T.tolist(), strict=True):
                columns.append(_column(heading + unit * ("(" not in heading), [f"{value:.6g}" for value in own], own))
        else:
            ends = zip(values.min(1), values.max(1), strict=True)
            columns.append(
                _column(label + unit, [f"{low:.4g}–{high:.4g}" for low, high in ends], values.min(1).tolist())
            )
    return columns
