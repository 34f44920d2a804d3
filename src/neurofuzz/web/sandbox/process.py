"""The life of one sandboxed process: it confines itself, runs its task, and writes result.json."""

import json
import os
import pkgutil
import sys
import tempfile
import traceback
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from neurofuzz import files
from neurofuzz.errors import NeurofuzzError, brief
from neurofuzz.files import MEGABYTE
from neurofuzz.processes.child import ChildProcess, die_with_parent, limit_resource
from neurofuzz.web import config, layout
from neurofuzz.web.sandbox.confinement import SandboxUnavailable, confine

# Stacks and arenas that are reserved and never touched count against the kernel's limit.
_RESERVED_MB = 4096
_CHECK_SECONDS = 600
_INHERITED = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "OMP_NUM_THREADS", "TMPDIR")
_FIXED = {"OMP_WAIT_POLICY": "PASSIVE", "HF_HUB_OFFLINE": "1", "PYTHONUTF8": "1", "USER": "neurofuzz"}


@dataclass(frozen=True)
class SandboxedTask:
    """A function to call in the sandbox, with all that it may use. Paths are relative to `folder`."""

    function: str  # as "module:name", so that the worker need not import it
    arguments: dict[str, Any]
    folder: Path  # the working folder, which it may read
    seconds: float
    memory_mb: int
    disk_mb: int
    writable: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()
    is_confined: bool = True

    @classmethod
    def of(cls, function: str, folder: Path, **arguments: Any) -> Self:
        """Make a task from a function of `sandbox.tasks`, with the service's limits for a check."""
        settings = config.current()
        limits = _CHECK_SECONDS, settings.job_memory_mb, settings.job_disk_mb
        return cls(f"neurofuzz.web.sandbox.tasks:{function}", arguments, folder, *limits, is_confined=settings.sandbox)

    @property
    def writable_folders(self) -> list[Path]:
        return [self.folder / name for name in (str(layout.STATUS), *self.writable)]


def environment() -> dict[str, str]:
    """Return the variables that a task gets. None of the service's secrets is among them."""
    return {name: os.environ[name] for name in _INHERITED if name in os.environ} | _FIXED


def main(task: SandboxedTask) -> None:
    if os.getsid(0) != os.getpid():
        os.setsid()
    for folder in (*task.writable_folders, task.folder / layout.SCRATCH):
        folder.mkdir(parents=True, exist_ok=True)
    os.chdir(task.folder)
    with Path(layout.LOG).open("ab") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    os.environ["HOME"] = os.environ["TMPDIR"] = os.environ["SQLITE_TMPDIR"] = tempfile.tempdir = str(
        task.folder / layout.SCRATCH
    )
    limit_resource("RLIMIT_CORE", 0)
    limit_resource("RLIMIT_FSIZE", (task.disk_mb + 1) * MEGABYTE)
    limit_resource("RLIMIT_DATA", (task.memory_mb + _RESERVED_MB) * MEGABYTE)
    # The process of a worker that was killed may take a moment to follow it.
    with FileLock(layout.STATUS / "lock"):
        files.write_text(layout.RESULT, json.dumps(_result(task)))


def _result(task: SandboxedTask) -> dict[str, Any]:
    try:
        if task.is_confined:
            confine([task.folder, *map(Path, task.readable)], task.writable_folders)
        die_with_parent()  # It starts a thread, which must be confined too.
        return dict(pkgutil.resolve_name(task.function)(**task.arguments))
    except SandboxUnavailable as error:
        return {"error": f"nothing was run, because the sandbox can't be set up ({error}). Tell the administrator."}
    except NeurofuzzError as error:
        return {"error": str(error)}
    except KeyboardInterrupt:
        return {"status": "interrupted"}
    except MemoryError:
        return {"error": "it asked for more memory than its limit allows."}
    except Exception as error:
        traceback.print_exc()
        return {"error": f"neurofuzz itself failed ({brief(error)}). The server keeps a traceback in {layout.LOG}."}


def run_apart(task: SandboxedTask) -> dict[str, Any]:
    """Run a short task in a new interpreter, for a caller that has no fork server. Returns its result."""
    (answer := task.folder / layout.RESULT).unlink(missing_ok=True)
    child = ChildProcess(__name__, json.dumps(asdict(task), default=str), env=environment())
    child.has_ended_within(task.seconds)
    child.end()
    if not answer.exists():
        return {"error": "it did not end in time, or crashed."}
    result = json.loads(layout.without_server_paths(answer.read_bytes(), task.folder))
    answer.unlink()
    return dict(result)


if __name__ == "__main__":
    _given = json.loads(sys.argv[1])
    main(SandboxedTask(**_given | {"folder": Path(_given["folder"])}))
