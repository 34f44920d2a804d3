"""Matches the electrodes that a sheet of patients names with the model's outputs."""

import re
from collections.abc import Collection, Sequence

from neurofuzz.devices.cells import name_key
from neurofuzz.errors import InputError, suggest

_NUMBERED = re.compile(r"(\D*)([0-9]+)")


def in_model_order(labels: Collection[str], known: Sequence[str]) -> list[str]:
    """Sort electrodes' names as the device has them or, without one, by their numbers. Never by the sheet's order."""
    if len(by_key := {name_key(label): label for label in labels}) < len(labels):
        raise InputError(f"two of these name the same electrode: {_listed(labels)}. Remove one.")
    if not known:
        if (numbered := by_number(labels)) is None:
            raise InputError(
                f"which output of the model drives which of the electrodes {_listed(labels)}? Number them from "
                "0 or 1 with no gaps, or list them in the model's order under [device]."
            )
        return numbered
    keys = dict.fromkeys(map(name_key, known))
    if strangers := [label for key, label in by_key.items() if key not in keys]:
        raise InputError(f"there is no electrode '{strangers[0]}'. {suggest(strangers[0], known)}")
    if missing := [name for name in known if name_key(name) not in by_key]:
        raise InputError(f"nothing is given for electrode '{missing[0]}'. Add it.")
    return [by_key[key] for key in keys]


def by_number(labels: Collection[str]) -> list[str] | None:
    """Sort names such as E1, E2, E3. None unless they differ only in a number that counts up from 0 or 1."""
    matches = [match for label in labels if (match := _NUMBERED.fullmatch(label))]
    numbered = {int(match[2]): match[0] for match in matches}
    has_one_stem = len({match[1].casefold() for match in matches}) == 1
    is_complete = {*numbered} in ({*range(len(labels))}, {*range(1, len(labels) + 1)})
    return [numbered[number] for number in sorted(numbered)] if has_one_stem and is_complete else None


def _listed(labels: Collection[str]) -> str:
    return ", ".join(list(labels)[:6]) + ", ..." * (len(labels) > 6)
