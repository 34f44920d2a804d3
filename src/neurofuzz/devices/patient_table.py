"""The [patients] table: a clinic's sheets, read into arrays with one row for each patient."""

import re
import warnings
from collections.abc import Iterable, Sequence
from itertools import compress, islice
from pathlib import Path

import numpy as np

from neurofuzz.devices.cells import name_and_unit, name_key
from neurofuzz.devices.electrode_order import by_number, in_model_order
from neurofuzz.devices.patient_cells import DISABLED, POSITIVE, CellReader, Cells, ColumnRequest, Labels
from neurofuzz.devices.patient_sheet import PatientSheet, matching
from neurofuzz.devices.spec import PatientsSpec
from neurofuzz.errors import InputError, ReadingNote, located, suggest
from neurofuzz.files import user_path
from neurofuzz.files.tables import CellGrid, read_grids
from neurofuzz.files.workbooks import cell_name

MOST_PATIENTS = 100_000
_MOST_MARKS, _MOST_TITLE_ROWS, _OUTLYING = 8, 10, 20
_MEANS_ON = re.compile(r"(?<![a-z])(enabled|active|activated|on)(?![a-z])", re.IGNORECASE)
_NO_ELECTRODE = ("", "none", "-", "–", "no")
_TRAILING_NUMBER = re.compile(r"((?<![A-Za-z])[Ee])?[0-9]+$")


class PatientTable:
    """The patients of all the sheets that hold any of `headings`, sorted by id, so that a sheet's order is no matter.

    `electrodes` are the device's names in the model's order. Without a device, the first column that names the
    electrodes sets them.
    """

    def __init__(self, spec: PatientsSpec, folder: Path, headings: Sequence[str], electrodes: Sequence[str]) -> None:
        self.electrodes = list(electrodes)
        grids = _grids(spec, folder, headings)
        self.sheets = [PatientSheet(grid.table([spec.id]), spec.id, spec.electrode) for grid in grids]
        self._headings = [heading for sheet in self.sheets for heading in sheet.table.header if heading]
        if spec.electrode and not any(sheet.is_long for sheet in self.sheets):
            raise InputError(f"there is no column '{spec.electrode}'. {suggest(spec.electrode, self._headings)}")
        names = {key: name for sheet in reversed(self.sheets) for key, name in sheet.ids.items()}
        if not 0 < len(names) <= MOST_PATIENTS:
            raise InputError(f"there are {len(names):,} patients. Give from 1 to {MOST_PATIENTS:,}.")
        self._keys = sorted(names, key=lambda key: re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), key))
        self.ids = [names[key] for key in self._keys]

    def values(self, request: ColumnRequest) -> tuple[np.ndarray, list[str]]:
        """Return (patients, values), and each value's heading. Raises InputError, naming a blank or unclear cell."""
        if request.role == DISABLED and (inverse := next(filter(_MEANS_ON.search, request.headings), None)):
            raise InputError(f"'{inverse}' reads as the electrodes that are on. Name the signal 'enabled' instead.")
        parts = [self._part(heading, request) for heading in self._in_order(request)]
        values = np.hstack([part for part, _ in parts])
        if request.size not in (None, values.shape[1]):
            raise InputError(f"these give {values.shape[1]:,} values, but the shape has {request.size:,}. Correct one.")
        if len(parts) > 1 and any(part.shape[1] > 1 for part, _ in parts) and request.role:
            raise InputError("one of these has a value for each electrode already. Name it alone.")

        def cell_of(patient: int, element: int) -> tuple[PatientSheet, int, int]:
            return [(cells[patient][0], *cell) for _, cells in parts for cell in cells[patient][1]][element]

        is_wrong = (values < request.low) | (values > request.high)
        if request.role in POSITIVE:
            is_wrong |= values == 0
        if is_wrong.any():
            patient, element = np.argwhere(is_wrong)[0]
            sheet, row, column = cell_of(patient, element)
            low, high = (np.broadcast_to(end, values.shape[1])[element] for end in (request.low, request.high))
            wanted = "above zero" if request.role in POSITIVE else f"from {low:g} to {high:g}"
            raise InputError(
                f"patient '{self.ids[patient]}': {sheet.place(row, column)} holds "
                f"'{sheet.table.rows[row][column]}'. It must be {wanted}."
            )
        if (
            request.role == "threshold"
            and (outlying := np.argwhere(abs(values) > _OUTLYING * np.median(abs(values)))).size
        ):
            sheet, row, column = cell_of(*outlying[0])
            address = cell_name(sheet.table.lines[row], column)
            note = f"The threshold in cell {address} is over {_OUTLYING} times the median"
            warnings.warn(ReadingNote(f"{note}. If that is a slip, it hides violations."), stacklevel=1)
        return values, [cells[0][0].table.header[column] for _, cells in parts for _, column in cells[0][1]]

    def _in_order(self, request: ColumnRequest) -> Sequence[str]:
        """The headings as they are listed, unless they are the device's own names."""
        headings = request.headings
        bare = {name_and_unit(heading)[0]: heading for heading in headings}
        if len({*headings}) < len(headings):
            raise InputError("a heading stands twice. List each once.")
        if len(headings) > 1 and {*map(name_key, bare)} == {*map(name_key, self.electrodes)}:
            return [bare[name] for name in in_model_order(bare, self.electrodes)]
        if len(headings) > 1 and not self.electrodes and request.role in (*POSITIVE, DISABLED):
            numbers = [match[0] for name in bare if (match := _TRAILING_NUMBER.search(name))]
            self.electrodes = numbers if len(numbers) == len(headings) and by_number(numbers) == numbers else []
        return headings

    def _part(self, heading: str, request: ColumnRequest) -> tuple[np.ndarray, list[tuple[PatientSheet, Cells]]]:
        """The values under one heading, (patients, values), and the cells that each patient's came from."""
        holders = {sheet: own for sheet in self.sheets if (own := sheet.columns_under(heading))}
        if not holders:
            files = " and ".join(dict.fromkeys(str(sheet.table.path) for sheet in self.sheets))
            raise InputError(f"{files} has no column '{heading}'. {suggest(heading, self._headings)}")
        found: dict[str, tuple[PatientSheet, Cells]] = {}
        for sheet, labels in holders.items():
            for key, cells in self._cells(sheet, heading, labels, request).items():
                if (other := found.setdefault(key, (sheet, cells))[0]) is not sheet:
                    remedy = f"Both have '{heading}'. Name the sheet to read as patients.sheet"
                    raise sheet.repeated(sheet.rows[key][0], other, other.rows[key][0], remedy)
        rows, reader = [], CellReader(request, holders)
        for key, name in zip(self._keys, self.ids, strict=True):
            with located(f"patient '{name}'"):
                if key not in found:
                    raise InputError(
                        f"{next(iter(holders)).table.name} has no row for them. Add one, with '{heading}'."
                    )
                sheet, cells = found[key]
                is_list = request.role == DISABLED and len(cells) == len(request.headings) == 1 and not sheet.is_long
                rows.append(self._listed(sheet, *cells[0]) if is_list else reader.numbers(sheet, cells))
        if len({*map(len, rows)}) > 1:
            raise InputError(f"the sheets differ in how many values '{heading}' has for a patient. Lay them out alike.")
        return np.array(rows, np.float64), [found[key] for key in self._keys]

    def _cells(self, sheet: PatientSheet, heading: str, labels: Labels, request: ColumnRequest) -> dict[str, Cells]:
        """For each patient of the sheet, the cells that this heading stands for, in the model's order."""
        columns = list(labels)
        if "*" in heading:
            ordered = self._ordered(sheet, [*labels.values()], request)
            columns = [*map({label: column for column, label in labels.items()}.__getitem__, ordered)]
        elif len(columns) > 1:
            raise InputError(f"{sheet.table.name} has two columns named '{heading}'. Remove or rename one.")
        if not (sheet.is_long and len(columns) == 1 and _varies_by_electrode(sheet, columns[0], request)):
            return {key: [(_only_row(sheet, key, column), column) for column in columns] for key in sheet.rows}
        ordered = self._ordered(
            sheet, [*dict.fromkeys(name for own in sheet.electrodes.values() for name in own)], request
        )
        for key, own in sheet.electrodes.items():
            if len(own) < len(ordered):
                missing = next(name for name in ordered if name not in own)
                raise InputError(
                    f"{sheet.table.name}: patient '{sheet.ids[key]}' has no row for electrode '{missing}'. Add one."
                )
        return {key: [(own[name], columns[0]) for name in ordered] for key, own in sheet.electrodes.items()}

    def _ordered(self, sheet: PatientSheet, labels: list[str], request: ColumnRequest) -> list[str]:
        # An input's numbered columns, such as p1 to p8, need not be electrodes.
        are_electrodes = bool(request.role) or len(labels) == len(self.electrodes)
        with located(sheet.table.name):
            ordered = in_model_order(labels, self.electrodes if are_electrodes else ())
        self.electrodes = self.electrodes or (ordered if request.role else [])
        return ordered

    def _listed(self, sheet: PatientSheet, row: int, column: int) -> list[float]:
        """Read a cell that lists the disabled electrodes by name."""
        if not self.electrodes:
            raise InputError("a list of disabled electrodes needs their names. List the electrodes under [device].")
        cell, keys = sheet.table.rows[row][column], [*map(name_key, self.electrodes)]
        names = [] if cell.casefold() in _NO_ELECTRODE else [name for name in re.split(r"[,;\s]+", cell) if name]
        if strangers := [name for name in names if name_key(name) not in keys]:
            raise InputError(
                f"{sheet.place(row, column)} lists '{strangers[0]}', which is no electrode. "
                f"{suggest(strangers[0], self.electrodes)}"
            )
        listed = {*map(name_key, names)}
        return [float(key in listed) for key in keys]


def _grids(spec: PatientsSpec, folder: Path, headings: Sequence[str]) -> list[CellGrid]:
    """The sheets that have the ids and a wanted column or, so that an error can name the column, the first with ids."""
    paths = [user_path(folder, name) for name in spec.table]
    grids = [grid for path in paths for grid in read_grids(path, spec.sheet or ())]
    if not (with_ids := [grid for grid in grids if grid.rows_with([spec.id])]):
        tops = [cell for grid in grids for row in list(grid.rows.values())[:5] for cell in row if cell[:1].isalpha()]
        raise InputError(f"{' and '.join(map(str, paths))} has no column '{spec.id}'. {suggest(spec.id, tops)}")

    def count_wanted(rows: Iterable[list[str]]) -> int:
        cells = [cell for row in rows for cell in row if cell]
        return sum(bool(matching(heading, cells)) for heading in headings[:_MOST_MARKS])

    for grid in (grid for grid in grids if grid not in with_ids):
        if count_wanted(islice(grid.rows.values(), _MOST_TITLE_ROWS)) == len(headings[:_MOST_MARKS]) > 1:
            raise InputError(
                f"{grid.path}, sheet '{grid.sheet}' has the patients' columns, but none headed '{spec.id}'. "
                "Head its ids so, or name the sheets to read as patients.sheet."
            )
    headers = [[cell for row in grid.rows_with([spec.id]) for cell in row] for grid in with_ids]
    used = [any(matching(heading, header) for heading in headings) for header in headers]
    return list(compress(with_ids, used)) or with_ids[:1]


def _varies_by_electrode(sheet: PatientSheet, column: int, request: ColumnRequest) -> bool:
    """In a long sheet, a patient's own parameter is the same on all their rows, or stands on the first alone."""
    if request.size is not None:
        return request.size != len(request.headings)
    if request.role in (*POSITIVE, DISABLED) or "thr" in sheet.table.header[column].casefold():
        return True
    cells = [[sheet.table.rows[row][column] for row in rows] for rows in sheet.rows.values()]
    return any(len({*own}) > 1 for own in cells) and any(any(own[1:]) for own in cells)


def _only_row(sheet: PatientSheet, key: str, column: int) -> int:
    """The row with a patient's one value in this column."""
    first, *others = [row for row in sheet.rows[key] if sheet.table.rows[row][column]] or sheet.rows[key][:1]
    for row in others:
        if sheet.table.rows[row][column] != sheet.table.rows[first][column]:
            raise InputError(
                f"patient '{sheet.ids[key]}' has two values: {sheet.place(row, column)} differs from "
                f"row {sheet.table.lines[first]}. Give one."
            )
    return first
