"""An inference runtime in a worker process."""

import re
import runpy
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neurofuzz.errors import InputError, brief
from neurofuzz.models.backends import BUILT_IN, name_of
from neurofuzz.models.base import Arrays
from neurofuzz.processes.supervisor import EXCEPTION, FIXED_ADDRESSES, Worker, WorkerFailure

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# So that a runtime which reads unset memory, or a stray pointer, is wrong in the same way each time.
_REPEATABLE = {"MALLOC_PERTURB_": "165", "PYTHONHASHSEED": "0", FIXED_ADDRESSES: "1"}
# When a hunt replaces the copy of the process that runs the models.
EACH_MODEL, EACH_BATCH, AFTER_A_CRASH = "each model", "each batch", "after a crash"


@dataclass(frozen=True)
class RuntimeTraits:
    """A runtime's version and what it doesn't support, as its file in `neurofuzz.models.backends` declares."""

    version: str
    engine: str
    unsupported: str
    least_rank: int
    forks: str
    is_packed: bool

    def declines(self, failure: WorkerFailure) -> bool:
        """Tell whether this failure is the runtime saying that it doesn't support the model."""
        if failure.kind != EXCEPTION or not self.unsupported:
            return False
        return bool(re.search(self.unsupported, error_of(failure)))


def error_of(failure: WorkerFailure) -> str:
    """The exception at the end of a traceback, as one line."""
    if failure.kind != EXCEPTION:
        return str(failure)
    return " ".join(re.split(r'(?m)^  File ".*\n(?:    .*\n)*', failure.trace)[-1].split())


def start(file: Path, memory_mb: int, is_hunted: bool = False) -> Worker:
    """Its facts are `RuntimeTraits`, and its methods those of `_Host`. A hunt calls `run_once` and `retire`."""
    return Worker(f"{__name__}:host", (file, is_hunted), memory_mb, ONE_THREAD | (_REPEATABLE if is_hunted else {}))


def traits_of(worker: Worker) -> RuntimeTraits:
    """Raises InputError if the runtime can't be started."""
    try:
        traits: RuntimeTraits = worker.facts()
    except WorkerFailure as failure:
        raise InputError(f"it can't be started ({failure})") from failure
    return traits


class _Host:
    """The object in the worker, which loads and runs ONNX models on the runtime."""

    def __init__(self, load: Callable[[bytes], Callable[[Arrays], Any]], forks: str) -> None:
        self._load, self.is_forked, self.is_spent = load, bool(forks), forks == EACH_MODEL

    def load(self, model: bytes) -> None:
        self._loaded = self._load(model)

    def run(self, inputs: Arrays) -> list[np.ndarray]:
        return [np.array(output) for output in self._loaded(inputs)]

    def run_once(self, model: bytes, feeds: Sequence[Arrays], traces: bool) -> tuple[list[np.ndarray], list[Any]]:
        """Return the outputs for the last feed and, with `traces`, the kernels that ran, if the runtime shows them."""
        self.load(model)
        outputs, kernels = [self.run(inputs) for inputs in feeds][-1], []
        if traces and hasattr(self._loaded, "kernels"):
            # They only steer the hunt, and a runtime that can't show them has still run the model.
            with suppress(Exception):
                kernels = [(str(kernel), str(names)) for kernel, names in self._loaded.kernels()]
        return outputs, kernels

    def retire(self) -> None:
        self.is_spent = True


def host(file: Path, is_hunted: bool) -> tuple[_Host, RuntimeTraits]:
    try:
        defined = runpy.run_path(str(file))
    except Exception as error:
        is_extra = isinstance(error, ImportError) and file in BUILT_IN.values()
        remedy = ". In your clone of neurofuzz, run: pip install '.[runtimes]'" if is_extra else ""
        raise InputError(f"it can't be imported ({brief(error)}){remedy}") from error
    if lacking := [name for name in ("VERSION", "load") if name not in defined]:
        raise InputError(f"{file} defines no {lacking[0]}. See docs/runtimes.md for what such a file holds")
    forks = EACH_MODEL if (given := defined.get("FORKED") or "") and not isinstance(given, str) else given
    if forks not in ("", EACH_MODEL, EACH_BATCH, AFTER_A_CRASH):
        raise InputError(f"{file}: FORKED must be '{EACH_MODEL}', '{EACH_BATCH}' or '{AFTER_A_CRASH}', not '{forks}'")
    traits = RuntimeTraits(
        str(defined["VERSION"]),
        defined.get("ENGINE", name_of(file)),
        defined.get("UNSUPPORTED", ""),
        defined.get("LEAST_RANK", 0),
        forks,
        bool(defined.get("PACKED")),
    )
    return _Host(defined["load"], forks if is_hunted else ""), traits
