"""The form that starts a job, made from that job's options."""

import re
from pathlib import Path
from typing import Any

from django.http import QueryDict

from neurofuzz.errors import OptionError
from neurofuzz.jobs.options import Parameter
from neurofuzz.web import job_options
from neurofuzz.web.evidence import comparing
from neurofuzz.web.models import State, TargetRecord
from neurofuzz.web.pages.target_errors import sentence

_WHOLE_NUMBER = re.compile(r"\d{1,15}|\d{1,3}([ ,_]\d{3}){1,4}")
_DECIMAL = re.compile(r"(\d+\.?\d*|\.\d+)(e-?\d+)?")


def fields(kind: str, target: TargetRecord, post: QueryDict, problem: str) -> list[dict[str, Any]]:
    """Describe a field for each option, holding what was posted. An empty field means the option's default."""
    options = sorted(job_options.offered(kind).values(), key=_place)
    return [
        {
            "option": each,
            "label": each.name.replace("_", " ").capitalize(),
            "error": sentence(problem.partition(": ")[2]) if problem.startswith(f"{each.name}: ") else "",
            "values": post.getlist(each.name),
            "choices": _choices(each, target),
            "is_flag": each.default is False,
            "default": each.presentation.shown_default or ("" if each.default in (None, []) else str(each.default)),
        }
        for each in options
        if each.presentation.group != "Patients" or "patients" in target.keys
    ]


def settings(post: QueryDict) -> dict[str, Any]:
    """Read the posted form into a job's kind and options."""
    given: dict[str, Any] = {"kind": post.get("kind", "")}
    for name, option in job_options.offered(given["kind"]).items():
        if values := [_value(option, text.strip()) for text in post.getlist(name) if text.strip()]:
            given[name] = values if option.many else values[0]
    return given


def _place(option: Parameter) -> tuple[object, ...]:
    """Sort by group. Within one: what is required, the plain fields, and then the boxes to tick."""
    return option.presentation.group, not option.presentation.required, option.many, option.default is False


def _choices(option: Parameter, target: TargetRecord) -> dict[str, str] | None:
    """Return the label of each value that can be chosen, or None for a field that is typed into."""
    if option.name == job_options.BASELINE:
        finished = target.project.jobs.filter(state=State.FINISHED)[:200]
        return {
            str(job.pk): f"{job} of {job.target_name}" for job in finished if comparing.is_baseline_for(job, target)
        }
    if option.kind is Path:
        return {path: path for file in target.project.files.all() for path in file.facts["seeds"]}
    return {"on": "yes", "off": "no"} if option.kind is bool else {name: name for name in option.choices} or None


def _value(option: Parameter, text: str) -> Any:
    if option.kind is int and not _WHOLE_NUMBER.fullmatch(text):
        raise OptionError(option.name, f"'{text[:40]}' is not a whole number. Write one, such as 100000.")
    if option.kind is float and not _DECIMAL.fullmatch(text):
        raise OptionError(option.name, f"'{text[:40]}' is not a number. Write decimals with a point.")
    if option.kind is int:
        return int(re.sub(r"\D", "", text))
    return text == "on" if option.kind is bool else float(text) if option.kind is float else text
