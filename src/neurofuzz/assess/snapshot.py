"""Copies a target into an assessment's folder, with every file that it reads. All steps then test that copy."""

import glob
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neurofuzz import files
from neurofuzz.errors import InputError
from neurofuzz.files.in_memory import held_by
from neurofuzz.models.runner import BatchingMode, agree
from neurofuzz.remedy_files import writing
from neurofuzz.space import seeds
from neurofuzz.space.labels import FROM_FOLDERS
from neurofuzz.target import loading
from neurofuzz.target.search_spec import HUB_PREFIX
from neurofuzz.target.target import Target

_MODEL = "model"
_MODEL_KEYS = ("path", "python", "weights", "code", "runtime")
_KEYS = {
    "plant": ("python",),
    "device": ("electrodes",),
    "patients": ("table",),
    "search": ("profile", "features", "surrogate"),
}


@dataclass(frozen=True)
class PathKey:
    """A key of a target file that names a file, a folder or a pattern."""

    place: str  # such as "inputs.image.seeds"
    holder: Any  # the table or list that holds it
    key: str | int

    @property
    def text(self) -> str:
        return str(self.holder[self.key])

    @property
    def parts(self) -> tuple[str, str]:
        """The path, and the name of an object or array in that file, with its colon."""
        name, colon, member = self.text.rpartition(":")
        if colon and name.endswith(".py"):
            return name, colon + member
        name, member = seeds.file_and_key(self.text)
        return name, f":{member}" * bool(member)

    @property
    def is_of_model(self) -> bool:
        return self.place.startswith(("model.", "plant."))


def path_keys(keys: dict[str, Any]) -> Iterator[PathKey]:
    """Yield every key that names something on disk."""
    model = keys.get("model", {})
    tables = [("model", model, _MODEL_KEYS), *((name, keys.get(name, {}), own) for name, own in _KEYS.items())]
    tables += [(f"model.against.{name}", table, _MODEL_KEYS) for name, table in model.get("against", {}).items()]
    tables += [(f"inputs.{name}", table, ("seeds", "rows", "labels")) for name, table in keys["inputs"].items()]
    for place, table, key in ((place, table, key) for place, table, own in tables for key in own):
        given = table.get(key)
        if key == "table" and given:
            yield from (PathKey(f"{place}.{key}", given, index) for index in range(len(given)))
        elif isinstance(given, str) and not given.startswith(HUB_PREFIX) and (key, given) != ("labels", FROM_FOLDERS):
            yield from [PathKey(f"{place}.{key}", table, key)] * (key != "runtime" or ".py:" in given)


def copy_target(target: Target, out: Path) -> Target:
    """Write target.toml and its files into the new folder `out`, and load them.

    Raises:
        InputError: The target is not all in files, or its copy does not behave as it does. Nothing is left in `out`.
    """
    try:
        copy = loading.load(_write(target, out))
        _require_same(target, copy, out)
    except (InputError, OSError):
        shutil.rmtree(out, ignore_errors=True)
        raise
    return copy


def _write(target: Target, out: Path) -> Path:
    keys = _keys_of(target)
    named = list(path_keys(keys))
    if any(held_by(each.holder[each.key]) is not None for each in named if each.is_of_model):
        raise InputError("its plant was handed over as a Python object")
    out.mkdir()
    _copy_model(target, [each for each in named if each.is_of_model], out)
    copied: dict[tuple[str, tuple[Path, ...]], str] = {}
    for each in (each for each in named if not each.is_of_model):
        kind = each.place.rpartition(".")[2]
        names = (kind if number == 1 else f"{kind}-{number}" for number in itertools.count(1))
        home = Path(next(name for name in names if not (out / name).exists() and not (out / f"{name}.npy").exists()))
        if (array := held_by(each.holder[each.key])) is not None:
            np.save(out / f"{home}.npy", array, allow_pickle=False)
            each.holder[each.key] = f"{home}.npy"
            continue
        # Keys that name one file must still do so, since their rows go together.
        (name, member), found = each.parts, _files_of(target, each)
        if (name, found) not in copied:
            copied[name, found] = _copy_data(target.folder, name, found, out, home)
        each.holder[each.key] = copied[name, found] + member
    files.write_text(out / writing.TARGET, writing.as_toml(keys))
    return out / writing.TARGET


def _keys_of(target: Target) -> dict[str, Any]:
    is_named = isinstance(target.live, str | os.PathLike)
    if target.is_live and not is_named:
        raise InputError("the model was handed over as a Python object")
    if target.spec.function_limits:
        raise InputError("a limit is a Python function")
    keys: dict[str, Any] = {"format": target.spec.format, "name": ""} | target.spec.as_written() | {"name": target.name}
    if is_named:
        rest = {
            key: value for key, value in keys.get("model", {}).items() if key not in (*_MODEL_KEYS, "pulse2percept")
        }
        keys["model"] = {"path": str(Path(target.live).absolute())} | rest
    if target.spec.device:
        keys["device"] = writing.device_keys(target)
    return keys


def _copy_model(target: Target, named: list[PathKey], out: Path) -> None:
    """The model's files keep their places among each other, since code finds them by those."""
    paths = [_located(target.folder, each.parts[0]) for each in named]
    for file in target.runner.model.files:
        target.runner.model.files.require_unchanged(file)
    needed = {_located(Path.cwd(), file) for file in target.runner.model.files} | {*filter(Path.is_file, paths)}
    if not needed:
        return
    root = Path(os.path.commonpath([path.parent for path in (*needed, *paths)]))
    _copy(needed, root, out / _MODEL)
    for each, path in zip(named, paths, strict=True):
        each.holder[each.key] = Path(_MODEL, path.relative_to(root)).as_posix() + each.parts[1]


def _files_of(target: Target, key: PathKey) -> tuple[Path, ...]:
    name = key.parts[0]
    path = files.user_path(target.folder, name)
    if key.place.startswith("inputs.") and key.key != "labels":
        into = target.space.inputs[key.place.removeprefix("inputs.").rpartition(".")[0]]
        return tuple(seeds.seed_files(path, target.folder, name, into))
    return (
        (path,) if path.is_file() else tuple(filter(Path.is_file, seeds.files_under(path, target.folder, name) or ()))
    )


def _copy_data(folder: Path, name: str, found: tuple[Path, ...], out: Path, home: Path) -> str:
    """Copy what a key names into `home`, and return the key's new value."""
    path = root = files.user_path(folder, name)
    if path.is_file():
        root = path.parent
    while not root.is_dir():
        root = root.parent
    _copy(found, root, out / home)
    is_pattern = not path.exists()
    return (Path(glob.escape(str(home))) if is_pattern else home).joinpath(path.relative_to(root)).as_posix()


def _copy(paths: Iterable[Path], root: Path, destination: Path) -> None:
    for path in paths:
        new = destination / path.relative_to(root)
        if ".." in path.relative_to(root).parts:
            raise InputError(f"the pattern that matches {path.name} leaves its folder")
        new.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, new)


def _located(folder: Path, name: str | Path) -> Path:
    """Resolve the links to folders. A file keeps its own name, by which its format is known."""
    path = files.user_path(folder, name)
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _require_same(target: Target, copy: Target, out: Path) -> None:
    if outside := [file for file in copy.runner.model.files if not file.resolve().is_relative_to(out.resolve())]:
        raise InputError(f"the model's code opens {outside[0].name} by a path that does not move with it")
    old, new = target.hashes(), copy.hashes()
    if old["seeds"] != new["seeds"] or {*old["model"].values()} != {*new["model"].values()}:
        raise InputError("a copy of its files is not read as they are")
    is_random = target.runner.batching is BatchingMode.UNREPEATABLE
    if not is_random and not agree(target.runner.fingerprint, copy.runner.fingerprint):
        raise InputError("a copy of its files gives other outputs")
