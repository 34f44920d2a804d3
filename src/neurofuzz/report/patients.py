"""Patients in words and as a table, for the terminal, the report and patients.csv."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

from neurofuzz.limits.sites import show_ratio
from neurofuzz.report import wording
from neurofuzz.report.blocks import Block, Cell, Grid, Line
from neurofuzz.report.spreadsheet import as_csv
from neurofuzz.store.summary import JobSummary, PatientSummary

GAIN_MEANING = (
    "Gain is the largest factor on a patient's currents at which nothing found would violate. "
    "It is an upper bound: the safe gain may be lower."
)
PROVED_GAIN_MEANING = "At the proved gain, no input can violate."
MOST_LIMITS = 8
_ORDER = ("violated", "not_checked", "not_found", "proved")
_STYLES = {"violated": "bold red", "not_checked": "yellow", "not_found": "", "proved": "green"}
_LISTED = 12


def by_risk(summary: JobSummary) -> dict[str, PatientSummary]:
    """Sort the patients: the violated first, then those with no verdict, each by their worst ratio."""
    return dict(sorted((summary.patients or {}).items(), key=lambda item: risk_rank(item[1])))


def risk_rank(patient: PatientSummary) -> tuple[int, float]:
    return _ORDER.index(patient.verdict), -max((r for r in patient.worst.values() if r is not None), default=-math.inf)


def ratio_limits(patients: Mapping[str, PatientSummary]) -> list[str]:
    """The limits that have a ratio for some patient."""
    return list(dict.fromkeys(name for each in patients.values() for name, r in each.worst.items() if r is not None))


def verdict(patient: PatientSummary, summary: JobSummary) -> str:
    is_open = getattr(summary, "needs_proof", False) and patient.verdict == "not_found"
    return "open" if is_open else patient.verdict.replace("_", " ")


def gain(patient: PatientSummary) -> str:
    """The gain in words. Where none mends a limit, that limit is named."""
    if patient.gain is not None:
        return f"at most {patient.gain:.4g}" if patient.gain else "0"
    if patient.beyond_gain:
        return f"none mends {', '.join(patient.beyond_gain)}"
    return "none suits all limits" if patient.verdict == "violated" and patient.worst else ""


def proved_gain(patient: PatientSummary) -> str:
    return "" if patient.proved_gain is None else f"{patient.proved_gain:.4g}"


def tally(summary: JobSummary) -> str:
    """Count the patients by verdict, in a sentence."""
    patients = by_risk(summary)
    counts = Counter(verdict(each, summary) for each in patients.values())
    return f"{wording.counted(len(patients), 'patient')}: {', '.join(f'{n:,} {word}' for word, n in counts.items())}."


def changes(summary: JobSummary) -> str:
    """Say who got worse since the baseline; "" without one."""
    patients = by_risk(summary)
    counts = Counter(each.change for each in patients.values() if each.change)
    if not counts:
        return ""
    worse = [name for name, each in patients.items() if each.change == "worse"]
    named = ", ".join(worse[:_LISTED]) + f" and {len(worse) - _LISTED:,} more" * (len(worse) > _LISTED)
    words = {"better": "better", "same": "the same", "new": "new", "unknown": "not comparable"}
    others = ", ".join(f"{count:,} {words[change]}" for change, count in counts.items() if change != "worse")
    return f"Worse than in the baseline: {named or 'nobody'}." + f" Of the others, {others}." * bool(others)


def blocks(summary: JobSummary, most: int = _LISTED) -> Iterator[Block]:
    """Yield the patients who are most at risk, and the count of all. Nothing, for a target without patients."""
    if not (patients := by_risk(summary)):
        return
    shown, limits = dict(list(patients.items())[:most]), ratio_limits(patients)[:MOST_LIMITS]
    columns: dict[str, list[Cell]] = {
        "Patient": list(shown),
        "Verdict": [(verdict(each, summary), _STYLES[each.verdict]) for each in shown.values()],
        **{f">{name}": [_ratio(each, name) for each in shown.values()] for name in limits},
        ">Electrodes": [f"{len(each.electrodes) or ''}" for each in shown.values()],
        "Gain": [gain(each) for each in shown.values()],
        ">Proved gain": [proved_gain(each) for each in shown.values()],
        "Probability": [wording.probability(each.probability) if each.probability else "" for each in shown.values()],
    }
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    yield Grid(list(columns), list(zip(*columns.values(), strict=True)))
    yield Line((tally(summary), "bold"), " The report and patients.csv list them all." * (len(patients) > most))
    if "Gain" in columns:
        yield Line(GAIN_MEANING, f" {PROVED_GAIN_MEANING}" * (">Proved gain" in columns))
    yield from [Line(changes(summary))] * bool(changes(summary))


def spreadsheet(summary: JobSummary) -> str:
    """Return patients.csv: a row for each patient, the most at risk first."""
    patients = by_risk(summary)
    limits = ratio_limits(patients)
    headings = ["patient", "alias", "verdict", "gain", "proved_gain", "beyond_gain", *(f"worst_{n}" for n in limits)]
    headings += ["electrodes", "not_checked", "tests", "change", "probability", "probability_low", "probability_high"]
    headings.append("strength")
    rows = (
        [
            *(name, each.alias, each.verdict, each.gain, each.proved_gain, " ".join(each.beyond_gain)),
            *map(each.worst.get, limits),
            " ".join(each.electrodes),
            " ".join(limit for limit, result in each.limits.items() if result == "not_checked"),
            *(each.tests, each.change),
            *((chance.estimate, chance.low, chance.high) if (chance := each.probability) else [None] * 3),
            each.strength,
        ]
        for name, each in patients.items()
    )
    return as_csv(headings, rows)


def _ratio(patient: PatientSummary, limit: str) -> Cell:
    return show_ratio(patient.worst.get(limit)), "red" * (patient.limits.get(limit) == "violated")
