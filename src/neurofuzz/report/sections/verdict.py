"""The first screen: each limit's verdict, and how plausible its violations are."""

import math
from typing import Any

from neurofuzz.limits.limit import Limit
from neurofuzz.report import wording
from neurofuzz.report.case import ReportData
from neurofuzz.space.batch import Origin
from neurofuzz.store.summary import LimitSummary


def view(case: ReportData) -> dict[str, Any]:
    summary = case.evidence.summary
    tried = [(limit, result) for limit, result in case.limits if limit.tree or result.verdict == "violated"]
    longest = max([2.0, *(result.worst for _, result in case.limits if result.worst is not None)])
    links = {problem.limit.name: number for number, problem in reversed(list(enumerate(case.problems, 1)))}
    return {
        "problems": len(case.problems),
        "rows": [(limit, result, _bar(result.worst, longest), links.get(limit.name)) for limit, result in case.limits],
        "bound_at": _bar(1.0, longest),
        "gaps": _gaps(case),
        "probabilities": wording.probabilities(summary),
        "by_origin": tried,
        "origins": {
            o: o.meaning for o in Origin.by_plausibility() if any(o.key in r.worst_by_origin for _, r in tried)
        },
    }


def _gaps(case: ReportData) -> list[tuple[Limit, LimitSummary, str, str]]:
    """For each limit that the bounds speak of: where on a gauge its worst found and its proven bound lie."""
    shown = [(limit, result, result.proof) for limit, result in case.limits if result.proof]
    if (
        not any(limit.tree and not proof.obstacle for limit, _, proof in shown)
        and not case.evidence.summary.needs_proof
    ):
        return []
    ratios = [None if wording.is_useless(result) else proof.ratio for _, result, proof in shown]
    longest = max([2.0, *filter(None, ratios)])
    return [
        (limit, result, "" if ratio is None else _bar(result.worst, longest), _bar(ratio, longest))
        for (limit, result, _), ratio in zip(shown, ratios, strict=True)
    ]


def _bar(ratio: float | None, longest: float) -> str:
    """A width in percent: linear up to the bound, and logarithmic past it."""
    if ratio is None:
        return ""
    return f"{40 * max(ratio, 0) if ratio <= 1 else 40 + 60 * math.log(ratio) / math.log(longest):.1f}"
