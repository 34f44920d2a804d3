"""A remedy's files are made and checked in a hidden folder, and get their final names only at the end.

So a kill leaves no unchecked model to be picked up, and nothing outside `--out`. The next attempt clears it away.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import filelock
import onnx

from neurofuzz import files
from neurofuzz.errors import OptionError, located
from neurofuzz.remedy_files import writing
from neurofuzz.remedy_files.writing import MODEL, TARGET
from neurofuzz.target import loading
from neurofuzz.target.target import Target

FOLDER = ".neurofuzz-partial"
_MOVING = "moving"  # a file that lists the names, while they are being moved into place
# A process that was just killed takes a moment to let go.
_LOCK_WAIT_SECONDS = 2


@dataclass(frozen=True)
class Staging:
    """The hidden folder that a remedy works in, and the folder that its files are meant for."""

    out: Path
    folder: Path  # what is written here under one of the staged names is moved to `out`
    array_files: set[str] = field(default_factory=set)  # which are moved too

    def write(self, target: Target, proto: onnx.ModelProto, adjective: str, exposed: Sequence[str] = ()) -> Target:
        """Stages the model and its target file. Runs of the returned target record their final paths."""
        file = writing.write_remedy(target, proto, self.folder, adjective, exposed, seen_from=self.out)
        spec, out = loading.read_spec(file), self.out.absolute()
        for file_name, (name, key) in writing.array_files(target).items():
            # Its file is not in `out` yet.
            spec.inputs[name] = spec.inputs[name].model_copy(update={key: getattr(target.spec.inputs[name], key)})
            self.array_files.add(file_name)
        with located(out / TARGET):
            return replace(loading.build(spec, out, out / TARGET, self.folder / MODEL), live=None)


def work_folder(out: Path) -> Path:
    return out / FOLDER / "files"


def is_unfinished(out: Path) -> bool:
    """Whether a remedy is at work in `out`, or was killed there before its model was in place."""
    return work_folder(out).exists() and not (out / MODEL).exists()


@contextmanager
def staged(out: Path, names: Sequence[str]) -> Iterator[Staging]:
    """Moves `names` into `out`, in order, if the block ends without an error. None of them may be there already."""
    hidden = out / FOLDER
    _require_writable(out)
    if not hidden.exists():
        _require_free(out, names)
    created = [folder for folder in (out.absolute(), *out.absolute().parents) if not folder.exists()]
    hidden.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(hidden / ".lock")
    try:
        lock.acquire(timeout=_LOCK_WAIT_SECONDS)
    except filelock.Timeout:
        raise OptionError("out", f"another process is writing to {out}. Wait for it, or stop it.") from None
    try:
        _undo_half_a_move(out)
        _require_free(out, names)
        _remove(work := work_folder(out))
        work.mkdir()
        yield (staging := Staging(out, work))
        names = [*sorted(staging.array_files), *names]
        _require_free(out, names)
        files.write_text(hidden / _MOVING, "\n".join(names))
        for name in names:
            (work / name).rename(out / name)
    finally:
        _undo_half_a_move(out)
        lock.release()
        shutil.rmtree(hidden, ignore_errors=True)
        with suppress(OSError):
            for folder in created:
                folder.rmdir()


def _undo_half_a_move(out: Path) -> None:
    """Remove the files that an interrupted move had put in place, unless it had moved them all."""
    if not (listing := out / FOLDER / _MOVING).exists():
        return
    names = [Path(name).name for name in listing.read_text().split()]
    unmoved = [name for name in names if (work_folder(out) / name).exists()]
    for name in names if unmoved else ():
        if name not in unmoved:
            _remove(out / name)
    listing.unlink()


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def _require_writable(out: Path) -> None:
    if os.path.lexists(out) and not out.is_dir():
        raise OptionError("out", f"{out} is a file. Name a new folder.")
    nearest = next(folder for folder in (out.absolute(), *out.absolute().parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise OptionError("out", f"{out} can't be written, since {nearest} is no folder of yours. Name another.")


def _require_free(out: Path, names: Sequence[str]) -> None:
    if held := [name for name in names if os.path.lexists(out / name)]:
        raise OptionError("out", f"{out} already holds {held[-1]}, which is never overwritten. Name another folder.")
