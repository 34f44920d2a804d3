"""A target's keys as rows of text, and back. Whatever the form doesn't show, or the user didn't touch, is kept."""

import json
import re
from typing import Any

from django.http import QueryDict

from neurofuzz.errors import InputError, located

Keys = dict[str, Any]
Row = dict[str, str]
FIELDS = {
    "inputs": ("shape", "layout", "low", "high", "value", "seeds", "within", "natural"),
    "signals": ("from", "unit", "value"),
    "limits": ("holds", "source"),
}
_NUMERIC = {"inputs": ("shape", "low", "high", "value", "within")}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_MOST_DEPTH = 8


def rows_of(keys: Keys) -> dict[str, list[Row]]:
    return {table: [_row(table, name, entry) for name, entry in keys.get(table, {}).items()] for table in FIELDS}


def rows_posted(post: QueryDict) -> dict[str, list[Row]]:
    rows = {}
    for table, fields in FIELDS.items():
        names = ("was", "name", *fields)
        columns = [[text.strip() for text in post.getlist(f"{table}.{name}")] for name in names]
        if len(set(map(len, columns))) > 1:
            raise InputError("The form arrived incomplete. Reload it.")
        rows[table] = [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]
    return rows


def applied(rows: dict[str, list[Row]], old: Keys) -> Keys:
    keys = dict(old)
    for table in FIELDS:
        entries: Keys = {}
        for row in rows[table]:
            if not row["name"]:
                # An output that the form offered, and that the user passed over.
                if any(row[field] for field in FIELDS[table] if field != "from"):
                    raise InputError(f"{table}..name: this has no name. Give it one, or remove its row.")
            elif row["name"] in entries:
                raise InputError(f"{table}.{row['name']}.name: two {table} are named '{row['name']}'. Rename one.")
            else:
                entries[row["name"]] = _entry(table, row, old.get(table, {}).get(row["was"], {}))
        if entries or table in keys:
            keys[table] = entries
    return keys


def fitted_to(inputs: Keys, rows: dict[str, list[Row]], old: Keys) -> bool:
    """Fit the rows to another model's `inputs`. Returns whether they did already, by name, so that none was guessed.

    Settings whose name the model lacks go to an input that has none: one of the same shape, or else the next. Those
    that are left over keep their row, for the user to move or remove.
    """
    own = [row for row in rows["inputs"] if old.get("inputs", {}).get(row["was"], {}).get("to_model", True)]
    spare = [row for row in own if row["name"] not in inputs]
    unset = {name: _row("inputs", name, inputs[name]) for name in inputs if all(row["name"] != name for row in own)}
    is_fitting = not spare and not unset
    for needs_same_shape in (True, False):
        for name, blank in list(unset.items()):
            if row := next((r for r in spare if r["shape"] == blank["shape"] or not needs_same_shape), None):
                spare.remove(row)
                row["name"] = unset.pop(name)["name"]
    rows["inputs"] += [blank | {"was": ""} for blank in unset.values()]
    renamed = {row["was"]: row["name"] for row in own if row["was"] and row["was"] not in inputs}
    for row in rows["inputs"]:
        row["shape"] = _text(inputs.get(row["name"], {}).get("shape")) or row["shape"]
    for signal in rows["signals"]:
        source, bracket, rest = signal["from"].partition("[")
        signal["from"] = renamed.get(source, source) + bracket + rest
    return is_fitting


def unshown(keys: Keys) -> list[str]:
    """The keys that only the file shows."""
    shown = {"format", "notes", "model", *FIELDS}
    hidden = [key for key in keys if key not in shown]
    hidden += [f"model.{key}" for key in keys.get("model", {}) if key not in ("path", "weights")]
    for table, fields in FIELDS.items():
        for name, entry in keys.get(table, {}).items():
            hidden += [f"{table}.{name}.{key}" for key in entry if key not in (*fields, "range")]
    return hidden


def _row(table: str, name: str, entry: Keys) -> Row:
    given = entry | dict(zip(("low", "high"), entry.get("range", ()), strict=False))
    return {"was": name, "name": name} | {field: _text(given.get(field)) for field in FIELDS[table]}


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" * value
    if value is None or isinstance(value, str):
        return " ".join((value or "").splitlines()).strip()
    text = re.sub(r"\.0\b", "", json.dumps(value))
    return text[1:-1] if text[0] == "[" and text.count("[") == 1 else text


def _entry(table: str, row: Row, old: Keys) -> Keys:
    shown, entry = _row(table, "", old), dict(old)
    changed = [field for field in FIELDS[table] if row[field] != shown[field]]
    if "range" in entry and {"low", "high"} & {*changed}:
        entry["low"], entry["high"] = entry.pop("range")
    for field in changed:
        with located(f"{table}.{row['name']}.{field}"):
            if row[field]:
                entry[field] = _value(table, field, row[field])
            else:
                entry.pop(field, None)
    if {"low", "high"} & {*changed} and all(type(entry.get(end)) in (int, float) for end in ("low", "high")):
        entry["range"] = [entry.pop("low"), entry.pop("high")]
    return entry


def _value(table: str, field: str, text: str) -> Any:
    if field == "natural":
        return True
    if field not in _NUMERIC.get(table, ()):
        return text
    if field == "shape":
        return _numbers(re.sub(r"\s*[x×,]\s*|\s+", ", ", text.strip("[]() ,")))
    # "0,5" is a half to some, and two numbers to others.
    if "[" not in text and re.search(r"\d,\d", text):
        raise InputError(
            f"'{text[:60]}' could be read two ways. Write decimals with a point, and a space after commas."
        )
    numbers = _numbers(text)
    return numbers[0] if len(numbers) == 1 else numbers


def _numbers(text: str) -> list[Any]:
    def as_json(number: re.Match[str]) -> str:
        return str(int(number[0]) if number[0].lstrip("+-").isdecimal() else float(number[0]))

    plain = text.replace("−", "-")
    try:
        if re.search(r"[^][, ]", _NUMBER.sub("", plain)) or "[" * _MOST_DEPTH in plain.replace(" ", ""):
            raise ValueError
        return list(json.loads(f"[{_NUMBER.sub(as_json, plain)}]"))
    except (ValueError, RecursionError):
        raise InputError(
            f"'{text[:60]}' won't do. Write a number, or several with commas between, and no unit."
        ) from None
