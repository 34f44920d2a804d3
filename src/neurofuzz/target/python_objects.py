"""Turns what a Python caller gives `load`, such as arrays, tuples and functions, into the keys of a target."""

import inspect
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from neurofuzz.errors import InputError, located, suggest
from neurofuzz.files import user_path
from neurofuzz.files.in_memory import InMemory
from neurofuzz.models.python.code_hash import fingerprint

_ARRAY_KEYS = ("seeds", "rows", "labels")


def with_additions(keys: Mapping[str, Any], seeds: Any, limits: Mapping[str, Any] | None) -> dict[str, Any]:
    """The keys of a target, with the arguments `seeds` and `limits` of `load` in their places."""
    changed, inputs = dict(keys), dict(keys.get("inputs", {}))
    if seeds is not None:
        with located("seeds"):
            for name, given in (seeds if isinstance(seeds, Mapping) else {_seeded_input(inputs): seeds}).items():
                if name not in inputs:
                    raise InputError(f"the target has no input '{name}'. {suggest(name, inputs)}")
                # A path in an argument is relative to the working folder, not to the target file.
                given = user_path(Path.cwd(), os.fspath(given)) if isinstance(given, str | os.PathLike) else given
                inputs[name] = {**inputs[name], "seeds": given}
        changed["inputs"] = inputs
    if limits is not None:
        if not isinstance(limits, Mapping):
            raise InputError('limits: give each limit a name, as in limits={"total": function}.')
        changed["limits"] = {**keys.get("limits", {}), **limits}
    return changed


def _seeded_input(inputs: Mapping[str, Any]) -> str:
    searched = [name for name, keys in inputs.items() if not {"value", "rows"} & keys.keys()]
    candidates = [name for name in searched if "layout" in inputs[name]] or searched
    if len(candidates) != 1:
        raise InputError(f'say which input these are for, as in seeds={{"{next(iter(candidates or inputs))}": array}}.')
    return candidates[0]


def as_keys(given: Any, place: tuple[str, ...] = ()) -> Any:
    """The same values in the types that TOML has. Arrays of seeds, and functions, are kept as InMemory."""
    match place, given:
        case _, str():
            return given
        case _, os.PathLike():
            return os.fspath(given)
        case ("inputs", _, key), _ if key in _ARRAY_KEYS and given is not None:
            with located(".".join(place)):
                return InMemory.of_array(given)
        case ("limits", _), _ if callable(given):
            return _function_keys(given)
        case ("plant", "python"), _ if callable(given):
            return InMemory.of(given, f"function {getattr(given, '__name__', 'of a plant')}", fingerprint(given))
        case _, Mapping():
            return {key: as_keys(value, (*place, str(key))) for key, value in given.items()}
        case _, list() | tuple():
            return [each if type(each) is float else as_keys(each, (*place, "")) for each in given]
    return given.tolist() if isinstance(given, np.ndarray | np.generic) else given


def _function_keys(function: Callable[..., Any]) -> dict[str, Any]:
    name = getattr(function, "__name__", type(function).__name__)
    parameters = inspect.signature(function).parameters.values()
    # A parameter with a default is the function's own setting, such as bound=6000.
    reads = [each.name for each in parameters if each.default is each.empty]
    return {"function": {"code": InMemory.of(function, f"function {name}", fingerprint(function)), "reads": reads}}
