"""Splits a CSV file into rows of cells, whatever its encoding and delimiter."""

import csv
import io
import re
from pathlib import Path

from neurofuzz.errors import InputError

_DELIMITERS = "\t;|, "


def read_rows(path: Path) -> tuple[dict[int, list[str]], str]:
    """Return the rows that are not blank, by the line on which each begins, and the delimiter."""
    from bs4 import UnicodeDammit

    content = path.read_bytes() or b"\n"
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    lines = io.StringIO(text, newline=None).readlines()
    delimiter = _delimiter(lines)
    return _rows(path, lines, delimiter), delimiter


def _delimiter(lines: list[str]) -> str:
    """The first that at least half of the lines hold, unless Excel's "sep=" line names one."""
    if lines and (declared := re.match(r"sep=(.)$", lines[0])):
        return declared[1]
    sample = [line.strip(" ") for line in lines[-1000:] if line.strip() and not line.startswith("# ")]
    return next((mark for mark in _DELIMITERS if 2 * sum(mark in line for line in sample) >= len(sample)), ",")


def _rows(path: Path, lines: list[str], delimiter: str) -> dict[int, list[str]]:
    reader, rows, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), {}, 1
    try:
        for row in reader:
            if any("\n" in cell and cell.count(delimiter) >= max(1, len(row) - 1) for cell in row):
                raise InputError(f"{path}, line {line}: a quote here takes in the rows below. Close or remove it.")
            cells = [" ".join(cell.split()) for cell in row]
            if any(cells):
                # NumPy writes "# a b": the mark belongs to the first cell, whatever the delimiter.
                rows[line] = [" ".join(cells[:2]), *cells[2:]] if delimiter == " " and cells[0] == "#" else cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Save it again as CSV.") from error
    return rows
