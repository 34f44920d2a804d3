"""Sentences and tables that the terminal, a notebook and a report can all show. It imports nothing heavy."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Cell = str | tuple[str, str]  # text, or text and a style made of the words bold, red, green and yellow
Tone = Literal["violated", "proved", "not_found", "not_checked"]


@dataclass(frozen=True)
class Headline:
    """A job's verdict. `rest` continues the title, so it starts with a space or a punctuation mark."""

    title: str
    rest: str
    tone: Tone


class Line:
    """A paragraph, made of cells that are joined without spaces."""

    def __init__(self, *cells: Cell) -> None:
        self.cells = cells


@dataclass(frozen=True)
class Caution:
    """A warning, which is shown even where the rest is muted."""

    text: str


@dataclass(frozen=True)
class Grid:
    """A table. A heading that starts with > aligns its column to the right."""

    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]


Block = Headline | Line | Caution | Grid


@dataclass(frozen=True)
class Output:
    """What a command prints: blocks for a person or, with --json, facts for a program."""

    blocks: Iterable[Block]
    facts: Any
    exit_code: int = 0


def command(*words: object) -> tuple[str, str]:
    """Return a neurofuzz command that can be pasted into a shell."""
    return shlex.join(["neurofuzz", *map(str, words)]), "bold"


def styled(cell: Cell) -> tuple[str, str]:
    return (cell, "") if isinstance(cell, str) else cell
