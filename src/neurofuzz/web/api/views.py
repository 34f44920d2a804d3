"""One function for each address and method."""

from dataclasses import asdict
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse

from neurofuzz.files.validation import validate
from neurofuzz.web.actions import jobs, projects, targets, uploads
from neurofuzz.web.api import forms
from neurofuzz.web.api.forms import body_of
from neurofuzz.web.evidence import browsing, comparing
from neurofuzz.web.models import File, Job, Member, Project, Target, Upload

_CREATED, _ACCEPTED, _NO_CONTENT = 201, 202, 204


def _json(value: Any, status: int = 200) -> HttpResponse:
    return JsonResponse(value, status=status, safe=False, json_dumps_params={"allow_nan": False})


def list_projects(request: HttpRequest) -> HttpResponse:
    return _json([forms.project(each) for each in request.user.memberships.select_related("project")])


def create_project(request: HttpRequest) -> HttpResponse:
    body = validate(forms.ProjectBody, body_of(request))
    return _json(forms.project(projects.create(request.user, body.name, body.description).members.get()), _CREATED)


def project(request: HttpRequest, project: Project) -> HttpResponse:
    return _json(forms.project(project.members.get(user=request.user)))


def change_project(request: HttpRequest, project: Project) -> HttpResponse:
    body = validate(forms.ProjectBody, body_of(request))
    projects.change(project, body.name, body.description)
    return _json(forms.project(project.members.get(user=request.user)))


def delete_project(request: HttpRequest, project: Project) -> HttpResponse:
    projects.delete(project)
    return HttpResponse(status=_NO_CONTENT)


def members(request: HttpRequest, project: Project) -> HttpResponse:
    return _json([forms.member(each) for each in project.members.select_related("user")])


def set_member(request: HttpRequest, project: Project) -> HttpResponse:
    body = validate(forms.MemberBody, body_of(request))
    return _json(forms.member(projects.set_member(project, body.user, body.role)))


def remove_member(request: HttpRequest, project: Project, member: Member) -> HttpResponse:
    projects.remove_member(member)
    return HttpResponse(status=_NO_CONTENT)


def files(request: HttpRequest, project: Project) -> HttpResponse:
    return _json([forms.file(each) for each in project.files.all()])


def delete_file(request: HttpRequest, project: Project, file: File) -> HttpResponse:
    uploads.delete(file)
    return HttpResponse(status=_NO_CONTENT)


def create_upload(request: HttpRequest, project: Project) -> HttpResponse:
    sent, folder = request.FILES.getlist("files"), request.POST.get("folder", "")
    return _json(forms.work(uploads.receive(project, request.user, sent, folder)), _ACCEPTED)


def demo(request: HttpRequest, project: Project) -> HttpResponse:
    return _json(forms.work(uploads.receive_demo(project, request.user)), _ACCEPTED)


def upload(request: HttpRequest, project: Project, upload: Upload) -> HttpResponse:
    return _json(forms.work(upload))


def list_targets(request: HttpRequest, project: Project) -> HttpResponse:
    return _json([forms.target(each) for each in project.targets.order_by("pk")])


def create_target(request: HttpRequest, project: Project) -> HttpResponse:
    body = validate(forms.NewTargetBody, body_of(request))
    return _json(forms.target(targets.from_text(project, request.user, body.name, body.text)), _ACCEPTED)


def target(request: HttpRequest, project: Project, target: Target) -> HttpResponse:
    return _json(forms.target(target))


def change_target(request: HttpRequest, project: Project, target: Target) -> HttpResponse:
    body = validate(forms.TargetBody, body_of(request))
    revision = target.revision if body.revision is None else body.revision
    targets.save_text(target, revision, body.name or target.name, body.text)
    return _json(forms.target(target), _ACCEPTED)


def delete_target(request: HttpRequest, project: Project, target: Target) -> HttpResponse:
    target.delete()
    return HttpResponse(status=_NO_CONTENT)


def queue(request: HttpRequest) -> HttpResponse:
    own = set(request.user.memberships.values_list("project", flat=True))
    return _json(
        [
            {"state": each.state} | ({"project": each.project_id, "job": each.pk} if each.project_id in own else {})
            for each in jobs.in_line()
        ]
    )


def list_jobs(request: HttpRequest, project: Project) -> HttpResponse:
    return _json([forms.job(each) for each in project.jobs.select_related("author")])


def start_job(request: HttpRequest, project: Project, target: Target) -> HttpResponse:
    return _json(forms.job(jobs.start(target, request.user, body_of(request))), _ACCEPTED)


def job(request: HttpRequest, project: Project, job: Job) -> HttpResponse:
    return _json(forms.job(job))


def cancel_job(request: HttpRequest, project: Project, job: Job) -> HttpResponse:
    jobs.cancel(job)
    return _json(forms.job(job), _ACCEPTED)


def resume_job(request: HttpRequest, project: Project, job: Job) -> HttpResponse:
    jobs.resume(job)
    return _json(forms.job(job), _ACCEPTED)


def delete_job(request: HttpRequest, project: Project, job: Job) -> HttpResponse:
    jobs.delete(job)
    return HttpResponse(status=_NO_CONTENT)


def findings(request: HttpRequest, project: Project, job: Job) -> HttpResponse:
    hits = browsing.of(job).hits(request.GET.get("limit", ""), request.GET.get("site", ""))
    return _json([forms.hit(each) for each in hits])


def finding(request: HttpRequest, project: Project, job: Job, test: int) -> HttpResponse:
    found = browsing.of(job).finding(test)
    facts = {"finding": found.test, "origin": found.origin.key, "seed": found.seed_name}
    return _json(facts | {"violations": [asdict(site) for site in found.violations]})


def compare(request: HttpRequest, project: Project, job: Job) -> HttpResponse:
    result = comparing.compare(comparing.other_job(job, request.GET.get("with", "")), job)
    limits = {
        each.name: {"only_this": each.only_this, "only_other": each.only_other}
        | {side: one and one.model_dump(mode="json") for side, one in (("this", each.this), ("other", each.other))}
        for each in result.limits
    }
    return _json({"differences": result.differences, "limits": limits, "target_changes": result.target_changes})
