"""Targets. Each change is stored as given, and the worker then reads it and makes its dry run."""

import itertools
import json
import re
from pathlib import PurePosixPath
from typing import Any, cast

from django.contrib.auth.models import User

from neurofuzz.errors import InputError
from neurofuzz.files import MEGABYTE
from neurofuzz.target.schema import FORMAT
from neurofuzz.web import queues, target_text
from neurofuzz.web.actions.text import line
from neurofuzz.web.errors import HttpError
from neurofuzz.web.intake import kinds
from neurofuzz.web.intake.keys import files_used, require_allowed
from neurofuzz.web.models import JobRecord, Project, TargetRecord, atomic


def models_of(project: Project) -> dict[str, dict[str, Any]]:
    """Return the inputs and outputs of each of the project's models, by path."""
    return {model["keys"]["path"]: model for file in project.files.all() for model in file.facts["models"]}


def inputs_of(model: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {port["name"]: {} if None in port["shape"] else {"shape": port["shape"]} for port in model["inputs"]}


def uses(target: TargetRecord, name: str) -> bool:
    """Return whether a target needs this file of its project, or did before a mistake was made in it."""
    if name in (*target.uses, *files_used(target.keys)):
        return True
    return not target.keys_json and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", target.text))


def from_model(project: Project, author: User, path: str) -> TargetRecord:
    """Create a draft with the model's inputs and their shapes. Bounds, units and limits are left to the user."""
    if not (model := models_of(project).get(path)):
        raise InputError(f"The project has no model '{path}'. Upload one first.")
    keys = {"format": FORMAT, "model": model["keys"], "inputs": inputs_of(model)}
    text = target_text.written(keys)
    return _create(project, PurePosixPath(path).stem, author=author, text=text, keys_json=json.dumps(keys))


@atomic
def from_text(project: Project, author: User, name: str, text: str) -> TargetRecord:
    """Create a target under a name that the user chose."""
    project.lock()
    return from_file(project, author, _unused(project, name), text)


@atomic
def from_file(project: Project, author: User, name: str, text: str, made_by: JobRecord | None = None) -> TargetRecord:
    """Create a target under this name or, if that is taken, under this name with a number."""
    check(target := _create(project, name, author=author, text=_checked_text(text), made_by=made_by))
    return target


def copy(target: TargetRecord, author: User) -> TargetRecord:
    return from_file(target.project, author, target.name, target.text)


def save_text(target: TargetRecord, revision: int, name: str, text: str) -> None:
    text = _checked_text(text)
    _save(target, revision, name, text, target.keys_json if text == target.text else "")


def save_keys(target: TargetRecord, revision: int, name: str, keys: dict[str, Any]) -> None:
    require_allowed(keys)
    text = _checked_text(target_text.rewritten(target.text, target.keys, keys))
    _save(target, revision, name, text, json.dumps(keys))


def check(target: TargetRecord) -> None:
    queues.submit(target, dry_run=None)


@atomic
def _save(target: TargetRecord, revision: int, name: str, text: str, keys_json: str) -> None:
    target.project.lock()
    changes: dict[str, Any] = {"name": _unused(target.project, name, target), "text": text, "keys_json": keys_json}
    changes |= {"revision": revision + 1, "uses": target.uses or files_used(target.keys)}
    if not TargetRecord.objects.filter(pk=target.pk, revision=revision).update(**changes):
        raise HttpError(
            409, "Someone else has saved this target since you opened it. Open it again to see their change."
        )
    check(target)


def _checked_text(text: str) -> str:
    if len(text.encode(errors="replace")) > kinds.MOST_TARGET_BYTES:
        most = kinds.MOST_TARGET_BYTES // MEGABYTE
        raise InputError(f"The target file is over the limit of {most} MB. Move long lists into CSV or .npy files.")
    return text.replace("\r\n", "\n").encode(errors="replace").decode()


def _unused(project: Project, given: str, own: TargetRecord | None = None) -> str:
    name = line("The name", given, 100)
    if name.casefold() in _names(project, own):
        raise HttpError(409, f"name: the project has a target named '{name}' already. Choose another name.")
    return name


def _names(project: Project, but: TargetRecord | None = None) -> set[str]:
    return {name.casefold() for name in project.targets.exclude(pk=but and but.pk).values_list("name", flat=True)}


@atomic
def _create(project: Project, wanted: str, **fields: Any) -> TargetRecord:
    project.lock()
    wanted, taken = line("The name", wanted[:100], 100), _names(project)
    names = itertools.chain([wanted], (f"{wanted[:90]}-{number}" for number in itertools.count(2)))
    return cast(
        TargetRecord, project.targets.create(name=next(n for n in names if n.casefold() not in taken), **fields)
    )
