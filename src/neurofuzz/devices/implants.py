"""pulse2percept's implants as devices."""

import importlib
from collections.abc import Mapping
from typing import Any

from neurofuzz.devices.electrode_table import Electrode
from neurofuzz.errors import InputError, brief, suggest

# The implants whose size in pulse2percept is that of the contact. For ICVP and NeuroPortArray it is the shank's.
_SIZE_IS_THE_CONTACT = {"ArgusI", "ArgusII", "AlphaIMS", "AlphaAMS", "IMIE", "Orion", "GridImplant"}
_SIZE_IS_THE_CONTACT |= {"Suprachoroidal24", "Suprachoroidal44"}


def pulse2percept(part: str) -> Any:
    try:
        return importlib.import_module(f"pulse2percept.{part}")
    except ImportError as error:
        raise InputError("this needs pulse2percept. In the clone, run: pip install '.[pulse2percept]'") from error


def make(name: str, options: Mapping[str, Any]) -> Any:
    library = pulse2percept("implants")
    found = {key: getattr(home, key) for home in (library, library.retina, library.cortex) for key in dir(home)}
    known = {key: kind for key, kind in found.items() if isinstance(kind, type) and issubclass(kind, library.Implant)}
    if name not in known:
        raise InputError(f"pulse2percept has no implant '{name}'. {suggest(name, known)}")
    arguments = {key: tuple(value) if isinstance(value, list) else value for key, value in options.items()}
    if name == "GridImplant" and "radius" in arguments:
        arguments["electrode_type"] = library.DiskElectrode
    try:
        implant = known[name](**arguments)
    except Exception as error:
        raise InputError(
            f"{name} can't be made with these options ({brief(error)}). Correct device.options."
        ) from error
    if str(implant.stimulus_unit) != "uA":
        raise InputError(f"{name} is driven in {implant.stimulus_unit}, not by a current. List its pixels yourself.")
    return implant


def electrodes_of(implant: Any) -> tuple[list[Electrode], str | None]:
    """The electrodes in the implant's own order, and its raster's slot."""
    names = [str(name) for name in implant.electrode_names]
    groups = implant.raster.groups(implant.electrode_names) if implant.raster else None
    thresholds = {str(name): value for name, value in (implant.thresholds or {}).items()}
    electrodes, has_sizes = [], type(implant).__name__ in _SIZE_IS_THE_CONTACT
    for position, (name, part) in enumerate(zip(names, implant.electrode_objects, strict=True)):
        electrode: Electrode = {"name": name, "disabled": not part.activated}
        electrode |= {axis: f"{float(getattr(part, axis))!r} um" for axis in "xyz"}
        if has_sizes and type(part).__name__ == "SquareElectrode":
            electrode["area"] = f"{float(part.side_length) ** 2!r} um^2"
        elif has_sizes and type(part).__name__ == "DiskElectrode":
            electrode["radius"] = f"{float(part.radius)!r} um"
        if groups is not None:
            electrode["group"] = int(groups[position])
        if name in thresholds:
            electrode["threshold"] = f"{float(thresholds[name])!r} uA"
        electrodes.append(electrode)
    slot = implant.raster.group_dur if implant.raster else None
    return electrodes, f"{float(slot)!r} ms" if slot else None
