"""Whether the search had levelled off by its end."""

from typing import Any

import numpy as np

from neurofuzz.report.case import ReportData
from neurofuzz.report.figures.svg import Axis, Chart
from neurofuzz.report.wording import counted

_STILL_RISING = 0.02


def view(case: ReportData) -> dict[str, Any] | None:
    evidence = case.evidence
    tests = evidence.measurements.get("curve_tests", np.zeros(0))
    if len(tests) < 2:
        return None
    sites, scores = evidence.measurements["curve_sites"], evidence.measurements["curve_scores"]
    across, half = Axis(0, tests[-1], "tests", whole=True), max(0, np.searchsorted(tests, tests[-1] / 2, "right") - 1)
    chart = Chart(across, Axis.covering(sites, "sites", whole=True), 150)
    chart.steps(tests, sites, "curve")
    gained = int(sites[-1] - sites[half])
    charts = [("Sites violated", chart.drawn("Violated sites over tests"), f"{counted(gained, 'more site')}")]
    rising = ["the number of violated sites"] if gained > _STILL_RISING * sites[-1] else []
    for limit, result in case.drawn_limits:
        curve = scores[:, evidence.limits.all.index(limit)]
        if not np.isfinite(curve[[half, -1]]).all():
            continue
        chart = Chart(across, Axis.covering([*curve, 1.1], "score" if result.worst is None else "ratio"), 150)
        chart.steps(tests, curve, "curve")
        chart.level(1, "limit")
        rising += [limit.name] if curve[-1] - curve[half] > _STILL_RISING * abs(curve[half]) else []
        moved = f"{curve[half]:.3g} to {curve[-1]:.3g}" if f"{curve[-1]:.3g}" != f"{curve[half]:.3g}" else "level"
        charts.append((f"Worst {limit.name}", chart.drawn(f"Worst {limit.name} over tests"), moved))
    return {"charts": charts, "rising": rising, "threshold": f"{_STILL_RISING:.0%}"}
