"""The [inputs] tables of a target, checked against the model and turned into a Space."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from neurofuzz.errors import InputError, ReadingNote, located, suggest
from neurofuzz.files import user_path
from neurofuzz.files.in_memory import held_by
from neurofuzz.limits import parser, units
from neurofuzz.models.base import Port
from neurofuzz.space.camera import Camera
from neurofuzz.space.inputs import END_OF_FILE, Input, inside_in
from neurofuzz.space.labels import FROM_FOLDERS, load_labels
from neurofuzz.space.layouts import check_layout
from neurofuzz.space.seeds import file_and_key, read_seeds
from neurofuzz.space.space import Space
from neurofuzz.target.schema import InputSpec

MOST_ELEMENTS = 2**24
_LARGEST = 1e37


def build_space(
    specs: Mapping[str, InputSpec], ports: Mapping[str, Port], folder: Path, built: Mapping[str, Input] | None = None
) -> Space:
    """`built` are the inputs that come from the patients' table."""
    if not specs:
        raise InputError("inputs: there are none. Add a table such as [inputs.image].")
    inputs = []
    for name, spec in specs.items():
        with located(f"inputs.{name}"):
            if ports and spec.to_model and name not in ports:
                raise InputError(f"the model has no such input. {suggest(name, ports)}")
        inputs.append((built or {}).get(name) or _seeded(build_input(name, spec, ports.get(name)), spec, folder))
    if missing := [name for name in ports if name not in specs]:
        raise InputError(f"inputs.{missing[0]}: the model takes this input too. Add a table for it.")
    with located("inputs"):
        return Space(_tied(inputs, specs, folder))


def _tied(inputs: list[Input], specs: Mapping[str, InputSpec], folder: Path) -> list[Input]:
    """Inputs that list the rows of one file take the same row, so that a test can't mix two patients."""
    by_file: dict[tuple[Path, int], list[Input]] = {}
    for each in inputs:
        if (rows := specs[each.name].rows) and held_by(rows) is None:
            file = user_path(folder, file_and_key(rows)[0]).resolve()
            by_file.setdefault((file, len(each.seed_names)), []).extend([each] * file.is_file())
    tables: dict[str, str] = {}
    for (file, _), readers in by_file.items():
        if len(names := [each.name for each in readers]) > 1:
            tables |= dict.fromkeys(names, names[0])
            note = f"{' and '.join(names)} take the same row of {file.name} in each test."
            warnings.warn(ReadingNote(note), stacklevel=1)
    return [replace(each, table=tables[each.name]) if each.name in tables else each for each in inputs]


def build_input(name: str, spec: InputSpec, port: Port | None = None) -> Input:
    """Everything but the seeds."""
    key, shape = f"inputs.{name}", tuple(spec.shape)
    with located(f"{key}.shape"):
        _check_shape(shape, port)
    if spec.layout and len(spec.layout) != len(shape):
        raise InputError(f"{key}.layout: {spec.layout} needs {len(spec.layout)} axes, but the shape has {len(shape)}.")
    if spec.names and len(set(spec.names)) != math.prod(shape):
        raise InputError(f"{key}.names: give {math.prod(shape)} different names, one for each element.")
    if spec.unit and not spec.columns:
        raise InputError(f"{key}.unit: this converts the values of 'columns'. Remove it.")
    headings = spec.columns if spec.columns and len(spec.columns) == math.prod(shape) else ()
    dtype = port.dtype if port else np.dtype(spec.dtype or (bool if _is_truth(spec.value) else np.float32))
    if dtype.kind not in "fiub":
        raise InputError(f"{key}: the model takes {dtype} here, which can't be searched. Export it with numbers.")
    if spec.non_finite and (dtype.kind != "f" or spec.within or spec.natural or spec.value is not None):
        raise InputError(f"{key}.non_finite: only a floating-point input with a plain range can be NaN. Remove it.")
    if spec.encoded:
        if len(shape) != 1 or spec.model_fields_set - {"shape", "seeds", "encoded"} or not spec.seeds:
            raise InputError(f"{key}: an encoded input takes just 'seeds' and shape = [its most bytes].")
        spec, dtype = spec.model_copy(update={"range": [END_OF_FILE, 255]}), np.dtype(np.int16)
    boxes = _boxes(key, spec, dtype)
    low, high, value = _bounds(key, spec, dtype) if boxes is None else (boxes[:, 0].min(0), boxes[:, 1].max(0), None)
    with located(f"{key}.rate"):
        rate = parser.quantity(spec.rate, units.FREQUENCY) if spec.rate else None
    return Input(
        name,
        shape,
        low,
        high,
        dtype,
        value,
        spec.layout,
        bgr=spec.channels == "BGR",
        names=tuple(spec.names or headings),
        levels=spec.levels,
        within=spec.within,
        natural=spec.natural,
        boxes=boxes,
        rate=rate,
        non_finite=spec.non_finite,
        encoded=spec.encoded,
        camera=Camera(spec.resize, spec.grey),
    )


def _is_truth(value: Any) -> bool:
    return bool(value) and all(map(_is_truth, value)) if isinstance(value, list) else isinstance(value, bool)


def _check_shape(shape: tuple[int, ...], port: Port | None) -> None:
    if math.prod(shape) > MOST_ELEMENTS:
        raise InputError(f"{list(shape)} is over the limit of {MOST_ELEMENTS:,} elements. Use a smaller input.")
    if port and port.shape:
        wanted = port.shape[1:]
        if len(wanted) != len(shape) or any(w not in (None, s) for w, s in zip(wanted, shape, strict=True)):
            shown = ", ".join(str(length or "any") for length in wanted)
            raise InputError(f"{list(shape)} is wrong: without its batch axis, the model takes [{shown}]. Write that.")


def _boxes(key: str, spec: InputSpec, dtype: np.dtype) -> np.ndarray | None:
    if spec.boxes is None:
        return None
    if extra := spec.model_fields_set & {"range", "low", "high", "value", "rows", "levels", "within", "natural"}:
        raise InputError(f"{key}.{min(extra)}: 'boxes' already bounds this input. Remove one of the two.")
    if len(spec.boxes) * math.prod(spec.shape) > MOST_ELEMENTS:
        raise InputError(f"{key}.boxes: together they are over the limit of {MOST_ELEMENTS:,} elements. Use fewer.")
    low, high = (
        np.stack([_numbers(f"{key}.boxes.{end}", getattr(box, end), spec.shape) for box in spec.boxes])
        for end in ("low", "high")
    )
    return np.stack(_range(f"{key}.boxes.low", low, high, dtype), 1)


def _bounds(key: str, spec: InputSpec, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    given = [name for name in ("range", "low", "high", "value") if getattr(spec, name) is not None]
    if given == ["value"]:
        if extra := [name for name in ("seeds", "rows", "levels", "within", "natural") if getattr(spec, name)]:
            raise InputError(f"{key}.{extra[0]}: an input with a 'value' is fixed. Remove one of the two.")
        value = _numbers(f"{key}.value", spec.value, spec.shape)
        if dtype.kind != "f" and (value.astype(dtype) != value).any():
            raise InputError(f"{key}.value: the model takes {dtype} here. Give whole numbers that fit it.")
        return value.astype(np.float32), value.astype(np.float32), value
    if not given and (spec.rows or spec.columns):
        widest = np.full(math.prod(spec.shape), _LARGEST, np.float32)
        return -widest, widest, None
    if given not in (["range"], ["low", "high"]):
        raise InputError(f"{key}: give just one of: range = [low, high]; both low and high; or a fixed value.")
    ends = zip(given * 2, spec.range or (spec.low, spec.high), strict=False)
    low, high = (_numbers(f"{key}.{name}", end, spec.shape) for name, end in ends)
    return *_range(f"{key}.{given[0]}", low, high, dtype), None


def _range(key: str, low: np.ndarray, high: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    if (reversed_ends := np.flatnonzero(low > high)).size:
        at = reversed_ends[0]
        raise InputError(f"{key}: the low end {low.flat[at]:g} is above the high end {high.flat[at]:g}. Swap them.")
    info = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype if dtype.kind != "b" else np.uint8)
    if low.min() < info.min or high.max() > info.max or (dtype.kind != "f" and (np.ceil(low) > high).any()):
        raise InputError(f"{key}: the model takes {dtype} here, which can't hold this range. Correct it.")
    return inside_in(dtype, low, high)


def _numbers(key: str, given: Any, shape: list[int]) -> np.ndarray:
    """One number, a flat list, or nested lists that broadcast to the shape."""
    try:
        array = np.asarray(given)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "fib" or not (abs(array) <= _LARGEST).all():
        raise InputError(f"{key}: give a finite number or a list of them, without quotes.")
    if array.shape == (math.prod(shape),):
        return array.astype(np.float64)
    try:
        return np.broadcast_to(array, shape).astype(np.float64).ravel()
    except ValueError:
        raise InputError(
            f"{key}: {array.size} numbers don't fit the shape {shape}. Give one, or {math.prod(shape)}."
        ) from None


def _seeded(each: Input, spec: InputSpec, folder: Path) -> Input:
    key = f"inputs.{each.name}"
    if spec.layout:
        with located(f"{key}.layout"):
            check_layout(spec.layout, spec.shape)
    if spec.rows and (extra := [name for name in ("seeds", "levels", "within", "natural") if getattr(spec, name)]):
        raise InputError(f"{key}.{extra[0]}: 'rows' already lists every value. Remove one of the two.")
    if spec.natural and not each.is_picture:
        raise InputError(f"{key}.natural: only pictures have natural transformations. Give it a 'layout'.")
    if not each.is_picture and (extra := sorted(spec.model_fields_set & {"resize", "grey"})):
        raise InputError(f"{key}.{extra[0]}: this is for pictures. Give the input a 'layout', or remove the key.")
    if spec.within and not each.reach.any():
        raise InputError(f"{key}.within: {spec.within:g} is less than one step of this input's values. Raise it.")
    if each.is_picture and each.dtype == np.uint8 and spec.range == [0, 1] and spec.levels != 2:
        raise InputError(
            f"{key}.range: the model takes uint8 here, so this would test only the values 0 and 1. "
            "Write [0, 255], or say levels = 2 for a mask."
        )
    pattern = spec.rows or spec.seeds
    if spec.labels and not spec.seeds:
        raise InputError(f"{key}.labels: these belong to seeds. Add 'seeds'.")
    if not pattern:
        if spec.within or spec.natural:
            raise InputError(f"{key}.{'within' if spec.within else 'natural'}: this is relative to seeds. Add 'seeds'.")
        return each
    with located(f"{key}.{'rows' if spec.rows else 'seeds'}"):
        into, one_each = replace(each, only_seeds=bool(spec.rows)), spec.labels not in (None, FROM_FOLDERS)
        seeds, names, photographs = read_seeds(pattern, folder, into, one_each)
    if spec.rows and each.high.max() >= np.float32(_LARGEST) and abs(seeds).max() > _LARGEST / 1e9:
        raise InputError(f"{key}.rows: pictures and sounds are scaled to the input's range. Add a 'range'.")
    if spec.rows:
        return replace(each, seeds=seeds, seed_names=names, only_seeds=True, low=seeds.min(0), high=seeds.max(0))
    with located(f"{key}.labels"):
        labels = load_labels(spec.labels, spec.classes or (), names, folder) if spec.labels else None
    return replace(each, seeds=seeds, seed_names=names, labels=labels, photographs=photographs)
