"""Takes the patients' ids and values out of a summary, so that it can be shared."""

from typing import Any, TypeVar

from pydantic import BaseModel

from neurofuzz.limits.sites import SiteValue

Summarised = TypeVar("Summarised", bound=BaseModel)


def anonymised(summary: Summarised) -> Summarised:
    """Return a copy with aliases for ids, in this summary and in any that it holds.

    A limit that reads a patient's values keeps only its ratios: its value and bound would give those away.
    """
    return type(summary).model_validate(_scrubbed(summary.model_dump(round_trip=True)))


def _scrubbed(keys: Any) -> Any:
    if isinstance(keys, list):
        return [_scrubbed(each) for each in keys]
    if not isinstance(keys, dict):
        return keys
    if keys and all(isinstance(each, dict) and isinstance(each.get("alias"), str) for each in keys.values()):
        # Sorted anew, since the order of the ids would show through.
        return {each["alias"]: each for each in sorted(keys.values(), key=lambda each: each["alias"])}
    if keys.get("reads_patient") is True:
        proof = keys["proof"] and keys["proof"] | dict.fromkeys(("at_most", "at_least", "margin"))
        site = keys["worst_site"] and SiteValue(**keys["worst_site"]).withholding()
        return keys | {"worst_site": site, "proof": proof}
    return {name: _scrubbed(value) for name, value in keys.items()}
