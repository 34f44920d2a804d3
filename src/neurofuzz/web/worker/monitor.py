"""Starts a sandboxed process, and enforces its limits on time, memory and disk."""

import json
import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, cast

import psutil

from neurofuzz.files import MEGABYTE
from neurofuzz.processes.child import describe_exit
from neurofuzz.report.text import printable
from neurofuzz.web import layout
from neurofuzz.web.sandbox import process as sandbox
from neurofuzz.web.sandbox.process import SandboxedTask

GRACE_SECONDS = 60.0
_SECONDS_APART = 0.5
# Each task is forked from a server that has imported the engine, and has never opened a user's file.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["neurofuzz.web.sandbox.preload"])


@dataclass(frozen=True)
class ProcessResult:
    """How a sandboxed process ended: with a result, at one of its limits, on request, or by a crash."""

    result: dict[str, Any] | None  # None if it ended without one
    exceeded: str  # the limit, in words
    was_asked_to_stop: bool
    exit_code: int

    @property
    def was_cut_short(self) -> bool:
        """Whether it was stopped or killed before its end, through no fault of its own."""
        if self.exceeded:
            return False
        if self.result is None:
            return self.was_asked_to_stop or -self.exit_code in (signal.SIGKILL, signal.SIGTERM)
        return self.result.get("status") == "interrupted" or (self.was_asked_to_stop and "error" in self.result)

    @property
    def problem(self) -> str:
        if self.exceeded:
            return f"It was stopped at its limit of {self.exceeded}."
        if self.result is None:
            cause = describe_exit(self.exit_code)
            return f"Its process ended abruptly ({cause}). The model may have crashed its runtime."
        text = str(self.result.get("error", "")).removeprefix(f"{layout.TARGET}: ")
        return printable(text.replace(f"{layout.FILES_FROM_WORK}/", "").replace(f"{layout.UNPACKED}/", "")[:2000])


class _ProcessTree:
    """A process with every descendant that it was ever seen to have, also one that has left its process group."""

    def __init__(self, pid: int) -> None:
        self._members: set[psutil.Process] = set()
        with suppress(psutil.NoSuchProcess):
            self._first = psutil.Process(pid)
            self._members.add(self._first)

    def memory_bytes(self) -> int:
        total = 0
        for each in self._living():
            with suppress(psutil.NoSuchProcess):
                total += each.memory_info().rss
        return total

    def kill(self) -> None:
        for each in self._living():
            with suppress(psutil.NoSuchProcess):
                each.kill()

    def _living(self) -> set[psutil.Process]:
        self._members = {each for each in self._members if each.is_running()}
        with suppress(psutil.NoSuchProcess):
            self._members.update(self._first.children(recursive=True) if self._members else ())
        return self._members


def forget_secrets() -> None:
    """Clear this process's environment, which the fork server and every task would otherwise inherit."""
    kept = sandbox.environment()
    os.environ.clear()
    os.environ.update(kept)


def run_sandboxed(task: SandboxedTask, should_stop: Callable[[], bool]) -> ProcessResult:
    """Run a task, and stop it at its limits or when `should_stop` says so.

    Polling covers its children too, and can name the cause. The kernel's limits cover the time between two polls.
    """
    (answer := task.folder / layout.RESULT).unlink(missing_ok=True)
    (process := _PROCESSES.Process(target=sandbox.main, args=(task,))).start()
    family = _ProcessTree(cast(int, process.pid))
    try:
        exceeded, was_asked = _monitor(process, family, task, should_stop)
    finally:
        family.kill()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(cast(int, process.pid), signal.SIGKILL)
        process.join()
    layout.remove(task.folder / layout.SCRATCH)
    result = json.loads(layout.without_server_paths(answer.read_bytes(), task.folder)) if answer.exists() else None
    return ProcessResult(result, exceeded, was_asked, process.exitcode or 0)


def _monitor(
    process: BaseProcess, family: _ProcessTree, task: SandboxedTask, should_stop: Callable[[], bool]
) -> tuple[str, bool]:
    """Wait for the process. Returns the limit that it exceeded, if any, and whether it was asked to stop."""
    began, asked, exceeded = time.monotonic(), None, ""
    while True:
        process.join(_SECONDS_APART)
        if sum(map(_disk_bytes, task.writable_folders)) > task.disk_mb * MEGABYTE:
            return f"{task.disk_mb:,} MB of disk", False
        if not process.is_alive():
            return exceeded, asked is not None
        if family.memory_bytes() > task.memory_mb * MEGABYTE:
            return f"{task.memory_mb:,} MB of memory", False
        now = time.monotonic()
        if asked is None and ((is_late := now - began > task.seconds) or should_stop()):
            process.terminate()  # The engine then stops at a checkpoint.
            asked, exceeded = now, f"{task.seconds:,g} seconds" if is_late else ""
        elif asked is not None and now - asked > GRACE_SECONDS:
            return exceeded, True


def _disk_bytes(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(parent, name).lstat().st_size
    return total
