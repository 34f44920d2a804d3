"""Describes a project's file or folder for its database row. It hashes files, and parses none."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from neurofuzz import files
from neurofuzz.web import layout
from neurofuzz.web.intake import kinds

_MOST_CHOICES = 50


def describe(entry: Path, models: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Return the fields of a `File`. Of `models`, it lists those that lie in this entry."""
    held, root = layout.files_under(entry), entry.parent
    names = [path.relative_to(root).as_posix() for path in held]
    digests = [files.sha256(path) for path in held]
    listing = "".join(f"{digest}  {name}\n" for digest, name in zip(digests, names, strict=True))
    folders = {path.parent.relative_to(root).as_posix() for path in held if kinds.suffix(path) in kinds.SEEDS} - {"."}
    single = [name for name in names if kinds.suffix(name) in kinds.SEEDS and kinds.suffix(name) not in kinds.PICTURES]
    by_path = {model["keys"]["path"]: model for model in models}
    return {
        "name": entry.name,
        "size": sum(path.stat().st_size for path in held),
        "sha256": hashlib.sha256(listing.encode()).hexdigest() if entry.is_dir() else digests[0],
        "facts": {
            "is_folder": entry.is_dir(),
            "suffixes": Counter(map(kinds.suffix, held)).most_common(),
            "models": [by_path[name] for name in names if name in by_path],
            "seeds": sorted({entry.name, *folders} if folders else ())[:_MOST_CHOICES] + single[:_MOST_CHOICES],
        },
    }
