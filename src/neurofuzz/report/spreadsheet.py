"""Findings as a table, and the one way in which any table becomes a CSV file."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from neurofuzz.files import spreadsheet_text
from neurofuzz.report.case import ReportData
from neurofuzz.report.text import printable

_OF_SITE = ("limit", "place", "value", "bound", "unit", "ratio")
OF_FINDING = ("finding", "problem", *_OF_SITE, "origin", "seed")
_COLUMNS = ("run", "finding", "status", "problem", *_OF_SITE, "origin", "seed", "score_then", "score_now", "reason")


def as_csv(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return CSV text in which no cell can run as a formula. None, NaN and missing cells are empty."""
    text = io.StringIO()
    csv.writer(text).writerows([*map(_cell, row), *[""] * (len(headings) - len(row))] for row in (headings, *rows))
    return text.getvalue()


def render(case: ReportData) -> str:
    """Return findings.csv: the findings, and then what became of each finding of the baseline."""
    rows = list(finding_rows(case))
    for old in case.old_findings:
        fate = {"run": "baseline", "finding": old.test, "status": old.fate.status, "reason": old.fate.reason}
        rows += [
            fate | {"limit": name, "score_then": then, "score_now": now} for name, (then, now) in old.scores.items()
        ]
    columns = (*_COLUMNS, *["patient"] * bool(case.evidence.patient_names))
    return as_csv(columns, ([_if_finite(row.get(key)) for key in columns] for row in rows))


def finding_rows(case: ReportData) -> Iterator[dict[str, Any]]:
    """Yield a row for each finding and each problem that it belongs to, worst first."""
    members = [{finding.test for finding in problem.findings} for problem in case.problems]
    for finding in case.evidence.findings:
        results = finding.results
        for number in (number for number, tests in enumerate(members, 1) if finding.test in tests):
            site = case.problems[number - 1].worst_of(results)
            yield (
                {"run": "this", "finding": finding.test, "status": "new" * (finding.test in case.new_findings)}
                | {"problem": number, "origin": finding.origin.key, "seed": finding.seed_name}
                | ({"patient": finding.patient} if finding.patient else {})
                | {key: getattr(site, key) for key in _OF_SITE}
            )


def _if_finite(value: object) -> object:
    return None if isinstance(value, float) and math.isinf(value) else value


def _cell(value: object) -> object:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.9g}"
    return spreadsheet_text(printable(value)) if isinstance(value, str) else value
