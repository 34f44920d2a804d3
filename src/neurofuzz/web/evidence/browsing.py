"""A job's stored findings, by limit and by site."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from neurofuzz.errors import InputError, suggest
from neurofuzz.files import MEGABYTE
from neurofuzz.limits.limit import Limit, severity, violated
from neurofuzz.limits.sites import SiteValue, place
from neurofuzz.store.directory import DATABASE
from neurofuzz.store.evidence import Evidence, Finding
from neurofuzz.web.errors import HttpError
from neurofuzz.web.evidence import progress
from neurofuzz.web.models import JobRecord

MOST_BROWSED_MB = 1024


@dataclass(frozen=True)
class FindingRow:
    """A finding, as seen from the limit and site that were asked for."""

    finding: Finding
    columns: slice
    sites: int

    @cached_property
    def worst(self) -> SiteValue:
        results = self.finding.results
        return results.at(0, self.columns.start + int(severity(results.score[0])[self.columns].argmax()))


class FindingBrowser:
    """Looks up the stored findings of one search."""

    def __init__(self, folder: Path) -> None:
        self.evidence = Evidence(folder)
        self.limits = self.evidence.limits

    def limit(self, name: str) -> Limit:
        if name not in self.limits.columns:
            raise InputError(f"limit: the job has no limit '{name}'. {suggest(name, self.limits.columns)}")
        return next(each for each in self.limits.all if each.name == name)

    def rows(self, limit: str = "", site: str = "") -> list[FindingRow]:
        """List the findings, worst first. `site` is an electrode's name, or else its number."""
        whole = columns = self.limits.columns[self.limit(limit).name] if limit else slice(0, self.limits.sites)
        if site:
            if not limit:
                raise InputError("site: a site belongs to a limit. Name that too.")
            column = whole.start + self.site_number(self.limit(limit), site)
            columns = slice(column, column + 1)
        found = [each for each in self.evidence.findings if each.outline.violated[columns].any()]
        if limit:
            found.sort(key=lambda each: -severity(each.results.score[0])[columns].max())
        return [FindingRow(each, columns, int(each.outline.violated[whole].sum())) for each in found]

    def violated_sites(self, limit: Limit) -> list[int]:
        return np.flatnonzero(violated(self.evidence.site_worst[self.limits.columns[limit.name]])).tolist()

    def site_number(self, limit: Limit, site: str) -> int:
        if (names := site_names(limit)) and site in names:
            return names.index(site)
        if site.isdecimal() and len(site) < 10 and int(site) < limit.sites:
            return int(site)
        raise InputError(f"site: '{limit.name}' has no site '{site}'. Give a name, or a number under {limit.sites}.")

    def finding(self, test: int) -> Finding:
        if found := [each for each in self.evidence.findings if each.test == test]:
            return found[0]
        raise HttpError(404, f"This job holds no finding {test}. A search drops a finding once it has worse ones.")

    def successor(self, test: int, limit: str, site: str) -> Finding:
        """Return the finding with this number or, if the search has dropped it, the worst on that limit and site."""
        is_dropped = 0 < test <= self.evidence.summary.tests and all(f.test != test for f in self.evidence.findings)
        rows = self.rows(limit, site) if is_dropped else []
        return rows[0].finding if rows else self.finding(test)


def site_names(limit: Limit) -> list[str]:
    """Return the names of a limit's sites, such as "A1". A limit over the whole array has none."""
    return [place(limit, site).partition(" ")[2] for site in range(limit.sites if limit.shape else 0)]


def of(job: JobRecord, search: str | None = None) -> FindingBrowser:
    """Open one of a job's searches, named as `progress.searches_of` does. By default, the first."""
    searches = progress.searches_of(job)
    if not (chosen := searches.get(search or next(iter(searches), ""))):
        raise HttpError(404, f"{job} has stored no findings{f' under {search!r}' if search else ''}.")
    stored = (chosen.folder / DATABASE).stat()
    if stored.st_size > MOST_BROWSED_MB * MEGABYTE:
        raise HttpError(413, f"{job} holds over {MOST_BROWSED_MB:,} MB. Download run.zip, and use: neurofuzz show run")
    return _read(chosen.folder, stored.st_mtime_ns, chosen)


@lru_cache(maxsize=2)
def _read(folder: Path, _modified: int, _checkpoint: progress.JobSnapshot) -> FindingBrowser:
    return FindingBrowser(folder)
