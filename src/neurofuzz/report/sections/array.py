"""Each site's worst over the whole run, as a map for each limit that has several sites."""

from typing import Any

from neurofuzz.limits.sites import noun
from neurofuzz.report.case import ReportData
from neurofuzz.report.figures import maps


def view(case: ReportData) -> dict[str, Any] | None:
    limits, worst = case.evidence.limits, case.evidence.site_worst
    drawn = [
        (limit, result, maps.of_scores(limits, limit, worst[limits.columns[limit.name]], result.worst))
        for limit, result in case.drawn_limits
        if limit.sites > 1
    ]
    if not drawn or not case.evidence.summary.tests:
        return None
    left_out = sum(limit.sites > 1 for limit in limits.stated) - len(drawn)
    title = "Electrode array" if any(noun(limit) == "electrode" for limit, _, _ in drawn) else "Sites"
    return {"title": title, "maps": drawn, "noun": noun(drawn[0][0]), "left_out": left_out}
