"""The keys of a target file that the service allows. One that the schema gains is refused until it is listed here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from neurofuzz.errors import InputError, located
from neurofuzz.web.intake import kinds, paths


@dataclass(frozen=True)
class FileRule:
    """The rule for a key that names a file of the project."""

    suffixes: tuple[str, ...]
    or_folder: bool = False
    or_word: str | None = None
    or_tables: Mapping[str, Any] | None = None


_ANY_NAME, _VALUE = "*", None


def _values(keys: str) -> dict[str, Any]:
    return dict.fromkeys(keys.split(), _VALUE)


SEEDS = FileRule(kinds.SEEDS, or_folder=True)
_CELLS = _values(_ANY_NAME)
ALLOWED: dict[str, Any] = {
    **_values("format name notes"),
    "model": {
        "path": FileRule((*kinds.MODELS, *kinds.CAFFE_WEIGHTS)),
        "weights": FileRule(kinds.CAFFE_WEIGHTS),
        "state": _CELLS,
        **_values("outputs per_frame isolate timeout memory_mb"),
    },
    "inputs": {
        _ANY_NAME: {
            "seeds": SEEDS,
            "rows": SEEDS,
            "labels": FileRule(kinds.ARRAYS, or_word="folders"),
            "boxes": _values("low high"),
            **_values("shape layout channels dtype range low high value names levels within natural classes rate"),
            **_values("batch_axis to_model non_finite columns unit resize grey to_plant"),
        }
    },
    "device": {
        "electrodes": FileRule(kinds.TABLES, or_tables=_CELLS),
        "units": _CELLS,
        "every": _CELLS,
        **_values("order raster slot sheet"),
    },
    "patients": {"table": FileRule(kinds.TABLES), **_values("id sheet electrode only")},
    "plant": {
        "sensing": {
            "hum": _values("amplitude frequency"),
            **_values("channels noise drift artefact saturation delay stuck dropout repeats"),
        },
        **_values("id steps rate may_end timeout"),
    },
    "signals": {_ANY_NAME: _values("from value columns unit axes rate signed")},
    "limits": {_ANY_NAME: _values("holds preset source exact")},
    "search": {
        "profile": SEEDS,
        **_values("strategy batch piece faults methods mutations bins cap threshold top layers"),
        **_values("profile_size corpus_mb"),
    },
    "checks": _values("quiet constant only_errors batched"),
}
_RUNS_CODE = "it runs code. Upload the model as ONNX, TFLite or Caffe and name it with 'path'"
_REASONS = {
    **dict.fromkeys(["model.python", "model.code", "model.reset", "model.pulse2percept"], _RUNS_CODE),
    **dict.fromkeys(["device.implant", "device.options"], "it runs code. List the electrodes, or upload them as CSV"),
    **dict.fromkeys(
        ["plant.python", "plant.module", "plant.arguments"],
        "it runs code or passes values to it. Give only the 'id' of an environment that the administrator allows",
    ),
    "search.features": "it loads a network from elsewhere. Remove it",
}


@dataclass(frozen=True)
class FileReference:
    """A path that a key or an option gives."""

    key: str
    path: str
    rule: FileRule

    @property
    def top(self) -> str:
        """The project's file or folder that the path starts with."""
        return "".join(PurePosixPath(file_of(self)).parts[:1])

    def require_inside(self, folder: Path) -> None:
        with located(self.key):
            if not paths.inside(folder, file_of(self)).is_dir():
                kinds.require_accepted(file_of(self), self.rule.suffixes)
            elif not self.rule.or_folder:
                raise InputError(f"'{self.path}' is a folder. Name a file.")


def with_paths(given: Any, change: Callable[[FileReference], str], rule: Any = ALLOWED, key: str = "") -> Any:
    """Return the keys with `change` applied to each path. Raises at the first key that is not allowed."""
    if isinstance(given, list):
        return [with_paths(each, change, rule, key) for each in given]
    if isinstance(given, dict):
        allowed, changed = (rule.or_tables if isinstance(rule, FileRule) else rule) or {}, {}
        for name, value in given.items():
            place = f"{key}.{name}" if key else name
            if name not in allowed and _ANY_NAME not in allowed:
                reason = _REASONS.get(place, "it is not among the keys that are allowed here. Remove it")
                raise InputError(f"{place}: the web service refuses this key, because {reason}.")
            changed[name] = with_paths(value, change, allowed.get(name, allowed.get(_ANY_NAME)), place)
        return changed
    if isinstance(rule, dict) and not key.startswith(("signals.", "limits.")):
        raise InputError(f"{key}: the web service takes only a table of keys here.")
    is_path = isinstance(rule, FileRule) and given != rule.or_word
    return change(FileReference(key, str(given), rule)) if is_path else given


def references(keys: Mapping[str, Any]) -> list[FileReference]:
    """List every file that these keys name. Raises at the first key that is not allowed."""
    found: list[FileReference] = []

    def note(reference: FileReference) -> str:
        found.append(reference)
        return reference.path

    with_paths(keys, note)
    return found


def file_of(reference: FileReference) -> str:
    """Return the path without the name of an array, as in "seeds.npz:images"."""
    from neurofuzz.space.seeds import file_and_key

    return file_and_key(reference.path)[0] if ".npz" in reference.rule.suffixes else reference.path


def files_used(keys: Mapping[str, Any]) -> list[str]:
    """Return the project's top-level files and folders that allowed keys name."""
    return sorted({each.top for each in references(keys)})


def require_allowed(keys: Mapping[str, Any]) -> None:
    references(keys)
