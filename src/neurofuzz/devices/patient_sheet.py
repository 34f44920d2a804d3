"""One sheet of patients: whose rows are whose, and which column a heading means."""

import re
from collections.abc import Iterable
from functools import cached_property

from neurofuzz.devices.cells import as_name, name_and_unit, name_key
from neurofuzz.errors import InputError
from neurofuzz.files.tables import Table, plain_name
from neurofuzz.files.workbooks import cell_name

_NUMERIC = re.compile(r"[-+−]?[.,]?[0-9]")
_ELECTRODE_HEADING = re.compile(r"(electrode|channel|contact)(_(name|id|no\.?|number|index|#))?")


def matching(heading: str, header: Iterable[str]) -> dict[int, str]:
    """The columns that a heading means, with or without their units. The values are what its * stands for in each."""
    wanted = re.escape(plain_name(heading)).replace(r"\*", "(.+)", 1)
    pattern, header = re.compile(wanted), list(header)
    whole, bare = header, [name_and_unit(each)[0] for each in header]
    for names in (bare, whole) if "*" in heading else (whole, bare):
        found = {column: pattern.fullmatch(plain_name(name)) for column, name in enumerate(names)}
        if columns := {column: _starred(names[column], each) for column, each in found.items() if each}:
            return columns
    return {}


def _starred(name: str, match: re.Match[str]) -> str:
    """What the * matched, in the heading's own case."""
    if not match.groups():
        return ""
    typed = re.findall(re.escape(match[1]), name, re.IGNORECASE)
    return str(typed[-1] if typed else match[1])


class PatientSheet:
    """A table with a row for each patient or, if it is long, a row for each patient and electrode.

    `rows` has each patient's row numbers, by the normal form of their id.
    """

    def __init__(self, table: Table, id_heading: str, electrode_heading: str | None) -> None:
        self.table, self.id_column = table, table.find(id_heading)
        self.electrode_column = self._electrode_column(electrode_heading)
        self.rows: dict[str, list[int]] = {}
        self.ids: dict[str, str] = {}
        name = key = ""
        for row, cells in enumerate(table.rows):
            if row == 0 and self._has_row_of_units:
                continue
            # Merged cells leave an id on the first of its rows only.
            if cells[self.id_column] != name and (cells[self.id_column] or not self.is_long):
                name, key = cells[self.id_column], name_key(cells[self.id_column])
            if not name:
                raise InputError(f"{self.place(row, self.id_column)} is empty. Name the patient, or remove the row.")
            if key in self.rows and not self.is_long:
                raise self.repeated(
                    row, self, self.rows[key][0], "Remove one, or name the column of electrodes as 'electrode'"
                )
            self.rows.setdefault(key, []).append(row)
            self.ids.setdefault(key, as_name(name))

    @property
    def is_long(self) -> bool:
        return self.electrode_column is not None

    def columns_under(self, heading: str) -> dict[int, str]:
        """As `matching`, but a * never stands for the ids or the electrodes' names."""
        found, naming = matching(heading, self.table.header), (self.id_column, self.electrode_column)
        return {column: star for column, star in found.items() if not (star and column in naming)}

    def place(self, row: int, column: int) -> str:
        """Name a cell, for a message."""
        table = self.table
        address = "" if table.sheet else f", cell {cell_name(table.lines[row], column)},"
        return table.at(table.lines[row], column) + address

    def repeated(self, row: int, other: "PatientSheet", other_row: int, remedy: str) -> InputError:
        first = cell_name(other.table.lines[other_row], other.id_column)
        where = first if other is self else f"{first} of {other.table.name}"
        name = self.table.rows[row][self.id_column]
        return InputError(f"{self.place(row, self.id_column)} repeats the id '{name}' of cell {where}. {remedy}.")

    def unit_of(self, column: int, starred: str) -> str:
        """The unit in a column's heading or in the row of units below it; empty if there is none."""
        unit = name_and_unit(self.table.header[column])[1]
        # In "threshold (A1)" the brackets hold an electrode.
        if unit.casefold() == starred.casefold() or re.fullmatch(r"[A-Za-z]?[0-9]+", unit):
            unit = ""
        return unit or (self.table.rows[0][column].strip("()[]-") if self._has_row_of_units else "")

    @cached_property
    def electrodes(self) -> dict[str, dict[str, int]]:
        """For each patient of a long sheet, the row of each electrode, by its name."""
        column = self.electrode_column
        assert column is not None
        names = {cell: as_name(cell) for cell in {row[column] for row in self.table.rows}}
        keys, spellings = {cell: name_key(cell) for cell in names}, dict[str, str]()
        by_patient: dict[str, dict[str, int]] = {}
        for patient, rows in self.rows.items():
            own = by_patient[patient] = {}
            for row in rows:
                if not (cell := self.table.rows[row][column]):
                    raise InputError(f"{self.place(row, column)} is empty. Name the electrode, or remove the row.")
                if (first := own.setdefault(spellings.setdefault(keys[cell], names[cell]), row)) != row:
                    raise InputError(
                        f"{self.place(row, column)} repeats electrode '{cell}' of patient '{self.ids[patient]}', "
                        f"from cell {cell_name(self.table.lines[first], column)}. Remove one."
                    )
        return by_patient

    @cached_property
    def _has_row_of_units(self) -> bool:
        cells = self.table.rows[0]
        return not cells[self.id_column] and not any(_NUMERIC.match(cell) and cell != "1" for cell in cells)

    def _electrode_column(self, heading: str | None) -> int | None:
        """Unless it is named, it is taken for one only where ids repeat or are left blank."""
        if heading:
            return next(iter(matching(heading, self.table.header)), None)
        ids = [row[self.id_column] for row in self.table.rows]
        named = [i for i, each in enumerate(self.table.header) if _ELECTRODE_HEADING.fullmatch(plain_name(each))]
        return named[0] if len(named) == 1 and 2 * len({*ids} - {""}) <= len(ids) else None
