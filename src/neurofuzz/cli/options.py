"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

TargetFile = Annotated[Path, typer.Argument(metavar="TARGET", help="The target file.", show_default=False)]
Directory = Annotated[Path, typer.Argument(metavar="DIR", help="A run directory.", show_default=False)]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print only warnings and errors.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else, on standard output.")]
Trust = Annotated[bool, typer.Option("--trust", help="Run the model of an assessment even if it is code.")]


class Done(Exception):
    """Ends a command with an exit code of ours, which the parser can't mistake for one of its own."""

    def __init__(self, code: int) -> None:
        self.code = code
