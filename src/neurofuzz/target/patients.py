"""Turns [patients] and the keys `columns` into plain inputs, whose values are the rows of one table.

A signal with `columns` becomes an input that the model is not given, and a signal that reads it. The result is again a
valid target, so that a remedy can write it out.
"""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from neurofuzz.devices.cells import name_key
from neurofuzz.devices.patient_cells import DISABLED, ColumnRequest
from neurofuzz.devices.patient_table import PatientTable
from neurofuzz.devices.spec import DeviceSpec
from neurofuzz.errors import InputError, located, suggest
from neurofuzz.limits import units
from neurofuzz.models.base import Port
from neurofuzz.space.cohort import PATIENT_INDEX, PATIENTS
from neurofuzz.space.inputs import Input
from neurofuzz.target.inputs import build_input
from neurofuzz.target.schema import InputSpec, SignalSpec, TargetSpec

_PREFIX, _MOST_NAMES = "patient_", 64
_NOT_WITH_COLUMNS = ("value", "seeds", "rows", "levels", "within", "natural", "boxes", "labels", "layout", "non_finite")


@dataclass(frozen=True)
class PatientValues:
    """Each patient's id and alias, and by input their values, as (patients, size)."""

    patients: tuple[tuple[str, str], ...]
    tables: dict[str, np.ndarray]

    def inputs(self, spec: TargetSpec, ports: Mapping[str, Port]) -> dict[str, Input]:
        """Return the inputs that take these values, checked against the model's."""
        built = {}
        for name, rows in self.tables.items():
            declared = build_input(name, spec.inputs[name], ports.get(name))
            with np.errstate(all="ignore"):
                held = rows.astype(declared.dtype)
            if (is_wrong := (held != rows if declared.is_whole else ~np.isfinite(held))).any():
                patient, element = np.argwhere(is_wrong)[0]
                raise InputError(
                    f"inputs.{name}.columns: patient '{self.patients[patient][0]}' has {rows[patient, element]:g}, "
                    f"and the model takes {declared.dtype} here. Give a number that fits it."
                )
            ends = {"low": rows.min(0), "high": rows.max(0)}
            built[name] = replace(declared, seeds=rows, only_seeds=True, table=PATIENTS, **ends)
        return built | {PATIENT_INDEX: replace(built[PATIENT_INDEX], patients=self.patients)}


def read_patients(spec: TargetSpec, folder: Path) -> tuple[TargetSpec, PatientValues | None]:
    """Return the target with inputs for the patients' signals and index, and the values of all their inputs.

    `spec` has its device resolved. Without one, it gains a device that names the electrodes as the sheet does.
    """
    inputs = {name: each for name, each in spec.inputs.items() if each.columns and name != PATIENT_INDEX}
    signals = {name: each for name, each in spec.signals.items() if each.columns}
    if spec.patients is None:
        if keys := [*(f"inputs.{name}" for name in inputs), *(f"signals.{name}" for name in signals)]:
            raise InputError(f"{keys[0]}.columns: these come from a table of patients. Name it under [patients].")
        if PATIENT_INDEX in spec.inputs and spec.inputs[PATIENT_INDEX].columns:
            raise InputError(f"inputs.{PATIENT_INDEX}: this goes with [patients]. Remove it.")
        return spec, None
    if not inputs and not signals:
        raise InputError("patients: nothing reads this table. Give an input or a signal its 'columns'.")
    _require_free_names(spec, signals)
    only = spec.patients.only
    listed = spec.device.electrodes if spec.device and isinstance(spec.device.electrodes, list) else []
    wanted: list[InputSpec | SignalSpec] = [*inputs.values(), *signals.values()]
    with located("patients.table"):
        headings = [heading for each in wanted for heading in each.columns or ()]
        table = PatientTable(spec.patients, folder, headings, [str(each["name"]) for each in listed])

    keys_of = {name: f"inputs.{name}" for name in inputs} | {_PREFIX + name: f"signals.{name}" for name in signals}
    requests = {name: _of_input(name, each) for name, each in inputs.items()}
    requests |= {_PREFIX + name: _of_signal(name, each) for name, each in signals.items()}
    values, found = {}, {}
    # The others may name the electrodes that a list of disabled ones refers to.
    for name in sorted(requests, key=lambda name: (requests[name].role == DISABLED, not requests[name].role)):
        with located(f"{keys_of[name]}.columns"):
            values[name], found[name] = table.values(requests[name])
    if listed and (disabled := values.get(_PREFIX + DISABLED)) is not None and disabled.shape[1] == len(listed):
        disabled[:, [each.get(DISABLED) is True for each in listed]] = 1

    for name, each in inputs.items():
        if each.to_model and not each.names and len({*found[name]}) == math.prod(each.shape) <= _MOST_NAMES:
            inputs[name] = each.model_copy(update={"names": found[name]})
    spec = spec.model_copy(update={"inputs": spec.inputs | inputs})
    spec = _with_signals_as_inputs(spec, signals, {name: array.shape[1] for name, array in values.items()})
    if table.electrodes and not spec.device:
        spec = spec.model_copy(update={"device": DeviceSpec(electrodes=[{"name": name} for name in table.electrodes])})
    tables, chosen = {name: values[name].astype(np.float32) for name in requests}, _chosen(table.ids, only)
    patients = list(zip(table.ids, _aliases(table.ids, tables), strict=True))
    tables = {name: array[chosen] for name, array in tables.items()}
    tables[PATIENT_INDEX] = np.arange(len(chosen), dtype=np.float32)[:, None]
    return spec, PatientValues(tuple(patients[row] for row in chosen), tables)


def patient_signals(spec: TargetSpec) -> set[str]:
    """The signals that come from the patients' rows."""
    sources = {name: (each.source or "").partition("[")[0] for name, each in spec.signals.items()}
    own = {name for name, each in spec.inputs.items() if each.columns}
    return {name for name, source in sources.items() if source in own}


def _require_free_names(spec: TargetSpec, signals: dict[str, SignalSpec]) -> None:
    taken = [_PREFIX + name for name in signals if _PREFIX + name in spec.inputs]
    if PATIENT_INDEX in spec.inputs and not spec.inputs[PATIENT_INDEX].columns:
        taken.append(PATIENT_INDEX)
    if taken:
        raise InputError(f"inputs.{taken[0]}: with [patients], this name is taken. Rename the input.")
    if "index" in signals:
        raise InputError("signals.index: a patient's signal can't have this name. Choose another.")


def _of_input(name: str, spec: InputSpec) -> ColumnRequest:
    if extra := [key for key in _NOT_WITH_COLUMNS if key in spec.model_fields_set]:
        raise InputError(f"inputs.{name}.{extra[0]}: 'columns' already gives every value. Remove one of the two.")
    with located(f"inputs.{name}.unit"):
        units.parse_unit(spec.unit or "1")
    declared = build_input(name, spec)
    # The declared range was rounded inwards to float32.
    low, high = declared.low - 1e-6 * abs(declared.low), declared.high + 1e-6 * abs(declared.high)
    role = name.removeprefix(_PREFIX) if name.startswith(_PREFIX) and spec.unit else ""
    return ColumnRequest(spec.columns or (), spec.unit, role, declared.size, low, high)


def _of_signal(name: str, spec: SignalSpec) -> ColumnRequest:
    with located(f"signals.{name}"):
        if spec.source is not None or spec.value is not None or spec.axes or spec.rate:
            raise InputError("a signal with 'columns' takes only 'unit' and 'signed'. Remove the rest.")
        if not spec.unit:
            raise InputError('a signal needs a unit. Add one, as in unit = "uA"; unit = "1" is a pure number.')
        units.parse_unit(spec.unit)
    return ColumnRequest(spec.columns or (), spec.unit, name, None, -1e37, 1e37)


def _with_signals_as_inputs(spec: TargetSpec, signals: dict[str, SignalSpec], sizes: dict[str, int]) -> TargetSpec:
    assert spec.patients
    inputs, reading = dict(spec.inputs), {}
    for name, signal in signals.items():
        source, size = _PREFIX + name, sizes[_PREFIX + name]
        inputs[source] = InputSpec(shape=[size], columns=signal.columns, unit=signal.unit, to_model=False)
        reading[name] = signal.model_copy(update={"columns": None, "source": source + "[0]" * (size == 1)})
    inputs[PATIENT_INDEX] = InputSpec(shape=[1], dtype="int32", columns=[spec.patients.id], to_model=False)
    # They go first, so that any other signal can use them.
    return spec.model_copy(update={"inputs": inputs, "signals": reading | spec.signals | reading})


def _chosen(ids: list[str], only: list[str] | None) -> list[int]:
    rows = {name_key(name): row for row, name in enumerate(ids)}
    if unknown := [name for name in only or () if name_key(name) not in rows]:
        raise InputError(f"patients.only: there is no patient '{unknown[0]}'. {suggest(unknown[0], ids)}")
    return sorted({rows[name_key(name)] for name in only or ids})


def _aliases(ids: list[str], tables: dict[str, np.ndarray]) -> list[str]:
    """Number the patients in an order that only someone who has the whole table can work out."""
    secret = hashlib.sha256(repr(ids).encode() + b"".join(tables[name].tobytes() for name in sorted(tables))).digest()
    numbers = 1 + np.random.default_rng(int.from_bytes(secret)).permutation(len(ids))
    return [f"anon-{number:0{math.ceil(math.log10(len(ids) + 1))}}" for number in numbers]
