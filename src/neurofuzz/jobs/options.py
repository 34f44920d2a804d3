"""A job's options: one pydantic model, from which the command line and the web's forms are made."""

import itertools
import os
import re
import tomllib
import typing
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, ValidationInfo
from pydantic.fields import FieldInfo

from neurofuzz.errors import OptionError, suggest
from neurofuzz.files import user_path

DEFAULT_TESTS = 100_000
Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Presentation:
    """How a command line or a form shows an option."""

    kind: type | None = None  # bool, int, float, str or Path; by default, that of the annotation
    metavar: str = ""  # an example of a value
    shown_default: str = ""  # the default in words, where its value doesn't say it
    group: str = ""  # a heading for related options
    flag: str = ""  # if it differs from the name
    positional: bool = False
    required: bool = False
    python_only: bool = False
    local: bool = False  # it names code or resources of this machine, so a service must not let its users set it


@dataclass(frozen=True)
class Parameter:
    """One option of a job, as a command line or a form needs it."""

    name: str
    description: str
    kind: type
    choices: tuple[str, ...]
    many: bool  # it takes a list
    default: Any
    presentation: Presentation

    @classmethod
    def of(cls, name: str, field: FieldInfo) -> Self:
        shown = next(each for each in field.metadata if isinstance(each, Presentation))
        annotation, many = field.annotation, False
        while (origin := typing.get_origin(annotation)) not in (None, typing.Literal):
            many |= origin in (list, dict)
            annotation = typing.get_args(annotation)[0]
        choices = typing.get_args(annotation)
        kind = shown.kind or (str if choices else typing.cast(type, annotation))
        return cls(name, field.description or "", kind, choices, many, field.default, shown)


def option(default: Any, description: str, bounds: Mapping[str, float] | None = None, **presentation: Any) -> Any:
    """Declare an option. `bounds` are pydantic's, such as {"ge": 1}; the other keywords are those of Presentation."""
    field: Any = Field(default, description=description, **(bounds or {}))  # type: ignore[call-overload]
    field.metadata.append(Presentation(**presentation))
    return field


def tests_option(description: str, default: int | None = None, **presentation: Any) -> Any:
    return option(default, description, {"ge": 1}, **presentation)


def time_option(description: str, default: float | None = None, **presentation: Any) -> Any:
    return option(default, description, kind=str, metavar="90s", **presentation)


def data_option(description: str, **presentation: Any) -> Any:
    return option(None, f"{description}, in any form that seeds may have.", kind=Path, metavar="PATH", **presentation)


def to_seconds(time: float | str, name: str = "time") -> float:
    """Read a duration, given in seconds or as text such as "5m". `name` is the option that an error names."""
    if not isinstance(time, str):
        return time
    if not (parts := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(s|sec|m|min|h|)\s*", time)) or not float(parts[1]):
        raise OptionError(name, f"'{time}' is not a duration. Write one such as 90s, 5m or 1.5h.")
    return float(parts[1]) * {"m": 60, "h": 3600}.get(parts[2][:1], 1)


def _duration(given: Any, info: ValidationInfo) -> Any:
    return to_seconds(given, info.field_name or "time")


def as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _comma_separated(given: Any) -> list[str]:
    texts = map(str, as_list(given))
    return [word.strip() for text in texts for word in ([text] if Path(text).is_file() else text.split(","))]


def _overrides(given: Any) -> Any:
    """Read KEY=VALUE pairs, with the values as TOML. Bare words need no quotes, and commas make a list."""
    if isinstance(given, Mapping):
        return given
    overrides = {}
    for pair in as_list(given):
        key, equals, text = str(pair).partition("=")
        if not equals:
            raise OptionError("set", f"'{pair}' has no value. Write KEY=VALUE, as in bins=50.")
        try:
            overrides[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            words = [word.strip() for word in text.split(",")]
            overrides[key.strip()] = words if len(words) > 1 else text
    return overrides


Seconds = Annotated[float, Field(gt=0), BeforeValidator(_duration)]
PathText = Annotated[str, BeforeValidator(lambda given: os.fspath(given) if isinstance(given, os.PathLike) else given)]
Words = Annotated[list[str], BeforeValidator(_comma_separated)]
Overrides = Annotated[dict[str, Any], BeforeValidator(_overrides)]


class JobOptions(BaseModel):
    """The options that every job takes. A job's subclass adds its own, and may give these other descriptions.

    In the docstring of a subclass, all after the first paragraph is part of the job's `--help`.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
    folder_suffix: ClassVar[str] = ""  # the default `out` is runs/TARGET-SUFFIX

    target: Any = option(None, "The target file.", kind=Path, metavar="TARGET", positional=True, required=True)
    out: Path | None = option(
        None, "A new folder for the results.", metavar="DIR", shown_default="in runs/", local=True
    )
    tests: int | None = tests_option("The most tests to spend.", shown_default=str(DEFAULT_TESTS))
    time: Seconds | None = time_option(
        "The most time to search. If no number of tests is given too, they are not capped."
    )
    seed: int = option(0, "The same seed gives the same results.", {"ge": 0})
    data: PathText | None = data_option("Ordinary inputs to use as the seeds", shown_default="the target's")
    patient: Annotated[str, BeforeValidator(str)] | None = option(
        None, "Test only this one of the target's patients.", kind=str, metavar="ID", group="Patients"
    )
    anonymise: bool = option(False, "Keep patients' ids and values out of the files for sharing.", group="Patients")

    @classmethod
    def parameters(cls) -> list[Parameter]:
        """List the options that a command line or a form offers."""
        every = itertools.starmap(Parameter.of, cls.model_fields.items())
        return [each for each in every if not each.presentation.python_only]

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Check the given values. None stands for the default. Raises OptionError."""
        try:
            return cls.model_validate({name: value for name, value in given.items() if value is not None})
        except ValidationError as invalid:
            error = invalid.errors()[0]
            name = str(error["loc"][0])
            if error["type"] == "extra_forbidden":
                raise OptionError(name, f"there is no such option. {suggest(name, cls.model_fields)}") from None
            wanted = error["msg"].replace("Input", "It", 1)
            raise OptionError(name, f"{str(error['input'])[:60]!r} won't do. {wanted}.") from None

    def default_out(self) -> Path:
        """Return the folder that the command line uses when it is given none."""
        stem = Path(self.target).stem if self.target else ""
        return unused_directory(Path("runs"), "-".join(filter(None, (stem, self.folder_suffix))))

    def stored(self, leave_out: Collection[str] = ()) -> tuple[dict[str, Any], dict[str, str]]:
        """Return what a manifest keeps: the plain values, with paths made absolute, and names for Python objects."""
        values, objects = {}, {}
        for name in sorted(self.model_fields_set.difference(("out", *CLUSTER_OPTIONS), leave_out)):
            value, is_path = getattr(self, name), Parameter.of(name, type(self).model_fields[name]).kind is Path
            parts = [_absolute(each) if is_path else each for each in as_list(value)]
            parts = list(value.values()) if isinstance(value, Mapping) else parts
            if all(isinstance(each, str | int | float | list) for each in parts):
                values[name] = value if not is_path else parts if isinstance(value, list) else parts[0]
            else:
                objects[name] = ", ".join(getattr(each, "__name__", type(each).__name__) for each in parts)
        return values, objects


class ClusterOptions(JobOptions):
    """For jobs that can spread their work. These two may differ each time that a job is resumed."""

    workers: int | None = option(
        None, "Spread the work over this many Ray workers.", {"ge": 1}, metavar="N", local=True
    )
    ray: str | None = option(None, "Use the workers of this Ray cluster.", metavar="ADDRESS", local=True)


CLUSTER_OPTIONS = ("workers", "ray")


def property_option() -> Any:
    return option(None, "A VNN-LIB property. The target is then the model.", metavar="FILE.vnnlib")


def overrides_option() -> Any:
    description = "Override a key of the target's search table."
    return option({}, description, kind=str, metavar="KEY=VALUE", flag="set", local=True)


def unused_directory(parent: Path, name: str) -> Path:
    candidates = (parent / (name if number == 1 else f"{name}-{number}") for number in itertools.count(1))
    return next(path for path in candidates if not path.exists())


def _absolute(given: Any) -> Any:
    return str(user_path(Path.cwd(), os.fspath(given))) if isinstance(given, str | os.PathLike) else given
