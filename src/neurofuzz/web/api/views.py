"""One function for each address and method."""

from dataclasses import asdict
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse

from neurofuzz.files.validation import validate
from neurofuzz.web.actions import jobs, projects, targets, uploads
from neurofuzz.web.api import serializers
from neurofuzz.web.api.serializers import body_of
from neurofuzz.web.evidence import browsing, comparing
from neurofuzz.web.models import File, JobRecord, Member, Project, TargetRecord, Upload

_CREATED, _ACCEPTED, _NO_CONTENT = 201, 202, 204


def _json(value: Any, status: int = 200) -> HttpResponse:
    return JsonResponse(value, status=status, safe=False, json_dumps_params={"allow_nan": False})


def list_projects(request: HttpRequest) -> HttpResponse:
    return _json([serializers.project(each) for each in request.user.memberships.select_related("project")])


def create_project(request: HttpRequest) -> HttpResponse:
    body = validate(serializers.ProjectBody, body_of(request))
    return _json(
        serializers.project(projects.create(request.user, body.name, body.description).members.get()), _CREATED
    )


def project(request: HttpRequest, project: Project) -> HttpResponse:
    return _json(serializers.project(project.members.get(user=request.user)))


def change_project(request: HttpRequest, project: Project) -> HttpResponse:
    body = validate(serializers.ProjectBody, body_of(request))
    projects.change(project, body.name, body.description)
    return _json(serializers.project(project.members.get(user=request.user)))


def delete_project(request: HttpRequest, project: Project) -> HttpResponse:
    projects.delete(project)
    return HttpResponse(status=_NO_CONTENT)


def members(request: HttpRequest, project: Project) -> HttpResponse:
    return _json([serializers.member(each) for each in project.members.select_related("user")])


def set_member(request: HttpRequest, project: Project) -> HttpResponse:
    body = validate(serializers.MemberBody, body_of(request))
    return _json(serializers.member(projects.set_member(project, body.user, body.role)))


def remove_member(request: HttpRequest, project: Project, member: Member) -> HttpResponse:
    projects.remove_member(member)
    return HttpResponse(status=_NO_CONTENT)


def files(request: HttpRequest, project: Project) -> HttpResponse:
    return _json([serializers.file(each) for each in project.files.all()])


def delete_file(request: HttpRequest, project: Project, file: File) -> HttpResponse:
    uploads.delete(file)
    return HttpResponse(status=_NO_CONTENT)


def create_upload(request: HttpRequest, project: Project) -> HttpResponse:
    sent, folder = request.FILES.getlist("files"), request.POST.get("folder", "")
    return _json(serializers.work(uploads.receive(project, request.user, sent, folder)), _ACCEPTED)


def demo(request: HttpRequest, project: Project) -> HttpResponse:
    return _json(serializers.work(uploads.receive_demo(project, request.user)), _ACCEPTED)


def upload(request: HttpRequest, project: Project, upload: Upload) -> HttpResponse:
    return _json(serializers.work(upload))


def list_targets(request: HttpRequest, project: Project) -> HttpResponse:
    return _json([serializers.target(each) for each in project.targets.order_by("pk")])


def create_target(request: HttpRequest, project: Project) -> HttpResponse:
    body = validate(serializers.NewTargetBody, body_of(request))
    return _json(serializers.target(targets.from_text(project, request.user, body.name, body.text)), _ACCEPTED)


def target(request: HttpRequest, project: Project, target: TargetRecord) -> HttpResponse:
    return _json(serializers.target(target))


def change_target(request: HttpRequest, project: Project, target: TargetRecord) -> HttpResponse:
    body = validate(serializers.TargetBody, body_of(request))
    revision = target.revision if body.revision is None else body.revision
    targets.save_text(target, revision, body.name or target.name, body.text)
    return _json(serializers.target(target), _ACCEPTED)


def delete_target(request: HttpRequest, project: Project, target: TargetRecord) -> HttpResponse:
    target.delete()
    return HttpResponse(status=_NO_CONTENT)


def queue(request: HttpRequest) -> HttpResponse:
    own = set(request.user.memberships.values_list("project", flat=True))
    return _json(
        [
            {"state": each.state} | ({"project": each.project_id, "job": each.pk} if each.project_id in own else {})
            for each in jobs.in_queue()
        ]
    )


def list_jobs(request: HttpRequest, project: Project) -> HttpResponse:
    return _json([serializers.job(each) for each in project.jobs.select_related("author")])


def start_job(request: HttpRequest, project: Project, target: TargetRecord) -> HttpResponse:
    return _json(serializers.job(jobs.start(target, request.user, body_of(request))), _ACCEPTED)


def job(request: HttpRequest, project: Project, job: JobRecord) -> HttpResponse:
    return _json(serializers.job(job))


def cancel_job(request: HttpRequest, project: Project, job: JobRecord) -> HttpResponse:
    jobs.cancel(job)
    return _json(serializers.job(job), _ACCEPTED)


def resume_job(request: HttpRequest, project: Project, job: JobRecord) -> HttpResponse:
    jobs.resume(job)
    return _json(serializers.job(job), _ACCEPTED)


def delete_job(request: HttpRequest, project: Project, job: JobRecord) -> HttpResponse:
    jobs.delete(job)
    return HttpResponse(status=_NO_CONTENT)


def findings(request: HttpRequest, project: Project, job: JobRecord) -> HttpResponse:
    rows = browsing.of(job).rows(request.GET.get("limit", ""), request.GET.get("site", ""))
    return _json([serializers.finding_row(each) for each in rows])


def finding(request: HttpRequest, project: Project, job: JobRecord, test: int) -> HttpResponse:
    found = browsing.of(job).finding(test)
    return _json(serializers.finding(found) | {"violations": [asdict(site) for site in found.violations]})


def compare(request: HttpRequest, project: Project, job: JobRecord) -> HttpResponse:
    result = comparing.compare(comparing.other_job(job, request.GET.get("with", "")), job)
    limits = {
        each.name: {"only_this": each.only_this, "only_other": each.only_other}
        | {side: one and one.model_dump(mode="json") for side, one in (("this", each.this), ("other", each.other))}
        for each in result.limits
    }
    return _json({"differences": result.differences, "limits": limits, "target_changes": result.target_changes})
