"""Whether the findings survive what a real camera does to a picture, with the most robust beside the worst."""

from typing import Any

from neurofuzz.limits.sites import show_ratio
from neurofuzz.report import wording
from neurofuzz.report.case import ReportData
from neurofuzz.report.figures import inputs, pictures
from neurofuzz.space import disturbances
from neurofuzz.store.evidence import Finding
from neurofuzz.triage import fragility


def view(case: ReportData) -> dict[str, Any] | None:
    evidence, measured = case.evidence, case.fragility
    sensed = [each for each in evidence.inputs.values() if each.layout and inputs.is_pictured(each)]
    if not case.problems or not sensed:
        return None
    side = pictures.longest_side(8 * len(sensed) * len(case.drawn_limits))

    def figure(title: str, finding: Finding, limit: str) -> dict[str, Any]:
        site = finding.results.worst(0, limit)
        return {
            "title": f"{title}: {show_ratio(site.ratio) or site.amount}",
            "pictures": [pictures.of_input(each, finding.inputs[each.name], side, title) for each in sensed],
            "survives": case.survival(finding, limit),
            "finding": f"Finding {finding.test}, {wording.origin(finding, is_brief=True)}",
        }

    pairs = []
    for limit, result in case.drawn_limits:
        if (robust := fragility.most_robust(evidence, measured, limit.name)) and result.worst_finding:
            shown = {"Worst": evidence.record(result.worst_finding), "Most robust": robust}
            shown = {"Worst and most robust": robust} if robust.test == result.worst_finding else shown
            pairs.append((limit.name, [figure(title, each, limit.name) for title, each in shown.items()]))
    rows = [
        (number, problem, [measured[problem.lead.test].counts(problem.limit.name, kind) for kind in fragility.KINDS])
        for number, problem in enumerate(case.problems, 1)
        if problem.lead.test in measured
    ]
    return {
        "case": case,
        "pairs": pairs,
        "rows": rows,
        "kinds": fragility.KINDS,
        "sizes": disturbances,
        "step": "pixels" if sensed[0].is_picture else "samples",
        "unmeasured": len(case.problems) - len(rows),
        "minimise": case.command("minimise"),
    }
