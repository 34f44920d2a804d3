"""Puts an error about a target file beside the form's field, in the form's words and the user's units."""

import re
from dataclasses import dataclass

from neurofuzz.web.pages.target_form import FIELDS, Row

_IN_THE_FILE = "in the Target file tab"
# What a message says, the field that it is then about, and its words in the form.
_REWORDED = [
    (r"give just one of: range.*", "low", "Fill in both Lowest and Highest, or else only the fixed value."),
    (
        r"the low end (\S+) is above the high end (\S+)\. Swap them\.",
        "low",
        r"Lowest, \1, is above Highest, \2. Swap them.",
    ),
    (r"an input with a 'value' is fixed.*", "", "A fixed input can't have this too. Clear one of the two."),
    (r"give a finite number.*", "", "Give a finite number, or several with commas between."),
    (r"this key is missing.*", "", "Fill this in."),
    (r"Give it a 'layout'", "", "Choose a Layout for pictures"),
    (r"a signal needs a unit.*", "unit", "Give the unit, such as uA. For a pure number, write 1."),
    (r"the value has a unit of its own.*", "unit", "The constant has a unit of its own. Clear Unit."),
    (r"give either 'from'.*", "from", "Fill in either the output or a constant, but not both."),
    (r"give either 'holds'.*", "holds", "Write what must hold."),
    (
        r"Give the signal signed = true",
        "",
        f"Write the bound without its sign, or make the signal signed {_IN_THE_FILE}",
    ),
    (r"or keep its sign with \{.*", "", f"or make it signed {_IN_THE_FILE}."),
    (r"Set 'within' or 'natural' on inputs\.", "", "Fill in “Near seeds”, or choose natural changes, for "),
    (r"there are no limits.*", "holds", "Write at least one limit."),
    (r"Use a signal that has 'from'", "holds", "Use a signal that comes from an output"),
    (r"(unknown unit .*|.* is not a unit.*)", "unit", r"\1"),
    (r"(.*\b(this name|its name)\b.*)", "name", r"\1"),
    (r"It should be a valid integer", "", "It should be a whole number"),
    (r"It should be a valid number", "", "It should be one number"),
]
_SAME_FIELD = {"range": "low", "rows": "seeds"}
_BASE_UNITS = re.compile(r"(?<=a quantity in )\S*[^\s.]")


@dataclass(frozen=True)
class FieldError:
    """A message for one field of the form. `table` is empty for the target's own name and model."""

    table: str
    row: int
    field: str
    text: str


def place(message: str, rows: dict[str, list[Row]]) -> FieldError | None:
    """Find the field that a message is about, from the key that it starts with. None if the form has no such field."""
    for key, field in {"name": "name", "model": "model", "model.path": "model"}.items():
        if message.startswith(f"{key}: "):
            return FieldError("", 0, field, sentence(message.removeprefix(f"{key}: ")))
    for table, fields in FIELDS.items():
        for index, row in reversed(list(enumerate(rows[table]))):
            name = re.escape(row.get("name", ""))
            if found := re.match(rf"{table}(?:\.{name}(?:\.(\w+))?{'|' * (index == 0)}): (.*)", message, re.DOTALL):
                field, text = _reworded(_SAME_FIELD.get(found[1], found[1]), found[2], table, row)
                typed = " ".join(
                    each.get(key, "") for each in (row, *rows["signals"]) for key in ("holds", "unit", "value")
                )
                text = _BASE_UNITS.sub(lambda units: _as_typed(units[0], typed), text)  # noqa: B023
                return FieldError(table, index, field, sentence(text)) if field in ("name", *fields) else None
    return None


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def _reworded(field: str | None, text: str, table: str, row: Row) -> tuple[str, str]:
    for pattern, about, words in _REWORDED:
        text, count = re.subn(pattern, words, text, count=1)
        # A unit can also be wrong inside a limit or a constant.
        if (
            count
            and about in ("name", *FIELDS[table])
            and not (about == "unit" and row.get("value") and not row["unit"])
        ):
            field = field or about
    usual = {"inputs": "low", "signals": "value" if row.get("value") else "from", "limits": "holds"}
    return field or usual[table], text


def _as_typed(base_units: str, typed: str) -> str:
    """Rewrite "A*s^-1" as "uA/ms" or "uA*Hz", with the prefixes that the user typed."""
    above, below = list[str](), list[str]()
    for factor in base_units.split("*"):
        symbol, _, exponent = factor.partition("^")
        power = float(exponent or 1)
        if symbol == "s" and power < 0 and re.search(r"Hz\b", typed) and not re.search(r"/ *[\d.]+ *[muµ]?s\b", typed):
            symbol, power = "Hz", -power
        used = re.search(rf"(?<![^\W\d])[pnuµμmck]?{symbol}\b", typed)
        (above if power > 0 else below).append((used[0] if used else symbol) + f"^{abs(power):g}" * (abs(power) != 1))
    return "/".join(["*".join(above) or "1", *below])
