"""The bodies of the API's requests, and the JSON form of each record."""

import json
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse

from neurofuzz.errors import InputError
from neurofuzz.files.validation import Section
from neurofuzz.store.evidence import Finding
from neurofuzz.web import downloads
from neurofuzz.web.evidence import progress
from neurofuzz.web.models import File, JobRecord, Member, Project, TargetRecord, Work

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


def respond(request: HttpRequest, value: Any) -> HttpResponse:
    """Answer with a view's value as JSON. Work that a request has handed to the worker gives 202."""
    if value is None:
        return HttpResponse(status=204)
    is_new_project = isinstance(value, Project) and request.method == "POST"
    status = 202 if isinstance(value, Work) and request.method in ("POST", "PUT") else 201 if is_new_project else 200
    return JsonResponse(_plain(value, request), status=status, safe=False, json_dumps_params={"allow_nan": False})


def finding(found: Finding) -> Facts:
    return {"finding": found.test, "origin": found.origin.key, "seed": found.seed_name, "patient": found.patient}


def _plain(value: Any, request: HttpRequest) -> Any:
    if isinstance(value, list):
        return [_plain(each, request) for each in value]
    if isinstance(value, Project):
        role = value.members.get(user=request.user).role_name
        return _fields(value, "id name description created") | {"role": role}
    if isinstance(value, Member):
        return {"id": value.pk, "user": value.user.username, "role": value.role_name}
    if isinstance(value, File):
        return _fields(value, "id name size sha256 created") | {n: value.facts[n] for n in ("is_folder", "models")}
    if not isinstance(value, Work):
        return value
    facts = _fields(value, "id state message created ended") | {"author": value.author.username}
    if isinstance(value, TargetRecord):
        return facts | _fields(value, "name revision text dry_run") | {"made_by": value.made_by_id}
    return facts | _job(value) if isinstance(value, JobRecord) else facts


def _job(job: JobRecord) -> Facts:
    checkpoint = progress.checkpoint_of(job)
    return (
        _fields(job, "kind settings target_name is_outdated started restarts")
        | {"target": job.target_id, "baseline": job.baseline_id, "verdict": progress.verdict_of(job, checkpoint).key}
        | {"progress": progress.share_done(job, checkpoint), "downloads": [*downloads.available(job)]}
        | {"summary": checkpoint.keys if checkpoint else None, "searches": [*progress.searches_of(job)]}
        | {"fixed_target": job.fixed_targets.values_list("pk", flat=True).first()}
    )


def _fields(row: object, names: str) -> Facts:
    return {name: getattr(row, name) for name in names.split()}
