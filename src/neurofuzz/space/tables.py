"""CSV files as spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from neurofuzz.errors import InputError, suggest
from neurofuzz.files import MEGABYTE, read_text

MOST_BYTES = 128 * MEGABYTE
_NUMBER = re.compile(r"[-+−]?([0-9][0-9.,]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_GROUPED = re.compile(r"[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}")
# A row of these at the foot of a sheet is no electrode and no patient.
_SUMMING = re.compile(r"(grand |sub)?(totals?|sum|mean|average|median|sd|std|stdev|min|max)\W*", re.IGNORECASE)
_ALSO_NAMES: dict[str, Callable[[np.ndarray], Any]] = {"min": np.min, "max": np.max}
_ALSO_NAMES |= dict.fromkeys(["sd", "std"], lambda values: [values.std(), values.std(ddof=min(1, len(values) - 1))])


def plain_name(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip().casefold())


@dataclass(frozen=True)
class Table:
    """Rectangular, with stripped cells. `header` is empty if the file has none."""

    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]

    def find(self, name: str) -> int:
        found = [i for i, heading in enumerate(self.header) if plain_name(heading) == plain_name(name)]
        if len(found) > 1:
            raise InputError(f"{self.path} has two columns named '{name}'. Remove or rename one.")
        if not found:
            raise InputError(f"{self.path} has no column '{name}'. {suggest(name, self.header)}")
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
        plain = cell.replace("−", "-")
        if self._decimal_mark == ",":
            plain = plain.replace(".", "?").replace(",", ".")
        if _NUMBER.fullmatch(plain) and "," not in plain and plain.count(".") < 2:
            return float(plain)
        problem = "is empty" if not cell else f"holds '{cell[:40]}', which is no plain number"
        if _NUMBER.fullmatch(cell):
            problem = f"holds '{cell[:40]}', whose separators are ambiguous"
        raise InputError(
            f"{self.path}, line {line}: column {column + 1} {problem}. "
            "Write a number with a decimal point, no thousands separator and no unit."
        )

    @cached_property
    def _decimal_mark(self) -> str:
        """A comma only on evidence: 1,234 alone could be either."""
        with_commas = (cell for row in self.rows for cell in row if "," in cell and "." not in cell)
        return "," if any(_NUMBER.fullmatch(c) and not _GROUPED.fullmatch(c) for c in with_commas) else "."


def read_table(path: Path, headings: Sequence[str] = ()) -> Table:
    """`headings` are names that mark the header row; without any, it is the last row above the numbers."""
    text = read_text(path, MOST_BYTES)
    delimiter = _delimiter(text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        numbered = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Save it again as CSV.") from error
    comments = [(line, row) for line, row in numbered if row and row[0].startswith("# ")]
    numbered = [(line, row) for line, row in numbered if any(row) and not row[0].startswith("# ")]
    width = max((max(i for i, cell in enumerate(row) if cell) + 1 for _, row in numbered), default=0)
    for line, row in comments:
        if len(row) == width > 1 and 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in row) >= width:
            raise InputError(f"{path}, line {line}: is this a comment or an entry? Remove the line, or its '#'.")
    rows = [(row + [""] * width)[:width] for _, row in numbered]
    first = _first_data_row(rows, {plain_name(heading) for heading in headings})
    if first >= len(rows):
        raise InputError(f"{path} holds no rows of numbers. Put one entry on each row.")
    # A title is above the data too, but fills fewer cells.
    above = rows[first - 1] if first else []
    header = above if 2 * sum(map(bool, above)) > sum(map(bool, rows[first])) else []
    last = len(rows)
    while last > first + 1 and any(_SUMMING.fullmatch(cell) for cell in rows[last - 1][:2]):
        last -= 1
    header, lines = [unicodedata.normalize("NFKC", heading) for heading in header], [line for line, _ in numbered]
    whole = Table(path, header, rows[first:], lines[first:])
    while last < len(rows) and _is_somebody(whole, last - first):
        last += 1
    return Table(path, header, rows[first:last], lines[first:last])


def _is_somebody(table: Table, position: int) -> bool:
    """Max and SD are names too. Such a row is a summary only if its numbers sum up the rows above."""
    row = table.rows[position]
    label = next(match[2] for cell in row[:2] if (match := _SUMMING.fullmatch(cell))).casefold()
    if label not in _ALSO_NAMES:
        return False
    for column in table.numeric_columns():
        with suppress(InputError):
            *above, own = (table.number(each[column], 0, column) for each in table.rows[: position + 1])
            digits = len(re.sub(r"^[^.,]*[.,]?", "", row[column]))
            if not np.isclose(own, _ALSO_NAMES[label](np.array(above)), 0.01, 0.5 * 10.0**-digits).any():
                return True
    return False


def _delimiter(text: str) -> str:
    if declared := re.match(r"sep=(.)\s", text):
        return declared[1]
    lines = [line.strip(" ") for line in text[-1_000_000:].splitlines() if line.strip()]
    counts = Counter(mark for line in lines for mark in "\t;|, " if mark in line)
    return next((mark for mark in "\t;|, " if 2 * counts[mark] >= len(lines)), ",")


def _first_data_row(rows: list[list[str]], headings: set[str]) -> int:
    for position, row in enumerate(rows):
        # A title may hold one of the words too, but it fills just one cell.
        if headings.intersection(map(plain_name, row)) and sum(map(bool, row)) >= min(2, len(row)):
            return position + 1
    counts = [sum(bool(_NUMBER.fullmatch(cell)) for cell in row) for row in rows]
    for position, (row, count) in enumerate(zip(rows, counts, strict=True)):
        # A row that is mostly numbers is data, so a typo in it is reported and not skipped.
        is_numbered_header = row == ["", *map(str, range(len(row) - 1))]
        if count and not is_numbered_header and (2 * count >= max(counts) or count == sum(map(bool, row))):
            return position
    return len(rows)
