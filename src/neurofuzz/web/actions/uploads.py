"""Receives uploads, and adds them to a project. Only the sandbox opens them."""

import re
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
from neurofuzz import files
from neurofuzz.errors import InputError
from neurofuzz.files import MEGABYTE
from neurofuzz.web import config, layout, queues, target_text
from neurofuzz.web.actions import files as file_actions
from neurofuzz.web.actions import targets as target_actions
from neurofuzz.web.actions.text import line
from neurofuzz.web.errors import HttpError
from neurofuzz.web.intake import kinds, paths
from neurofuzz.web.models import ACTIVE, JobRecord, Project, Upload

MEDIA_FOLDER = "seeds"
_DEMO = Path(neurofuzz.__file__).parent / "demo"


def receive(project: Project, author: User, sent: Sequence[TemporaryUploadedFile], media_folder: str) -> Upload:
    names, size = [paths.normalised(each.name) for each in sent], sum(each.size for each in sent)
    if not names:
        raise InputError("No file was sent. Choose a model, seeds or a target file.")
    if size > (most := config.current().upload_mb) * MEGABYTE:
        raise HttpError(413, f"That is over the limit of {most:,} MB. Send less at a time.")
    media_folder = "/".join(paths.parts_of(paths.normalised(media_folder.strip()) or MEDIA_FOLDER))
    line("The folder's name", media_folder, 200)
    for name in names:
        paths.require_name(name)
        kinds.require_accepted(name)
        if names.count(name) > 1:
            raise InputError(f"The upload holds {name} twice. Rename one.")
    label = ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more"
    with _receiving(project, author, label[:200], size, media_folder=media_folder) as (upload, folder):
        for name, each in zip(names, sent, strict=True):
            file_move_safe(each.temporary_file_path(), str(folder / name))
    return upload


def receive_demo(project: Project, author: User) -> Upload:
    shipped = [path for path in _DEMO.rglob("*") if kinds.suffix(path) in kinds.ACCEPTED]
    size = sum(path.stat().st_size for path in shipped)
    with _receiving(project, author, "the demo", size, media_folder=MEDIA_FOLDER) as (upload, folder):
        for path in shipped:
            shutil.copyfile(path, folder / path.name)
    return upload


def receive_fix(job: JobRecord, model: str, keys: dict[str, Any]) -> None:
    """Send the model that a job wrote to the job's project, with its target, through the checks of any upload."""
    source = paths.inside(job.run_folder, model)
    stem = re.sub(r"[^\w.-]+", "-", str(keys.pop("name", job.target_name))).lstrip(".")[:40]
    name = f"{stem}-{job.pk}"
    keys["model"]["path"] = f"{name}.onnx"
    with _receiving(job.project, job.author, f"{name}.onnx", source.stat().st_size, made_by=job) as (_, folder):
        layout.link_files(source, folder / f"{name}.onnx")
        files.write_text(folder / f"{name}{kinds.TARGET}", target_text.written(keys))


def add_to_project(upload: Upload, entries: list[dict[str, Any]], targets: list[list[str]], left_out: list[str]) -> str:
    """Add what passed its checks to the project: all of it or none. Returns what the sender should know."""
    project, unpacked = upload.project, upload.folder / layout.UNPACKED
    held = {file.name.casefold(): file for file in project.files.all()}
    names = [entry["name"] for entry in entries]
    for name in names:
        paths.require_name(name)
        if name in layout.RESERVED or [each.casefold() for each in names].count(name.casefold()) > 1:
            raise InputError(f"the name '{name}' is taken. Give that file or folder another.")
    _require_room(project, sum(file_actions.new_bytes(held.get(n.casefold()), unpacked / n) for n in names), upload)
    changed = set()
    for name, entry in zip(names, entries, strict=True):
        if not (file := held.get(name.casefold())):
            layout.remove(project.files_folder / name)  # left by an attempt that was killed half way
            described = {key: entry[key] for key in ("name", "size", "sha256", "facts")}
            project.files.create(author=upload.author, made_by=upload.made_by, **described)
        layout.link_files(unpacked / name, project.files_folder / name)
        if not file or file_actions.describe_again(file, entry["facts"]["models"]):
            changed.add(name)
    file_actions.check_targets_using(project, changed)
    for name, text in targets:
        if text not in project.targets.values_list("text", flat=True):
            target_actions.from_file(project, upload.author, name, text, upload.made_by)
    return f"Left out: {', '.join(left_out[:5])}{', ...' * (len(left_out) > 5)}" if left_out else ""


def bytes_held(project: Project) -> int:
    return int(project.files.aggregate(total=Sum("size"))["total"] or 0)


@contextmanager
def _receiving(project: Project, author: User, name: str, size: int, **fields: Any) -> Iterator[tuple[Upload, Path]]:
    with transaction.atomic():
        project.lock()
        _require_room(project, size)
        upload = project.uploads.create(author=author, name=name, size=size, **fields)
        (folder := upload.folder / layout.RECEIVED).mkdir(parents=True, exist_ok=True)
        yield upload, folder
        queues.submit(upload)


def _require_room(project: Project, size: int, own: Upload | None = None) -> None:
    waiting = sum(each.size for each in project.uploads.filter(state__in=ACTIVE) if each != own)
    if bytes_held(project) + waiting + size > (most := config.current().project_mb) * MEGABYTE:
        raise HttpError(409, f"The project's files would pass its limit of {most:,} MB. Delete some first.")
