"""A job as of its last checkpoint. However many watch it, a process reads each checkpoint once."""

import json
from dataclasses import dataclass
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


def checkpoint_of(job: JobRecord) -> JobSnapshot | None:
    path = job.run_folder / SUMMARY
    return _read(job.run_folder, path.read_bytes()) if path.exists() else None


def search_of(job: JobRecord) -> JobSnapshot | None:
    return snapshot if (snapshot := checkpoint_of(job)) and snapshot.is_search else None


def outcome_of(job: JobRecord) -> dict[str, Any]:
    """Return what the sandbox stored when the job finished. Empty for a job that has not."""
    path = job.folder / layout.OUTCOME
    return dict(json.loads(path.read_bytes())) if job.state == State.FINISHED and path.exists() else {}


def feed_of(job: JobRecord) -> dict[str, Any]:
    path = job.folder / layout.FEED
    return dict(json.loads(path.read_bytes())) if path.exists() else {"stage": "loading", "remark": "", "found": []}


def verdict_of(job: JobRecord, checkpoint: JobSnapshot | None) -> JobVerdict:
    """Judge a job. A violation stands whatever became of the job. Anything milder needs a job that finished."""
    summary = checkpoint.summary if checkpoint else None
    is_whole = job.state == State.FINISHED and bool(checkpoint and checkpoint.is_search)
    if not is_whole and (outcome := outcome_of(job)):
        headline = next(block for block in outcome["blocks"] if block["type"] == Headline.__name__)
        clear = "proved" if headline["tone"] == "proved" else "not_found"
        key = "violated" if outcome["violated"] else clear if outcome["passed"] else "no_verdict"
        return JobVerdict(key, headline["title"], headline["rest"].lstrip(".:,; "))
    if checkpoint and checkpoint.keys.get("exit_code") == VIOLATION and not checkpoint.summary.violated:
        return JobVerdict("violated", "A violation was found")
    if summary and is_whole and summary.probability and not summary.doubts:
        return JobVerdict("violated" if summary.violated else "estimated", *wording.headline(summary))
    if summary and summary.violated:
        return JobVerdict("violated", *wording.headline(summary))
    if job.is_active:
        return JobVerdict("pending", "No verdict yet")
    if summary and is_whole:
        clear = "proved" if all(limit.verdict == "proved" for limit in summary.limits.values()) else "not_found"
        return JobVerdict(clear if summary.outcome == NOTHING_FOUND else "no_verdict", *wording.headline(summary))
    return JobVerdict("no_verdict", "No verdict", "This job did not finish, so it does not show that the limits hold.")


@lru_cache(maxsize=128)
def _read(folder: Path, summary: bytes) -> JobSnapshot:
    return JobSnapshot(folder, json.loads(summary))
