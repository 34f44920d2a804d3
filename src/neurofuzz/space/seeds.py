"""Seeds from a folder, a glob, pictures, NumPy files or CSV, as rows inside an input's range."""

import glob
import itertools
import math
import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Sequence
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from neurofuzz.errors import InputError, ReadingDoubt, brief, located
from neurofuzz.files import MEGABYTE, pictures, require_file, user_path, workbooks
from neurofuzz.files.in_memory import held_by
from neurofuzz.files.recordings import arrays, signals, video
from neurofuzz.files.tables import Table, plain_name, read_table
from neurofuzz.space.inputs import Input, file_row
from neurofuzz.space.recordings import suffixes_for
from neurofuzz.space.scenes import has_room
from neurofuzz.space.seed_clips import Photograph, read_clips

MOST_BYTES = 1024 * MEGABYTE
_ARRAYS, _TABLES = (".npy", ".npz"), (".csv", ".tsv")
_ROUNDING = 1e-6
_MOST_CLIPS = 256  # of all the recordings together, though each gives two
# Set while a run is reopened that was made when a recording gave only its first clip.
first_clips_only = ContextVar("first_clips_only", default=False)
_NOTES = re.compile(
    r"(readme|licen[cs]e|labels|notes|metadata|thumbs|desktop)\b.*|.*\.(md|toml|py|onnx)", re.IGNORECASE
)
_TEXT = (".txt", ".json", ".yaml", ".yml", ".xml", ".pdf", *_TABLES)


class Seeds(NamedTuple):
    """An input's seeds."""

    rows: np.ndarray  # (seeds, size)
    names: tuple[str, ...]
    photographs: dict[int, Photograph]  # see `Input.photographs`


def load_seeds(pattern: str, folder: Path, into: Input) -> tuple[np.ndarray, tuple[str, ...]]:
    """Returns the seeds as (seeds, size), and a name for each."""
    return read_seeds(pattern, folder, into)[:2]


def read_seeds(pattern: str, folder: Path, into: Input, one_each: bool = False) -> Seeds:
    """Read the seeds that a path or pattern names. With `one_each`, a long recording gives only its first clip."""
    if (array := held_by(pattern)) is not None:
        if (fitted := _fit(array, into)) is None:
            raise InputError(f"the array is {array.dtype} {list(array.shape)}. Give numbers, as {['n', *into.shape]}.")
        names = [f"array #{row}" for row in range(len(fitted.rows))]
        return Seeds(_inside_range(fitted.rows, names, "", into), tuple(names), fitted.photographs)
    name, key = file_and_key(pattern)
    path = user_path(folder, name)
    files = seed_files(path, folder, name, into)
    most_clips = _most_clips(len(files), into, one_each)
    blocks, names, photographs = [], [], dict[int, Photograph]()
    for file in files:
        name = shown_name(file, path, folder)
        rows, labels, larger = _read(file, key, into, most_clips)
        blocks.append(_inside_range(rows, labels, file, into))
        photographs |= {len(names) + row: photograph for row, photograph in larger.items()}
        names += [f"{name} {label}".strip() for label in labels]
        _check_total(len(names), into)
    return Seeds(np.concatenate(blocks), tuple(names), photographs)


def shown_name(file: Path, path: Path, folder: Path) -> str:
    """What the names of a file's seeds begin with. `path` is the file, folder or pattern that led to it."""
    return file.name if file == path else Path(os.path.relpath(file, path if path.is_dir() else folder)).as_posix()


def _most_clips(files: int, into: Input, one_each: bool) -> int | None:
    """How many seeds one recording may give. If they are `rows`, they are the whole space, so it gives all."""
    room = MOST_BYTES // (4 * into.size * files)
    if one_each or first_clips_only.get() or (room < 2 and not into.only_seeds):
        return 1
    return None if into.only_seeds else min(room, max(2, _MOST_CLIPS // files))


def file_and_key(reference: str) -> tuple[str, str]:
    """Splits "digits.npz:x" into the file and the name of one array in it."""
    found = re.fullmatch(r"(.*?\.(?:npz|h5|hdf5|mat)):(.*)", reference, re.DOTALL)
    return (found[1], found[2]) if found else (reference, "")


def files_under(path: Path, folder: Path, pattern: str) -> list[Path] | None:
    """List what a folder holds at any depth, or what a pattern matches, leaving out hidden files. None for neither."""
    if path.is_dir():
        # Unlike rglob, this follows links to folders.
        found = [Path(name) for name in glob.glob("**", root_dir=path, recursive=True)]  # noqa: PTH207
        root = path
    elif glob.has_magic(pattern):
        pattern = str(Path(pattern).expanduser())
        found = [Path(name) for name in glob.glob(pattern, root_dir=folder, recursive=True)]  # noqa: PTH207
        root = folder
    else:
        return None
    # Finder and editors leave hidden copies, such as ._digit.png, beside the real files.
    named = Path(pattern).parts
    return [root / f for f in sorted(found) if not any(p[0] == "." and p not in named for p in f.parts)]


def is_note(file: Path, tables_are_data: bool = False) -> bool:
    """Whether a file that lies among data only describes it, as a README does."""
    return bool(_NOTES.fullmatch(file.name)) or (file.suffix.lower() in _TEXT and not tables_are_data)


def seed_files(path: Path, folder: Path, pattern: str, into: Input) -> list[Path]:
    """List the files that seeds are read from."""
    if path.is_file():
        return [path]
    if (shown := files_under(path, folder, pattern)) is None:
        raise InputError(f"{path} does not exist. Paths are relative to the target file.")
    photos = [file for file in shown if file.suffix.lower() in _media_suffixes(into)]
    stacks = [file for file in shown if file.suffix.lower() in _ARRAYS]
    tables = [file for file in shown if file.suffix.lower() in _TABLES]
    # Beside pictures, a table holds their labels or notes.
    files = (
        [file for file in shown if file.is_file()] if into.encoded else photos + (stacks if photos else stacks + tables)
    )
    if files:
        _refuse_left_out(sorted({*shown} - {*files}), into)
        return sorted(files)
    kinds = "PNG, JPEG, TIFF, .npy, .npz or CSV" if into.is_picture else ".npy, .npz or CSV"
    layout = "" if into.is_picture else " Pictures need the input to have a 'layout'."
    raise InputError(f"{path} holds no seeds. Add {kinds} files, or remove the key.{layout}")


def _refuse_left_out(others: list[Path], into: Input) -> None:
    """Refuses files that would be skipped, if the seeds define the space: that part of it would go untested."""
    if not into.is_tied_to_seeds:
        return
    for file in others:
        if not is_note(file, into.only_seeds) and not file.is_dir():
            raise InputError(
                f"{file} can't be read together with the files beside it, so it would go untested. "
                "Convert it to their format, move it away, or name the others with a pattern such as *.npy."
            )


def _media_suffixes(into: Input) -> tuple[str, ...]:
    if into.is_picture:
        return pictures.SUFFIXES + (() if into.frames == 1 and first_clips_only.get() else video.SUFFIXES)
    return signals.SOUND_SUFFIXES if into.is_sound else ()


def _read(file: Path, key: str, into: Input, most_clips: int | None) -> Seeds:
    suffix = file.suffix.lower()
    if into.encoded:
        if file.stat().st_size > into.size:
            raise InputError(f"{file} has {file.stat().st_size:,} bytes. Make the input's shape at least that.")
        return Seeds(file_row(file.read_bytes(), into.size)[None], ("",), {})
    if suffix in (*_TABLES, *workbooks.SUFFIXES):
        rows, labels = _table_rows(file, into)
        return Seeds(rows, tuple(labels), {})
    if suffix in _ARRAYS:
        return _array_rows(file, key, into)
    is_still = into.is_picture and into.frames == 1 and suffix not in (*video.SUFFIXES, *arrays.SUFFIXES)
    if is_still or (suffix == ".gif" and into.is_picture and into.frames == 1):
        return _pages(file, into)
    if not into.layout and suffix not in suffixes_for(into):
        raise InputError(f"{file} is not .npy, .npz or CSV. If it is a picture, give the input a 'layout'.")
    clips = read_clips(file, key, into, most_clips)
    photographs = {row: each.photograph for row, each in enumerate(clips) if each.photograph}
    return Seeds(np.stack([each.row for each in clips]), tuple(each.label for each in clips), photographs)


def _pages(file: Path, into: Input) -> Seeds:
    frames, photographs = [], dict[int, Photograph]()
    for number, page in enumerate(pictures.read_pages(file)):
        with located(file):
            frames.append(into.camera.capture(page, into.frame_shape, into.bgr))
        if has_room(page.shape, into):
            photographs[number] = partial(pictures.read_page, file, number)
        _check_total(len(frames), into)
    return Seeds(into.from_pictures(np.stack(frames)), _numbered(len(frames)), photographs)


def _numbered(count: int) -> tuple[str, ...]:
    return tuple(f"#{i}" for i in range(count)) if count > 1 else ("",)


def _table_rows(file: Path, into: Input) -> tuple[np.ndarray, list[str]]:
    table = read_table(file, into.names)
    by_name = into.names and table.header
    columns = [table.find(name) for name in into.names] if by_name else table.numeric_columns()
    if len(columns) != into.size:
        raise InputError(
            f"{file} has {len(columns)} columns of numbers, but '{into.name}' has {into.size} elements. "
            "Put one flattened input on each row, or pick columns with 'names'."
        )
    rows, labels = table.numbers(columns), [f"line {line}" for line in table.lines]
    if table.header and not by_name and into.is_tied_to_seeds:
        _check_column_order(table, columns, into.name)
    # pandas heads unnamed columns 0, 1, 2...; outside the range, that can't be a seed.
    if not table.header and len(rows) > 1 and [table.rows[0][i] for i in columns] == [*map(str, range(into.size))]:
        if (rows[0] > into.high).any():
            return rows[1:], labels[1:]
        if into.is_tied_to_seeds and into.size > 1 and all("." in row[i] for row in table.rows[1:] for i in columns):
            raise InputError(f"{file}, {labels[0]}: is this a header or an entry? Remove it, or write 0.0, 1.0...")
    return rows, labels


def _check_column_order(table: Table, columns: list[int], name: str) -> None:
    """Warns unless the headings show their own order, as p0, p1, p2 do. Other columns could have been moved."""
    headings = [table.header[column] for column in columns]
    numbers = [[float(digits) for digits in re.findall(r"\d+", heading)] for heading in headings]
    stems = {re.sub(r"\d+", "", plain_name(heading)) for heading in headings}
    if len(stems) > 1 or not all(first < second for first, second in itertools.pairwise(numbers)):
        listed = ", ".join(f'"{heading}"' for heading in headings[:20]) + ", ..." * (len(headings) > 20)
        doubt = (
            f"The columns of {table.path.name} were taken from left to right, and nothing shows that this is the "
            f"model's order. List the headings in that order under [inputs.{name}], as in: names = [{listed}]"
        )
        warnings.warn(ReadingDoubt(doubt), stacklevel=1)


def _array_rows(file: Path, key: str, into: Input) -> Seeds:
    stored = read_arrays(file)
    wanted = key or (into.name if into.name in stored else "")
    fitting = {name: _fit(a, into) for name, a in stored.items() if name == (wanted or name)}
    usable = [rows for rows in fitting.values() if rows is not None]
    if len(usable) == 1:
        return usable[0]
    held = ", ".join(f"{name} {list(array.shape)} {array.dtype}".strip() for name, array in stored.items())
    remedy = f'Name one, as in "{file.name}:{next(iter(stored))}".' if len(stored) > 1 else "Reshape it."
    raise InputError(f"{file} holds {held or 'nothing'}; wanted is one array of {['n', *into.shape]}. {remedy}")


def read_arrays(file: Path) -> dict[str, np.ndarray]:
    """The arrays of a .npz file by name. The one array of a .npy file has the name ""."""
    require_file(file, MOST_BYTES)
    try:
        if not zipfile.is_zipfile(file):
            return {"": np.load(file, mmap_mode="r")}
        with np.load(file) as archive:
            if sum(entry.file_size for entry in archive.zip.infolist()) > MOST_BYTES:
                raise InputError(f"{file} unpacks to over the limit of {MOST_BYTES // MEGABYTE} MB. Use fewer seeds.")
            return {name: np.asarray(archive[name]) for name in archive.files}
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{file} can't be read ({brief(error)}). Save plain numbers with NumPy.") from error


def _fit(array: np.ndarray, into: Input) -> Seeds | None:
    """The array as seeds, or None if it is something else."""
    if array.dtype.kind not in "fiub" or not array.size:
        return None
    lengths, wanted = ([n for n in shape if n != 1] for shape in (array.shape, into.shape))
    is_raw_picture = into.is_picture and array.dtype.name in ("uint8", "uint16") and array.max() > into.high.max()
    full_scale = np.iinfo(array.dtype).max if is_raw_picture else None
    if any(found in (wanted, [into.size]) for found in (lengths, lengths[1:])):
        _check_total(array.size // into.size, into)
        rows = array.reshape(-1, into.size)
        rows = into.from_unit(rows.astype(np.float32) / full_scale) if full_scale else np.array(rows)
        return Seeds(rows, _numbered(len(rows)), {})
    if not into.is_picture or (stack := _as_picture_stack(array)) is None:
        return None
    _check_total(len(stack), into)
    low, span = (0.0, float(full_scale)) if full_scale else (into.low.min(), into.high.max() - into.low.min())
    if not low - _ROUNDING * span <= stack.min() <= stack.max() <= low + span * (1 + _ROUNDING):
        raise InputError(
            f"the seeds run from {stack.min():g} to {stack.max():g}, outside the range of '{into.name}'. "
            "Scale them, or correct the range."
        )
    photographs = {row: partial(_as_photograph, each, low, span, into.bgr) for row, each in enumerate(stack)}
    frames = (into.camera.capture(_as_photograph(each, low, span, False), into.frame_shape) for each in stack)
    # For video, each picture is held still.
    rows = np.concatenate([into.from_pictures(np.stack([frame] * into.frames)[None]) for frame in frames])
    return Seeds(rows, _numbered(len(rows)), dict(photographs) if has_room(stack.shape[1:], into) else {})


def _as_photograph(picture: np.ndarray, low: float, span: float, is_bgr: bool) -> np.ndarray:
    unit = (picture.astype(np.float32) - np.float32(low)) / np.float32(span)
    return np.asarray(unit[..., ::-1] if is_bgr else unit)


def _as_picture_stack(array: np.ndarray) -> np.ndarray | None:
    """(n, height, width, channels), where the axes can be told apart."""
    if array.ndim == 3:
        array = array[None] if array.shape[2] in (1, 3) else array[..., None]
    if array.ndim == 4 and array.shape[3] > 4:
        array = array.transpose(0, 2, 3, 1)
    return array if array.ndim == 4 and array.shape[3] in (1, 3) else None


def _check_total(count: int, into: Input) -> None:
    if count * into.size * 4 > MOST_BYTES:
        most = math.floor(MOST_BYTES / 4 / into.size)
        raise InputError(f"the seeds are over the limit of {MOST_BYTES // MEGABYTE} MB. Use {most:,} or fewer.")


def _inside_range(rows: np.ndarray, labels: Sequence[str], file: Path | str, into: Input) -> np.ndarray:
    slack = _ROUNDING * np.maximum(abs(into.low), abs(into.high))
    outside = ~((rows >= into.low - slack) & (rows <= into.high + slack))
    if outside.any():
        row, column = np.unravel_index(outside.argmax(), outside.shape)
        element = into.names[column] if into.names else f"element {column}"
        raise InputError(
            f"{file} {labels[row]}".strip() + f": {element} is {rows[row, column]:g}, outside the range "
            f"[{into.low[column]:g}, {into.high[column]:g}]. Scale the seeds, or correct the range."
        )
    if into.only_seeds and into.is_whole and not (into.is_picture or into.is_sound) and (rows != rows.round()).any():
        row = (rows != rows.round()).any(1).argmax()
        raise InputError(f"{file} {labels[row]}".strip() + f": the model takes {into.dtype}. Give whole numbers.")
    return np.clip(rows.astype(np.float32), into.low, into.high)
