"""The options that the service offers for each job of the registry, and their checks."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from neurofuzz import strategies
from neurofuzz.errors import OptionError, suggest
from neurofuzz.jobs import registry
from neurofuzz.jobs.options import Parameter, Presentation, as_list
from neurofuzz.space.mutators.paper import MUTATIONS
from neurofuzz.strategies.auto.strategy import METHODS
from neurofuzz.target.target import Target
from neurofuzz.web import layout
from neurofuzz.web.intake import keys

BASELINE, _NO_TARGET, _LARGEST = "baseline", "without_target", 10**12
# div-approx needs search.features, which is refused.
_STRATEGIES = tuple(name for name in strategies.NAMES if name != "div-approx")
_SEARCH_KEYS = {
    "methods": ("The methods of the auto strategy.", tuple(METHODS)),
    "mutations": ("The mutators of the published strategies, and of auto's paper method.", tuple(MUTATIONS)),
}


def offered(kind: str) -> dict[str, Parameter]:
    """Return the options that users may set, by name. Raises InputError if there is no such job."""
    every = {each.name: each for each in registry.options_type(kind).parameters()}
    # A VNN-LIB property takes the place of a target file, and every job here has one.
    own = {n: each for n, each in every.items() if not each.presentation.local and n not in ("target", "property")}
    if "strategy" in own:
        own["strategy"] = replace(own["strategy"], choices=_STRATEGIES)
    if "strategy" in own and not own["strategy"].many:
        own["strategy"] = replace(own["strategy"], presentation=Presentation(shown_default="the target's, or auto"))
    if BASELINE in own:
        own[BASELINE] = replace(own[BASELINE], kind=int)  # the number of a job
    for name, (description, choices) in _SEARCH_KEYS.items() if "overrides" in every else ():
        own[name] = Parameter(name, description, str, choices, True, None, Presentation(shown_default="the target's"))
    if not every["target"].presentation.required:
        own[_NO_TARGET] = Parameter(_NO_TARGET, "Leave the target out.", bool, (), False, False, Presentation())
    return own


def checked(kind: str, given: dict[str, Any], most_seconds: float) -> dict[str, Any]:
    """Return the settings to store for a job. Raises OptionError."""
    parameters, given = offered(kind), {name: value for name, value in given.items() if value is not None}
    for name, value in given.items():
        if name not in parameters:
            raise OptionError(name, f"unknown key. {suggest(name, parameters)}")
        _require_suitable(parameters[name], value)
    if missing := [name for name, each in parameters.items() if each.presentation.required and name not in given]:
        raise OptionError(missing[0], "this job needs it. Choose one.")
    options = registry.options_type(kind).parse(_as_options(given, layout.TARGET))
    if "time" in given and (options.time or 0) >= most_seconds:
        raise OptionError("time", f"a job is stopped after {most_seconds:,g} seconds here. Give less than that.")
    settings = given | options.model_dump(mode="json", include={"seed", *given})
    return settings | {name: given[name] for name in given if parameters[name].kind is Path}


def files_named(kind: str, settings: dict[str, Any]) -> list[keys.FileReference]:
    """Return the project's files that the settings name."""
    given = (name for name, each in offered(kind).items() if each.kind is Path and name in settings)
    return [keys.FileReference(name, path, keys.SEEDS) for name in given for path in as_list(settings[name])]


def for_engine(kind: str, settings: dict[str, Any], target: Target) -> dict[str, Any]:
    """Return the keywords of `jobs.life.start`, in the sandbox."""
    options = _as_options(settings, target)
    for name in {each.key for each in files_named(kind, settings) if layout.WORKING_FOLDER.exists()}:
        found = [str(layout.WORKING_FOLDER / path) for path in as_list(settings[name])]
        options[name] = found if offered(kind)[name].many else found[0]
    # A GPU's memory could be held to no limit.
    return options | ({"device": "cpu"} if "device" in registry.options_type(kind).model_fields else {})


def _as_options(settings: dict[str, Any], target: object) -> dict[str, Any]:
    options = dict(settings)
    overrides = {name: as_list(options.pop(name)) for name in _SEARCH_KEYS if name in options}
    options["target"] = None if options.pop(_NO_TARGET, False) else target
    return options | ({"overrides": overrides} if overrides else {})


def _require_suitable(parameter: Parameter, value: Any) -> None:
    wanted: Any = {int: int, float: (int, float), bool: bool, Path: str}.get(parameter.kind, (str, int, float))
    if value == []:
        raise OptionError(parameter.name, "none is chosen. Choose at least one.")
    for each in as_list(value) if parameter.many else [value]:
        if parameter.choices and each not in parameter.choices:
            raise OptionError(parameter.name, f"'{each}' is not offered here. {suggest(str(each), parameter.choices)}")
        if not isinstance(each, wanted) or (isinstance(each, int) and each > _LARGEST):
            raise OptionError(parameter.name, f"{str(each)[:60]!r} won't do. {parameter.description}")
