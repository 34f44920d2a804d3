"""Reading users' files within stated limits, and writing ours whole or not at all."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from neurofuzz.errors import InputError

MEGABYTE = 2**20


def user_path(folder: Path, name: str | Path) -> Path:
    """A path as a user typed it: relative to `folder`, with ~ for a home folder."""
    try:
        path = folder / Path(name).expanduser()
        path.exists()
    except RuntimeError:
        raise InputError(f"'{name}' starts with the home folder of an unknown user. Write the full path.") from None
    except OSError as error:
        raise InputError(f"'{str(name)[:80]}' can't be opened ({error.strerror}). Check the path.") from None
    return path


def require_file(path: Path, most_bytes: int) -> None:
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Check the path.")
    if (size := path.stat().st_size) > most_bytes:
        raise InputError(
            f"{path} is {size / MEGABYTE:,.1f} MB, over the size limit of {most_bytes // MEGABYTE:,} MB "
            "for such a file. Use a smaller one."
        )


def read_text(path: Path, most_bytes: int) -> str:
    require_file(path, most_bytes)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def spreadsheet_text(text: str) -> str:
    """Escapes a text for a CSV cell, so that a spreadsheet does not run a name such as =SUM(...)."""
    return "'" * (text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))) + text
