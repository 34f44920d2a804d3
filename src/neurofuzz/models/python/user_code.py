"""Runs a Python file that a target names, and records the local modules and data files that it loads."""

import ast
import importlib.util
import os
import site
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from neurofuzz.errors import InputError, brief
from neurofuzz.files import MEGABYTE
from neurofuzz.models.extras import configure_tensorflow
from neurofuzz.models.loaded_files import LoadedFiles, file_version

_MOST_SOURCE_BYTES, _MOST_VERSIONS = 16 * MEGABYTE, 2
_PACKAGE = str(Path(__file__).parents[2])
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/")

_running: ContextVar["UserCode | None"] = ContextVar("running", default=None)
_roots: set[Path] = set()  # the folders of users' code on sys.path
_imported: set[str] = set()  # the modules in sys.modules that came from them


class UserCode(LoadedFiles):
    """The files of a model that is made by Python code."""

    def __init__(self) -> None:
        super().__init__()
        self._written: set[Path] = set()
        self._versions_read: defaultdict[Path, set[tuple[int, ...]]] = defaultdict(set)
        self._path_before: set[str] = set()

    def import_file(self, path: Path) -> ModuleType:
        """Runs the file, and the local modules that it imports, from their sources as they are now."""
        source = self.read(path, _MOST_SOURCE_BYTES)
        spec = importlib.util.spec_from_file_location(f"neurofuzz_model_{path.stem}", path)
        if spec is None:
            raise InputError(f"{path} is not a Python file. Name one that ends in .py.")
        folder, sources = path.parent.resolve(), _local_sources(path)
        _forget_modules(sources, path.parent)
        # First on the path, since another model's folder may hold a module of the same name.
        sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
        _roots.add(folder)
        self._path_before = set(sys.path)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        configure_tensorflow()
        for file in sources:
            self.add(file)
        self.add_named((text for file in sources for text in _strings_in(file)), path.parent)
        try:
            with self.running():
                exec(compile(source, path, "exec"), vars(module))
        except (Exception, SystemExit) as error:
            raise InputError(f"{path} fails when it is imported ({brief(error)}). Fix that first.") from error
        return module

    @contextmanager
    def running(self) -> Iterator[None]:
        """Records the files that the user's code opens or imports meanwhile."""
        _install_hooks()
        token = _running.set(self)
        try:
            yield
        finally:
            _running.reset(token)

    def on_open(self, path: Path, is_written: bool) -> None:
        if self.is_complete:
            self.require_unchanged(path)
            return
        if not is_written and path not in self._written and path.is_file():
            self.add(path)
            self._versions_read[path].add(file_version(path))
        # A log or a cache is no part of the model, and nor is a file that another program rewrites for each call.
        if is_written or len(self._versions_read[path]) > _MOST_VERSIONS:
            self._written.add(path)
            self.discard(path)

    def complete(self) -> None:
        for path in self._versions_read:
            self.require_unchanged(path)
        super().complete()

    def owns(self, source: Path) -> bool:
        """Whether a module lies beside the model's file, or in a folder that its code put on sys.path."""
        _roots.update(Path(entry).resolve() for entry in set(sys.path) - self._path_before)
        return not is_library(str(source)) and not _roots.isdisjoint(source.resolve().parents)


def import_file(path: Path) -> ModuleType:
    """Runs a Python file that is no part of a model."""
    return UserCode().import_file(path)


@cache
def is_library(file: str) -> bool:
    """Whether a file belongs to Python, to an installed package or to neurofuzz."""
    homes = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    path = Path(file)
    # A package may also come from another environment's folder, through a .pth file or PYTHONPATH.
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    is_system = file.startswith(("<frozen", *_SYSTEM_FOLDERS))
    return is_installed or is_system or any(path.is_relative_to(home) for home in (*homes, _PACKAGE))


class _RecordingLoader(SourceFileLoader):
    """Compiles the bytes that it hashes. Python's bytecode cache misses an edit of the same size within a second."""

    def get_code(self, fullname: str) -> CodeType:
        code, path = _running.get(), Path(self.path)
        is_recorded = code is not None and (not code.is_complete or path in code)
        source = code.read(path, _MOST_SOURCE_BYTES) if code is not None and is_recorded else path.read_bytes()
        return compile(source, self.path, "exec", dont_inherit=True)


class _LocalFinder:
    """An import hook that loads the user's own modules through _RecordingLoader."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if (code := _running.get()) is None:
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader and code.owns(Path(spec.origin)):
            spec.loader = _RecordingLoader(name, spec.origin)
            _imported.add(name)
        return spec


@cache
def _install_hooks() -> None:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _LocalFinder)
    sys.addaudithook(_on_audit_event)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or (code := _running.get()) is None or isinstance(arguments[0], int):
        return
    path = Path(os.path.abspath(os.fsdecode(arguments[0])))  # noqa: PTH100
    if not is_library(str(path)) and _is_for_user(sys._getframe(1)):
        # np.memmap opens weights for reading and writing, but neither creates nor empties the file.
        code.on_open(path, is_written=bool(arguments[2] & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND)))


def _is_for_user(frame: FrameType | None) -> bool:
    """Whether the user's code asked for a file, and not an import, a traceback or our own hashing."""
    while frame and is_library(file := frame.f_code.co_filename):
        if file.startswith(("<frozen importlib", _PACKAGE)) or file.endswith(("linecache.py", "inspect.py")):
            return False
        frame = frame.f_back
    return frame is not None


def _forget_modules(sources: Sequence[Path], folder: Path) -> None:
    """Drops cached modules that would stand in for these sources: older versions, or another folder's namesakes."""
    inside = (source.with_suffix("").relative_to(folder) for source in sources[1:] if source.is_relative_to(folder))
    names = {".".join(part for part in each.parts if part != "__init__") for each in inside}
    for name in _imported | names:
        if not is_library(getattr(sys.modules.get(name), "__file__", None) or __file__):
            del sys.modules[name]
    _imported.clear()
    importlib.invalidate_caches()


def _local_sources(path: Path) -> list[Path]:
    """The file, and those in its folder that it imports, directly or not."""
    found = [path]
    for file in found:
        for module in _imported_modules(file, path.parent):
            sources = (module.with_suffix(".py"), module / "__init__.py")
            found += [source for source in sources if source.is_file() and source not in found]
    return found


def _imported_modules(file: Path, root: Path) -> list[Path]:
    """Where each import would lie if it were local, and the packages above it."""
    modules = []
    for node in _syntax_nodes(file):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
            base = file.parents[min(level, len(file.parents)) - 1] if level else root
            for alias in node.names:
                parts = f"{package}.{alias.name}".strip(".").split(".")
                modules += [base.joinpath(*parts[: depth + 1]) for depth in range(len(parts))]
    return modules


def _strings_in(file: Path) -> list[str]:
    constants = (node.value for node in _syntax_nodes(file) if isinstance(node, ast.Constant))
    return [value for value in constants if isinstance(value, str)]


def _syntax_nodes(file: Path) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(file.read_bytes())))
    except (SyntaxError, ValueError):
        return []
