"""A target's keys, written into its file as a person would edit it: comments and untouched lines stay."""

from collections.abc import MutableMapping
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

Keys = dict[str, Any]
_SHORT_FORMS = {"signals": "value", "limits": "holds"}


def rewritten(text: str, old: Keys, new: Keys) -> str:
    """Return `text` edited to hold the keys `new`. `old` are the keys that it holds now."""
    with suppress(TOMLKitError, ValueError):
        document = tomlkit.parse(text)
        _merge(document, _short(old), _short(new))
        # The form must show what will run, so an edit that doesn't read back is not trusted.
        if _short(tomlkit.parse(edited := tomlkit.dumps(document)).unwrap()) == _short(new):
            return edited
    return written(new)


def written(keys: Keys) -> str:
    _merge(document := tomlkit.document(), {}, _short(keys))
    return tomlkit.dumps(document)


def _merge(table: MutableMapping[str, Any], old: Keys, new: Keys, is_one_line_each: bool = False) -> None:
    for key in old.keys() - new.keys():
        del table[key]
    for key, value in new.items():
        if key in old and old[key] == value:
            continue
        if not isinstance(value, dict):
            table[key] = value
        elif isinstance(old.get(key), dict) and isinstance(table[key], dict):
            _merge(table[key], old[key], value, key in _SHORT_FORMS)
        else:
            inner = tomlkit.inline_table() if is_one_line_each else tomlkit.table(key == "inputs" and bool(value))
            _merge(inner, {}, value, key in _SHORT_FORMS)
            table[key] = inner


def _short(keys: Keys) -> Keys:
    """A signal that is only a value, or a limit that is only its condition, is written as that text."""

    def shortened(entry: Any, only: str) -> Any:
        is_plain = isinstance(entry, dict) and [*entry] == [only] and isinstance(entry[only], str)
        return entry[only] if is_plain else entry

    return keys | {
        table: {name: shortened(entry, only) for name, entry in keys[table].items()}
        for table, only in _SHORT_FORMS.items()
        if table in keys
    }
