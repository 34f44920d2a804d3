"""A project's files."""

from datetime import timedelta

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from neurofuzz.files import MEGABYTE
from neurofuzz.web import config
from neurofuzz.web.actions import uploads
from neurofuzz.web.intake import kinds
from neurofuzz.web.models import ACTIVE, Project, Upload


def recent_uploads(project: Project) -> list[Upload]:
    """Return the uploads that are being checked, and the latest one if it has a message."""
    waiting = list(project.uploads.filter(state__in=ACTIVE).order_by("pk"))
    latest = project.uploads.filter(created__gt=timezone.now() - timedelta(hours=1)).order_by("pk").last()
    return waiting + ([latest] if latest and latest.message and latest not in waiting else [])


def listing(request: HttpRequest, project: Project) -> HttpResponse:
    # Before the files: one that lands in between is then shown twice for a moment, and never missed.
    recent = recent_uploads(project)
    facts = {
        "uploads": recent,
        "is_busy": any(each.is_active for each in recent),
        "files": project.files.select_related("author"),
        "held": uploads.bytes_held(project),
        "most_held": config.current().project_mb * MEGABYTE,
        "most_bytes": config.current().upload_mb * MEGABYTE,
        "most_files": settings.DATA_UPLOAD_MAX_NUMBER_FILES,
        "accepted": ",".join(kinds.ACCEPTED),
    }
    return render(request, "projects/files.html", facts)


def upload(request: HttpRequest, project: Project) -> HttpResponse:
    uploads.receive(project, request.user, request.FILES.getlist("files"), request.POST.get("folder", ""))
    return redirect(project) if "to_overview" in request.POST else redirect("files", project.pk)
