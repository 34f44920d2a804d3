"""How near the limits the seeds come, with no search at all."""

from typing import Any

import numpy as np

from neurofuzz.report.case import ReportData
from neurofuzz.report.figures.svg import Axis, Chart

_BINS = 30


def view(case: ReportData) -> dict[str, Any] | None:
    evidence = case.evidence
    scores = evidence.measurements.get("seed_scores", np.zeros((0, len(evidence.limits.all))))
    spreads = []
    for limit, result in case.drawn_limits if evidence.manifest.seeds else ():
        values = scores[:, evidence.limits.all.index(limit)]
        if not len(values := values[np.isfinite(values)]):
            continue
        across = Axis.covering([*values, 1.1], "score" if result.worst is None else "ratio to the bound")
        # An edge lies on the bound, so that no bar mixes seeds that keep the limit with seeds that break it.
        width = (across.high - across.low) / _BINS
        bins, counts = np.unique(np.ceil((values - 1) / width), return_counts=True)
        chart = Chart(across, Axis.covering(counts, "seeds", whole=True), 150)
        for kind, chosen in (("bar", bins <= 0), ("bar marked", bins > 0)):
            chart.bars(1 + (bins[chosen] - 0.5) * width, counts[chosen], width, kind)
        chart.upright(1, "limit")
        facts = f"Median {np.median(values):.3g}, highest {values.max():.3g}."
        spreads.append((limit.name, chart.drawn(f"{limit.name} on the seeds"), facts, (values > 1).sum(), len(values)))
    return {"spreads": spreads, "seeds": evidence.manifest.seeds}
