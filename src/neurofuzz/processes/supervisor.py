"""An object that lives in a worker process, under limits of time and memory."""

import os
import signal
import socket
import tempfile
import time
import weakref
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from neurofuzz.errors import InputError
from neurofuzz.processes.child import ChildProcess, describe_exit

EXCEPTION, CRASH, HANG, OUT_OF_MEMORY = range(1, 5)
TRACE_BYTES = 4096
FIXED_ADDRESSES = "NEUROFUZZ_FIXED_ADDRESSES"  # in a worker's environment, asks for the same memory layout each time
_LOADING_SECONDS, _DUMPING_SECONDS = 600, 1.0


class WorkerFailure(Exception):
    """A request to a worker failed. `kind` is EXCEPTION, CRASH, HANG or OUT_OF_MEMORY."""

    def __init__(self, kind: int, trace: str) -> None:
        super().__init__(trace.strip().splitlines()[-1])
        self.kind, self.trace = kind, trace


class Worker:
    """A Python object in a child process, whose methods are called under limits of time and memory.

    `opener`, as "module:function", makes the object there, and returns it with some facts about it. The process starts
    at once and loads meanwhile. After a crash, a hang or a memory blow-up, the next request starts a fresh one. If the
    object's `is_forked` is true, a fork answers until it crashes or the object's `is_spent` is true, so that whatever
    it damages ends with it.
    """

    def __init__(
        self, opener: str, arguments: tuple[Any, ...], memory_mb: int, environment: Mapping[str, str] | None = None
    ) -> None:
        if os.name != "posix":
            raise InputError("worker processes need Linux or macOS.")
        self._order, self._environment = (opener, arguments, memory_mb), dict(environment or {})
        self._facts: list[Any] = []
        self._is_busy = False
        self._start()

    def facts(self) -> Any:
        """Waits until the object is made. Raises WorkerFailure, or the opener's InputError."""
        if not self._end.alive:
            self._start()
        if not self._facts:
            problem, facts = self._receive(_LOADING_SECONDS, time.monotonic())
            if problem:
                self.close()
                raise InputError(problem)
            self._facts = [facts]
        return self._facts[0]

    def call(self, method: str, *arguments: Any, seconds: float) -> Any:
        self.send(method, *arguments)
        return self.answer(seconds)

    def send(self, method: str, *arguments: Any) -> None:
        if self._is_busy:
            # The answer to an abandoned request would be taken for this one's.
            self.close()
        self.facts()
        self._log.truncate(0)
        self._is_busy, self._asked_at = True, time.monotonic()
        # A worker that has died is found out by `answer`.
        with suppress(ConnectionError):
            self._connection.send((method, arguments))

    def answer(self, seconds: float) -> Any:
        failure, result = self._receive(seconds, self._asked_at)
        self._is_busy = False
        if failure and failure[0] == OUT_OF_MEMORY:
            self.close()  # It may still hold the memory.
        if failure:
            raise WorkerFailure(failure[0], f"{self._written()}\n{failure[1]}" if failure[0] == CRASH else failure[1])
        return result

    def close(self) -> None:
        self._end()

    def _start(self) -> None:
        ours, theirs = socket.socketpair()
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115  It lives as long as the worker.
        with theirs:
            self._process = ChildProcess(
                "neurofuzz.processes.worker",
                str(theirs.fileno()),
                pass_fds=[theirs.fileno()],
                stdout=self._log,
                stderr=self._log,
                env=os.environ | self._environment,
            )
        self._connection = Connection(ours.detach())
        self._end = weakref.finalize(self, _end, self._process, self._connection, self._log)
        self._facts, self._is_busy = [], False
        self._connection.send(self._order)

    def _receive(self, seconds: float, since: float) -> Any:
        try:
            if self._connection.poll(max(0, since + seconds - time.monotonic())):
                return self._connection.recv()
            kind, cause = HANG, f"No answer within {seconds:g} s."
            self._process.send_signal(signal.SIGABRT)
        except (EOFError, ConnectionError):
            kind, cause = CRASH, ""
        self._process.has_ended_within(_DUMPING_SECONDS if kind == HANG else 10)
        written = self._written()
        self.close()
        cause = cause or ending(self._process.returncode)
        raise WorkerFailure(OUT_OF_MEMORY if "bad_alloc" in written else kind, f"{written}\n{cause}")

    def _written(self) -> str:
        self._log.seek(0)
        return self._log.read().decode(errors="replace")[-TRACE_BYTES:]


def ending(code: int) -> str:
    return f"The worker ended with {describe_exit(code)}."


def _end(process: ChildProcess, *channels: Any) -> None:
    process.end()
    for channel in channels:
        channel.close()
