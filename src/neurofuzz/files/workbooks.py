"""Reads the sheets of Excel and OpenDocument workbooks as rows of text, which is the form that a CSV file has."""

import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from neurofuzz.errors import InputError, brief, suggest
from neurofuzz.files import MEGABYTE, require_file

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MOST_BYTES, _MOST_UNPACKED_BYTES, _MOST_CELLS = 128 * MEGABYTE, 1024 * MEGABYTE, 20_000_000
_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Sheet:
    """One sheet's rows that are not blank, by their number from 1."""

    name: str
    rows: dict[int, list[str]]


def is_workbook(path: Path) -> bool:
    """By its content, since export tools give the suffix .xls to text files too."""
    require_file(path, MOST_BYTES)
    with path.open("rb") as file:
        return file.read(4) in _SIGNATURES


def read_sheets(path: Path, names: Sequence[str] = ()) -> list[Sheet]:
    """Read the named sheets, or else every visible one that is not empty. A formula gives its last saved value."""
    import python_calamine as calamine

    try:
        _require_modest(path)
        with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as workbook:
            grids = [each for each in workbook.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]
            known = {each.name.strip().casefold(): each.name for each in grids}
            if unknown := [name for name in names if name.strip().casefold() not in known]:
                raise InputError(f"{path} has no sheet '{unknown[0]}'. {suggest(unknown[0], known.values())}")
            visible = [each.name for each in grids if each.visible == calamine.SheetVisibleEnum.Visible]
            chosen = dict.fromkeys(known[name.strip().casefold()] for name in names) or visible
            sheets = []
            for sheet in map(workbook.get_sheet_by_name, chosen):
                if sheet.total_height * sheet.total_width > _MOST_CELLS:
                    raise InputError(
                        f"{path}, sheet '{sheet.name}': its cells reach as far as "
                        f"{cell_name(sheet.total_height + 1, sheet.total_width)}. Clear those outside the table."
                    )
                cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                sheets.append(Sheet(sheet.name, dict(_filled_rows(cells))))
    except calamine.PasswordError as error:
        raise InputError(f"{path} is protected by a password. Save a copy without one.") from error
    except (calamine.CalamineError, zipfile.BadZipFile, OSError) as error:
        raise InputError(f"{path} can't be read as a workbook ({brief(error)}). Save it again as .xlsx.") from error
    return [sheet for sheet in sheets if sheet.rows]


def cell_name(row: int, column: int) -> str:
    """A cell's address, such as C7, from its row's number and its column's index from 0."""
    letters = ""
    while column >= 0:
        letters, column = chr(ord("A") + column % 26) + letters, column // 26 - 1
    return f"{letters}{row}"


def _require_modest(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MOST_UNPACKED_BYTES:
                raise InputError(f"{path} unpacks to over {_MOST_UNPACKED_BYTES // MEGABYTE:,} MB. Use a smaller one.")


def _filled_rows(cells: Sequence[Sequence[object]]) -> Iterator[tuple[int, list[str]]]:
    for number, row in enumerate(cells, 1):
        if any(texts := [_text(cell) for cell in row]):
            yield number, texts


def _text(cell: object) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # A fourth decimal shows that the point of 1.234 is no thousands separator.
        return text + "0" * (text[-4:-3] == "." and text[-3:].isdecimal())
    # An error, such as #N/A, has its text as its value.
    return " ".join(str(getattr(cell, "value", cell)).split())
