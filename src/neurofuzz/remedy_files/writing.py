"""What the remedies share: a target's model as ONNX, and a folder with a new model and its target file."""

import glob
import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tomli_w

from neurofuzz import files
from neurofuzz.errors import InputError, NeurofuzzError, brief, located
from neurofuzz.files.in_memory import InMemory
from neurofuzz.models import onnx_export
from neurofuzz.models.base import Arrays, Model
from neurofuzz.models.onnx.model import OnnxModel
from neurofuzz.models.runner import BatchingMode, agree, take
from neurofuzz.space.batch import Batch
from neurofuzz.space.labels import FROM_FOLDERS
from neurofuzz.space.seeds import file_and_key
from neurofuzz.target.loading import load, read_spec
from neurofuzz.target.search_spec import HUB_PREFIX
from neurofuzz.target.target import Target
from neurofuzz.target.wrappers.batch_axes import with_batch_axes
from neurofuzz.target.wrappers.opening import open_here
from neurofuzz.target.wrappers.wiring import WiredModel

MODEL, TARGET = "model.onnx", "target.toml"
CONVERTED = "The verdict is about the converted file, so deploy that file."
_BY_HAND = "Export it yourself, and name that file under [model]."
_LISTED_NUMBERS = re.compile(r"\[\n((?: +[-+.\de]+,\n)+) *\]")
_ARRAY_KEYS = ("seeds", "rows", "labels")
_COMPARED = 16
# A quantiser may round a few elements the other way in another runtime.
_DISAGREEING_SHARE, _QUANTISED_ERROR = 0.02, 0.02


def with_stated_batch_axes(target: Target) -> Target:
    """The same target, saying `batch_axis = false` wherever that was inferred, so that an export is read alike."""
    model = _model_here(target)
    return replace(target, spec=with_batch_axes(target.spec, model.inner if isinstance(model, WiredModel) else model))


def require_writable_limits(target: Target) -> None:
    if functions := list(target.spec.function_limits):
        raise InputError(
            f"limits.{functions[0]}: a Python function can't be written to a target file. Write this limit as a text."
        )


def require_open_loop(target: Target) -> None:
    if target.spec.plant:
        raise InputError("plant: this job takes no closed loop. To keep a policy's limits, use neurofuzz limit.")


def has_graph(target: Target) -> bool:
    """Whether its kind of model can be written as ONNX."""
    return onnx_export.has_graph(_adapter(target))


def conversion_note(target: Target) -> str:
    """What the user must know if the model is of a kind that has to be converted, and else nothing."""
    adapter = _adapter(target)
    return onnx_export.is_converted(adapter) * (
        f"The {adapter.kind} was converted to ONNX, and checked against the original on a few dozen inputs. "
        + CONVERTED
    )


def _adapter(target: Target) -> Model:
    model = target.runner.model
    return model.inner if isinstance(model, WiredModel) else model


def _model_here(target: Target) -> Model:
    return open_here(target.spec, target.folder) if target.spec.model.isolate else target.runner.model


def onnx_of(target: Target, scratch: Path | None = None) -> onnx.ModelProto:
    """Return the model as ONNX, with its batch axes, frames and state as it takes them.

    An export is checked against the model, in a temporary folder under `scratch`.
    """
    require_open_loop(target)
    target = with_stated_batch_axes(target)
    spec = target.spec
    with located("model"):
        if (spec.model.reset and spec.model.per_frame) or target.runner.keeps_state:
            raise InputError(
                "it keeps state to itself from call to call, which an ONNX file can't. "
                "Make the state an input and an output, and name both under model.state."
            )
        if target.runner.mode_doubt:
            raise InputError(target.runner.mode_doubt)
        model = _model_here(target)
        is_single = target.runner.batching is BatchingMode.UNBATCHABLE
        example = take(target.runner.probes, [0] * (model.fixed_batch or (1 if is_single else 2)))
        inner, example = (
            (model.inner, _first_call(model, example)) if isinstance(model, WiredModel) else (model, example)
        )
        stated = {name: spec.inputs[name].batch_axis for name in example}
        axes = {} if is_single else {name: axis for name, axis in stated.items() if axis is not False}
        proto = onnx_export.to_onnx(inner, example, axes)
        if not isinstance(inner, OnnxModel):
            _require_faithful(target, proto, scratch)
    return proto


def _first_call(wiring: WiredModel, inputs: Arrays) -> Arrays:
    calls = []

    def noted(given: Arrays) -> Arrays:
        calls.append({name: np.copy(array) for name, array in given.items()})
        return wiring.inner.run(given)

    with wiring.fresh_state():
        wiring.drive(noted, inputs, np)
    return calls[0]


def _require_faithful(target: Target, proto: onnx.ModelProto, scratch: Path | None) -> None:
    """Check an export against the model, since tracing follows only one branch of each `if`."""
    space = target.space
    free = [] if space.natural_only else [space.uniform(_COMPARED, np.random.default_rng(0))]
    rows = space.project(Batch.join([space.starts()[:_COMPARED], *free])).x
    x = np.concatenate([space.flatten(target.runner.probes), rows])
    with tempfile.TemporaryDirectory(prefix="neurofuzz-", dir=scratch) as folder:
        try:
            found = load(write_remedy(target, proto, Path(folder), "exported")).runner(space.split(x))
        except NeurofuzzError as error:
            raise InputError(
                f"its export to ONNX does not run ({brief(error.__cause__ or error)}). {_BY_HAND}"
            ) from error
    expected = target.runner(space.split(x))
    if any(node.op_type == "DequantizeLinear" for node in proto.graph.node):
        # Each layer of an integer kernel may round a step the other way.
        near = {name: abs(found[name] - each) <= _QUANTISED_ERROR * abs(each).max() for name, each in expected.items()}
        found = {name: np.where(near[name], each, found[name]) for name, each in expected.items()}
    if not agree({name: expected[name] for name in target.limits.outputs}, found, except_share=_DISAGREEING_SHARE):
        raise InputError(
            "its export to ONNX gives other outputs than the model does; it may be random, or branch on its input. "
            + _BY_HAND
        )


def write_remedy(
    target: Target,
    proto: onnx.ModelProto,
    out: Path,
    adjective: str,
    exposed: Sequence[str] = (),
    seen_from: Path | None = None,
) -> Path:
    """Writes the model and its target file, named "NAME-adjective", into `out`. Returns the target file.

    `exposed` are inner values that signals read. `seen_from` is the folder that the files will be moved to.
    """
    out.mkdir(parents=True, exist_ok=True)
    keys: dict[str, Any] = keys_for(target, seen_from or out) | {"name": f"{target.name}-{adjective}"}
    for file_name, (name, key) in array_files(target).items():
        keys["inputs"][name][key] = file_name
        np.save(out / file_name, getattr(target.spec.inputs[name], key).value, allow_pickle=False)
    if exposed:
        keys["model"]["outputs"] = list(exposed)
    with files.replacing(out / MODEL) as file:
        file.write(proto.SerializeToString())
    files.write_text(out / TARGET, as_toml(keys))
    return out / TARGET


def array_files(target: Target) -> dict[str, tuple[str, str]]:
    """Name a file for each array that was given in memory. The values are the input and the key that hold it."""
    return {
        f"{key}-{number}.npy": (name, key)
        for number, (name, each) in enumerate(target.spec.inputs.items(), 1)
        for key in _ARRAY_KEYS
        if isinstance(getattr(each, key), InMemory)
    }


def as_toml(keys: dict[str, Any]) -> str:
    """Return the text of a target file with these keys."""
    return _LISTED_NUMBERS.sub(_on_one_line, tomli_w.dumps(keys))


def _on_one_line(numbers: re.Match[str]) -> str:
    return f"[{' '.join(numbers[1].split()).rstrip(',')}]"


def keys_for(target: Target, out: Path) -> dict[str, Any]:
    """The target's keys for a file in `out`, with MODEL as the model. Other paths lead where they did."""
    keys = target.spec.as_written()
    wiring = {key: value for key, value in keys.get("model", {}).items() if key in ("per_frame", "state")}
    keys["model"] = {"path": MODEL, **wiring}
    if "device" in keys:
        keys["device"] = device_keys(target)
    places = [(each, key) for each in keys["inputs"].values() for key in _ARRAY_KEYS]
    places += [
        (keys.get("device", {}), "electrodes"),
        *((keys.get("search", {}), k) for k in ("profile", "features", "surrogate")),
    ]
    for table, key in places:
        given = table.get(key)
        if isinstance(given, str) and (key, given) != ("labels", FROM_FOLDERS) and not given.startswith(HUB_PREFIX):
            table[key] = _seen_from(out, target.folder, given)
    if "python" in keys.get("plant", {}):
        file, _, name = keys["plant"]["python"].rpartition(":")
        keys["plant"]["python"] = f"{_seen_from(out, target.folder, file)}:{name}"
    if "patients" in keys:
        keys["patients"]["table"] = [_seen_from(out, target.folder, name) for name in keys["patients"]["table"]]
    for section, key in (("signals", "value"), ("limits", "holds")):
        # TOML puts plain values before tables, and the order matters: a signal reads those above it.
        tables = keys.get(section, {})
        if tables and all(list(table) == [key] and isinstance(table[key], str) for table in tables.values()):
            keys[section] = {name: table[key] for name, table in tables.items()}
    return {key: keys[key] for key in type(target.spec).model_fields if key in keys}


def device_keys(target: Target) -> dict[str, Any]:
    """Return [device] as the user wrote it, so that the new file follows a recalibrated table of electrodes."""
    if target.path and (written := read_spec(target.path).device):
        return written.model_dump(exclude_defaults=True)
    assert target.spec.device and target.limits.device
    return target.spec.device.model_dump(exclude_defaults=True) | {"order": list(target.limits.device.names)}


def _seen_from(out: Path, folder: Path, reference: str) -> str:
    name, key = file_and_key(reference)
    if Path(name).expanduser().is_absolute():
        return reference
    # Links are resolved, since ".." leaves the folder that a link leads to.
    if glob.has_magic(name) and not (folder / name).exists():
        moved = Path(glob.escape(_relative(folder.resolve(), out))) / name
    else:
        moved = Path(_relative((folder / name).parent.resolve() / Path(name).name, out))
    return moved.as_posix() + (f":{key}" if key else "")


def _relative(path: Path, out: Path) -> str:
    """Return the path from `out`. It is absolute if the two share only the root, so that `out` can be moved."""
    shares_a_folder = path.parts[:2] == out.resolve().parts[:2]
    return os.path.relpath(path, out.resolve()) if shares_a_folder else str(path)
