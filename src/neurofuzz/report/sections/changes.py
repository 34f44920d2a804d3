"""This run against its baseline."""

import math
from typing import Any

from neurofuzz.limits.sites import show_ratio
from neurofuzz.report.case import MOST_DRAWN, OldFinding, ReportData
from neurofuzz.report.figures import maps
from neurofuzz.store.baseline import Baseline
from neurofuzz.store.summary import LimitSummary

_LISTED = 6


def view(case: ReportData) -> dict[str, Any] | None:
    evidence, baseline = case.evidence, case.evidence.baseline
    if not baseline or not evidence.summary.baseline:
        return None
    listed = [
        each
        for status in ("remaining", "unchecked", "fixed")
        for each in [old for old in case.old_findings if old.fate.status == status][:_LISTED]
    ]
    return {
        "baseline": baseline,
        "counts": evidence.summary.baseline,
        "same_model": baseline.manifest.hashes["model"] == evidence.manifest.hashes["model"] != {},
        "maps": _maps(case, baseline),
        "old": [(each, _moves(case, baseline, each)) for each in listed],
        "old_total": len(case.old_findings),
        "new": [finding for finding in evidence.findings if finding.test in case.new_findings][:_LISTED],
    }


def _maps(case: ReportData, baseline: Baseline) -> list[tuple[str, maps.Map, maps.Map]]:
    limits, old_limits = case.evidence.limits, {limit.name: limit for limit in baseline.limits.stated}
    pairs = []
    for limit, result in case.drawn_limits:
        old, old_result = old_limits.get(limit.name), baseline.summary.limits.get(limit.name)
        if old and old_result and limit.sites > 1 and old.shape == limit.shape:
            then = baseline.site_worst[baseline.limits.columns[limit.name]]
            now = case.evidence.site_worst[limits.columns[limit.name]]
            # One scale for both, so that a colour means the same before and after.
            worst = None if old_result.worst is None or result.worst is None else max(old_result.worst, result.worst)
            before = maps.of_scores(baseline.limits, old, then, worst)
            pairs.append((limit.name, before, maps.of_scores(limits, limit, now, worst)))
    return pairs[: MOST_DRAWN // 3]


def _moves(case: ReportData, baseline: Baseline, finding: OldFinding) -> list[str]:
    def shown(score: float, limit: LimitSummary | None) -> str:
        if not limit or math.isnan(score):
            return "-"
        return show_ratio(score) if limit.worst is not None else "violated" if score > 1 else "holds"

    before, after = baseline.summary.limits, case.evidence.summary.limits
    return [
        f"{name} {shown(then, before.get(name))} → {shown(now, after.get(name))}"
        for name, (then, now) in finding.scores.items()
    ]
