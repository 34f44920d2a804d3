"""The bodies of the API's requests, and the JSON form of each record."""

import json
from dataclasses import asdict
from typing import Any

from django.http import HttpRequest

from neurofuzz.errors import InputError
from neurofuzz.files.validation import Section
from neurofuzz.store.evidence import Finding
from neurofuzz.web import downloads
from neurofuzz.web.evidence import progress
from neurofuzz.web.evidence.browsing import FindingRow
from neurofuzz.web.models import File, JobRecord, Member, TargetRecord, Work

Facts = dict[str, Any]


class ProjectBody(Section):
    """The body that creates or changes a project."""

    name: str
    description: str = ""


class MemberBody(Section):
    """The body that adds a member."""

    user: str
    role: str


class NewTargetBody(Section):
    """The body that creates a target."""

    name: str
    text: str


class TargetBody(Section):
    """The body that changes a target."""

    text: str
    name: str | None = None
    revision: int | None = None


def body_of(request: HttpRequest) -> Facts:
    try:
        given = json.loads(request.body or b"{}")
    except (ValueError, RecursionError) as error:
        raise InputError(f"the body is not JSON ({error}). Send one object.") from None
    if not isinstance(given, dict):
        raise InputError("the body must be a JSON object.")
    return given


def project(member: Member) -> Facts:
    return _fields(member.project, "id name description created") | {"role": member.get_role_display().lower()}


def member(member: Member) -> Facts:
    return {"id": member.pk, "user": member.user.username, "role": member.get_role_display().lower()}


def file(file: File) -> Facts:
    return _fields(file, "id name size sha256 created") | {key: file.facts[key] for key in ("is_folder", "models")}


def work(work: Work) -> Facts:
    return _fields(work, "id state message created ended") | {"author": work.author.username}


def target(target: TargetRecord) -> Facts:
    return work(target) | _fields(target, "name revision text dry_run")


def job(job: JobRecord) -> Facts:
    checkpoint = progress.checkpoint_of(job)
    return (
        work(job)
        | _fields(job, "kind settings target_name is_outdated started restarts")
        | {"target": job.target_id, "baseline": job.baseline_id, "verdict": progress.verdict_of(job, checkpoint).key}
        | {"progress": checkpoint.done if checkpoint else 0.0, "downloads": [*downloads.available(job)]}
        | {"summary": checkpoint.keys if checkpoint else None}
    )


def finding(found: Finding) -> Facts:
    return {"finding": found.test, "origin": found.origin.key, "seed": found.seed_name}


def finding_row(row: FindingRow) -> Facts:
    return finding(row.finding) | {"sites": row.sites, "worst": asdict(row.worst)}


def _fields(row: object, names: str) -> Facts:
    return {name: getattr(row, name) for name in names.split()}
