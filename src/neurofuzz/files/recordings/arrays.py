"""The numeric arrays of NumPy, HDF5 and MATLAB files. Nothing is unpickled."""

import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from neurofuzz.errors import InputError, brief
from neurofuzz.files import MEGABYTE
from neurofuzz.files.recordings import DamagedRecording, StoredArray, stretch_of

SUFFIXES = (".npy", ".npz", ".h5", ".hdf5", ".mat")
_RATE_NAMES = ("fs", "fps", "rate", "srate", "sfreq", "sample_rate", "sampling_rate", "frame_rate")
# For what can only be loaded whole: a MATLAB file before version 7.3, or a .npz array whose time is not first.
_MOST_WHOLE_BYTES = 2048 * MEGABYTE
_MATLAB_TYPES = {"double": "float64", "single": "float32", "logical": "bool"} | {
    name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")
}


@contextmanager
def open_arrays(path: Path) -> Iterator[dict[str, StoredArray]]:
    """Open a file's arrays by name. A single number named like `fs` or `fps` beside them gives their rate."""
    suffix = path.suffix.lower()
    with ExitStack() as stack:
        with _as_damage():
            reader = {".npy": _npy_file, ".npz": _npz_file, ".mat": _matlab_file}.get(suffix, _hdf5_file)
            arrays = {each.name: each for each in reader(path, stack) if each.dtype.kind in "fiub"}
            single = (each for each in arrays.values() if math.prod(each.shape) == 1 and _is_rate(each.name))
            rate = _rate_in({each.name: each.read(0, 0, 1) for each in single})
        yield {
            name: replace(each, rate=each.rate or rate, read=_as_damage()(each.read))
            for name, each in arrays.items()
            if math.prod(each.shape) != 1 or not _is_rate(name)
        }


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    # The libraries raise all kinds of error on a damaged file.
    except Exception as error:
        raise DamagedRecording(f"can't be read ({brief(error)})") from error


def _is_rate(name: str) -> bool:
    return name.rpartition("/")[2].lower() in _RATE_NAMES


def _rate_in(values: Mapping[str, Any]) -> float | None:
    numbers = (np.asarray(values[name]) for name in values if _is_rate(name))
    rates = {float(each.item()) for each in numbers if each.size == 1 and each.dtype.kind in "fiu"}
    return rates.pop() if len(rates) == 1 and 0 < min(rates) < math.inf else None


def _npy_file(path: Path, stack: ExitStack) -> Iterator[StoredArray]:
    # Mapped afresh for each stretch, since the pages of a mapped file count as memory until it is closed.
    yield _npy("", stack.enter_context(path.open("rb")), path.stat().st_size, lambda: np.load(path, mmap_mode="r"))


def _npz_file(path: Path, stack: ExitStack) -> Iterator[StoredArray]:
    archive = stack.enter_context(zipfile.ZipFile(path))

    @lru_cache(1)
    def whole(entry: zipfile.ZipInfo) -> np.ndarray:
        _require_loadable(entry.file_size, "Save it as .npy, or with time on its first axis.")
        with archive.open(entry) as file:
            return np.lib.format.read_array(file)

    for entry in (each for each in archive.infolist() if each.filename.endswith(".npy")):
        yield _npy(
            entry.filename[:-4], stack.enter_context(archive.open(entry)), entry.file_size, partial(whole, entry)
        )


def _npy(name: str, file: IO[bytes], size: int, whole: Callable[[], np.ndarray]) -> StoredArray:
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    shape, is_fortran, dtype = header(file)
    shape, begin, damage = shape or (1,), file.tell(), ""
    row_bytes = math.prod(shape[1:]) * dtype.itemsize
    if row_bytes and (rows := (size - begin) // row_bytes) < shape[0]:
        damage = f"is cut short: it holds {rows:,} of its {shape[0]:,} entries"
        if is_fortran or not rows:
            raise DamagedRecording(damage)
        shape = (rows, *shape[1:])

    def read(axis: int, start: int, stop: int) -> np.ndarray:
        if axis or is_fortran:
            return stretch_of(whole(), axis, start, stop)
        file.seek(begin + start * row_bytes)
        return np.frombuffer(file.read((stop - start) * row_bytes), dtype).reshape(stop - start, *shape[1:])

    return StoredArray(name, shape, dtype, read, damage=damage)


def _hdf5_file(path: Path, stack: ExitStack, is_matlab: bool = False) -> Iterator[StoredArray]:
    import h5py  # type: ignore[import-untyped]

    def read(dataset: Any, axis: int, start: int, stop: int) -> np.ndarray:
        if not dataset.shape:
            return np.atleast_1d(dataset[()])
        # MATLAB stores its axes last first.
        return (
            stretch_of(dataset, dataset.ndim - 1 - axis, start, stop).T
            if is_matlab
            else stretch_of(dataset, axis, start, stop)
        )

    file, names = stack.enter_context(h5py.File(path, "r")), list[str]()
    file.visit(names.append)  # which follows no link to another file
    for name in names:
        dataset = file[name]
        if not isinstance(dataset, h5py.Dataset) or dataset.shape is None or name.startswith("#"):
            continue
        if dataset.external or dataset.is_virtual:
            raise InputError(f"'{name}' keeps its values in other files. Copy them into this one.")
        rate = _rate_in(dataset.attrs) or _rate_in(dataset.parent.attrs) or _rate_in(file.attrs)
        shape = dataset.shape[::-1] if is_matlab else dataset.shape
        yield StoredArray(name, shape or (1,), dataset.dtype, partial(read, dataset), rate)


def _matlab_file(path: Path, stack: ExitStack) -> Iterator[StoredArray]:
    from scipy.io import matlab

    if matlab.matfile_version(path)[0] == 2:
        yield from _hdf5_file(path, stack, is_matlab=True)
        return

    @cache
    def whole(name: str, size: int) -> np.ndarray:
        _require_loadable(size, "Save it with -v7.3.")
        return np.asarray(matlab.loadmat(path, variable_names=[name])[name])

    def read(name: str, size: int, axis: int, start: int, stop: int) -> np.ndarray:
        return stretch_of(whole(name, size), axis, start, stop)

    for name, shape, kind in matlab.whosmat(path):
        if kind in _MATLAB_TYPES:
            dtype = np.dtype(_MATLAB_TYPES[kind])
            yield StoredArray(name, shape, dtype, partial(read, name, math.prod(shape) * dtype.itemsize))


def _require_loadable(size: int, remedy: str) -> None:
    if size > _MOST_WHOLE_BYTES:
        raise InputError(f"it can only be loaded whole, and is over {_MOST_WHOLE_BYTES // MEGABYTE:,} MB. {remedy}")
