"""What sheets of electrodes and of patients share: names, and units in headings and cells."""

import re
from contextlib import suppress

from neurofuzz.errors import InputError
from neurofuzz.files.tables import Table, plain_name
from neurofuzz.limits import units

DIMENSIONS = {
    **dict.fromkeys(["x", "y", "z", "radius", "diameter"], units.LENGTH),
    "area": units.AREA,
    "threshold": units.CURRENT,
    "impedance": units.RESISTANCE,
}
TRUTHS = dict.fromkeys(["true", "yes", "y", "1", "1.0", "x", "disabled"], True)
TRUTHS |= dict.fromkeys(["false", "no", "n", "0", "0.0", ""], False)
WITH_UNIT = re.compile(r"([-+−0-9.,]+(?:[eE][-+]?[0-9]+)?)\s*(.*)")
_BRACKETED = re.compile(r"(.+?)\s*[(\[](.+)[)\]]")
_SUFFIXED = re.compile(r"(.+?)[\s_/]+(\S+)")
_PLAINLY_A_UNIT = re.compile(r"[munpk]([ACVWJFs]|m|ohm)|k?Hz|ohm")


def name_key(name: object) -> str:
    """A normal form of an electrode's or a patient's name, the same for a01 and A1, or for 2 and 2.0."""
    return re.sub(r"(?<![0-9])0+(?=[0-9])", "", "".join(as_name(str(name).strip()).casefold().split()))


def as_name(cell: str) -> str:
    """A name without the decimals that a spreadsheet may add to a whole number."""
    return re.sub(r"^([0-9]+)[.,]0+$", r"\1", cell)


def name_and_unit(heading: str) -> tuple[str, str]:
    """Split a heading such as "Threshold (µA)", "THRESHOLD_UA" or "threshold". The unit may be empty."""
    plain = units.plain_symbols(heading).rstrip("?: ")
    if bracketed := _BRACKETED.fullmatch(plain):
        return bracketed[1], units.with_usual_case(bracketed[2])
    if suffixed := _SUFFIXED.fullmatch(plain):
        # In "level_min" or "offset_m" the ending is as likely part of the name, unless it suits a known column.
        wanted, ending = DIMENSIONS.get(plain_name(suffixed[1])), units.with_usual_case(suffixed[2])
        if wanted and is_unit(ending) and units.parse_unit(ending).dimension == wanted:
            return suffixed[1], ending
        if _PLAINLY_A_UNIT.fullmatch(suffixed[2]):
            return suffixed[1], suffixed[2]
    return plain, ""


def is_unit(text: str) -> bool:
    with suppress(InputError):
        return bool(text and units.parse_unit(text))
    return False


def number_and_unit(table: Table, cell: str, line: int, column: int) -> tuple[float, str]:
    """Read a cell such as "42" or "42 µA"."""
    number, unit = parts.groups() if (parts := WITH_UNIT.fullmatch(cell)) and parts[1].strip("-−") else (cell, "")
    return table.number(number, line, column), unit
