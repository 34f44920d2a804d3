"""The distinct ordinary inputs: a target's seeds and the files that the user adds, each with its source."""

import glob
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from neurofuzz.errors import InputError, for_option, option
from neurofuzz.files import user_path
from neurofuzz.files.tables import read_table
from neurofuzz.guard.options import SourceRule
from neurofuzz.guard.sources import crops, resemblance
from neurofuzz.guard.sources.provenance import STATED, TABLES, Link, SeedFiles, label_columns
from neurofuzz.space.batch import NO_SEED, Batch, Origin
from neurofuzz.space.inputs import Input
from neurofuzz.space.labels import FROM_FOLDERS
from neurofuzz.space.mutators.ordinary import main_input
from neurofuzz.space.seeds import file_and_key, load_seeds, read_arrays
from neurofuzz.space.space import Space
from neurofuzz.target.target import Target

SEEDS = "the target's seeds"
DataPath = str | os.PathLike[str]
# So many paths may be the parts of one data set, such as train, validation and test. More are taken for recordings.
_MOST_PARTS = 3


@dataclass(frozen=True)
class InputPool:
    """The distinct ordinary inputs. Those of different sources are taken to be independent."""

    batch: Batch  # NaN stands for an input that a row's file doesn't give
    source: np.ndarray  # (rows,), numbered from 0
    copies: np.ndarray  # (rows,): how often each was given
    counts: dict[str, int]  # how many came from the seeds, and from each path
    grouping: list[str]  # what was taken for one source

    @property
    def sources(self) -> int:
        return int(self.source.max()) + 1


def gather(target: Target, given: Sequence[DataPath], rule: SourceRule = "auto") -> InputPool:
    """Read the seeds and the `given` paths, drop exact copies, and tell the sources apart by `rule`."""
    space, main = target.space, main_input(target.space)
    parts: dict[str, Batch] = {}
    links: list[list[Link]] = []
    if main.seeds is not None:
        parts[SEEDS] = Batch.of(_paired(space, main, main.seeds, {}), Origin.SEED, np.arange(len(main.seeds)))
        spec = target.spec.inputs.get(main.name)
        links += _links(target, (spec.seeds or spec.rows) if spec else None, target.folder, main.seed_names, rule)
    paths = list(dict.fromkeys(os.fspath(each) for each in given))
    with for_option("data"):
        for path in paths:
            name = user_path(Path(), file_and_key(path)[0])
            if not path or not (name.exists() or glob.has_magic(path)):
                raise InputError(f"'{path}' does not exist. Name a folder, a file or a pattern.")
            rows, names = load_seeds(path, Path(), _without_labels(name, main))
            parts[path] = Batch.of(_paired(space, main, rows, _companions(name, space, main)), Origin.SEED, NO_SEED)
            whole = [Link("the inputs of one path", path)] * (rule == "auto" and len(paths) > _MOST_PARTS)
            links += [own if _is_stated(own) else own + whole for own in _links(target, path, Path(), names, rule)]
    if not parts:
        raise InputError(
            f"a guard learns from ordinary inputs, and inputs.{main.name} has no seeds. "
            f"Add 'seeds', or give files with {option('data')}."
        )
    batch = Batch.join(list(parts.values()))
    # A copy of a fitted input among the held-out ones would set the threshold too low.
    first: dict[bytes, int] = {}
    originals = [first.setdefault(row.tobytes(), at) for at, row in enumerate(batch.x[:, space.columns[main.name]])]
    kept, copies = np.unique(originals, return_counts=True)
    part_of = np.repeat(np.arange(len(parts)), [len(part) for part in parts.values()])[kept]
    batch, links, sources = batch[kept], [links[row] for row in kept], _Sources(len(kept))
    sources.join((row, link) for row, own in enumerate(links) for link in own)
    if rule == "auto":
        # One input stands for each group, since a recording may have been saved as many files.
        unknown = sources.middles() & ~np.array([_is_stated(own) for own in links])
        # Each path is compared within itself first, since plenty of independent inputs would hide a few recordings.
        scopes = [unknown & (part_of == part) for part in np.unique(part_of[unknown])]
        for scope in [*scopes, unknown] if len(scopes) > 1 else scopes:
            sources.join_alike(np.flatnonzero(scope), batch.x[scope, space.columns[main.name]], main)
    counts = dict(zip(parts, np.bincount(part_of, minlength=len(parts)).tolist(), strict=True))
    return InputPool(batch, sources.numbers(), copies, counts, list(sources.reasons))


class _Sources:
    """Inputs being merged into sources, and the reasons that merged some."""

    def __init__(self, count: int) -> None:
        self.sets, self.reasons = DisjointSet(range(count)), dict[str, None]()

    def join(self, links: Iterable[tuple[int, Link]]) -> None:
        first: dict[Link, int] = {}
        for row, link in links:
            if self.sets.merge(first.setdefault(link, row), row):
                self.reasons[link.reason] = None

    def join_alike(self, rows: np.ndarray, values: np.ndarray, into: Input) -> None:
        def join(reason: str, groups: np.ndarray) -> bool:
            before = self.sets.n_subsets
            self.join((row, Link(reason, group)) for row, group in zip(rows.tolist(), groups.tolist(), strict=True))
            return bool(self.sets.n_subsets < before)

        join("successive frames", resemblance.successive(values, into))
        join("near copies", resemblance.near_copies(values, into))
        if join("overlapping crops", crops.overlapping(values, into)):
            join("overlapping crops", crops.with_strays(values, into, self.numbers()[rows]))

    def middles(self) -> np.ndarray:
        """Mark the middle input of each source. Unrelated recordings may well begin alike."""
        marked = np.zeros(len(self.sets), bool)
        marked[[sorted(rows)[len(rows) // 2] for rows in self.sets.subsets()]] = True
        return marked

    def numbers(self) -> np.ndarray:
        return np.asarray(np.unique([self.sets[row] for row in self.sets], return_inverse=True)[1])


def _links(
    target: Target, reference: str | None, folder: Path, names: Sequence[str], rule: SourceRule
) -> list[list[Link]]:
    main, found = main_input(target.space), []
    if reference and rule != "inputs":
        files = SeedFiles.of(reference, folder, main, names)
        by_class = any(each.labels == FROM_FOLDERS for each in target.spec.inputs.values())
        found = files.by_file() if rule == "files" else files.links(main, target.space.inputs, by_class)
    return found or [[] for _ in names]


def _is_stated(links: list[Link]) -> bool:
    return any(link.reason == STATED for link in links)


def _without_labels(file: Path, main: Input) -> Input:
    """The input, naming its columns if a table numbers its sources in another, which would be read as data."""
    if main.names or main.encoded or file.suffix.lower() not in TABLES or not file.is_file():
        return main
    table = read_table(file, ())
    numeric, labels = table.numeric_columns(), label_columns(table, main).values()
    own = [column for column in numeric if column not in labels]
    return replace(main, names=tuple(table.header[i] for i in own)) if len(numeric) > len(own) == main.size else main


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
