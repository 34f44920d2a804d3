"""A target as a form and as a file, each with its dry run beside it."""

import typing
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from neurofuzz.errors import InputError
from neurofuzz.target.schema import InputSpec
from neurofuzz.web.actions import targets
from neurofuzz.web.errors import HttpError
from neurofuzz.web.evidence import progress
from neurofuzz.web.models import Project, State, TargetRecord
from neurofuzz.web.pages import target_errors, target_form

_LAYOUTS = typing.get_args(typing.get_args(InputSpec.model_fields["layout"].annotation)[0])
_UNITS = ("uA", "mA", "A", "Hz", "ms", "us", "s", "nC", "V", "xTh", "1")


def create(request: HttpRequest, project: Project) -> HttpResponse:
    return redirect(targets.from_model(project, request.user, request.POST.get("model", "")))


def form(request: HttpRequest, project: Project, target: TargetRecord) -> HttpResponse:
    if not (keys := target.keys):
        return redirect("source", project.pk, target.pk)
    rows, path = target_form.rows_of(keys), keys.get("model", {}).get("path", "")
    if not rows["signals"] and (model := targets.models_of(project).get(path)):
        rows["signals"] = [{"from": source} for port in model["outputs"] for source in port["sources"]]
    shown = {"name": target.name, "notes": keys.get("notes", ""), "model": path, "revision": target.revision}
    return _form(request, target, shown, rows)


def save_form(request: HttpRequest, project: Project, target: TargetRecord) -> HttpResponse:
    shown, rows = _posted(request, "name notes model revision"), target_form.rows_posted(request.POST)
    try:
        if not target.keys:
            raise InputError("Someone else has saved this target as a file since you opened it. Open it again.")
        model_keys = _model_keys(target, shown["model"], rows)
        keys = target_form.applied(rows, target.keys) | model_keys
        if (notes := shown["notes"].replace("\r\n", "\n")).strip() != keys.get("notes", "").strip():
            keys["notes"] = notes.strip()
        targets.save_keys(target, _revision(shown), shown["name"], keys)
    except InputError as error:
        return _form(request, target, shown, rows, error)
    return redirect(target)


def source(request: HttpRequest, project: Project, target: TargetRecord) -> HttpResponse:
    shown = {"name": target.name, "text": target.text, "revision": target.revision}
    return _render(request, "source", target, shown, None)


def save_source(request: HttpRequest, project: Project, target: TargetRecord) -> HttpResponse:
    shown = _posted(request, "name text revision")
    try:
        targets.save_text(target, _revision(shown), shown["name"], shown["text"])
    except InputError as error:
        return _render(request, "source", target, shown, error)
    return redirect("source", project.pk, target.pk)


def dry_run(request: HttpRequest, project: Project, target: TargetRecord) -> HttpResponse:
    return render(request, "targets/dry_run.html", {"target": target})


def _model_keys(target: TargetRecord, path: str, rows: dict[str, list[target_form.Row]]) -> dict[str, Any]:
    """Return the [model] table if the form names another model, and fit the rows to that model's inputs."""
    if path == (old := target.keys.get("model", {})).get("path", ""):
        return {}
    if not (model := targets.models_of(target.project).get(path)):
        raise InputError(f"model: the project has no model '{path}'. Choose another.")
    carried = {*old.get("state", {}), *old.get("state", {}).values()}  # from call to call, so they need no settings
    inputs = {name: keys for name, keys in targets.inputs_of(model).items() if name not in carried}
    # In a closed loop, the model's input comes from the plant.
    if "plant" not in target.keys and not target_form.fitted_to(inputs, rows, target.keys):
        raise HttpError(
            409,
            f"The inputs of {path} have other names. Check the settings that are offered for them, and save again.",
        )
    return {"model": {key: old[key] for key in old if key != "weights"} | model["keys"]}


def _form(
    request: HttpRequest,
    target: TargetRecord,
    shown: dict[str, Any],
    rows: dict[str, Any],
    error: InputError | None = None,
) -> HttpResponse:
    models, rows = targets.models_of(target.project), rows | {"limits": rows["limits"] or [{}]}
    wrong = target_errors.place(str(error or (target.message if target.state == State.FAILED else "")), rows)
    if wrong and wrong.table:
        rows[wrong.table][wrong.row] |= {"wrong": wrong}
    model = models.get(shown["model"])
    facts = {
        "rows": rows,
        "wrong": wrong,
        "models": models,
        "model": model,
        "new_inputs": model
        and "plant" not in target.keys
        and shown["model"] != target.keys.get("model", {}).get("path")
        and targets.inputs_of(model),
        "seeds": [path for file in target.project.files.all() for path in file.facts["seeds"]],
        "layouts": _LAYOUTS,
        "units": _UNITS,
        "unshown": target_form.unshown(target.keys),
    }
    return _render(request, "form", target, shown, error, **facts)


def _render(
    request: HttpRequest, page: str, target: TargetRecord, shown: dict[str, Any], error: InputError | None, **more: Any
) -> HttpResponse:
    made_by = target.made_by and progress.verdict_of(target.made_by, progress.checkpoint_of(target.made_by))
    facts = {"target": target, "its_verdict": made_by, "shown": shown, "problem": error, **more}
    return render(request, f"targets/{page}.html", facts, status=getattr(error, "status", 400) if error else 200)


def _posted(request: HttpRequest, names: str) -> dict[str, str]:
    return {name: request.POST.get(name, "") for name in names.split()}


def _revision(shown: dict[str, str]) -> int:
    return int(shown["revision"]) if shown["revision"].isdecimal() and len(shown["revision"]) < 10 else 0
