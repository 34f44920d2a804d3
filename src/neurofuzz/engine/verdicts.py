"""From what was confirmed to each limit's verdict."""

from collections.abc import Sequence

import numpy as np

from neurofuzz.checks.inconclusive import InconclusiveReason
from neurofuzz.checks.run_stats import RunStats
from neurofuzz.limits.sites import SiteValue
from neurofuzz.space.batch import Origin
from neurofuzz.store.archive import NOBODY, FindingArchive
from neurofuzz.store.summary import LimitSummary, Verdict


def limit_summaries(
    archive: FindingArchive, stats: RunStats, doubts: Sequence[InconclusiveReason]
) -> dict[str, LimitSummary]:
    return {
        limit.name: _summary(index, archive, stats, any(limit.name in d.limits or not d.limits for d in doubts))
        for index, limit in enumerate(archive.target.limits.all)
    }


def worst_by_origin(limits: dict[str, LimitSummary]) -> dict[str, float | None]:
    def worst(key: str) -> float | None:
        ratios = [limit.worst_by_origin.get(key) for limit in limits.values()]
        return max((ratio for ratio in ratios if ratio is not None), default=None)

    return {origin.key: worst(origin.key) for origin in Origin.by_plausibility()}


def trace_non_finite(archive: FindingArchive, finite: LimitSummary) -> str:
    """Names the layer in `finite`, and returns a sentence that says so, or none."""
    if finite.verdict == "violated" and finite.worst_finding:
        target, row = archive.target, archive.kept[finite.worst_finding].x
        finite.first_layer = target.runner.model.first_non_finite(target.space.split(row[None]))
    if not finite.first_layer:
        return ""
    return f"In finding {finite.worst_finding}, a NaN or an infinity first appears in {finite.first_layer}."


def _summary(index: int, archive: FindingArchive, stats: RunStats, in_doubt: bool) -> LimitSummary:
    limits, specs = archive.target.limits, archive.target.spec.inputs
    limit = limits.all[index]
    columns = limits.columns[limit.name]
    sites, over = int(archive.violated_sites[columns].sum()), int((archive.best[0, columns] > 1).sum())
    verdict: Verdict = "violated" if sites else "not_checked" if in_doubt else "not_found"

    scores, holders = (archive.by_origin(slots[0])[:, index] for slots in (archive.best, archive.holder))
    worst = {o: _worst_site(archive, int(holders[o]), limit.name) for o in Origin if holders[o] != NOBODY}
    top = Origin(int(scores.argmax()))
    # The worst ratio that is a number, also where the worst finding is a NaN.
    numeric_site = columns.start + int(archive.best[0, columns].argmax())
    numeric = _site(archive, int(archive.holder[0, numeric_site]), numeric_site)
    return LimitSummary(
        verdict=verdict,
        worst=numeric.ratio if numeric else None,
        sites=sites,
        total_sites=limit.sites,
        undefined_sites=sites - over,
        violating=max(int(stats.violating_by_limit[index]), 1) if sites else 0,
        first_violation=int(stats.first_violation[index] or archive.first[index]) if sites else None,
        text=limit.text,
        reads_patient=bool(
            limit.tree and any(each.columns for name, each in specs.items() if name in limit.tree.sources)
        ),
        worst_site=worst.get(top),
        worst_finding=int(holders[top]) if top in worst else None,
        worst_origin=top.key if top in worst else None,
        worst_by_origin={origin.key: site.ratio for origin, site in worst.items()},
        violated_by=[Origin(origin).key for origin in np.flatnonzero(scores > 1).tolist()],
    )


def _worst_site(archive: FindingArchive, test: int, limit: str) -> SiteValue:
    entry = archive.kept[test]
    return archive.target.results_of(entry.x[None], entry.outputs).worst(0, limit)


def _site(archive: FindingArchive, test: int, site: int) -> SiteValue | None:
    entry = archive.kept.get(test)
    return archive.target.results_of(entry.x[None], entry.outputs).at(0, site) if entry else None
