"""Starts the sandboxed process, and enforces its limits on time, memory and disk."""

import json
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from neurofuzz import files
from neurofuzz.files import MEGABYTE
from neurofuzz.processes.child import ChildProcess, describe_exit
from neurofuzz.report.text import printable
from neurofuzz.web import layout

GRACE_SECONDS = 60.0
_SECONDS_APART = 0.5
_INHERITED = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "OMP_NUM_THREADS")
# Stacks and arenas that are reserved and never touched count against the kernel's limit.
_RESERVED_MB = 4096


@dataclass(frozen=True)
class ResourceLimits:
    """The time, memory and disk that one job's process may use."""

    seconds: float
    memory_mb: int
    disk_mb: int


@dataclass(frozen=True)
class ProcessResult:
    """How a job's process ended: with a result, at one of its limits, or by a crash."""

    result: dict[str, Any] | None  # None if it ended without one
    exceeded: str  # the limit, in words
    exit_code: int

    @property
    def was_killed(self) -> bool:
        """Whether something other than the service killed it."""
        return not self.exceeded and self.result is None and -self.exit_code in (signal.SIGKILL, signal.SIGTERM)

    @property
    def problem(self) -> str:
        if self.exceeded:
            return f"It was stopped at its limit of {self.exceeded}."
        if self.result is None:
            cause = describe_exit(self.exit_code)
            return f"Its process ended abruptly ({cause}). The model may have crashed its runtime."
        text = str(self.result.get("error", "")).removeprefix(f"{layout.TARGET}: ")
        return printable(text.replace(f"{layout.FILES_FROM_WORK}/", "").replace(f"{layout.UNPACKED}/", "")[:2000])


def run_sandboxed(
    folder: Path, task: str, arguments: dict[str, Any], limits: ResourceLimits, should_stop: Callable[[], bool]
) -> ProcessResult:
    """Carry out a task in a child process, and stop it at its limits or when `should_stop` says so.

    Polling covers its children too, and can name the cause. The kernel's limits cover the time between two polls.
    """
    rlimits = {
        "RLIMIT_CORE": 0,
        "RLIMIT_FSIZE": (limits.disk_mb + 1) * MEGABYTE,
        "RLIMIT_DATA": (limits.memory_mb + _RESERVED_MB) * MEGABYTE,
    }
    files.write_text(folder / layout.REQUEST, json.dumps({"task": task, "arguments": arguments, "rlimits": rlimits}))
    (answer := folder / layout.RESULT).unlink(missing_ok=True)
    with (folder / layout.LOG).open("ab") as log:
        process = ChildProcess("neurofuzz.web.sandbox", cwd=folder, env=_environment(folder), stdout=log, stderr=log)
    try:
        exceeded = _watch(process, folder, limits, should_stop)
    finally:
        process.end()
    return ProcessResult(json.loads(answer.read_bytes()) if answer.exists() else None, exceeded, process.returncode)


def _watch(process: ChildProcess, folder: Path, limits: ResourceLimits, stop: Callable[[], bool]) -> str:
    began, asked, exceeded = time.monotonic(), None, ""
    while True:
        has_ended = process.has_ended_within(_SECONDS_APART)
        if _disk_bytes(folder) > limits.disk_mb * MEGABYTE:
            return f"{limits.disk_mb:,} MB of disk"
        if has_ended:
            return exceeded
        if _memory_bytes(process.pid) > limits.memory_mb * MEGABYTE:
            return f"{limits.memory_mb:,} MB of memory"
        now = time.monotonic()
        if asked is None and ((is_late := now - began > limits.seconds) or stop()):
            # The engine takes this as a wish to stop at a checkpoint.
            process.terminate()
            asked, exceeded = now, f"{limits.seconds:,g} seconds" if is_late else ""
        elif asked is not None and now - asked > GRACE_SECONDS:
            return exceeded


def _environment(folder: Path) -> dict[str, str]:
    (scratch := folder / "scratch").mkdir(exist_ok=True)
    own = {"HOME": str(scratch), "TMPDIR": str(scratch), "OMP_WAIT_POLICY": "PASSIVE", "HF_HUB_OFFLINE": "1"}
    return {name: os.environ[name] for name in _INHERITED if name in os.environ} | own | {"PYTHONUTF8": "1"}


def _memory_bytes(pid: int) -> int:
    total = 0
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        for each in (process, *process.children(recursive=True)):
            total += each.memory_info().rss
    return total


def _disk_bytes(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(parent, name).lstat().st_size
    return total
