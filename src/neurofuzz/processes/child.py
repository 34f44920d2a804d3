"""Starting, limiting and ending child processes. The command imports this first, so it must not import NumPy."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any


class ChildProcess(subprocess.Popen[bytes]):
    """`python -m` with these arguments, in a process group of its own, which Ctrl-C at the terminal does not reach.

    The module should call `die_with_parent`. Keywords go to Popen. Linux and macOS only.
    """

    def __init__(self, *arguments: str, **options: Any) -> None:
        command = [sys.executable, "-P", "-m", *arguments]
        super().__init__(command, stdin=subprocess.PIPE, start_new_session=True, **options)

    def has_ended_within(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self.wait(seconds)
        return self.returncode is not None

    def end(self) -> None:
        """Kill the process and all that it started, and wait for it."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self.__exit__(None, None, None)


def die_with_parent() -> None:
    """In a child: end this process as soon as its parent ends, however that happens."""
    parent = multiprocessing.parent_process()

    def watch() -> None:
        if parent:
            parent.join()
            os._exit(1)
        # The parent of a ChildProcess holds its standard input open.
        while os.read(0, 4096):
            pass
        os.killpg(0, signal.SIGKILL)

    if not parent and os.getpgrp() != os.getpid():
        raise RuntimeError("this process is for neurofuzz itself to start")
    threading.Thread(target=watch, daemon=True).start()


def limit_resource(name: str, most: int) -> None:
    """In a child: set one of the kernel's limits, such as "RLIMIT_DATA", as near to `most` as is allowed."""
    import resource  # Windows has none.

    hard = resource.getrlimit(kind := getattr(resource, name))[1]
    resource.setrlimit(kind, (most if hard == resource.RLIM_INFINITY else min(most, hard), hard))


def describe_exit(code: int) -> str:
    """Put a return code in words: "SIGSEGV", or "exit code 2"."""
    return {-each: each.name for each in signal.Signals}.get(code, f"exit code {code}")
