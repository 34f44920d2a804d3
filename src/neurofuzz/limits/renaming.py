"""Renames the signals in the text of a limit or a signal."""

import re
from collections.abc import Mapping

from neurofuzz.limits import units

_WORD = re.compile(r"(?P<number>(?<![\w.])\.?\d[\d_.]*(?:[eE][-+]?\d+)?\s*)?(?P<name>[^\W\d]\w*)(?P<call>\s*\()?")


def renamed(text: str, names: Mapping[str, str]) -> str:
    """The text with new `names`. A word after a number is a unit, and one before a bracket a function: both stay."""
    plain = {units.plain_symbols(old): new for old, new in names.items()}
    return _WORD.sub(lambda m: m[0] if m["number"] or m["call"] else plain.get(m[0], m[0]), units.plain_symbols(text))
