"""A project's files."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone

from neurofuzz.files import MEGABYTE
from neurofuzz.web import config, submissions
from neurofuzz.web.actions import files, uploads
from neurofuzz.web.intake import kinds
from neurofuzz.web.models import ACTIVE, File, Project, Upload

_FILES_A_PAGE, _SHOWN_BY_BROWSERS = 48, (".png", ".jpg", ".jpeg", ".bmp", ".webp")


def recent_uploads(project: Project) -> list[Upload]:
    """Return the uploads that are being checked, and the latest one if it has a message."""
    waiting = list(project.uploads.filter(state__in=ACTIVE).order_by("pk"))
    latest = project.uploads.filter(created__gt=timezone.now() - timedelta(hours=1)).order_by("pk").last()
    return waiting + ([latest] if latest and latest.message and latest not in waiting else [])


def listing(request: HttpRequest, project: Project) -> HttpResponse:
    # Before the files: one that is added in between is then shown twice for a moment, and never missed.
    facts = _upload_facts(project) | {
        "files": project.files.select_related("author", "made_by"),
        "held": uploads.bytes_held(project),
        "most_held": config.current().project_mb * MEGABYTE,
        "accepted": ",".join(kinds.ACCEPTED),
    }
    return render(request, "projects/files.html", facts)


def folder(request: HttpRequest, project: Project, file: File) -> HttpResponse:
    facts = _upload_facts(project) | {"file": file, "accepted": ",".join(kinds.MEDIA)}
    held = [{"path": path, "is_picture": kinds.suffix(path) in _SHOWN_BY_BROWSERS} for path in files.contents(file)]
    facts["page"] = Paginator(held, _FILES_A_PAGE).get_page(request.GET.get("page"))
    facts["folders"] = sorted({str(each["path"]).rpartition("/")[0] for each in held} | {file.name})
    return render(request, "projects/folder.html", facts)


def remove_from_folder(request: HttpRequest, project: Project, file: File) -> HttpResponse:
    files.remove_from_folder(file, request.POST.get("path", ""))
    return redirect(request.get_full_path()) if file.pk else redirect("files", project.pk)


def upload(request: HttpRequest, project: Project) -> HttpResponse:
    uploads.receive(project, request.user, request.FILES.getlist("files"), request.POST.get("folder", ""))
    return redirect(submissions.previous_page(request) or reverse("files", args=[project.pk]))


def _upload_facts(project: Project) -> dict[str, Any]:
    recent = recent_uploads(project)
    return {
        "uploads": recent,
        "is_busy": any(each.is_active for each in recent),
        "most_bytes": config.current().upload_mb * MEGABYTE,
        "most_files": settings.DATA_UPLOAD_MAX_NUMBER_FILES,
    }
