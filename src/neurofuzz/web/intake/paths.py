"""Names and paths that stay inside a project."""

import re
import unicodedata
from pathlib import Path

from neurofuzz.errors import InputError

_MOST_NAME_BYTES, _MOST_DEPTH = 200, 8


def normalised(name: str) -> str:
    """Return a name as it would be typed. macOS decomposes accents, and names screenshots with a narrow space."""
    return re.sub("[\u00a0\u202f]", " ", unicodedata.normalize("NFC", name))


def require_name(name: str) -> None:
    if not name.isprintable() or not name.strip() or name[0] in ".~" or set(name) & set("/\\:"):
        raise InputError(f"the name {name[:80]!r} won't do. Use one that has no / \\ or : and starts with no . or ~")
    if len(name.encode()) > _MOST_NAME_BYTES:
        raise InputError(f"the name '{name[:40]}...' is over {_MOST_NAME_BYTES} bytes long. Shorten it.")


def parts_of(path: str) -> list[str]:
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if not parts or path.startswith(("/", "~")) or ".." in parts:
        raise InputError(f"{path[:200]!r} is not inside the project. Use a relative path without '..'.")
    if len(parts) > _MOST_DEPTH:
        raise InputError(f"{path[:200]!r} is more than {_MOST_DEPTH} folders deep. Flatten it.")
    for part in parts:
        require_name(part)
    return parts


def inside(folder: Path, path: str) -> Path:
    """Return the existing file or folder that `path` names, with no link on the way to it or below it."""
    found, way = folder, []
    for part in parts_of(path):
        way.append(found := found / part)
    if any(step.is_symlink() for step in way) or any(below.is_symlink() for below in found.rglob("*")):
        raise InputError(f"'{path}' is a link, or holds one. Upload the files themselves.")
    if not found.exists() and set(path) & set("*?"):
        raise InputError(f"'{path[:200]}' is a pattern. Name one file or folder.")
    if not found.exists():
        raise InputError(f"there is no '{path}' among the project's files. Upload it, or correct the name.")
    return found
