"""Starts or joins Ray, with everything that would report home turned off."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

from neurofuzz.errors import InputError, ModelError, NeurofuzzError, OptionError, brief, option

MOST_WORKERS, RETRIES = 1000, 3
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DISABLE_IMPORT_WARNING": "1", "RAY_enable_open_telemetry": "0"}
# Without this, Ray opens an outward socket to learn its own address.
_LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# Ray puts its sockets up to 66 bytes below our folder, and macOS allows a socket's path 103 bytes in all.
_MOST_TEMPORARY_BYTES = 24

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Cluster:
    """A connection to Ray, with the number of workers to use."""

    ray: Any
    workers: int
    home: str | None  # the user's own, where the workers share this machine's disk

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """In order, with at most `workers` under way. Ray runs a task again if its worker is lost."""
        task = self.ray.remote(num_cpus=1, max_retries=RETRIES)(_as_the_user)
        shared, waiting = self.ray.put(function), list[Any]()
        try:
            for item in items:
                while len(busy := self.ray.wait(waiting, num_returns=len(waiting), timeout=0)[1]) >= self.workers:
                    self.ray.wait(busy)
                while waiting and waiting[0] not in busy:
                    yield self.fetch(waiting.pop(0))
                waiting.append(task.remote(self.home, shared, item))
            while waiting:
                yield self.fetch(waiting.pop(0))
        finally:
            for abandoned in waiting:
                self.ray.cancel(abandoned, force=True)

    def fetch(self, reference: Any) -> Any:
        errors = self.ray.exceptions
        try:
            return self.ray.get(reference)
        except errors.RayTaskError as error:
            if isinstance(error.cause, NeurofuzzError):
                raise error.cause from None
            raise ModelError(f"a worker raised {brief(error.cause)}") from error
        except errors.RayError as error:
            raise ModelError(f"a worker was lost {RETRIES + 1} times over ({type(error).__name__})") from error


def _as_the_user(home: str | None, function: Callable[[Item], Result], item: Item) -> Result:
    go_home(home)
    return function(item)


def go_home(home: str | None) -> None:
    """Restore the user's HOME on a worker, which inherits Ray's private one: a model may look in the real one."""
    if home is not None:
        os.environ["HOME"] = home


@contextmanager
def connected(workers: int | None, address: str | None) -> Iterator[Cluster | None]:
    """None if neither is given. On a cluster, `workers` defaults to its CPUs."""
    if workers is None and address is None:
        yield None
        return
    if workers is not None and not 1 <= workers <= MOST_WORKERS:
        raise OptionError("workers", f"give a number from 1 to {MOST_WORKERS:,}.")
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, _QUIET | ({} if address else _LOOPBACK_ONLY)))
        ray = _ray()
        if ray.is_initialized():
            if address is None:
                raise OptionError("workers", 'this process has started Ray already. To use that one, add ray="auto".')
        else:
            stack.callback(ray.shutdown)
            if address is None:
                _start(ray, workers)
            else:
                _join(ray, address)
        cpus = int(ray.cluster_resources().get("CPU", 0))
        if not 1 <= (workers or cpus) <= cpus:
            raise OptionError("workers", f"the cluster has {cpus} CPUs, and each worker takes one. Ask for fewer.")
        yield Cluster(ray, workers or min(cpus, MOST_WORKERS), None if address else str(Path.home()))


def _ray() -> Any:
    try:
        import ray
    except ImportError as error:
        raise InputError("workers need Ray. In the clone, run: pip install '.[ray]'") from error
    return ray


@cache
def _private_home() -> tempfile.TemporaryDirectory[str]:
    """One for the whole process, since Ray writes its token there only once."""
    is_too_long = os.name == "posix" and len(tempfile.gettempdirb()) > _MOST_TEMPORARY_BYTES
    home = tempfile.TemporaryDirectory(prefix="nf-", dir="/tmp" if is_too_long else None, ignore_cleanup_errors=True)
    # With this file in its home, Ray doesn't probe cloud metadata addresses to learn where it runs.
    Path(home.name, "ray_bootstrap_config.yaml").write_text("{}\n")
    # The command's child process ends without Python's usual clean-up.
    Finalize(None, home.cleanup, exitpriority=0)
    return home


def _start(ray: Any, workers: int | None) -> None:
    home = _private_home().name
    with patch.dict(os.environ, HOME=home):
        ray.init(
            address="local",
            num_cpus=workers,
            num_gpus=0,
            include_dashboard=False,
            _node_ip_address="127.0.0.1",
            _temp_dir=home,
            object_store_memory=2**30,
            logging_level="ERROR",
            log_to_driver=False,
        )


def _join(ray: Any, address: str) -> None:
    if address == "local":
        raise OptionError("ray", f"for workers on this machine, give {option('workers')} alone.")
    try:
        ray.init(address=address, logging_level="ERROR", log_to_driver=False)
    except Exception as error:
        raise OptionError("ray", f"{address} can't be joined ({brief(error)}). Check the address.") from error
