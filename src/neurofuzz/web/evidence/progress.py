"""A job as of its last checkpoint. However many watch it, a process reads each checkpoint once."""

import json
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from neurofuzz.models.base import Arrays
from neurofuzz.report import wording
from neurofuzz.report.blocks import Headline
from neurofuzz.store.database import MEASUREMENTS
from neurofuzz.store.directory import MANIFEST, SUMMARY, RunDirectory
from neurofuzz.store.summary import NOTHING_FOUND, VIOLATION, JobSummary, Summary
from neurofuzz.web import layout
from neurofuzz.web.models import JobRecord, State
from neurofuzz.web.sandbox import feed

_MOST_DEPTH, _MOST_SEARCHES = 4, 40


@dataclass(frozen=True, eq=False)
class JobSnapshot:
    """A run directory at one checkpoint."""

    folder: Path
    keys: dict[str, Any]  # of summary.json

    @cached_property
    def summary(self) -> Summary:
        """The keys that a search has. For another job, only those that all jobs share are filled in."""
        return Summary.model_validate(
            {n: v for n, v in self.keys.items() if self.is_search or n in JobSummary.model_fields}
        )

    @cached_property
    def manifest(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / MANIFEST).read_bytes()))

    @property
    def is_search(self) -> bool:
        """Whether the job is one search of one target, with findings and curves of its own."""
        return "target" in self.manifest

    @cached_property
    def curves(self) -> Arrays:
        with RunDirectory(self.folder).reading() as database:
            measured = database.arrays(MEASUREMENTS)
        return {name.removeprefix("curve_"): array for name, array in measured.items() if name.startswith("curve_")}

    @cached_property
    def done(self) -> float:
        """The share of its budget that is spent."""
        settings = self.manifest["settings"] if self.is_search else {}
        budgets = ((self.summary.tests, settings.get("tests")), (self.summary.seconds, settings.get("seconds")))
        shares = [spent / budget for spent, budget in budgets if budget]
        return 1.0 if self.summary.status == "finished" else float(min(1, max(shares, default=0)))


@dataclass(frozen=True)
class JobVerdict:
    """A job's verdict, as its banner and the API give it."""

    key: str  # violated, proved, not_found, estimated, no_verdict or pending
    title: str
    detail: str = ""
    is_of_new_model: bool = False  # that the job wrote, and not of its target's


def checkpoint_of(job: JobRecord) -> JobSnapshot | None:
    return _snapshot(job, job.run_folder)


def search_of(job: JobRecord) -> JobSnapshot | None:
    """Return the job's checkpoint if the job is itself one search."""
    return snapshot if (snapshot := checkpoint_of(job)) and snapshot.is_search else None


def searches_of(job: JobRecord) -> dict[str, JobSnapshot]:
    """Return the searches that a job is or holds, by their path in its run. The one to show first comes first."""
    if own := search_of(job):
        return {"": own}
    found: dict[str, JobSnapshot] = {}
    for depth in range(1, _MOST_DEPTH + 1):
        for path in sorted(job.run_folder.glob("[!.]*/" * depth + SUMMARY))[: _MOST_SEARCHES - len(found)]:
            if (snapshot := _snapshot(job, path.parent)) and snapshot.is_search:
                found[path.parent.relative_to(job.run_folder).as_posix()] = snapshot
    main = outcome_of(job).get("search")
    return dict(sorted(found.items(), key=lambda pair: (pair[0] != main, not pair[1].summary.violated)))


def outcome_of(job: JobRecord) -> dict[str, Any]:
    """Return what the sandbox stored when the job finished. Empty for a job that has not."""
    if job.state != State.FINISHED or not (path := job.folder / layout.OUTCOME).exists():
        return {}
    return dict(json.loads(layout.without_server_paths(path.read_bytes(), job.folder)))


def share_done(job: JobRecord, checkpoint: JobSnapshot | None) -> float:
    return float(max(feed.read(job.folder)["share"], checkpoint.done if checkpoint else 0))


def verdict_of(job: JobRecord, checkpoint: JobSnapshot | None) -> JobVerdict:
    """Judge a job. A violation stands whatever became of the job. Anything milder needs a job that finished."""
    outcome = outcome_of(job)
    own = next((block for block in outcome.get("blocks", ()) if block["type"] == Headline.__name__), None)
    if checkpoint and checkpoint.is_search and job.state == State.FINISHED:
        verdict = _of_search(checkpoint.summary)
        # A kind of search may ask more of a pass than others do.
        if verdict.key != "violated" and not checkpoint.keys.get("passed", True):
            verdict = replace(verdict, key="no_verdict")
        return _in_own_words(verdict.key, own) if own else verdict
    if own:
        clear = own["tone"] if outcome["passed"] and own["tone"] in ("proved", "not_found") else "no_verdict"
        verdict = _in_own_words("violated" if outcome["violated"] or own["tone"] == "violated" else clear, own)
        return replace(verdict, is_of_new_model="model" in outcome)
    if checkpoint and checkpoint.summary.violated:
        return _of_search(checkpoint.summary)
    has_failed_already = checkpoint and checkpoint.keys.get("exit_code") == VIOLATION
    if has_failed_already or any(each.summary.violated for each in searches_of(job).values()):
        return JobVerdict("violated", "A violation was found", "The job has not finished.")
    if job.is_active:
        return JobVerdict("pending", "No verdict yet")
    return JobVerdict("no_verdict", "No verdict", "This job did not finish, so it does not show that the limits hold.")


def _in_own_words(key: str, headline: dict[str, str]) -> JobVerdict:
    rest_of_title, _, detail = headline["rest"].partition(". ")
    return JobVerdict(key, headline["title"] + rest_of_title.rstrip("."), detail)


def _of_search(summary: Summary) -> JobVerdict:
    title, detail = wording.headline(summary)
    if summary.violated:
        return JobVerdict("violated", title, detail)
    if summary.probability and summary.is_complete:
        return JobVerdict("estimated", title, detail)
    clear = "proved" if all(limit.verdict == "proved" for limit in summary.limits.values()) else "not_found"
    return JobVerdict(clear if summary.outcome == NOTHING_FOUND else "no_verdict", title, detail)


def _snapshot(job: JobRecord, folder: Path) -> JobSnapshot | None:
    if not ((folder / SUMMARY).exists() and (folder / MANIFEST).exists()):
        return None
    return _parsed(folder, layout.without_server_paths((folder / SUMMARY).read_bytes(), job.folder))


@lru_cache(maxsize=128)
def _parsed(folder: Path, summary: bytes) -> JobSnapshot:
    return JobSnapshot(folder, json.loads(summary))
