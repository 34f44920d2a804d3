"""Reads tables from CSV files and workbooks. A row is left out only with a note, and an unclear one is refused."""

import itertools
import math
import re
import statistics
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from neurofuzz.errors import InputError, ReadingNote, suggest
from neurofuzz.files import workbooks
from neurofuzz.files.csv_rows import read_rows

_MOST_TITLE_ROWS = 100
_NUMBER = re.compile(r"[-+−]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}")
# A number, however badly typed (but not a date), or the mark of a missing one. No heading looks like this.
_VALUE = re.compile(
    r"(?!\d{1,4}([-/.])\d\d?\1\d)[-+−<>~]?\s*[.,]?\d|(n/?a|nan|null|none|-?inf|[-–?]+|#\w.*[!?]|#n/a)$", re.IGNORECASE
)
_QUANTITY = re.compile(rf"({_NUMBER.pattern})( \S+)?")
_NAMING = re.compile(r"(\w+_)?(name|id|label|electrode|channel|contact|patient|subject|group|version|note|comment)s?")
_TOTALS = ("total", "totals", "grand total", "subtotal", "subtotals")
_STATISTICS: dict[str, Callable[[np.ndarray], Any]] = {
    **dict.fromkeys(["mean", "average", "avg"], np.mean),
    **dict.fromkeys(["sd", "std", "stdev"], lambda values: [values.std(), values.std(ddof=1)]),
    **dict.fromkeys(["sum", *_TOTALS], np.sum),
    "median": np.median,
    "min": np.min,
    "max": np.max,
}


def plain_name(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip().casefold())


@dataclass(frozen=True)
class Table:
    """Rectangular, with stripped cells. `header` is empty if the file has none."""

    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    delimiter: str
    sheet: str = ""  # of a workbook

    @property
    def name(self) -> str:
        return f"{self.path}, sheet '{self.sheet}'" if self.sheet else str(self.path)

    def at(self, line: int, column: int | None = None) -> str:
        """Name a row or a cell, for a message."""
        if column is None:
            return f"{self.name}, {'row' if self.sheet else 'line'} {line}"
        heading = f" ('{self.header[column]}')" if self.header and self.header[column] else ""
        if self.sheet:
            return f"{self.name}, cell {workbooks.cell_name(line, column)}{heading}"
        return f"{self.at(line)}: column {column + 1}{heading}"

    def find(self, name: str) -> int:
        found = self._columns_by_name.get(plain_name(unicodedata.normalize("NFKC", name)), [])
        if len(found) > 1:
            raise InputError(f"{self.name} has two columns named '{name}'. Remove or rename one.")
        if not found:
            raise InputError(f"{self.name} has no column '{name}'. {suggest(name, self.header)}")
        return found[0]

    def numeric_columns(self) -> list[int]:
        """All but labels, notes, and the unnamed index that pandas writes first."""
        columns = [i for i in range(len(self.rows[0])) if any(_NUMBER.fullmatch(r[i]) for r in self.rows)]
        return [i for i in columns if i or not self.header or self.header[0]]

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """(rows, columns)"""
        values = np.empty((len(self.rows), len(columns)))
        for position, (row, line) in enumerate(zip(self.rows, self.lines, strict=True)):
            values[position] = [self.number(row[column], line, column) for column in columns]
        return values

    def number(self, cell: str, line: int, column: int) -> float:
        if not _NUMBER.fullmatch(cell):
            problem = f"holds '{cell[:40]}', which is no plain number" if cell else "is empty"
        elif _MAYBE_THOUSANDS.fullmatch(cell) and self._decimal_marks != {cell[-4]}:
            problem = f"holds '{cell}', whose separator is ambiguous: it may mark decimals or thousands"
        elif math.isinf(value := float(cell.replace("−", "-").replace(",", "."))):
            problem = f"holds '{cell[:40]}', which is too large"
        else:
            return value
        raise InputError(
            f"{self.at(line, column)} {problem}. "
            "Write a number such as 1234.5, with no thousands separator and no unit."
        )

    @cached_property
    def _columns_by_name(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for position, heading in enumerate(self.header):
            columns.setdefault(plain_name(heading), []).append(position)
        return columns

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """Those that the file is seen to use. Locales with a decimal comma don't separate cells by commas."""
        numbers = []
        for heading, column in itertools.zip_longest(self.header, zip(*self.rows, strict=True), fillvalue=""):
            # The point in a name such as 1.2, or in a note, says nothing of how numbers are written.
            quantities = [_QUANTITY.fullmatch(cell) for cell in column if cell]
            if all(quantities) and not _NAMING.fullmatch(plain_name(heading)):
                numbers += [each[1] for each in quantities if each]
        clear = (number for number in numbers if not _MAYBE_THOUSANDS.fullmatch(number))
        seen = {mark for number in clear for mark in ".," if mark in number}
        return seen or ({"."} if self.delimiter in ", " else set())


def read_table(path: Path, headings: Sequence[str] = (), sheet: str = "") -> Table:
    """Read a CSV file, or one sheet of a workbook: that which is named, or else the only one with these `headings`.

    `headings` are names that mark the header row. Only blank lines, comments and titles are passed over.
    """
    grids = read_grids(path, [sheet] if sheet else [])
    fitting = [grid for grid in grids if grid.rows_with(headings)] or grids
    if len(fitting) > 1:
        names = ", ".join(f"'{grid.sheet}'" for grid in fitting)
        raise InputError(f"{path} has several sheets that could be meant: {names}. Name one as 'sheet', or keep one.")
    return fitting[0].table(headings)


def read_grids(path: Path, sheets: Sequence[str] = ()) -> list["CellGrid"]:
    """Read the cells of a CSV file, or of a workbook's named sheets, or else of all its visible sheets."""
    if workbooks.is_workbook(path):
        grids = [CellGrid(path, each.rows, ",", each.name) for each in workbooks.read_sheets(path, sheets)]
        return grids or [CellGrid(path, {}, ",")]
    return [CellGrid(path, *read_rows(path))]


@dataclass(frozen=True)
class CellGrid:
    """The rows of a file or a sheet that are not blank, by line, before the header is found."""

    path: Path
    rows: dict[int, list[str]]
    delimiter: str
    sheet: str = ""

    def rows_with(self, headings: Sequence[str]) -> list[list[str]]:
        """Those of the first rows that hold one of these headings, and so may be the header."""
        wanted, first = {*map(plain_name, headings)}, itertools.islice(self.rows.values(), _MOST_TITLE_ROWS)
        return [_plain(row) for row in first if not wanted.isdisjoint(map(plain_name, row))]

    def table(self, headings: Sequence[str] = ()) -> Table:
        source = Table(self.path, [], [], [], self.delimiter, self.sheet)
        header_line, header, rows = _split_header(source, self.rows, {plain_name(heading) for heading in headings})
        if not rows:
            raise InputError(f"{source.name} holds no rows of numbers. Put one entry on each row.")
        for line, row in rows.items():
            if header and any(row[len(header) :]):
                raise InputError(
                    f"{source.at(line)}: this has more cells than the header on line {header_line}. "
                    f"Head every column, and put quotes around any cell that holds '{self.delimiter}'."
                )
        width = max(map(len, [header, *rows.values()]))
        header, *cells = (row + [""] * (width - len(row)) for row in [header, *rows.values()])
        return _without_summaries(replace(source, header=header if header_line else [], rows=cells, lines=list(rows)))


def _split_header(
    source: Table, rows: dict[int, list[str]], headings: set[str]
) -> tuple[int, list[str], dict[int, list[str]]]:
    """The header's line (0 if there is none), its cells, and the entries."""
    comments = {line: [row[0][2:], *row[1:]] for line, row in rows.items() if row[0].startswith("# ")}
    rows = {line: row for line, row in rows.items() if line not in comments}
    entries = [line for line, row in rows.items() if _holds_values(row)]
    usual = statistics.median_low([_filled(rows[line]) for line in entries or rows] or [0])
    # Titles and export details fill few cells.
    wide = [line for line, row in rows.items() if 2 * _filled(row) > usual]
    named = [line for line in wide if headings.intersection(map(plain_name, rows[line]))]
    first = (named or wide or [0])[0]
    below = rows[wide[1]] if len(wide) > 1 else []
    has_header = bool(named) or (bool(first) and _is_header(rows[first], below))
    for line, row in comments.items():
        is_like_entry = _filled(row) >= usual or (line > first and any(map(_NUMBER.fullmatch, row[1:])))
        if is_like_entry and any(map(_NUMBER.fullmatch, row)) and (usual > 1 or _NUMBER.fullmatch(row[0])):
            raise InputError(f"{source.at(line)}: is this a comment or an entry? Remove the line, or its '#'.")
    if has_header:
        if above := sorted({*entries}.intersection(line for line in wide if line < first)):
            raise InputError(f"{source.at(above[0])}: this is above the header. Move it below, or remove it.")
        return first, _plain(rows[first]), {line: row for line, row in rows.items() if line > first}
    titles = {line for line, row in rows.items() if line < first and _is_title(row, rows[first])}
    rows = {line: row for line, row in rows.items() if line not in titles}
    # NumPy writes its header as a comment.
    line = max((line for line, row in comments.items() if line < first and _filled(row) == usual > 1), default=0)
    return line, _plain(comments.get(line, [])), rows


def _is_header(row: list[str], below: list[str]) -> bool:
    if row == ["", *map(str, range(len(row) - 1))]:  # as pandas heads an array
        return True
    values = [cell for cell in row if _VALUE.match(cell)]
    # 250Hz, 500Hz, 1000Hz head the plain numbers below them.
    is_series = len({*values}) > 2 and len({*map(_stem, values)}) == 1 and _stem(values[0])[1:].isalpha()
    return (not values or is_series) and not _is_like(row, below)


def _is_title(row: list[str], entry: list[str]) -> bool:
    return not any(row[1:]) and not _holds_values(row) and not _is_like(row, entry)


def _is_like(row: list[str], entry: list[str]) -> bool:
    """P1 above P2 is an entry too, whatever else it holds."""
    return bool(entry) and _stem(row[0]) == _stem(entry[0]) != row[0]


def _stem(cell: str) -> str:
    return re.sub(r"\d+", "#", cell)


def _holds_values(row: list[str]) -> bool:
    return any(map(_VALUE.match, row))


def _filled(row: list[str]) -> int:
    """The first cell always counts, since the column of row names often has no heading."""
    return 1 + sum(map(bool, row[1:]))


def _plain(header: list[str]) -> list[str]:
    return [unicodedata.normalize("NFKC", heading) for heading in header]


def _without_summaries(table: Table) -> Table:
    """Leaves out the rows at the foot that are shown to sum up the others. Max and SD can be names too."""
    names = [next(filter(None, row)) for row in table.rows]
    labels = [name.casefold().strip(":. ") for name in names]
    entries = next((position for position, label in enumerate(labels) if label in _STATISTICS), 0)
    is_summary = [
        label in _STATISTICS and entries > 1 and _summarises(table, position, label, entries)
        for position, label in enumerate(labels)
    ]
    kept = entries if all(is_summary[entries:]) else len(labels)
    for position, (name, line) in enumerate(zip(names, table.lines, strict=True)):
        if position >= kept:
            left_out = f"{table.path.name}, line {line}: '{name}' was left out, since it sums up the rows above."
            warnings.warn(ReadingNote(left_out), stacklevel=1)
        elif is_summary[position] or labels[position] in _TOTALS:
            raise InputError(
                f"{table.at(line)}: '{name}' looks like a summary of the other rows. "
                "Remove it, or rename it if it is an entry."
            )
    return replace(table, rows=table.rows[:kept], lines=table.lines[:kept])


def _summarises(table: Table, position: int, label: str, entries: int) -> bool:
    """Whether every number in this row is that statistic of the first `entries` rows, to within its rounding."""
    for column in table.numeric_columns():
        cells = [row[column] for row in (*table.rows[:entries], table.rows[position])]
        if _NUMBER.fullmatch(cells[-1]) and not all(map(_NUMBER.fullmatch, cells)):
            return False
        if _NUMBER.fullmatch(cells[-1]):
            *above, own = (float(cell.replace("−", "-").replace(",", ".")) for cell in cells)
            digits = len(re.sub(r"^[^.,]*[.,]?", "", cells[-1]))
            # The least and the greatest are copies of an entry. If not, this row may be the one that matters most.
            tolerances = (1e-9, 0) if label in ("min", "max") else (0.01, min(0.5 * 10.0**-digits, 0.1 * abs(own)))
            if not np.isclose(own, _STATISTICS[label](np.array(above)), *tolerances).any():
                return False
    return True
