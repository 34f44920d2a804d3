"""Keeps the Gunicorn instances and the worker running, and stops them in good order."""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

import filelock

from neurofuzz.errors import InputError, NeurofuzzError
from neurofuzz.processes.child import ChildProcess
from neurofuzz.processes.interrupts import on_interrupt
from neurofuzz.web.config import Config
from neurofuzz.web.service import administration

_MOST_STARTS_A_MINUTE, _STOPPING_SECONDS = 5, 70


@dataclass
class _ServiceProcess:
    """A Gunicorn instance or the job worker, which is started again whenever it ends."""

    name: str
    arguments: list[str]
    sockets: tuple[int, ...] = ()
    starts: list[float] = field(default_factory=list)
    process: ChildProcess | None = None

    def keep_running(self, config: Config, say: Callable[[str], object]) -> None:
        if self.process and self.process.poll() is None:
            return
        self.starts = [start for start in self.starts if time.monotonic() - start < 60] + [time.monotonic()]
        if len(self.starts) > _MOST_STARTS_A_MINUTE:
            raise NeurofuzzError(f"{self.name} keeps ending. The lines above should say why.")
        if self.process:
            self.process.end()
            say(f"{self.name} ended with code {self.process.returncode}. Starting it again.")
        # The pages do small sums in many threads. Jobs don't inherit this.
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        self.process = ChildProcess(*self.arguments, cwd=config.data, env=environment, pass_fds=self.sockets)


def run(config: Config, say: Callable[[str], object]) -> None:
    if os.name != "posix":
        raise InputError("Gunicorn does not run on Windows. Start the service in WSL, or on Linux.")
    with ExitStack() as stack:
        sockets = [stack.enter_context(_listening(port)) for port in config.ports]
        config = replace(config, ports=tuple(each.getsockname()[1] for each in sockets))
        administration.require_sandbox(config)
        administration.open_data(config)
        stack.enter_context(_only_service(config))
        administration.migrate(config)
        gunicorn = ["gunicorn", "--config", "python:neurofuzz.web.service.gunicorn_settings", "--bind"]
        parts = [
            _ServiceProcess("Gunicorn", [*gunicorn, f"fd://{each.fileno()}"], (each.fileno(),)) for each in sockets
        ]
        parts.append(_ServiceProcess("The worker", ["neurofuzz.web.worker"]))
        stack.callback(_stop, parts)
        stop = threading.Event()
        stack.enter_context(on_interrupt(lambda number: stop.set()))
        for line in _greeting(config):
            say(line)
        while not stop.is_set():
            for part in parts:
                part.keep_running(config, say)
            stop.wait(0.5)
        say("Stopping. Running jobs carry on at the next start.")


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port), backlog=1024)
    except OSError as error:
        raise InputError(f"--port: {port} can't be used ({os.strerror(error.errno or 0)}). Name another.") from error


@contextmanager
def _only_service(config: Config) -> Iterator[None]:
    try:
        held = filelock.FileLock(config.data / "service.lock").acquire(timeout=2)
    except filelock.Timeout:
        raise InputError(f"--data: a service is running on {config.data} already. Use it, or stop it.") from None
    with held:
        yield


def _greeting(config: Config) -> Iterator[str]:
    from django.db import connection

    from neurofuzz.web.actions import accounts

    first = accounts.setup_path() if accounts.has_no_accounts() else None
    yield f"Data: {config.data}, with {connection.display_name}"
    connection.close()
    if config.url:
        yield "Gunicorn: " + ", ".join(f"127.0.0.1:{port}" for port in config.ports)
    if not config.sandbox:
        yield "Without the sandbox, a flaw in a runtime lets an uploaded model do all that you can."
    if first:
        yield f"Create the first account at {config.address}{first}"
    yield f"Serving at {config.address}/ (Ctrl-C stops it)"


def _stop(parts: list[_ServiceProcess]) -> None:
    running = [part.process for part in parts if part.process]
    for process in running:
        process.terminate()
    for process in running:
        process.has_ended_within(_STOPPING_SECONDS)
        process.end()
