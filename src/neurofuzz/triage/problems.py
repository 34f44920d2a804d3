"""Groups findings by cause: the limit, how the input was made, the sites that it breaks, and what it looks like."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neurofuzz.limits.limit import FINITE, Limit
from neurofuzz.limits.sites import SiteValue
from neurofuzz.space.batch import Origin
from neurofuzz.store.evidence import Evidence, Finding
from neurofuzz.target.results import Results

HANDFUL = 8
# Findings share a cause at this overlap of their sites, or this likeness of their inputs.
_ALIKE = 0.5
_COMPARED_ELEMENTS = 4096
# These are kept apart, so that a worse but unlikely input can't hide a likely one.
_KINDS = ((Origin.FREE, Origin.ROBUST), (Origin.NATURAL, Origin.CAMERA), (Origin.RECORDED, Origin.SEED, Origin.SCENE))


@dataclass(frozen=True)
class Problem:
    """A cluster of findings that seem to share a cause, as a fuzzer buckets crashes. `lead` is the worst."""

    limit: Limit
    findings: list[Finding]  # worst first
    sites: np.ndarray  # those of the limit that any of them breaks
    undefined: bool  # by NaN or infinity
    severity: float

    @property
    def lead(self) -> Finding:
        """Its worst finding."""
        return self.findings[0]

    @cached_property
    def worst(self) -> SiteValue:
        """The site at which `lead` breaks the limit most."""
        return self.worst_of(self.lead.results)

    def worst_of(self, results: Results) -> SiteValue:
        """The site at which one of its findings shows this problem."""
        columns = results.limits.columns[self.limit.name]
        if self.undefined:
            return results.at(0, columns.start + int(np.isnan(results.score[0, columns]).argmax()))
        return results.worst(0, self.limit.name)


@dataclass
class _Family:
    """The findings that break one limit in one way. Rows are worst first; each of `leads` heads a problem."""

    limit: Limit
    undefined: bool
    findings: list[Finding]
    scores: np.ndarray
    broken: np.ndarray  # (rows, sites)
    looks: np.ndarray  # (rows, elements), in [0, 1]

    def __post_init__(self) -> None:
        self.leads, self._counts = [0], self.broken.sum(1)
        self._likeness = [self._likeness_to(0)]

    def next_lead(self) -> int | None:
        """The worst finding that is like none of the leads."""
        unlike = np.flatnonzero(np.max(self._likeness, 0) < _ALIKE)
        return int(unlike[0]) if len(unlike) else None

    def split_at(self, row: int) -> None:
        self.leads.append(row)
        self._likeness.append(self._likeness_to(row))

    def problems(self) -> list[Problem]:
        # A finding joins only a lead that is at least as bad, so each lead is its problem's worst.
        may_join = np.arange(len(self.findings)) >= np.array(self.leads)[:, None]
        chosen = np.where(may_join, self._likeness, -np.inf).argmax(0)
        groups = [np.flatnonzero(chosen == number) for number in range(len(self.leads))]
        return [
            Problem(
                self.limit,
                [self.findings[row] for row in rows],
                np.flatnonzero(self.broken[rows].any(0)),
                self.undefined,
                float(self.scores[rows[0]]),
            )
            for rows in groups
        ]

    def _likeness_to(self, row: int) -> np.ndarray:
        shared = np.array([np.count_nonzero(sites & self.broken[row]) for sites in self.broken])
        overlap = shared / np.minimum(self._counts, self._counts[row])
        # Inputs are alike up to a root-mean-square difference of a tenth of the range.
        resemblance = _ALIKE ** (np.sqrt(((self.looks - self.looks[row]) ** 2).mean(1)) / 0.1)
        return np.asarray(np.maximum(overlap, resemblance) + resemblance / 1000)


def group(evidence: Evidence) -> list[Problem]:
    """Cluster a run's findings, worst first: one problem for each way of breaking a limit, split up to a handful in
    all.
    """
    families = _families(evidence) if evidence.findings else []
    for _ in range(HANDFUL - len(families)):
        options = [(family, row) for family in families if (row := family.next_lead()) is not None]
        if not options:
            break
        # In turn, so that one limit can't take every place.
        family, row = min(options, key=lambda option: (len(option[0].leads), -option[0].scores[option[1]]))
        family.split_at(row)
    problems = [problem for family in families for problem in family.problems()]
    return sorted(problems, key=lambda problem: (not problem.undefined, -problem.severity, -len(problem.sites)))


def most_plausible_first(problems: list[Problem]) -> list[Problem]:
    """Order problems as a report shows them: by the origin of each one's worst finding, and otherwise as given."""
    return sorted(problems, key=lambda problem: problem.lead.origin.rank)


def _families(evidence: Evidence) -> list[_Family]:
    findings, limits, looks = evidence.findings, evidence.limits, _looks(evidence)
    kinds = [np.array([[finding.origin in origins] for finding in findings]) for origins in _KINDS]
    violated = np.stack([finding.outline.violated for finding in findings])
    is_nan = np.zeros(violated.shape, bool)
    for row, finding in enumerate(findings):
        is_nan[row, finding.outline.undefined] = True
    has_nan_output = violated[:, limits.finite_site, None]
    families = []
    for index, limit in enumerate(limits.all):
        columns = limits.columns[limit.name]
        over = violated[:, columns] & ~is_nan[:, columns]
        # One NaN output breaks every limit that reads it, and is one problem: `finite`'s.
        by_nan = is_nan[:, columns] & (~has_nan_output | (limit.name == FINITE))
        highest = np.where(over.any(1), [finding.outline.limit_scores[index] for finding in findings], 1.0)
        for undefined, broken in ((True, by_nan), *((False, over & is_kind) for is_kind in kinds)):
            rows = np.flatnonzero(broken.any(1))
            # All NaNs are as bad, so the most plausible input leads.
            rank = np.array([findings[row].origin.rank for row in rows]) if undefined else -highest[rows]
            rows = rows[np.lexsort((-broken[rows].sum(1), rank))]
            if len(rows):
                members = [findings[row] for row in rows]
                families.append(_Family(limit, undefined, members, highest[rows], broken[rows], looks[rows]))
    return families


def _looks(evidence: Evidence) -> np.ndarray:
    parts = []
    for name, each in evidence.inputs.items():
        if each.value is None:
            taken = np.linspace(0, each.size - 1, min(each.size, _COMPARED_ELEMENTS)).astype(int)
            values = np.stack([finding.inputs[name].ravel()[taken] for finding in evidence.findings])
            parts.append((values - each.low[taken]) / np.where(each.span > 0, each.span, 1)[taken])
    return np.asarray(np.nan_to_num(np.concatenate(parts, 1), nan=2, posinf=2, neginf=-1))
