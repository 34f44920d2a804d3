"""Checks that an input's layout agrees with its shape."""

from collections.abc import Sequence

from neurofuzz.errors import InputError

_FAMILIES = (("HWC", "CHW"), ("THWC", "TCHW", "CTHW"), ("TC", "CT"))
_GREY_OR_RGB, _MOST_COLOURS = (1, 3), 4
_MONO_OR_STEREO, _MOST_MICROPHONES = (1, 2), 16


def check_layout(layout: str, shape: Sequence[int]) -> None:
    """Raises InputError if the layout does not fit the shape and another layout plainly does."""
    others = ("HWC",) if layout == "THW" else next((family for family in _FAMILIES if layout in family), ())
    given = dict(zip(layout, shape, strict=True))
    for other in others:
        if _is_likelier(dict(zip(other, shape, strict=True)), given):
            words = {"T": "frames" if "H" in given else "samples", "C": "channels", "H": "rows", "W": "columns"}
            reading = ", ".join(f"{words[axis]} = {length}" for axis, length in given.items())
            raise InputError(
                f'{layout} reads the shape {list(shape)} as {reading}. It is likely "{other}": write that.'
            )


def _is_likelier(other: dict[str, int], given: dict[str, int]) -> bool:
    if "H" not in given:
        return given["C"] > _MOST_MICROPHONES and other["C"] in _MONO_OR_STEREO
    if given.get("C") in _GREY_OR_RGB:
        return False
    thinnest, other_thinnest = (min(sizes["H"], sizes["W"]) for sizes in (given, other))
    if "C" not in given:
        return other["C"] in _GREY_OR_RGB and other_thinnest > 2 * other["C"] + 1
    # The colours were taken for a side of the picture, or the frames for the colours.
    is_thin = other["C"] <= _MOST_COLOURS and thinnest <= _MOST_COLOURS and thinnest < other_thinnest
    is_swapped = (other["H"], other["W"]) == (given["H"], given["W"]) and given.get("T") == other["C"]
    return is_thin or (is_swapped and given["C"] > _MOST_COLOURS and other["C"] in _GREY_OR_RGB)
