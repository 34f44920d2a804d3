"""The life of one sandboxed process: it confines itself, runs its task, and writes result.json."""

import json
import os
import pkgutil
import tempfile
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from neurofuzz import files
from neurofuzz.errors import NeurofuzzError, brief
from neurofuzz.files import MEGABYTE
from neurofuzz.processes.child import die_with_parent, limit_resource
from neurofuzz.web import layout
from neurofuzz.web.sandbox.confinement import SandboxUnavailable, confine

# Stacks and arenas that are reserved and never touched count against the kernel's limit.
_RESERVED_MB = 4096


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

    @property
    def writable_folders(self) -> list[Path]:
        return [self.folder / name for name in (str(layout.STATUS), *self.writable)]


def main(task: SandboxedTask) -> None:
    os.setsid()
    os.chdir(task.folder)
    with Path(layout.LOG).open("ab") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = str(task.folder / layout.SCRATCH)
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
