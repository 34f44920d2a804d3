"""Strict tables of keys, and messages for the wrong ones."""

import typing
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from neurofuzz.errors import InputError, suggest


class Section(BaseModel):
    """A table of a target file: its keys and their types are checked strictly."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


_MOST_DEPTH = 30
_TYPE_NAMES = ("str", "int", "float", "bool")
S = TypeVar("S", bound=BaseModel)


def validate(section: type[S], given: Mapping[str, Any]) -> S:
    """The table as this class. Raises InputError, naming the key and the remedy, if it does not fit."""
    _refuse_unusable(given, "")
    try:
        return section.model_validate(dict(given))
    except ValidationError as invalid:
        # A misspelt key is also a missing one, and the misspelling is the more useful news.
        error = min(invalid.errors(), key=lambda e: e["type"] != "extra_forbidden")
        # Where a key may be of several types, pydantic adds the type that it tried to the place.
        key = ".".join(p for p in error["loc"] if isinstance(p, str) and p not in _TYPE_NAMES and "[" not in p)
        if error["type"] == "extra_forbidden":
            known = _keys(section, error["loc"][:-1])
            raise InputError(f"{key}: unknown key. {suggest(str(error['loc'][-1]), known)}") from None
        if error["type"] == "missing":
            example = ", as in: format = 1" if key == "format" else "."
            raise InputError(f"{key}: this key is missing. Add it{example}") from None
        if error["type"] == "value_error":
            raise InputError(f"{key}: {error['ctx']['error']}.") from None
        wanted = "Input should be a table of keys" if error["type"] in ("model_type", "dict_type") else error["msg"]
        raise InputError(f"{key}: {str(error['input'])[:60]!r} won't do. {wanted.replace('Input', 'It', 1)}.") from None


def _refuse_unusable(given: Any, key: str, depth: int = 0) -> None:
    """Refuses values that TOML's parser lets through, and that NumPy or the file system would fail on."""
    if depth > _MOST_DEPTH:
        raise InputError(f"{key[:80]}: this is nested too deeply. Flatten it.")
    if isinstance(given, Mapping):
        for name, value in given.items():
            _refuse_unusable(value, f"{key}.{name}" if key else str(name), depth + 1)
    elif isinstance(given, list):
        for value in (value for value in given if type(value) is not float):
            _refuse_unusable(value, key, depth + 1)
    elif isinstance(given, int) and not -(2**63) <= given < 2**64:
        raise InputError(f"{key}: this whole number is too large for 64 bits. Write a smaller one.")
    elif isinstance(given, str) and "\0" in given:
        raise InputError(f"{key}: this holds a null character. Remove it.")


def _keys(section: Any, place: tuple[int | str, ...]) -> list[str]:
    """The keys that the table at this place may have."""
    steps = list(place)
    while steps:
        annotation = section.model_fields[steps.pop(0)].annotation
        while not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
            origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
            annotation = arguments[-1 if origin is dict else 0]
            steps = steps[1:] if origin in (dict, list) else steps
        section = annotation
    return [field.alias or name for name, field in section.model_fields.items()]
