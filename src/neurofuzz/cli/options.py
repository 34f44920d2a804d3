"""Arguments that several commands share."""

import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neurofuzz.errors import InputError

if TYPE_CHECKING:
    from neurofuzz.target.target import Target

Property = Annotated[
    Path | None, typer.Option("--property", metavar="FILE.vnnlib", help="A VNN-LIB property. TARGET is then the model.")
]
TargetFile = Annotated[Path, typer.Argument(metavar="TARGET", help="The target file.", show_default=False)]
Directory = Annotated[Path, typer.Argument(metavar="DIR", help="A run directory.", show_default=False)]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="A new run directory.", show_default="runs/NAME")]
Tests = Annotated[int | None, typer.Option(min=1, help="The most tests to spend.", show_default="100000")]
Time = Annotated[str | None, typer.Option(metavar="90s", help="The most time to search. Alone, it lifts --tests.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same findings.")]
Workers = Annotated[int | None, typer.Option(min=1, metavar="N", help="Spread the work over this many Ray workers.")]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use the workers of this Ray cluster.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print only warnings and errors.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else, on standard output.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the target's search table."),
]


class Done(Exception):
    """Ends a command with an exit code of ours, which the parser can't mistake for one of its own."""

    def __init__(self, code: int) -> None:
        self.code = code


def parse_overrides(pairs: list[str] | None) -> dict[str, Any]:
    """Values are read as TOML. Bare words need no quotes, and commas make a list."""
    overrides = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f"--set: '{pair}' has no value. Write KEY=VALUE, as in bins=50.")
        try:
            overrides[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            words = [word.strip() for word in text.split(",")]
            overrides[key.strip()] = words if len(words) > 1 else text
    return overrides


def unused_directory(name: str) -> Path:
    from neurofuzz.store import directory

    return directory.unused_directory(Path("runs"), name)


def open_target(target: Path, property_file: Path | None = None) -> "Target":
    from neurofuzz.target import loading
    from neurofuzz.vnnlib import properties

    if property_file and target.suffix.lower() == ".toml":
        raise InputError(f"--property goes with a model, and {target} is a target file. Name the .onnx file.")
    return properties.load_property(target, property_file) if property_file else loading.load(target)
