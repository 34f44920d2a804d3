"""A spreadsheet of electrodes, read into the form that a target file would give inline."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

from neurofuzz.devices.cells import DIMENSIONS, TRUTHS, WITH_UNIT, as_name, is_unit, name_and_unit, number_and_unit
from neurofuzz.errors import InputError, located
from neurofuzz.files.tables import Table, plain_name, read_table
from neurofuzz.limits import units

Electrode = dict[str, Any]
SIZES = ("radius", "diameter", "area")
_NAME_HEADINGS = ("name", "electrode", "electrode_name", "electrode_id", "id", "label")
_ALIASES = dict.fromkeys(_NAME_HEADINGS, "name") | {"raster_group": "group", "raster": "group"}
_SYNONYMS = {
    **dict.fromkeys(SIZES, (*SIZES, "diam", "dia", "size")),
    "disabled": ("disabled", "deactivated", "enabled", "activated", "active", "inactive"),
    "threshold": ("threshold", "thr", "thresh"),
}
_MISSPELT = 0.83


def read_electrodes(
    path: Path, sheet: str, given_units: Mapping[str, str], defaults: Mapping[str, str]
) -> list[Electrode]:
    """Reads one dict of keys for each electrode. `defaults` maps each key that has a default to where it is set."""
    table = read_table(path, _NAME_HEADINGS, sheet)
    columns: dict[str, list[Any]] = {}
    headings = {}
    for position, heading in enumerate(table.header):
        key, unit = _key_and_unit(heading)
        headings[key] = heading
        if key in columns:
            raise InputError(f"{path} has two columns for '{key}'. Remove or rename one.")
        is_known = key in (*DIMENSIONS, "name", "group", "disabled", "index", *given_units, *defaults)
        if is_known or (key.isidentifier() and _holds_quantities(table, position, unit)):
            columns[key] = _values(table, position, key, unit or given_units.get(key, ""), key in defaults)
    if "name" not in columns:
        raise InputError(f"{path} has no column headed 'name'. Add a header row, and name each electrode.")
    with located(path):
        refuse_lookalikes(headings, defaults)
    rows = (zip(columns, values, strict=True) for values in zip(*columns.values(), strict=True))
    return [{key: value for key, value in row if value is not None} for row in rows]


def refuse_lookalikes(headings: Mapping[str, str], defaults: Mapping[str, str]) -> None:
    """Refuses a heading that looks like a key with a default, since the default would be used in its place."""
    given = {*headings, *(() if headings.keys().isdisjoint(SIZES) else SIZES)}
    for key in sorted(defaults.keys() - given):
        for other in sorted(headings.keys() - defaults.keys() - DIMENSIONS.keys()):
            words = _words(other)
            if any(_is_among(_words(name), words) for name in _SYNONYMS.get(key, [key])):
                raise InputError(
                    f"there is a column '{headings[other]}', and {defaults[key]} gives '{key}'. "
                    "Name them alike, or apart."
                )


def _is_among(wanted: list[str], words: list[str]) -> bool:
    candidates = [*words, "".join(words)]
    spellings: Iterable[list[str]] = (wanted, ["".join(wanted)])
    return any(all(get_close_matches(word, candidates, 1, _MISSPELT) for word in each) for each in spellings)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def _key_and_unit(heading: str) -> tuple[str, str]:
    name, unit = name_and_unit(heading)
    return _ALIASES.get(plain_name(name), plain_name(name)), unit


def _holds_quantities(table: Table, position: int, unit: str) -> bool:
    """Whether a column holds numbers that limits can use, and not notes or dates."""
    matches = [WITH_UNIT.fullmatch(row[position]) for row in table.rows if row[position]]
    fits = [bool(each and each[1].count(".") < 2 and (not each[2] or is_unit(each[2]))) for each in matches]
    return any(fits) and (all(fits) or is_unit(unit))


def _values(table: Table, position: int, key: str, unit: str, has_default: bool) -> list[Any]:
    cells = [(row[position], line) for row, line in zip(table.rows, table.lines, strict=True)]
    place = partial(table.at, column=position if table.sheet else None)
    if key in ("name", "group"):
        if blank := [line for cell, line in cells if not cell]:
            raise InputError(f"{place(blank[0])}: the {key} is empty. Fill it in, or remove the row.")
        return [as_name(cell) for cell, _ in cells]
    if key == "disabled":
        if unclear := [(cell, line) for cell, line in cells if cell.casefold() not in TRUTHS]:
            raise InputError(f"{place(unclear[0][1])}: 'disabled' is '{unclear[0][0]}'. Write yes or no.")
        return [TRUTHS[cell.casefold()] if cell or not has_default else None for cell, _ in cells]
    if key == "index":
        return [table.number(cell, line, position) for cell, line in cells]
    return [_quantity(table, cell, line, position, key, unit) if cell else None for cell, line in cells]


def _quantity(table: Table, cell: str, line: int, position: int, key: str, unit: str) -> str:
    value, own_unit = number_and_unit(table, cell, line, position)
    unit = own_unit or unit
    with located(table.at(line, position) if table.sheet else f"{table.at(line)}, column '{table.header[position]}'"):
        if key in DIMENSIONS and not unit:
            usual = units.usual_unit(DIMENSIONS[key]).text
            raise InputError(f"it has no unit. Put one in the heading, as in '{key} ({usual})', or in device.units.")
        return f"{value!r} {units.parse_unit(unit).text if unit else ''}".strip()
