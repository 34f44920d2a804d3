"""The API's views. Each returns records or plain values, which `serializers.respond` turns into JSON."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from django.http import HttpRequest

from neurofuzz.files.validation import validate
from neurofuzz.web.actions import files, jobs, projects, targets, uploads
from neurofuzz.web.api import serializers
from neurofuzz.web.api.serializers import Facts, body_of
from neurofuzz.web.evidence import browsing, comparing
from neurofuzz.web.models import File, JobRecord, Member, Project, TargetRecord, Upload


def listing(relation: str, order: str = "pk") -> Callable[..., Any]:
    """Make a view that lists a project's members, files, targets or jobs."""
    return lambda request, project: list(getattr(project, relation).order_by(order))


def own_projects(request: HttpRequest) -> list[Project]:
    return [member.project for member in request.user.memberships.select_related("project")]


def save_project(request: HttpRequest, project: Project | None = None) -> Project:
    body = validate(serializers.ProjectBody, body_of(request))
    if project:
        return projects.change(project, body.name, body.description)
    return projects.create(request.user, body.name, body.description)


def set_member(request: HttpRequest, project: Project) -> Member:
    body = validate(serializers.MemberBody, body_of(request))
    return projects.set_member(project, body.user, body.role)


def contents(request: HttpRequest, project: Project, file: File) -> list[str]:
    return files.contents(file)


def remove_from_folder(request: HttpRequest, project: Project, file: File) -> None:
    files.remove_from_folder(file, request.GET.get("path", ""))


def create_upload(request: HttpRequest, project: Project) -> Upload:
    return uploads.receive(project, request.user, request.FILES.getlist("files"), request.POST.get("folder", ""))


def create_target(request: HttpRequest, project: Project) -> TargetRecord:
    body = validate(serializers.NewTargetBody, body_of(request))
    return targets.from_text(project, request.user, body.name, body.text)


def change_target(request: HttpRequest, project: Project, target: TargetRecord) -> TargetRecord:
    body = validate(serializers.TargetBody, body_of(request))
    revision = target.revision if body.revision is None else body.revision
    targets.save_text(target, revision, body.name or target.name, body.text)
    return target


def queue(request: HttpRequest) -> list[Facts]:
    places = jobs.queue_for(request.user)
    return [{"state": state} | ({"project": job.project_id, "job": job.pk} if job else {}) for state, job in places]


def start_job(request: HttpRequest, project: Project, target: TargetRecord) -> JobRecord:
    return jobs.start(target, request.user, body_of(request))


def findings(request: HttpRequest, project: Project, job: JobRecord) -> list[Facts]:
    rows = browsing.of(job, request.GET.get("search")).rows(request.GET.get("limit", ""), request.GET.get("site", ""))
    return [serializers.finding(row.finding) | {"sites": row.sites, "worst": asdict(row.worst)} for row in rows]


def finding(request: HttpRequest, project: Project, job: JobRecord, test: int) -> Facts:
    found = browsing.of(job, request.GET.get("search")).finding(test)
    return serializers.finding(found) | {"violations": [asdict(site) for site in found.violations]}


def compare(request: HttpRequest, project: Project, job: JobRecord) -> Facts:
    result = comparing.compare(comparing.other_job(job, request.GET.get("with", "")), job)
    limits = {
        each.name: {"only_this": each.only_this, "only_other": each.only_other}
        | {side: one and one.model_dump(mode="json") for side, one in (("this", each.this), ("other", each.other))}
        for each in result.limits
    }
    return {"differences": result.differences, "limits": limits, "target_changes": result.target_changes}
