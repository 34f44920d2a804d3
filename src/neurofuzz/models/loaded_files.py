"""The files that a model came from, each with the hash of the bytes that were loaded."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from neurofuzz.errors import InputError
from neurofuzz.files import MEGABYTE, require_file, sha256

MOST_MODEL_BYTES = 2048 * MEGABYTE
# Native libraries open these without Python's `open`, so they are recognised by name.
_NATIVELY_READ = (
    *(".onnx", ".ort", ".safetensors", ".h5", ".hdf5", ".keras", ".tflite", ".pb", ".pt", ".pth", ".pt2", ".jit"),
    *(".ts", ".torchscript", ".ckpt", ".caffemodel", ".prototxt", ".mat", ".parquet", ".so", ".dylib"),
    *(".dll", ".xml", ".bin", ".feather", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".wav", ".flac"),
)


class LoadedFiles:
    """Records a model's files and their hashes. Iterating gives the paths, the main file first."""

    def __init__(self) -> None:
        self._digests: dict[Path, str] = {}
        self._versions: dict[Path, tuple[int, ...]] = {}
        self.size = 0  # in bytes, of all files together
        self.is_complete = False

    def __iter__(self) -> Iterator[Path]:
        return iter(self._digests)

    def __len__(self) -> int:
        return len(self._digests)

    def complete(self) -> None:
        """Ends the recording. From now on, files that the model's code opens are checked but not added."""
        self.is_complete = True

    def running(self) -> AbstractContextManager[None]:
        """The scope in which the model runs, for subclasses that watch what it opens."""
        return nullcontext()

    def read(self, path: Path, most_bytes: int = MOST_MODEL_BYTES) -> bytes:
        """Returns the file's content, and records its hash. The model must be loaded from these bytes."""
        require_file(path, most_bytes)
        version, content = file_version(path), path.read_bytes()
        self._record(path, hashlib.sha256(content).hexdigest(), version)
        return content

    def add(self, path: Path) -> None:
        """Records a file that other code is about to read."""
        if self._key(path) not in self._digests:
            version = file_version(path)
            self._record(path, sha256(path), version)

    def add_named(self, texts: Iterable[str], folder: Path) -> None:
        """Records the weight files among `texts`, which may be relative to `folder` or to the working folder."""
        for text in texts:
            if text.lower().endswith(_NATIVELY_READ):
                for path in filter(os.path.isfile, (folder / text, Path(text))):
                    self.add(path)

    def discard(self, path: Path) -> None:
        if self._digests.pop(key := self._key(path), None):
            self.size -= self._versions.pop(key)[0]

    @contextmanager
    def loading(self, paths: Sequence[Path]) -> Iterator[None]:
        """Records files that a library will only load by path. Raises InputError if one changes meanwhile."""
        for path in paths:
            require_file(path, MOST_MODEL_BYTES)
            self.add(path)
        yield
        for path in paths:
            self.require_unchanged(path)

    def require_unchanged(self, path: Path) -> None:
        """Raises InputError if a recorded file now holds other bytes. Any other path is accepted."""
        key = self._key(path)
        if key in self._digests and path.exists() and (version := file_version(path)) != self._versions[key]:
            self._record(path, sha256(path), version)

    def hashes(self) -> dict[str, str]:
        """SHA-256 by path, relative to the main file's folder."""
        home = next(iter(self), Path()).parent
        return {Path(os.path.relpath(path, home)).as_posix(): digest for path, digest in self._digests.items()}

    def _record(self, path: Path, digest: str, version: tuple[int, ...]) -> None:
        key = self._key(path)
        self.size += 0 if key in self._digests else version[0]
        if self._digests.setdefault(key, digest) != digest:
            raise InputError(f"{path} changed while the model was in use. Start again once it is written.")
        self._versions[key] = version

    @staticmethod
    def _key(path: Path) -> Path:
        return Path(os.path.abspath(path))  # noqa: PTH100  Links are kept, so that a file keeps the user's name for it.


def file_version(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
