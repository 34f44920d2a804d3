"""findings.csv: every stored finding of each problem, and what became of each of a baseline's."""

import csv
import io
import math

from neurofuzz.files import spreadsheet_text
from neurofuzz.report.case import ReportData
from neurofuzz.report.text import printable

_COLUMNS = (
    *("run", "finding", "status", "problem", "limit", "place", "value", "bound", "unit", "ratio", "origin", "seed"),
    *("score_then", "score_now", "reason"),
)


def render(case: ReportData) -> str:
    rows: list[dict[str, object]] = []
    members = [{finding.test for finding in problem.findings} for problem in case.problems]
    for finding in case.evidence.findings:
        results = finding.results
        for number in (number for number, tests in enumerate(members, 1) if finding.test in tests):
            site = case.problems[number - 1].worst_of(results)
            rows.append(
                {"run": "this", "finding": finding.test, "status": "new" * (finding.test in case.new_findings)}
                | {"problem": number, "origin": finding.origin.key, "seed": finding.seed_name}
                | {key: getattr(site, key) for key in ("limit", "place", "value", "bound", "unit", "ratio")}
            )
    for old in case.old_findings:
        fate = {"run": "baseline", "finding": old.test, "status": old.fate.status, "reason": old.fate.reason}
        rows += [
            fate | {"limit": name, "score_then": then, "score_now": now} for name, (then, now) in old.scores.items()
        ]
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS)
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.9g}" if math.isfinite(value) else ""
    return spreadsheet_text(printable(value)) if isinstance(value, str) else value
