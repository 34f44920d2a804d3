"""Seeds must be whole, and what their suffix says. Readers go by content, and some formats name other files."""

import math
import os
import re
import zipfile
import zlib
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image

from neurofuzz.errors import InputError, brief
from neurofuzz.files import pictures, tiff, workbooks
from neurofuzz.web.intake import kinds
from neurofuzz.web.intake.archives import UnpackBudget

_ISO_MEDIA, _MATROSKA = rb"\x00\x00..ftyp", rb"\x1a\x45\xdf\xa3"
_HEADS = {
    ".mp4": _ISO_MEDIA,
    ".m4v": _ISO_MEDIA,
    ".mov": _ISO_MEDIA,
    ".mkv": _MATROSKA,
    ".webm": _MATROSKA,
    ".avi": rb"RIFF....AVI ",
    ".gif": rb"GIF8[79]a",
    kinds.EDF: rb"0 {7}",
    kinds.MATLAB: rb"MATLAB",
}
_BYTE_ORDER_MARKS = (b"\xff\xfe", b"\xfe\xff")


def require_matching_suffix(path: Path, budget: UnpackBudget) -> None:
    suffix = kinds.suffix(path)
    try:
        if suffix in kinds.PICTURES:
            _check_picture(path, kinds.PICTURES[suffix])
        elif suffix in kinds.SOUNDS:
            _check_sound(path, kinds.SOUNDS[suffix])
        elif suffix in kinds.WORKBOOKS and workbooks.is_workbook(path):
            workbooks.read_sheets(path)
        elif suffix in kinds.HDF5 or (suffix == kinds.MATLAB and _is_hdf5(path)):
            _check_hdf5(path)
        elif suffix == ".npz":
            _check_arrays(path, budget)
        else:
            with path.open("rb") as file:
                _check_array(file) if suffix == ".npy" else _check_head(file.read(4096), suffix)
    except (
        OSError,
        ValueError,
        RuntimeError,
        SyntaxError,
        EOFError,
        zlib.error,
        zipfile.BadZipFile,
        Image.DecompressionBombError,
    ) as error:
        raise InputError(
            f"{path} is damaged, or is not the {suffix} file that its name says ({brief(error)}). Save it again."
        ) from error


def _check_picture(path: Path, wanted: str) -> None:
    if wanted != "TIFF":
        with Image.open(path, formats=[wanted]) as image:
            image.verify()
    else:
        # Pillow can't open every TIFF, and the reader of seeds goes by this signature.
        with path.open("rb") as file:
            if not file.read(8).startswith(tiff.SIGNATURES):
                raise ValueError("it does not begin as a TIFF does")
    for _ in pictures.read_pages(path):
        pass


def _is_hdf5(path: Path) -> bool:
    import h5py  # type: ignore[import-untyped]

    return bool(h5py.is_hdf5(path))


def _check_hdf5(path: Path) -> None:
    import h5py

    def name_if_elsewhere(name: str, link: object) -> str | None:
        item = None if isinstance(link, h5py.ExternalLink) else file.get(name)
        return name if item is None or (isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)) else None

    with h5py.File(path) as file:
        if "model_config" in file.attrs:
            raise InputError(f"{path} is refused: it is a Keras model, and {kinds.RUNS_CODE}")
        if name := file.visititems_links(name_if_elsewhere):
            raise InputError(f"{path} is refused: its '{name}' is kept in another file. Save it all as one file.")


def _check_sound(path: Path, wanted: str) -> None:
    import soundfile

    if not (found := soundfile.info(path).format).startswith(wanted):
        raise ValueError(f"it is {found}")


def _check_head(head: bytes, suffix: str) -> None:
    if suffix in _HEADS:
        if not re.match(_HEADS[suffix], head, re.DOTALL):
            raise ValueError("it does not begin as such a file does")
    elif b"\0" in head and not head.startswith(_BYTE_ORDER_MARKS):
        raise ValueError("it is not text")


def _check_arrays(path: Path, budget: UnpackBudget) -> None:
    with zipfile.ZipFile(path) as archive:
        budget.take(max(0, sum(entry.file_size for entry in archive.infolist()) - path.stat().st_size), files=0)
        for entry in archive.infolist():
            with archive.open(entry) as file:
                _check_array(file)


def _check_array(file: IO[bytes]) -> None:
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which can run code")
    start = file.tell()
    if file.seek(0, os.SEEK_END) - start < math.prod(shape) * dtype.itemsize:
        raise ValueError("it is cut short")
