"""summary.md: a run in a screenful, for a pull request."""

import html
import re
from collections.abc import Iterable, Sequence

from neurofuzz.report import patients, wording
from neurofuzz.report.case import MOST_DRAWN, ReportData
from neurofuzz.report.text import printable


def render(case: ReportData) -> str:
    summary = case.evidence.summary
    title, sentence = wording.headline(summary)
    blocks = [f"### neurofuzz on {_text(summary.target)}", f"**{_text(title)}.** {_text(sentence)}"]
    blocks += [_text(summary.strength)] if summary.strength else []
    blocks += [f"> **Warning:** {_text(doubt)}" for doubt in wording.doubts(summary)]
    headings = ["Limit", "Verdict", "Worst", "Bound", "Ratio", "Proven", "Affected", "Most plausible violation"]
    rows = (
        [
            limit.name,
            wording.verdict(result, summary.needs_proof),
            wording.amount(result),
            wording.bound(result.worst_site),
            wording.ratio(result),
            wording.proven(result),
            wording.affected(result),
            wording.most_plausible(result),
        ]
        for limit, result in case.limits
    )
    blocks.append(_table(headings, rows))
    if summary.patients:
        blocks.append(_text(f"{patients.tally(summary)} {patients.changes(summary)}".strip()))
    if probabilities := wording.probabilities(summary):
        blocks += [_table(probabilities[0], probabilities[1:]), *map(_text, summary.assumptions)]
    if baseline := summary.baseline:
        blocks.append(f"**Against the baseline** {_text(baseline.run)}: {baseline}.")
        changes = [[name, str(c)] for name, c in baseline.limits.items() if any(dict(c).values())]
        blocks += [_table(["Limit", "Findings"], changes)] if changes else []
    if case.problems:
        problems = (
            [str(problem.worst), wording.origin(problem.lead), case.command("replay", "--finding", problem.lead.test)]
            for problem in case.problems[:MOST_DRAWN]
        )
        blocks.append(_table(["Problem", "Input", "Replay"], problems))
    blocks += [_text(note) for note in summary.notes]
    return "\n\n".join(blocks) + "\n"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *([_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _text(words: str) -> str:
    """No markup and no link. On GitHub, only a break after @ or # stops a mention."""
    escaped = re.sub(r"[\\`*_\[\]|~$]|:(?=//)|(?<=www)\.", r"\\\g<0>", html.escape(printable(words), False))
    return re.sub("[@#]", r"\g<0>&#8203;", escaped)
