"""The distinct ordinary inputs: a target's seeds, and the files that the user adds."""

import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neurofuzz.errors import InputError, for_option, option
from neurofuzz.files import user_path
from neurofuzz.space.batch import NO_SEED, Batch, Origin
from neurofuzz.space.inputs import Input
from neurofuzz.space.mutators.ordinary import main_input
from neurofuzz.space.seeds import file_and_key, load_seeds, read_arrays
from neurofuzz.space.space import Space

SEEDS = "the target's seeds"
Source = str | os.PathLike[str]


@dataclass(frozen=True)
class InputPool:
    """The distinct ordinary inputs, and how many came from each source."""

    batch: Batch  # NaN stands for an input that a row's source doesn't give
    sources: dict[str, int]


def gather(space: Space, given: Sequence[Source]) -> InputPool:
    main = main_input(space)
    parts = {}
    if main.seeds is not None:
        parts[SEEDS] = Batch.of(_paired(space, main, main.seeds, {}), Origin.SEED, np.arange(len(main.seeds)))
    with for_option("data"):
        for source in [os.fspath(each) for each in given]:
            name = user_path(Path(), file_and_key(source)[0])
            if not source or not (name.exists() or glob.has_magic(source)):
                raise InputError(f"'{source}' does not exist. Name a folder, a file or a pattern.")
            rows, _ = load_seeds(source, Path(), main)
            parts[source] = Batch.of(_paired(space, main, rows, _companions(name, space, main)), Origin.SEED, NO_SEED)
    if not parts:
        raise InputError(
            f"a guard learns from ordinary inputs, and inputs.{main.name} has no seeds. "
            f"Add 'seeds', or give files with {option('data')}."
        )
    batch = Batch.join(list(parts.values()))
    # A copy of a fitted input among the held-out ones would set the threshold too low.
    first: dict[bytes, int] = {}
    for index, row in enumerate(batch.x[:, space.columns[main.name]]):
        first.setdefault(row.tobytes(), index)
    kept = np.array(list(first.values()))
    source_of = np.repeat(np.arange(len(parts)), [len(part) for part in parts.values()])
    counts = np.bincount(source_of[kept], minlength=len(parts)).tolist()
    return InputPool(batch[kept], dict(zip(parts, counts, strict=True)))


def _companions(archive: Path, space: Space, main: Input) -> dict[str, np.ndarray]:
    """An archive may hold the other inputs too, each under its own name."""
    if archive.suffix != ".npz" or len(space.searched) == 1 or not archive.is_file():
        return {}
    held = read_arrays(archive)
    others = [each for each in space.searched if each is not main and each.name in held]
    return {each.name: load_seeds(f"{archive}:{each.name}", Path(), each)[0] for each in others}


def _paired(space: Space, main: Input, rows: np.ndarray, companions: dict[str, np.ndarray]) -> np.ndarray:
    x = np.full((len(rows), space.size), np.nan, np.float32)
    x[:, space.columns[main.name]] = rows
    for each in space.searched:
        if each.name in companions:
            if len(companions[each.name]) != len(rows):
                raise InputError(
                    f"there are {len(rows)} rows of '{main.name}' and {len(companions[each.name])} of "
                    f"'{each.name}'. Give as many of each."
                )
            x[:, space.columns[each.name]] = companions[each.name]
        elif rows is main.seeds and each.seeds is not None and not each.only_seeds:
            x[:, space.columns[each.name]] = space.seeds.x[: len(rows), space.columns[each.name]]
        elif each.is_picture and each is not main and each.seeds is None:
            raise InputError(
                f"inputs.{each.name} has no ordinary pictures. Add 'seeds', or give {option('data')} a .npz file "
                "with an array for each input."
            )
    return x
