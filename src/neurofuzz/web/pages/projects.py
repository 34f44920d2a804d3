"""The list of projects, and one project's overview and settings."""

from django.contrib import messages
from django.contrib.auth.models import User
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from neurofuzz.errors import InputError
from neurofuzz.web.actions import projects, targets
from neurofuzz.web.evidence import progress
from neurofuzz.web.models import ACTIVE, JobRecord, Member, Project
from neurofuzz.web.pages.files import recent_uploads

_JOBS_A_PAGE = 25


def listing(request: HttpRequest) -> HttpResponse:
    rows = []
    for member in request.user.memberships.select_related("project").order_by("-project__created"):
        latest = member.project.jobs.first()
        rows.append({"member": member, "project": member.project, "latest": latest and _row(latest)})
    return render(request, "projects/list.html", {"rows": rows})


def create(request: HttpRequest) -> HttpResponse:
    return redirect(projects.create(request.user, request.POST.get("name", ""), request.POST.get("description", "")))


def overview(request: HttpRequest, project: Project) -> HttpResponse:
    page = Paginator(project.jobs.select_related("author", "target"), _JOBS_A_PAGE).get_page(request.GET.get("page"))
    facts = {
        "targets": project.targets.order_by("name"),
        "models": targets.models_of(project),
        "page": page,
        "jobs": [_row(job) for job in page],
        "uploads": recent_uploads(project),
        "is_busy": any(
            each.filter(state__in=ACTIVE).exists() for each in (project.uploads, project.targets, project.jobs)
        ),
    }
    return render(request, "projects/overview.html", facts)


def settings(request: HttpRequest, project: Project) -> HttpResponse:
    others = User.objects.filter(is_active=True).exclude(memberships__project=project).order_by("username")
    facts = {"members": project.members.select_related("user"), "others": others, "roles": projects.ROLES}
    return render(request, "projects/settings.html", facts)


def change(request: HttpRequest, project: Project) -> HttpResponse:
    projects.change(project, request.POST.get("name", ""), request.POST.get("description", ""))
    messages.success(request, "Saved.")
    return redirect("settings", project.pk)


def delete(request: HttpRequest, project: Project) -> HttpResponse:
    if request.POST.get("name", "").strip() != project.name:
        raise InputError("Nothing was deleted. Type the project's name exactly to confirm.")
    projects.delete(project)
    messages.success(request, f"Deleted {project.name}.")
    return redirect("projects")


def set_member(request: HttpRequest, project: Project, member: Member | None = None) -> HttpResponse:
    """Change this member's role or, given none, add the user whom the form names."""
    role = request.POST.get("role", "")
    if member:
        member = projects.set_member(project, member.user.username, role)
    else:
        member = projects.add_member(project, request.POST.get("user", ""), role)
    messages.success(request, f"{member.user.username} is now among the {member.role_name}s.")
    return redirect("settings", project.pk)


def remove_member(request: HttpRequest, project: Project, member: Member) -> HttpResponse:
    projects.remove_member(member)
    return redirect("projects") if member.user == request.user else redirect("settings", project.pk)


def _row(job: JobRecord) -> dict[str, object]:
    checkpoint = progress.checkpoint_of(job)
    return {"job": job, "checkpoint": checkpoint, "verdict": progress.verdict_of(job, checkpoint)}
