"""Zip files, unpacked within a stated size and with nothing but plain files."""

import shutil
import stat
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from neurofuzz.errors import InputError, brief, located
from neurofuzz.files import MEGABYTE
from neurofuzz.web.intake import kinds, paths

MOST_FILES = 20_000
_DOCUMENTS = ("", ".txt", ".md", ".pdf", ".json", ".db", ".ini")


@dataclass
class UnpackBudget:
    """Counts the bytes and files that one upload unpacks to, and refuses too many."""

    most_mb: int
    taken: int = 0
    files: int = 0
    left_out: list[str] = field(default_factory=list)

    def take(self, size: int, files: int = 1) -> None:
        self.taken, self.files = self.taken + size, self.files + files
        if self.taken > self.most_mb * MEGABYTE:
            raise InputError(f"the upload unpacks to more than the limit of {self.most_mb:,} MB. Send less.")
        if self.files > MOST_FILES:
            raise InputError(f"the upload holds more than the limit of {MOST_FILES:,} files. Pack seeds as .npy.")


def unpack(archive: Path, into: Path, budget: UnpackBudget) -> None:
    """Unpack into a folder of its own or, if it holds a target file, in place, where that file's paths lead."""
    with located(archive.name):
        try:
            with zipfile.ZipFile(archive) as opened:
                entries = _placed(_entries(opened, budget), archive.stem)
                for entry, parts in entries:
                    # zipfile reads no more than the size that an entry declares.
                    with opened.open(entry) as source, new_file(into, parts).open("wb") as copy:
                        shutil.copyfileobj(source, copy)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError) as error:
            raise InputError(f"it can't be unpacked ({brief(error)}). Zip it again, with no password.") from error


def new_file(folder: Path, parts: list[str]) -> Path:
    for part in parts:
        paths.require_name(part)
    path = folder.joinpath(*parts)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"the upload holds '{'/'.join(parts)}' twice. Rename one.") from None
    return path


Entries = list[tuple[zipfile.ZipInfo, list[str]]]


def _entries(archive: zipfile.ZipFile, budget: UnpackBudget) -> Entries:
    entries = []
    for entry in archive.infolist():
        name = paths.normalised(entry.filename).replace("\\", "/")
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise InputError(f"{name!r} is a link or a device. Zip the files themselves.")
        if name.endswith("/") or _is_hidden(name):
            continue
        parts = paths.parts_of(name)
        if kinds.suffix(name) in _DOCUMENTS:
            budget.left_out.append(name)
            continue
        kinds.require_accepted(name, (*kinds.STORED, kinds.TARGET))
        budget.take(entry.file_size)
        entries.append((entry, parts))
    if not entries:
        raise InputError("it holds no model, seeds or target file.")
    return entries


def _is_hidden(name: str) -> bool:
    parts = name.split("/")
    return ".." not in parts and any(part == "__MACOSX" or (part[:1] == "." and part != ".") for part in parts)


def _placed(entries: Entries, own_name: str) -> Entries:
    tops = {parts[0] for _, parts in entries}
    if len(tops) == 1 and all(len(parts) > 1 for _, parts in entries):
        own_name, entries = tops.pop(), [(entry, parts[1:]) for entry, parts in entries]
    if any(len(parts) == 1 and kinds.suffix(parts[0]) == kinds.TARGET for _, parts in entries):
        return entries
    return [(entry, [own_name, *parts]) for entry, parts in entries]
