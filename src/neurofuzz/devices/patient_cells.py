"""Reads a patient's cells as numbers, in the unit that an input or a signal wants."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurofuzz.devices.cells import TRUTHS, number_and_unit
from neurofuzz.devices.patient_sheet import PatientSheet
from neurofuzz.errors import InputError, located
from neurofuzz.limits import units

DISABLED = "disabled"
POSITIVE = ("threshold", "impedance")
_WORDS = {word: float(truth) for word, truth in TRUTHS.items() if word in ("yes", "no", "true", "false")}


@dataclass(frozen=True)
class ColumnRequest:
    """What an input or a signal wants of the table."""

    headings: Sequence[str]
    unit: str | None  # that the values are converted to; with none, they are taken as they are written
    role: str = ""  # a signal's name. Some names, such as "threshold", have rules of their own
    size: int | None = None  # how many values, where that is stated
    low: np.ndarray | float = -np.inf
    high: np.ndarray | float = np.inf


Cells = list[tuple[int, int]]  # the row and the column of each value
Labels = dict[int, str]  # by column: what a heading's * stands for there


class CellReader:
    """Reads cells as numbers in the unit that was asked for."""

    def __init__(self, request: ColumnRequest, holders: dict[PatientSheet, Labels]) -> None:
        self._request, self._factors = request, dict[str, float]()
        self._units = {sheet: {c: sheet.unit_of(c, star) for c, star in own.items()} for sheet, own in holders.items()}

    def numbers(self, sheet: PatientSheet, cells: Cells) -> list[float]:
        return [self._number(sheet, row, column) for row, column in cells]

    def _number(self, sheet: PatientSheet, row: int, column: int) -> float:
        cell = sheet.table.rows[row][column]
        if self._request.role == DISABLED:
            if cell.casefold() not in TRUTHS:
                raise InputError(f"{sheet.place(row, column)} holds '{cell[:40]}'. Write yes or no.")
            return float(TRUTHS[cell.casefold()])
        if not cell:
            raise InputError(f"{sheet.place(row, column)} is empty. Fill it in: no value is guessed for a patient.")
        if cell.casefold() in _WORDS and self._request.unit in (None, "1"):
            return _WORDS[cell.casefold()]
        number, unit = number_and_unit(sheet.table, cell, sheet.table.lines[row], column)
        if unit == "%" and self._request.unit is None:
            return number / 100
        if sheet.table.sheet and not unit and self._units[sheet][column] == "%" and 0 < abs(number) <= 1:
            # A workbook stores a cell that shows 50% as 0.5.
            raise InputError(
                f"{sheet.place(row, column)} may be {cell}% or {100 * number:g}%. Remove % from its heading."
            )
        if unit and self._request.unit is None and unit != self._units[sheet][column]:
            raise InputError(
                f"{sheet.place(row, column)} holds '{cell[:40]}'. Write a plain number, or give the input a 'unit'."
            )
        if (unit := unit or self._units[sheet][column]) not in self._factors:
            with located(sheet.place(row, column).rstrip(",")):
                self._factors[unit] = self._factor(unit)
        return number * self._factors[unit]

    def _factor(self, written: str) -> float:
        if self._request.unit is None:
            if written and (others := [each for each in self._factors if each]):
                raise InputError(f"this is in {written}, and another in {others[0]}. Say which 'unit' the input takes.")
            return 1.0
        wanted = units.parse_unit(self._request.unit)
        own = units.parse_unit(written) if written else wanted
        if own.dimension != wanted.dimension:
            raise InputError(f"it is {units.describe(own)}, but {units.describe(wanted)} is wanted. Correct the unit.")
        return own.scale / wanted.scale
