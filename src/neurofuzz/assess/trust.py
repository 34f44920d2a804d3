"""Whether loading a target would run code. A folder from someone else is run only on the user's word."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from neurofuzz.assess import snapshot
from neurofuzz.assess.steps import JOURNAL, STEPS
from neurofuzz.errors import InputError, option
from neurofuzz.files import user_path
from neurofuzz.jobs.run import Run
from neurofuzz.space.seeds import file_and_key
from neurofuzz.store.directory import MANIFEST
from neurofuzz.target import loading

# Only what is known to be plain data is listed, so that a new key or format needs trust until it is added.
_DATA_FORMATS = (".onnx", ".tflite", ".prototxt", ".caffemodel")
_TABLES = ("format", "name", "notes", "model", "inputs", "device", "patients", "signals", "limits", "search", "checks")
_MODEL_KEYS = ("path", "weights", "outputs", "per_frame", "state", "isolate", "timeout", "memory_mb")
_DEVICE_KEYS = ("electrodes", "sheet", "order", "units", "every", "raster", "slot")


def code_in(keys: Mapping[str, Any]) -> str:
    """Name the first of a target's keys that may run code, or return "" if none does."""
    model = keys.get("model", {})
    named = [f"[{name}]" for name in keys if name not in _TABLES]
    named += [f"model.{key}" for key in model if key not in _MODEL_KEYS]
    named += [f"device.{key}" for key in keys.get("device", {}) if key not in _DEVICE_KEYS]
    if "path" in model and Path(model["path"]).suffix.lower() not in _DATA_FORMATS:
        named.append(f"model.path ({Path(model['path']).name})")
    return next(iter(named), "")


def reason_to_ask(file: Path, home: Path) -> str:
    """Say why loading a target file of the assessment in `home` needs trust, or return "" if it does not."""
    keys = loading.read_spec(file).as_written()
    if key := code_in(keys):
        return f"its {key} can run code"
    for each in snapshot.path_keys(keys):
        path = user_path(file.parent, file_and_key(each.text)[0])
        if not path.resolve().is_relative_to(home.resolve()):
            return f"its {each.place} lies outside the folder"
        # A folder is read as a TensorFlow SavedModel, whatever its name.
        if each.is_of_model and path.is_dir():
            return f"its {each.place} can run code"
    return ""


def assessment_around(run: Path) -> Path | None:
    """Return the assessment that this folder is, or is a step of."""
    path = run.resolve()
    homes = [path, *(home for home in path.parents[:2] if path.relative_to(home).parts[0] in (s.name for s in STEPS))]
    return next((home for home in homes if (home / JOURNAL).is_file() and (home / MANIFEST).is_file()), None)


def require_trust(run: Run) -> None:
    """Raise InputError if this run is part of an assessment, and loading its target needs the user's word."""
    if not (home := assessment_around(run.path)):
        return
    manifest = run.evidence.manifest
    file = Path(manifest.target_file or "")
    key = code_in(manifest.spec.as_written())
    if reason := reason_to_ask(file, home) if file.is_file() else f"its {key} can run code" * bool(key):
        raise InputError(f"{home} is an assessment, and {reason}. If you trust whoever made it, add {option('trust')}.")
