"""Two jobs side by side. What one of them did not find is not thereby fixed: only a baseline replays findings."""

import difflib
from dataclasses import dataclass
from typing import Any, cast

from neurofuzz.errors import InputError
from neurofuzz.store.summary import LimitSummary
from neurofuzz.web.errors import NOT_FOUND, HttpError
from neurofuzz.web.evidence import browsing, progress
from neurofuzz.web.models import JobRecord, State, TargetRecord

_MOST_COMPARED_LINES = 2000


@dataclass(frozen=True)
class LimitChange:
    """One limit's results in two jobs."""

    name: str
    other: LimitSummary | None
    this: LimitSummary | None
    only_other: list[str]  # violated sites
    only_this: list[str]

    @property
    def is_reworded(self) -> bool:
        return bool(self.other and self.this and self.other.text != self.this.text)


@dataclass(frozen=True)
class JobComparison:
    """What differs between two jobs."""

    limits: list[LimitChange]
    differences: list[str]  # among "model", "seeds", "target" and "settings"
    target_changes: list[str]  # the lines of a unified diff


def other_job(job: JobRecord, number: str) -> JobRecord:
    if not number.isdecimal() or len(number) > 18:
        raise InputError("with: give the number of another job of this project.")
    if not (other := job.project.jobs.filter(pk=int(number)).first()):
        raise HttpError(404, NOT_FOUND)
    return cast(JobRecord, other)


def compare(other: JobRecord, this: JobRecord) -> JobComparison:
    if others := [job for job in (other, this) if not progress.search_of(job)]:
        raise HttpError(404, f"{others[0]} is no search, proof or estimate with results, so it can't be compared.")
    browsers = [browsing.of(job) for job in (other, this)]
    then, now = (each.evidence for each in browsers)
    limits = []
    for name in {**now.summary.limits, **then.summary.limits}:
        before, after = (_violated(each, name) for each in browsers)
        only = ([site for site in one if site not in two] for one, two in ((before, after), (after, before)))
        limits.append(LimitChange(name, then.summary.limits.get(name), now.summary.limits.get(name), *only))
    facts = [
        {part: sorted(evidence.manifest.hashes[part].values()) for part in ("model", "seeds")}
        | {"target": job.target_text, "settings": (job.kind, job.settings)}
        for job, evidence in ((other, then), (this, now))
    ]
    old, new = (job.target_text.splitlines()[:_MOST_COMPARED_LINES] for job in (other, this))
    changes = [line for line in list(difflib.unified_diff(old, new, lineterm="", n=1))[2:] if line[:2] != "@@"]
    return JobComparison(limits, [part for part in facts[0] if facts[0][part] != facts[1][part]], changes)


def _violated(browser: browsing.FindingBrowser, name: str) -> dict[str, None]:
    if name not in browser.limits.columns or not (names := browsing.site_names(limit := browser.limit(name))):
        return {}
    return dict.fromkeys(names[site] for site in browser.violated_sites(limit))


def is_baseline_for(job: JobRecord, target: TargetRecord) -> bool:
    """Return whether a job is a finished search whose findings fit the target's inputs, by name and by shape."""
    if job.state != State.FINISHED or not (search := progress.search_of(job)):
        return False
    # Loading adds inputs for patients and plants. A dry run of version 0.1, which had neither, lists none.
    shapes = (target.dry_run or {}).get("shapes", _shapes(target.keys))
    return bool(_shapes(search.manifest["target"]) == shapes)


def _shapes(keys: dict[str, Any]) -> dict[str, list[int]]:
    return {name: each.get("shape") for name, each in keys.get("inputs", {}).items()}
