"""The base class of jobs."""

import time
from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from neurofuzz.engine.events import Listener
from neurofuzz.engine.targets import with_patient
from neurofuzz.errors import OptionError
from neurofuzz.execution.cluster import Cluster, connected
from neurofuzz.jobs.options import CLUSTER_OPTIONS, JobOptions
from neurofuzz.jobs.run import Run
from neurofuzz.store.directory import RunDirectory
from neurofuzz.store.manifest import JobManifest
from neurofuzz.store.summary import JobSummary
from neurofuzz.target import loading
from neurofuzz.target.target import Target
from neurofuzz.vnnlib import properties

Options = TypeVar("Options", bound=JobOptions)


class Job(ABC, Generic[Options]):
    """One piece of work that spends time and leaves a run directory. `jobs.life` makes it and calls it."""

    run_type: ClassVar[type[Run]] = Run  # reads the directory
    fails_on_violation: ClassVar[bool] = True  # whether a violation that it meets on the way means exit code 1

    def __init__(self, name: str, options: Options, path: Path, listener: Listener) -> None:
        self.name, self.options, self.path, self.listener = name, options, path, listener
        self.directory = RunDirectory(path)
        self.began = time.monotonic()
        self.resources = ExitStack()  # closed when the job ends

    @abstractmethod
    def start(self) -> JobSummary:
        """Write the manifest, do the work, and store and return its summary."""

    @abstractmethod
    def resume(self) -> JobSummary:
        """Carry on from what the directory holds. A finished job only returns its summary."""

    @cached_property
    def target(self) -> Target:
        """The target that the options name, loaded on first use."""
        target = open_target(self.options.target, getattr(self.options, "property", None))
        return with_patient(target, self.options.patient)

    @cached_property
    def cluster(self) -> Cluster | None:
        """The Ray workers that the options ask for, connected on first use."""
        return self.resources.enter_context(connected(*(getattr(self.options, n, None) for n in CLUSTER_OPTIONS)))

    def manifest(self, leave_out: Collection[str] = ()) -> JobManifest:
        """Describe this job and its options, so that `resume` can make it again."""
        options, objects = self.options.stored(leave_out)
        return JobManifest(job=self.name, options=options, objects=objects)


def open_target(target: Any, property_file: Path | None = None) -> Target:
    """Return a Target as it is, load a target file, or pair a model's file with a VNN-LIB property."""
    if target is None:
        raise OptionError("target", "this job needs one. Name a target file.")
    if not property_file:
        return target if isinstance(target, Target) else loading.load(target)
    if isinstance(target, Target) or Path(target).suffix.lower() == ".toml":
        raise OptionError("property", "it goes with a model, and this is a target file. Name the .onnx file.")
    return properties.load_property(Path(target), property_file)
