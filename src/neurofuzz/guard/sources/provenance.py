"""What files say of their inputs' sources: by labels, by folders, by their names, and by being recordings."""

import os
import re
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.files import user_path, workbooks
from neurofuzz.files.in_memory import held_by
from neurofuzz.files.tables import Table, plain_name, read_table
from neurofuzz.space.inputs import Input
from neurofuzz.space.seeds import file_and_key, read_arrays, seed_files, shown_name

STATED = "inputs with the same 'source'"
TABLES = (".csv", ".tsv", *workbooks.SUFFIXES)
_LABEL = re.compile(r"(source|patient|subject|participant|recording|session|video|photo|photograph|group)s?(_?ids?)?")
_PERSON = re.compile(r"(?<![a-z])(?:sub|subj|subject|patient|participant)[ _-]?[a-z]?\d+", re.IGNORECASE)
_PIECE = re.compile(r"(.*?)(?<![a-z])(?:frame|crop|patch|tile|slice|clip|window|segment|aug)[ _-]?\d", re.IGNORECASE)


class Link(NamedTuple):
    """Inputs that have the same link share a source."""

    reason: str  # as in "one source is made of ..."
    key: Hashable


@dataclass(frozen=True)
class SeedFiles:
    """The files that a path or a pattern gave, each with how many inputs it held."""

    rows: dict[Path, int]

    @classmethod
    def of(cls, reference: str, folder: Path, into: Input, names: Sequence[str]) -> "SeedFiles":
        """`names` are those that reading `reference` gave its inputs. An array in memory has no files."""
        if held_by(reference) is not None:
            return cls({})
        pattern = file_and_key(reference)[0]
        path = user_path(folder, pattern)
        files = {shown_name(file, path, folder): file.absolute() for file in seed_files(path, folder, pattern, into)}
        rows = dict.fromkeys(files.values(), 0)
        for name in names:
            # After the file's name may come a place in it, such as "#3" or "line 7".
            while name and name not in files:
                name = name.rpartition(" ")[0]
            if not name:
                raise InputError(f"the files of '{reference}' changed after they were read. Load the target again.")
            rows[files[name]] += 1
        return cls(rows)

    def by_file(self) -> list[list[Link]]:
        return [[_whole(file)] for file, count in self.rows.items() for _ in range(count)]

    def links(self, into: Input, model_inputs: Collection[str], folders_are_classes: bool) -> list[list[Link]]:
        """For each input, whatever ties it to others. A label named `source` overrules all but other labels."""
        root = Path(os.path.commonpath([file.parent for file in self.rows] or [Path()]))
        found: list[list[Link]] = []
        for file, count in self.rows.items():
            shared, below = list(_from_name(file)), file.relative_to(root).parts
            if len(below) > 1 and not folders_are_classes:
                shared.append(Link("the files of a sub-folder", root / below[0]))
            if len(self.rows) > 1 or file.suffix.lower() not in (".npy", ".npz", *TABLES):
                shared.append(_whole(file))
            labels = _labels(file, into, count, model_inputs)
            for row in range(count):
                own = [Link(f"inputs with the same '{name}'", values[row]) for name, values in labels.items()]
                found.append(own if "source" in labels else own + shared)
        return found


def label_columns(table: Table, into: Input) -> dict[str, int]:
    """The columns that name a source, and are no part of the input."""
    own = {plain_name(name) for name in into.names}
    named = {plain_name(heading): column for column, heading in enumerate(table.header)}
    return {name: column for name, column in named.items() if _LABEL.fullmatch(name) and name not in own}


def _whole(file: Path) -> Link:
    return Link("the inputs of one file", file.resolve())


def _from_name(file: Path) -> Iterator[Link]:
    if person := _PERSON.search(file.stem):
        yield Link("files that are named after one person", person[0].casefold())
    if piece := _PIECE.match(file.stem):
        yield Link("files that are named as frames or crops", (file.parent, piece[1]))


def _labels(file: Path, into: Input, count: int, model_inputs: Collection[str]) -> dict[str, list[str]]:
    """The file's arrays or columns that name a source, each with a text for every input."""
    labels = {}
    if file.suffix.lower() in TABLES and not into.encoded:
        table = read_table(file, into.names)
        for name, column in label_columns(table, into).items():
            cells = [row[column].casefold() for row in table.rows]
            # As a spreadsheet often has it, a name stands only on the first of its rows.
            named = np.maximum.accumulate([row * bool(cell) for row, cell in enumerate(cells)])
            labels[name] = [cells[row] for row in named][-count:]
    elif file.suffix.lower() == ".npz" and not into.encoded:
        for name, array in read_arrays(file).items():
            if not _LABEL.fullmatch(plain_name(name)) or array.size == count * into.size > count or name == into.name:
                continue
            if array.size > 1 and len(array) != count:
                if name in model_inputs:
                    continue
                raise InputError(f"{file} has {count:,} inputs and {len(array):,} of '{name}'. Give one for each.")
            rows = np.broadcast_to(array.reshape(count if array.size > 1 else 1, -1), (count, array.size // count or 1))
            texts = [" ".join(map(str, row)).casefold() for row in rows.tolist()]
            # One value throughout is a setting of the model: the guard is then for that patient alone.
            if name not in model_inputs or len(set(texts)) > 1:
                labels[plain_name(name)] = texts
    return {match[1]: texts for name, texts in labels.items() if (match := _LABEL.fullmatch(name))}
