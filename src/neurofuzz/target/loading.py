"""Reads a target file, loads its model and seeds, and checks that they fit together."""

import itertools
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from neurofuzz.devices.building import resolve_device
from neurofuzz.errors import InputError, ReadingNote, collecting, located
from neurofuzz.files import MEGABYTE, read_text, user_path
from neurofuzz.files.in_memory import held_by
from neurofuzz.files.validation import validate
from neurofuzz.models.base import Model
from neurofuzz.models.python.function import PythonModel
from neurofuzz.models.runner import Runner
from neurofuzz.space.batch import Batch, Origin
from neurofuzz.space.space import Space
from neurofuzz.target.inputs import build_space
from neurofuzz.target.limits import build_limits, with_return_types
from neurofuzz.target.patients import read_patients
from neurofuzz.target.plant_inputs import with_plant_inputs
from neurofuzz.target.python_objects import as_keys, with_additions
from neurofuzz.target.schema import FORMAT, TargetSpec
from neurofuzz.target.seed_values import seed_tables
from neurofuzz.target.target import Target
from neurofuzz.target.wrappers.batch_axes import without_batch_axes
from neurofuzz.target.wrappers.isolation import CrashCatchingRunner
from neurofuzz.target.wrappers.opening import open_model
from neurofuzz.target.wrappers.wiring import wired

MOST_BYTES = 4 * MEGABYTE
_PROBES = 7
_PATH_KEYS = (
    "path",
    "python",
    "weights",
    "code",
    "seeds",
    "rows",
    "labels",
    "electrodes",
    "profile",
    "features",
    "table",
)
# In "models\new.onnx" TOML sees a line break. Nobody means one in a path.
_PATH_VALUE = re.compile(rf'(\b(?:{"|".join(_PATH_KEYS)})\s*=\s*")([^"\n]*)"')
_BACKSLASH = re.compile(r"\\\\|\\(?!u[0-9a-fA-F]{4})")


def load(
    source: str | os.PathLike[str] | Mapping[str, Any],
    model: Any = None,
    *,
    seeds: Any = None,
    limits: Mapping[str, str | Callable[..., Any]] | None = None,
) -> Target:
    """Loads a target: a model, the inputs that it may meet, and the limits that it must keep.

    Args:
        source: A target file, or its keys as a dict. In a dict, paths are relative to the working folder;
            `seeds`, `rows` and `labels` may be NumPy arrays; and a limit may be a function.
        model: Stands in for the [model] table: a `torch.nn.Module`, a Keras model, a function, a `Model` or a path.
        seeds: Replaces the seeds: an array of shape (seeds, *input shape) or a path. If several inputs could take
            them, a dict of those by input name.
        limits: More limits, by name. Each is a text, or a function whose required parameters name signals. The
            function gets each signal in its own unit, with shape (tests, *signal shape). It returns, with the tests
            on axis 0, either ratios, which are over 1 where the limit is broken, or booleans that are true where it
            holds. Ratios steer the search, and booleans can't.

    Raises:
        InputError: A key, a file or an argument is wrong, or the model does not fit the target.
    """
    if isinstance(source, Mapping):
        keys = as_keys(with_additions({"format": FORMAT, **source}, seeds, limits))
        return build(validate(TargetSpec, keys), Path.cwd(), model=model)
    path = Path(source)
    spec, folder = read_spec(path), path.absolute().parent
    with located(path):
        if seeds is None and limits is None:
            return build(spec, folder, path.absolute(), model)
        # The file no longer describes this target, so its runs must not name that file.
        keys = as_keys(with_additions({"name": path.stem} | spec.as_written(), seeds, limits))
        return build(validate(TargetSpec, keys), folder, model=model)


def read_spec(path: Path) -> TargetSpec:
    if path.suffix.lower() in (".onnx", ".pt2", ".py"):
        raise InputError(f"{path} is a model, not a target file. Write one with: neurofuzz init {path}")
    text = _PATH_VALUE.sub(lambda m: m[1] + _BACKSLASH.sub("/", m[2]) + '"', read_text(path, MOST_BYTES))
    with located(path):
        try:
            given = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            curly = " Use straight quotes." if re.search("[“”‘’]", text) else ""
            raise InputError(f"this is not valid TOML: {error}.{curly or ' Correct that line.'}") from error
        except ValueError as error:
            # Python refuses to read an integer of thousands of digits, and doesn't say where it is.
            longest = max(re.finditer("[0-9_]+", text), key=lambda digits: len(digits[0]))
            line = text.count("\n", 0, longest.start()) + 1
            written = text.split("\n")[line - 1][:40]
            raise InputError(f"line {line}, '{written}...': this number is too large. Write a smaller one.") from error
        except RecursionError as error:
            raise InputError("its lists are nested too deeply. Flatten them.") from error
        if given.get("format", FORMAT) != FORMAT:
            raise InputError(f"format: this version reads format {FORMAT}. Write that, or upgrade neurofuzz.")
        return validate(TargetSpec, given)


def build(spec: TargetSpec, folder: Path, path: Path | None = None, model: Any = None) -> Target:
    _check_paths(spec, folder)
    notes: list[ReadingNote] = []
    if spec.device:
        with collecting(notes):
            spec = spec.model_copy(update={"device": resolve_device(spec.device, folder)})
    with collecting(notes):
        spec, patients = read_patients(spec, folder)
    adapter = open_model(spec, folder, model)
    spec = with_plant_inputs(spec, adapter.outputs)
    of_patients = patients.inputs(spec, adapter.inputs) if patients else {}
    with collecting(notes):
        space = build_space(spec.inputs, adapter.inputs, folder, of_patients)
    spec, runner = _probed(without_batch_axes(spec, adapter.without_batch), adapter, space)
    shapes = {name: array.shape[1:] for name, array in runner.fingerprint.items()}
    if clash := [name for name in of_patients if name in shapes and not spec.inputs[name].to_model]:
        raise InputError(
            f"patients: the model's output '{clash[0]}' has a name that a patient's signal needs. Rename one."
        )
    spec = with_return_types(spec, shapes, runner.probes | runner.fingerprint)
    limits = build_limits(spec, shapes, len(space.seeds))
    if any(limit.seeds for limit in limits.stated):
        limits.seed_tables = seed_tables(limits, space, runner)
    return Target(spec, runner, space, limits, folder, path, model, notes)


def _check_paths(spec: TargetSpec, folder: Path) -> None:
    """Refuses a path that the system can't look up, here where its key is known."""
    tables: dict[str, Any] = {"model": spec.model, "plant": spec.plant, "device": spec.device, "search": spec.search}
    tables |= {f"inputs.{name}": each for name, each in spec.inputs.items()}
    tables |= {f"model.against.{name}": each for name, each in spec.model.against.items()}
    for (place, table), key in itertools.product(tables.items(), (*_PATH_KEYS, "runtime")):
        if isinstance(name := getattr(table, key, None), str):
            with located(f"{place}.{key}"):
                if held_by(name) is None:
                    user_path(folder, name)


def _probed(spec: TargetSpec, adapter: Model, space: Space) -> tuple[TargetSpec, Runner]:
    """A model that declares no shapes, and fails on every batch, is tried without a batch axis too."""
    try:
        return spec, runner_of(adapter, spec, space)
    except InputError:
        may_lack_batch = isinstance(adapter, PythonModel) and not adapter.inputs
        # A shape that starts with 1 more likely has the batch axis in it by mistake.
        if may_lack_batch and all(each.shape[:1] != [1] for each in spec.inputs.values()):
            unbatched = without_batch_axes(spec, spec.inputs)
            with suppress(InputError):
                return unbatched, runner_of(wired(adapter, unbatched), unbatched, space)
        raise


def runner_of(adapter: Model, spec: TargetSpec, space: Space) -> Runner:
    with located("model"):
        return (CrashCatchingRunner if spec.model.isolate else Runner)(adapter, space.split(_probes(space).x))


def _probes(space: Space) -> Batch:
    """A few inputs that differ enough to show whether the inputs in a batch affect each other."""
    rng = np.random.default_rng(0)
    starts = space.starts()
    if space.natural_only:
        return space.project(starts[np.linspace(0, len(starts) - 1, _PROBES).astype(int)])
    noise = space.uniform(4, rng)
    noise.x[:] = space.low + (noise.x - space.low) * np.array([[0.05], [0.3], [0.6], [1]], np.float32)
    ends = Batch.of(np.stack([space.low, space.high]), Origin.FREE)
    return space.project(Batch.join([starts[:1], ends, noise]))
