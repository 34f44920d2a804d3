"""A target, packed for a worker that may share no disk with this process."""

import os
import tempfile
import weakref
from dataclasses import dataclass, replace
from pathlib import Path
from shutil import rmtree
from typing import Any, Self

from neurofuzz.errors import InputError, OptionError, located
from neurofuzz.files import MEGABYTE
from neurofuzz.limits.limit import Limits
from neurofuzz.models.base import MOST_MODEL_BYTES, Arrays
from neurofuzz.models.runner import BatchingMode, agree
from neurofuzz.space.space import Space
from neurofuzz.target.loading import runner_of
from neurofuzz.target.schema import TargetSpec
from neurofuzz.target.target import Target
from neurofuzz.target.wrappers.opening import open_model

_EDGES = (b'"', b"'", b"/")
_PATH_KEYS = ("path", "python", "weights", "code")


@dataclass(frozen=True)
class Shipment:
    """A target in picklable form, with its model's files where the worker shares no disk."""

    spec: TargetSpec
    space: Space
    limits: Limits
    folder: Path
    path: Path | None
    live: Any
    fingerprint: Arrays | None  # the outputs by which the worker's model is known to be the same
    files: dict[Path, bytes] | None

    @classmethod
    def of(cls, target: Target, shares_disk: bool) -> Self:
        fingerprint = None if target.runner.batching is BatchingMode.UNREPEATABLE else target.runner.fingerprint
        live = Path(target.live).absolute() if isinstance(target.live, str | os.PathLike) else target.live
        # Workers read the files again.
        for file in target.runner.model.files:
            target.runner.model.files.require_unchanged(file)
        files = None if shares_disk else {file: file.read_bytes() for file in _needed(target)}
        return cls(target.spec, target.space, target.limits, target.folder, target.path, live, fingerprint, files)

    def unpacked(self) -> Target:
        root = Path(tempfile.mkdtemp(prefix="neurofuzz-")) if self.files is not None else None
        with located("on a worker"):
            loadable = self._moved_into(root) if root else self
            runner = runner_of(open_model(loadable.spec, loadable.folder, loadable.live), self.spec, self.space)
            if self.fingerprint and not agree(self.fingerprint, runner.fingerprint, except_share=0.02):
                raise InputError(
                    "the model gives other outputs than here. Install the same libraries there, and have its code "
                    "load its weights, by name, from its own folder."
                )
        if root:
            weakref.finalize(runner, rmtree, root, ignore_errors=True)
        return Target(self.spec, runner, self.space, self.limits, self.folder, self.path, self.live)

    def _moved_into(self, root: Path) -> Self:
        def moved(path: str | Path) -> Path:
            whole = Path(os.path.normpath(self.folder / Path(path).expanduser()))
            return root / whole.relative_to(whole.anchor)

        for file, content in (self.files or {}).items():
            moved(file).parent.mkdir(parents=True, exist_ok=True)
            moved(file).write_bytes(content)
        moved(self.folder).mkdir(parents=True, exist_ok=True)
        named = {key: str(getattr(self.spec.model, key) or "") for key in _PATH_KEYS}
        keys = {key: str(moved(name)) for key, name in named.items() if name and (key != "python" or ".py:" in name)}
        spec = self.spec.model_copy(update={"model": self.spec.model.model_copy(update=keys)})
        live = moved(self.live) if isinstance(self.live, Path) else self.live
        return replace(self, spec=spec, folder=moved(self.folder), live=live)


def _needed(target: Target) -> set[Path]:
    """The model's files, and those under its code's folder that the code names. No other file leaves the machine."""
    needed = {Path(os.path.normpath(file.absolute())) for file in target.runner.model.files}
    scripts = [file for file in needed if file.suffix == ".py"]
    code = b"".join(script.read_bytes() for script in scripts)
    for home in {script.parent for script in scripts}:
        for folder, inner, names in os.walk(home):
            inner[:] = [name for name in inner if _is_named(name, code)]
            needed |= {Path(folder, name) for name in names if _is_named(name, code)}
    if (size := sum(file.stat().st_size for file in needed)) > MOST_MODEL_BYTES:
        raise OptionError("ray", f"the model's files come to {size // MEGABYTE:,} MB, which is too much to send.")
    return needed


def _is_named(name: str, code: bytes) -> bool:
    """As a whole string, or as a part of a path in one."""
    return any(before + os.fsencode(name) + after in code for before in _EDGES for after in _EDGES)
