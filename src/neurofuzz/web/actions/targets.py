"""Targets. Each change is stored as given, and the worker then reads it and makes its dry run."""

import itertools
import json
from typing import Any, cast

from django.contrib.auth.models import User

from neurofuzz.errors import InputError
from neurofuzz.files import MEGABYTE
from neurofuzz.target.schema import FORMAT
from neurofuzz.web import queues
from neurofuzz.web.actions import target_text
from neurofuzz.web.actions.text import line
from neurofuzz.web.errors import HttpError
from neurofuzz.web.intake import kinds
from neurofuzz.web.intake.keys import require_allowed
from neurofuzz.web.models import Project, TargetRecord, atomic


def models_of(project: Project) -> dict[str, dict[str, Any]]:
    """Return the inputs and outputs of each of the project's models, by path."""
    return {model["keys"]["path"]: model for file in project.files.all() for model in file.facts["models"]}


def inputs_of(model: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {port["name"]: {} if None in port["shape"] else {"shape": port["shape"]} for port in model["inputs"]}


@atomic
def from_model(project: Project, author: User, path: str) -> TargetRecord:
    """Create a draft with the model's inputs and their shapes. Bounds, units and limits are left to the user."""
    if not (model := models_of(project).get(path)):
        raise InputError(f"The project has no model '{path}'. Upload one first.")
    keys = {"format": FORMAT, "model": model["keys"], "inputs": inputs_of(model)}
    name = path.rpartition("/")[2].rpartition(".")[0][:90]
    return _create(project, author, name, target_text.written(keys), json.dumps(keys))


@atomic
def from_text(project: Project, author: User, name: str, text: str) -> TargetRecord:
    target = _create(project, author, name, _checked_text(text))
    check(target)
    return target


def copy(target: TargetRecord, author: User) -> TargetRecord:
    return from_text(target.project, author, target.name[:90], target.text)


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
    changes = {"name": line("The name", name, 100), "text": text, "keys_json": keys_json, "revision": revision + 1}
    target.project.lock()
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


def _create(project: Project, author: User, wanted: str, text: str, keys_json: str = "") -> TargetRecord:
    """Store a target under the wanted name or, if that is taken, under that name with a number."""
    name, taken = line("The name", wanted, 90), set(project.targets.values_list("name", flat=True))
    name = next(each for n in itertools.count(1) if (each := name if n == 1 else f"{name}-{n}") not in taken)
    return cast(TargetRecord, project.targets.create(author=author, name=name, text=text, keys_json=keys_json))
