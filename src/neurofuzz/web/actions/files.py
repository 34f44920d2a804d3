"""Changes to a project's files. A folder may gain and lose files, but no file is ever overwritten."""

import filecmp
from pathlib import Path, PurePosixPath
from typing import Any

from django.db import transaction

from neurofuzz.errors import InputError
from neurofuzz.web import layout
from neurofuzz.web.actions import targets
from neurofuzz.web.errors import NOT_FOUND, HttpError
from neurofuzz.web.intake import keys, kinds, listing, paths
from neurofuzz.web.models import File, Project, State, atomic


def contents(file: File) -> list[str]:
    """Return the paths, within the project, of all that a file or folder holds."""
    return [path.relative_to(file.path.parent).as_posix() for path in layout.files_under(file.path)]


def path_in(file: File, name: str) -> Path:
    """Return the place of one of `contents`."""
    parts = paths.parts_of(name)
    if parts[0] != file.name or not (path := file.path.parent.joinpath(*parts)).is_file():
        raise HttpError(404, NOT_FOUND)
    return path


def new_bytes(held: File | None, source: Path) -> int:
    """Return the size of what `source` would add to the project's file of that name. Refuses to overwrite any."""
    added = 0
    for path in layout.files_under(source):
        name = path.relative_to(source.parent)
        there = held.path.parent / name if held else None
        is_clash = held and (held.name, held.path.is_dir()) != (source.name, source.is_dir())
        if is_clash or (there and there.exists() and not (there.is_file() and filecmp.cmp(path, there, False))):
            raise InputError(
                f"the project has another '{held.name if held and is_clash else name}' already, and files are never "
                "overwritten. Give the new one another name, or delete the old one first."
            )
        added += 0 if there and there.exists() else path.stat().st_size
    return added


def describe_again(file: File, new_models: list[dict[str, Any]] | None = None) -> bool:
    """Bring a folder's row up to date with the disk. Returns whether it changed."""
    described = listing.describe(file.path, [*file.facts["models"], *(new_models or [])])
    return bool(File.objects.filter(pk=file.pk).exclude(sha256=described["sha256"]).update(**described))


def check_targets_using(project: Project, names: set[str]) -> None:
    for target in project.targets.exclude(state=State.DRAFT):
        if names.intersection(keys.files_used(target.keys)):
            targets.check(target)


@atomic
def delete(file: File) -> None:
    project = file.project
    project.lock()
    users = [f"the target '{each.name}'" for each in project.targets.all() if targets.uses(each, file.name)]
    # A job that has started has links of its own.
    users += [str(job).lower() for job in project.jobs.filter(state=State.QUEUED) if file.name in job.uses]
    for other in project.files.exclude(pk=file.pk):
        users += [model["keys"]["path"] for model in other.facts["models"] if file.name in model["needs"]]
    if users:
        raise HttpError(409, f"{file.name} is used by {users[0]}. Change or delete that first.")
    path = file.path
    file.delete()
    transaction.on_commit(lambda: layout.remove(path))


@atomic
def remove_from_folder(file: File, name: str) -> None:
    """Remove one seed or recording. With the last one, the folder goes too."""
    file.project.lock()
    path = path_in(file, name)
    if len(contents(file)) == 1:
        return delete(file)
    if kinds.suffix(path) not in kinds.SEEDS:
        raise HttpError(409, f"{name} is part of a model, which can be deleted only with its whole folder.")
    for target in file.project.targets.all():
        if any(PurePosixPath(keys.file_of(each)) == PurePosixPath(name) for each in keys.references(target.keys)):
            raise HttpError(409, f"{name} is used by the target '{target.name}'. Change or delete that first.")
    path.unlink()
    describe_again(file)
    return check_targets_using(file.project, {file.name})
