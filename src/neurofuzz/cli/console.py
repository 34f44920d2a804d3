"""Writing to the terminal. Users' names and notes stay text: no markup, and no control characters."""

import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import NoReturn

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from neurofuzz.cli.options import Done
from neurofuzz.report.blocks import Block, Caution, Cell, Grid, Headline, Line, Output, styled
from neurofuzz.report.text import printable

_TONES = {"violated": "bold red", "proved": "bold green", "not_found": "bold", "not_checked": "bold yellow"}
_WIDTH_OF_A_LOG = 200
_muted = ContextVar("muted", default=False)


@contextmanager
def output(quiet: bool, as_json: bool = False) -> Iterator[None]:
    """With either option, mute all but warnings and errors, and send what the model prints to standard error."""
    token = _muted.set(quiet or as_json)
    try:
        with redirect_stdout(sys.stderr if quiet or as_json else sys.stdout):
            yield
    finally:
        _muted.reset(token)


def console(stderr: bool = False, always: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    width = None if stream.isatty() else _WIDTH_OF_A_LOG
    return Console(
        stderr=stderr,
        width=width,
        highlight=False,
        markup=False,
        emoji=False,
        quiet=_muted.get() and not always,
        # Rich alone would keep bold.
        color_system=None if os.environ.get("NO_COLOR") else "auto",
    )


def text(cell: Cell) -> Text:
    words, style = styled(cell)
    return Text(printable(words), style)


def say(*cells: Cell) -> None:
    console().print(Text().join(map(text, cells)), soft_wrap=True)


def warn(message: str) -> None:
    """Print a warning among the results or, where those are muted, on standard error."""
    console(stderr=_muted.get(), always=True).print(text((message, "yellow")), soft_wrap=True)


def complain(message: str) -> None:
    console(stderr=True, always=True).print(text(("Error: ", "bold red")) + text(message), soft_wrap=True)


def show(blocks: Iterable[Block]) -> None:
    """Print sentences and tables, with one empty line around each table."""
    follows_table = False
    for block in blocks:
        match block:
            case Headline(title, rest, tone):
                say((title, _TONES[tone]), rest)
            case Line():
                say(*block.cells)
            case Caution(words):
                warn(words)
            case Grid():
                _print_table(block, follows_table)
        follows_table = isinstance(block, Grid)


def conclude(work: Callable[[], Output], quiet: bool = False, as_json: bool = False) -> NoReturn:
    """Do a command's work, print its output in the form that was asked for, and end with its exit code."""
    with output(quiet, as_json):
        result = work()
        show(result.blocks)
    if as_json:
        print(json.dumps(result.facts, indent=2, allow_nan=False))
    raise Done(result.exit_code)


def _print_table(grid: Grid, follows_table: bool) -> None:
    screen = console()
    table = Table(box=box.SIMPLE_HEAD if screen.is_terminal else None, show_edge=False, pad_edge=False)
    for heading in grid.headings:
        table.add_column(text(heading.lstrip(">")), justify="right" if heading[:1] == ">" else "left", overflow="fold")
    for row in grid.rows:
        table.add_row(*map(text, row))
    if not follows_table:
        screen.print()
    screen.print(table)
    screen.print()
