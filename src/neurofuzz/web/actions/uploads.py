"""Receives uploads, adds them to a project and deletes files. Only the sandbox opens them."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.contrib.auth.models import User
from django.core.files.move import file_move_safe
from django.core.files.uploadedfile import TemporaryUploadedFile
from django.db import transaction
from django.db.models import Sum

import neurofuzz
from neurofuzz.errors import InputError
from neurofuzz.files import MEGABYTE
from neurofuzz.web import config, layout, queues
from neurofuzz.web.actions import targets as target_actions
from neurofuzz.web.errors import HttpError
from neurofuzz.web.intake import keys, kinds, paths
from neurofuzz.web.models import ACTIVE, File, Project, State, Upload, atomic

MEDIA_FOLDER = "seeds"
_DEMO = Path(neurofuzz.__file__).parent / "demo"


def receive(project: Project, author: User, sent: Sequence[TemporaryUploadedFile], media_folder: str) -> Upload:
    names, size = [paths.normalised(each.name) for each in sent], sum(each.size for each in sent)
    if not names:
        raise InputError("No file was sent. Choose a model, seeds or a target file.")
    if size > (most := config.current().upload_mb) * MEGABYTE:
        raise HttpError(413, f"That is over the limit of {most:,} MB. Send less at a time.")
    paths.require_name(media_folder := paths.normalised(media_folder.strip()) or MEDIA_FOLDER)
    for name in names:
        paths.require_name(name)
        kinds.require_accepted(name)
        if names.count(name) > 1:
            raise InputError(f"The upload holds {name} twice. Rename one.")
    label = ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more"
    with _receiving(project, author, label[:200], size, media_folder) as (upload, folder):
        for name, each in zip(names, sent, strict=True):
            file_move_safe(each.temporary_file_path(), str(folder / name))
    return upload


def receive_demo(project: Project, author: User) -> Upload:
    shipped = [path for path in _DEMO.rglob("*") if kinds.suffix(path) in kinds.ACCEPTED]
    size = sum(path.stat().st_size for path in shipped)
    with _receiving(project, author, "the demo", size, MEDIA_FOLDER) as (upload, folder):
        for path in shipped:
            shutil.copyfile(path, folder / path.name)
    return upload


def add_to_project(upload: Upload, entries: list[dict[str, Any]], targets: dict[str, str], left_out: list[str]) -> str:
    """Move what passed its checks into the project: all of it or none. Returns what the sender should know."""
    project = upload.project
    held = {file.name.casefold(): file for file in project.files.all()}
    new = []
    for entry in entries:
        if (file := held.get(entry["name"].casefold())) is None:
            new.append(held.setdefault(entry["name"].casefold(), File(project=project, author=upload.author, **entry)))
        elif (file.name, file.sha256) != (entry["name"], entry["sha256"]):
            raise InputError(
                f"the project has another '{file.name}' already, and files are never overwritten. "
                "Give the new one another name, or delete the old one first."
            )
    _require_room(project, sum(file.size for file in new), upload)
    File.objects.bulk_create(new)
    for file in new:
        _remove(file.path)  # left by a move that was killed half way
        (upload.folder / layout.UNPACKED / file.name).rename(file.path)
    names = {file.name for file in new}
    for target in project.targets.filter(state=State.FAILED):
        if names.intersection(keys.files_used(target.keys)):
            target_actions.check(target)
    for name, text in targets.items():
        if text not in project.targets.values_list("text", flat=True):
            target_actions.from_text(project, upload.author, name[:90], text)
    return f"Left out: {', '.join(left_out[:5])}{', ...' * (len(left_out) > 5)}" if left_out else ""


@atomic
def delete(file: File) -> None:
    project = file.project
    project.lock()
    users = [f"the target '{each.name}'" for each in project.targets.all() if file.name in keys.files_used(each.keys)]
    users += [str(job).lower() for job in project.jobs.filter(state__in=ACTIVE) if file.name in job.uses]
    for other in project.files.exclude(pk=file.pk):
        users += [model["keys"]["path"] for model in other.facts["models"] if file.name in model["needs"]]
    if users:
        raise HttpError(409, f"{file.name} is used by {users[0]}. Change or delete that first.")
    path = file.path
    file.delete()
    _remove(path)


def bytes_held(project: Project) -> int:
    return int(project.files.aggregate(total=Sum("size"))["total"] or 0)


@contextmanager
def _receiving(
    project: Project, author: User, name: str, size: int, media_folder: str
) -> Iterator[tuple[Upload, Path]]:
    with transaction.atomic():
        project.lock()
        _require_room(project, size)
        upload = project.uploads.create(author=author, name=name, size=size, media_folder=media_folder)
        (folder := upload.folder / layout.RECEIVED).mkdir(parents=True)
        yield upload, folder
        queues.submit(upload)


def _require_room(project: Project, size: int, own: Upload | None = None) -> None:
    waiting = sum(each.size for each in project.uploads.filter(state__in=ACTIVE) if each != own)
    if bytes_held(project) + waiting + size > (most := config.current().project_mb) * MEGABYTE:
        raise HttpError(409, f"The project's files would pass its limit of {most:,} MB. Delete some first.")


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
