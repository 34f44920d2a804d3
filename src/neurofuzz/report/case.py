"""What the writers of a report share."""

from dataclasses import dataclass
from functools import cached_property

from neurofuzz.limits.limit import Limit
from neurofuzz.report import blocks
from neurofuzz.store.baseline import FindingStatus
from neurofuzz.store.evidence import Evidence, Finding
from neurofuzz.store.summary import LimitSummary
from neurofuzz.triage.fragility import Fragility, stored
from neurofuzz.triage.problems import Problem

# Per section, so that the page's size has a bound. Tables list every limit and problem.
MOST_DRAWN = 12


@dataclass(frozen=True)
class OldFinding:
    """A finding of the baseline, and what became of it."""

    test: int  # its number in the baseline run
    fate: FindingStatus
    scores: dict[str, tuple[float, float]]  # then and now, for each limit that it broke or breaks; NaN if unknown


@dataclass(frozen=True)
class ReportData:
    """A search with its findings grouped into problems."""

    evidence: Evidence
    problems: list[Problem]
    folder: str = ""  # how commands name the run directory, if not by its path

    @cached_property
    def limits(self) -> list[tuple[Limit, LimitSummary]]:
        """Each limit with its result, which is "not checked" if the run stopped before it had a summary."""
        summaries = self.evidence.summary.limits
        return [
            (limit, summaries.get(limit.name) or LimitSummary(verdict="not_checked", text=limit.text))
            for limit in self.evidence.limits.all
        ]

    @cached_property
    def drawn_limits(self) -> list[tuple[Limit, LimitSummary]]:
        """The stated limits, the violated ones first."""
        stated = self.limits[: len(self.evidence.limits.stated)]
        return sorted(stated, key=lambda pair: pair[1].verdict != "violated")[:MOST_DRAWN]

    @cached_property
    def old_findings(self) -> list[OldFinding]:
        """The baseline's: those that remain, then the unchecked, then the fixed, each worst first."""
        baseline, measured = self.evidence.baseline, self.evidence.measurements
        if not baseline or "baseline_fates" not in measured:
            return []
        names, findings = baseline.limit_names(self.evidence.limits), []
        rows = zip(
            baseline.tests, baseline.scores, measured["baseline_fates"], measured["baseline_scores"], strict=True
        )
        for test, then, fates, now in rows:
            scores = {names[i]: (then[i] if i < len(then) else float("nan"), now[i]) for i in fates.nonzero()[0]}
            findings.append(OldFinding(int(test), FindingStatus.overall(fates), scores))
        return sorted(findings, key=lambda each: each.fate.rank, reverse=True)

    @cached_property
    def new_findings(self) -> set[int]:
        return {int(test) for test in self.evidence.measurements.get("baseline_new", ())}

    @cached_property
    def fragility(self) -> dict[int, Fragility]:
        """By finding, for those that were measured."""
        return stored(self.evidence)

    def survival(self, finding: Finding, limit: str) -> str:
        """Say under what share of small disturbances a finding still breaks a limit, if that was measured."""
        return f"{self.fragility[finding.test].share(limit):.0%}" if finding.test in self.fragility else ""

    def command(self, name: str, *options: object) -> str:
        return blocks.command(name, self.folder or self.evidence.path, *options)[0]
