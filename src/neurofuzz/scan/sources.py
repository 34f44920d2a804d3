"""Which files a scan reads, and as which input."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from pydantic import BaseModel

from neurofuzz import files
from neurofuzz.errors import InputError, located
from neurofuzz.files import pictures
from neurofuzz.files.recordings import DamagedRecording
from neurofuzz.space.array_axes import outside_range
from neurofuzz.space.inputs import Input
from neurofuzz.space.recordings import ReadingHints, Recording, recordings_in, suffixes_for
from neurofuzz.space.seeds import file_and_key, files_under, is_note
from neurofuzz.space.space import Space

# A few values beyond the range are an artefact. This many are another scale.
_MOST_SHARE_OUTSIDE = 0.1


class Source(BaseModel):
    """A file, or a series of pictures that are the frames of one recording."""

    name: str
    paths: list[str]
    key: str = ""  # the name of one array
    sha256: list[str] = []
    frames: int = 1  # about how many, for showing progress

    def recordings(self, into: Input, rate: float | None, channels: Sequence[str]) -> Iterator[Recording]:
        return recordings_in([*map(Path, self.paths)], into, ReadingHints(self.key, rate, channels))

    def require_unchanged(self) -> None:
        for path, before in zip(self.paths, self.sha256, strict=True):
            if _hash(Path(path)) != before:
                raise InputError(f"{path} is gone, or changed since this scan began. Restore it, or scan again.")


class Playlist(BaseModel):
    """All that a scan is to read. The manifest keeps it."""

    sources: list[Source]
    left_out: list[str] = []  # files that lay among them, and are of no kind that can be read
    rate: float | None = None
    channels: list[str] = []


def scanned_input(space: Space) -> Input:
    """Return the input that recordings fill: the one with a layout or, if none has, the only one with a range."""
    options = [e for e in space.searched if e.layout] or [e for e in space.searched if not e.only_seeds]
    if len(options) != 1 or options[0].encoded:
        raise InputError(
            "inputs: a scan needs exactly one input that has a range and a 'layout', for the recordings to fill. "
            f"This target has {', '.join(each.name for each in options if each.layout) or 'none'}."
        )
    (into,) = options
    if into.is_tied_to_seeds:
        key = "rows" if into.only_seeds else "natural" if into.natural else "within"
        raise InputError(
            f"inputs.{into.name}.{key}: this keeps recordings out of the input's space. Remove it to scan."
        )
    return into


def list_sources(data: Sequence[str], into: Input, playlist: Playlist, joins_pictures: bool) -> None:
    """Fill the playlist from paths, folders and patterns. With `joins_pictures`, numbered pictures are frames."""
    found: dict[tuple[Path, str], tuple[str, Path]] = {}
    for reference in data:
        name, key = file_and_key(reference)
        path = files.user_path(Path.cwd(), name)
        listed = [path] if path.is_file() else files_under(path, Path.cwd(), name)
        if listed is None:
            raise InputError(f"{path} does not exist. Check the path.")
        readable = [each for each in listed if each.suffix.lower() in suffixes_for(into) and each.is_file()]
        if not readable:
            raise InputError(f"{path} has nothing that can fill '{into.name}'. Give {', '.join(suffixes_for(into))}.")
        root = path.parent if path.exists() else Path(os.path.commonpath([each.parent for each in listed]))
        others = sorted({*listed} - {*readable})
        # Beside sound or signals, a CSV file may be a recording too.
        notes = {each for each in others if is_note(each, each.suffix.lower() == ".csv" and not into.is_picture)}
        playlist.left_out += [str(each.relative_to(root)) for each in others if not each.is_dir() and each not in notes]
        for each in sorted(readable, key=_natural_order):
            found.setdefault((each.resolve(), key), (each.relative_to(root).as_posix(), each))
    uses = Counter(name for name, _ in found.values())
    named = [(name if uses[name] == 1 else str(path), path, key) for (_, key), (name, path) in found.items()]
    for series, group in itertools.groupby(named, lambda each: _series_of(each[1]) if joins_pictures else None):
        members = list(group)
        for part in [members] if series and len(members) > 1 else [[each] for each in members]:
            (name, _, key), paths = part[0], [path for _, path, _ in part]
            name += f":{key}" * bool(key) + f" to {paths[-1].name}" * (len(part) > 1)
            playlist.sources.append(
                Source(name=name, paths=[*map(str, paths)], key=key, sha256=[*map(_hash, paths)], frames=len(part))
            )


def check_sources(playlist: Playlist, into: Input) -> None:
    """Open each recording, so that one of the wrong shape or scale is refused before the scan begins.

    A damaged one is left for the scan to report, unless there is no other.
    """
    for source in playlist.sources:
        if Path(source.paths[0]).suffix.lower() in pictures.SUFFIXES:
            continue
        tolerated = (DamagedRecording,) if len(playlist.sources) > 1 else ()
        opened = closing(source.recordings(into, playlist.rate, playlist.channels))  # type: ignore[type-var]
        with located(source.paths[0]), suppress(*tolerated), opened as recordings:
            first = next(recordings)
            source.frames, values = first.length, next(first.blocks).values
            outside = (values < into.low.min()) | (values > into.high.max())
            if not first.is_unit and outside.mean() > _MOST_SHARE_OUTSIDE:
                raise outside_range(values, into)


def _series_of(path: Path) -> Path | None:
    """What the names of a series of numbered pictures have in common."""
    return path.with_name(re.sub(r"\d+", "#", path.name)) if path.suffix.lower() in pictures.SUFFIXES else None


def _natural_order(path: Path) -> tuple[str, str]:
    """Puts 2.png before 10.png, and keeps a series together."""
    return re.sub(r"\d+", "#", str(path)), re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def _hash(path: Path) -> str:
    try:
        return files.sha256(path)
    except OSError:
        return ""
