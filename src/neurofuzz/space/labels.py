"""The class of each seed, from its folder's name or from an array."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from neurofuzz.errors import InputError, suggest
from neurofuzz.files import user_path
from neurofuzz.files.in_memory import held_by
from neurofuzz.space.seeds import file_and_key, read_arrays

FROM_FOLDERS = "folders"


def load_labels(reference: str, classes: Sequence[str], seed_names: Sequence[str], folder: Path) -> np.ndarray:
    """Returns the class number of each seed, with shape (seeds,)."""
    if reference == FROM_FOLDERS:
        return _numbered([PurePosixPath(name).parent.name for name in seed_names], classes)
    name = "the array"
    if (labels := held_by(reference)) is None:
        name, labels = _read(reference, folder)
    if labels.ndim == 2 and labels.shape[1] > 1 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        labels = labels.argmax(1)
    if labels.size != len(seed_names):
        raise InputError(f"{name} holds {labels.size:,} labels for {len(seed_names):,} seeds. Give one for each.")
    _require_clear_order(seed_names, name)
    if labels.dtype.kind not in "fiub":
        names = [each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in labels.ravel()]
        return _numbered(names, classes)
    if not np.isfinite(labels).all():
        raise InputError(f"{name} holds a label that is not finite. Correct it.")
    return np.asarray(labels.ravel(), np.float64)


def _read(reference: str, folder: Path) -> tuple[str, np.ndarray]:
    name, key = file_and_key(reference)
    if not name.lower().endswith((".npy", ".npz")):
        raise InputError(f'write "{FROM_FOLDERS}", or name a .npy or .npz file.')
    arrays = read_arrays(user_path(folder, name))
    if key not in arrays and (key or len(arrays) != 1):
        raise InputError(f'name one array of {name}, as in "{name}:y". {suggest(key, arrays)}')
    return name, np.asarray(arrays[key] if key in arrays else next(iter(arrays.values())))


def _require_clear_order(seed_names: Sequence[str], labels: str) -> None:
    """Files are read in alphabetical order, which puts 10.png before 2.png. Their labels may be in either order."""
    padded = [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name) for name in seed_names]
    for position in range(1, len(padded)):
        if padded[position] < padded[position - 1]:
            raise InputError(
                f"{seed_names[position - 1]} is read before {seed_names[position]}, so the order of {labels} is "
                "unclear. Pad the numbers in the files' names with zeros, and give the labels in that order."
            )


def _numbered(names: list[str], classes: Sequence[str]) -> np.ndarray:
    if "" in names:
        raise InputError("a seed lies outside the class folders. Put each in a folder named after its class.")
    if not classes:
        # Alphabetical order would be a guess, and wrong as soon as one class has no seeds.
        if not all(name.isdecimal() and len(name) < 10 for name in names):
            raise InputError("which output is which class? List their names, in the model's order, as 'classes'.")
        return np.array([int(name) for name in names], np.float64)
    if unknown := [name for name in names if name not in classes]:
        raise InputError(f"'{unknown[0]}' is not among the 'classes'. {suggest(unknown[0], classes)}")
    return np.array([classes.index(name) for name in names], np.float64)
