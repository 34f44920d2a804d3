"""The [device] table. It is first resolved to an inline list of electrodes, which a run records."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from neurofuzz.devices import implants
from neurofuzz.devices.cells import DIMENSIONS, name_key
from neurofuzz.devices.electrode_table import SIZES, Electrode, read_electrodes, refuse_lookalikes
from neurofuzz.devices.spec import DeviceSpec
from neurofuzz.errors import InputError, located, suggest
from neurofuzz.files import user_path
from neurofuzz.limits import parser, tree, units
from neurofuzz.limits.device import Device
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.limits.tree import Expression

MOST_ELECTRODES = 20_000
_POSITIVE = (*SIZES, "threshold", "impedance")
_SIZE_ROUNDING = 0.05
_NUMBER_AND_UNIT = re.compile(r"(-?[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?)(?: ([a-zA-Z]+(?:\^[0-9])?))?")


def resolve_device(spec: DeviceSpec, folder: Path) -> DeviceSpec:
    slot, order, given = spec.slot, spec.order, spec.electrodes or []
    built_in: list[Electrode] = []
    if spec.implant:
        with located("device.implant"):
            built_in, own_slot = implants.electrodes_of(implants.make(spec.implant, spec.options))
        slot = slot or own_slot
    defaults = {key: "the implant" for each in built_in for key in each if key not in ("name", "x", "y", "z")}
    defaults |= dict.fromkeys(spec.every, "'every'")
    with located("device.electrodes"):
        if isinstance(given, str):
            listed = read_electrodes(user_path(folder, given), spec.sheet, spec.units, defaults)
        else:
            listed = [dict(each) for each in given]
            refuse_lookalikes({key: key for each in listed for key in each}, defaults)
        by_name = _by_name(listed)
    if spec.implant:
        with located("device.electrodes"):
            merged = _merged(_by_name(built_in), by_name)
        is_in_rows = order == "rows" and len(by_name) == len(merged)
        by_name = {key: merged[key] for key in by_name} if is_in_rows else merged
    elif not listed:
        raise InputError("device: give 'electrodes', as a list or a sheet, or the name of an 'implant'.")
    elif isinstance(given, str) and order is None and "index" not in listed[0]:
        # Sorting a sheet would otherwise give each electrode another's threshold, unseen.
        raise InputError(
            "device.order: which output of the model drives which electrode? List the names in order, "
            "add an 'index' column, or say order = \"rows\" if the file's rows are in the model's order."
        )
    with located("device.order"):
        electrodes = [_over(spec.every, each) for each in _ordered(by_name, order)]
    if not spec.raster:
        electrodes, slot = [{k: v for k, v in each.items() if k != "group"} for each in electrodes], None
    # Resolved again from a run's record, an implant would otherwise bring back its own electrodes and order.
    names = [str(each["name"]) for each in electrodes] if spec.implant else None
    return DeviceSpec(
        electrodes=electrodes, implant=spec.implant, options=spec.options, order=names, raster=spec.raster, slot=slot
    )


def _by_name(electrodes: Sequence[Electrode]) -> dict[str, Electrode]:
    if len(electrodes) > MOST_ELECTRODES:
        raise InputError(f"there are more than the limit of {MOST_ELECTRODES:,} electrodes.")
    by_name: dict[str, Electrode] = {}
    for position, electrode in enumerate(electrodes):
        if electrode.get("name", "") == "":
            raise InputError(f"electrode number {position + 1} has no 'name'. Give each one.")
        if by_name.setdefault(name_key(electrode["name"]), electrode) is not electrode:
            raise InputError(f"'{electrode['name']}' is listed twice. Remove one.")
    return by_name


def _merged(built_in: dict[str, Electrode], listed: dict[str, Electrode]) -> dict[str, Electrode]:
    names = [str(each["name"]) for each in built_in.values()]
    if strangers := [str(each["name"]) for key, each in listed.items() if key not in built_in]:
        raise InputError(f"the implant has no electrode '{strangers[0]}'. {suggest(strangers[0], names)}")
    return {key: _over(each, listed.get(key, {})) | {"name": each["name"]} for key, each in built_in.items()}


def _over(usual: Electrode, own: Electrode) -> Electrode:
    """Merges an electrode's keys over the defaults. Its own size replaces the default, as an area or as a radius."""
    return {key: value for key, value in usual.items() if key not in SIZES or own.keys().isdisjoint(SIZES)} | own


def _ordered(by_name: dict[str, Electrode], order: list[str] | str | None) -> list[Electrode]:
    electrodes = list(by_name.values())
    if isinstance(order, list):
        if unknown := [name for name in order if name_key(name) not in by_name]:
            names = [str(each["name"]) for each in electrodes]
            raise InputError(f"there is no electrode '{unknown[0]}'. {suggest(unknown[0], names)}")
        if len(set(map(name_key, order))) < len(order):
            raise InputError("a name stands twice. List each driven electrode once.")
        electrodes = [by_name[name_key(name)] for name in order]
    elif any("index" in each for each in electrodes):
        indices = [each.get("index") for each in electrodes]
        if order == "rows":
            if all(type(index) in (int, float) for index in indices) and indices != sorted(indices):  # type: ignore[type-var]
                raise InputError("the rows are not in the order of their 'index' column. Remove one of the two.")
        elif set(indices) not in ({*range(len(indices))}, {*range(1, len(indices) + 1)}):
            raise InputError("the 'index' column must number the electrodes from 0 or 1, with no gaps or repeats.")
        else:
            electrodes.sort(key=lambda each: each["index"])
    return [{key: value for key, value in each.items() if key != "index"} for each in electrodes]


def build_device(spec: DeviceSpec) -> Device:
    """The Device of a spec that has been through `resolve_device`."""
    assert isinstance(spec.electrodes, list)
    electrodes = spec.electrodes
    names = tuple(str(each["name"]) for each in electrodes)
    labels = tuple(f"electrode {name}" for name in names)
    columns = {}
    groups: tuple[str, ...] = ()
    for key in dict.fromkeys(key for each in electrodes for key in each if key != "name"):
        with located(f"device.electrodes: {key}"):
            values = [each.get(key, False if key == "disabled" else None) for each in electrodes]
            if None in values:
                raise InputError(f"{labels[values.index(None)]} has none. Give it one, here or in 'every'.")
            if key == "group":
                spellings: dict[str, str] = {}
                groups = tuple(spellings.setdefault(name_key(value), str(value)) for value in values)
            else:
                columns[key] = replace(_column(key, values, labels), labels=labels)
    _require_one_size(columns, labels)
    if "diameter" in columns and "radius" not in columns:
        columns["radius"] = replace(columns["diameter"], detail=columns["diameter"].detail / 2)
    if "radius" in columns and "area" not in columns:
        area = math.pi * columns["radius"].detail ** 2
        columns["area"] = replace(columns["radius"], detail=area, unit=units.usual_unit(units.AREA))
    with located("device.slot"):
        slot = parser.quantity(spec.slot, units.DURATION) if spec.slot else None
    return Device(names, columns, groups, slot, spec.implant)


def _require_one_size(columns: dict[str, Expression], labels: Sequence[str]) -> None:
    to_area = {"radius": (math.pi, 2), "diameter": (math.pi / 4, 2), "area": (1, 1)}
    areas = {key: to_area[key][0] * columns[key].detail ** to_area[key][1] for key in SIZES if key in columns}
    for first, second in itertools.combinations(areas, 2):
        if (differing := np.flatnonzero(~np.isclose(areas[first], areas[second], _SIZE_ROUNDING, 0))).size:
            at = differing[0]
            sizes = " and ".join(f"{key} {columns[key].unit.show(columns[key].detail[at])}" for key in (first, second))
            raise InputError(
                f"device.electrodes: {labels[at]} has {sizes}, which disagree. "
                "Correct one, or keep just the size of the contact."
            )


def _column(key: str, values: list[Any], labels: Sequence[str]) -> Expression:
    if not key.isidentifier():
        raise InputError("limits can't use this name. Use letters, digits and underscores.")
    if key == "disabled" and not all(isinstance(value, bool) for value in values):
        raise InputError("write true or false.")
    cells: list[tuple[float, units.Unit]] = []
    for value, label in zip(values, labels, strict=True):
        with located(label):
            cells.append(_quantity(str(+value if isinstance(value, bool) else value)))
        number, unit = cells[-1]
        if unit.dimension != (dimension := DIMENSIONS.get(key, cells[0][1].dimension)):
            usual = units.usual_unit(dimension)
            raise InputError(f"{label} has '{value}'. Write {units.describe(usual)}, as in \"10 {usual.text}\".")
        if key in _POSITIVE and number <= 0:
            raise InputError(f"{label} has '{value}'. It must be above zero.")
    return replace(tree.constant([number for number, _ in cells]), unit=cells[0][1])


def _quantity(text: str) -> tuple[float, units.Unit]:
    """A cell's SI value and unit. The parser is too slow for thousands of cells, so it gets only the unusual ones."""
    if plain := _NUMBER_AND_UNIT.fullmatch(text):
        unit = units.parse_unit(plain[2]) if plain[2] else units.NUMBER
        number = float(plain[1]) * unit.scale
    elif (node := parser.parse(text, {})).is_truth:
        raise InputError(f"'{text}' is a comparison. Write a number.")
    else:
        number, unit = float(Evaluation({}).value(node)[0]), node.unit
    if not math.isfinite(number):
        raise InputError(f"'{text[:40]}' is not finite. Write a smaller number.")
    return number, unit
