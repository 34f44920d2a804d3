"""The list of jobs. It imports a job's package only when that job is asked for, so `--help` stays fast."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from neurofuzz.errors import InputError, suggest

if TYPE_CHECKING:
    from neurofuzz.jobs.job import Job
    from neurofuzz.jobs.options import JobOptions


@dataclass(frozen=True)
class Registration:
    """Where a job lives. The package's `options` module defines one JobOptions, and its `job` module one Job."""

    package: str
    purpose: str  # one sentence, for `--help` and for menus
    heading: str = "Go further"  # that `--help` lists it under
    result_file: str = ""  # marks a directory of this job that is from before every job had a manifest


JOBS = {
    "run": Registration("neurofuzz.jobs.search", "Search for inputs that break the target's limits.", "Search"),
    "prove": Registration("neurofuzz.prove", "Prove or refute each limit over the whole input space."),
    "estimate": Registration("neurofuzz.estimate", "Estimate how likely a violation is, with a 95% interval."),
    "limit": Registration(
        "neurofuzz.limiter",
        "Put a limiter behind the model, so that no output can break the limits.",
        result_file="limiter.json",
    ),
    "harden": Registration(
        "neurofuzz.harden",
        "Retrain the model against its violations, keeping its behaviour on ordinary inputs.",
        result_file="hardening.json",
    ),
    "guard": Registration(
        "neurofuzz.guard",
        "Add a detector that flags unusual inputs at run time, then try to get past it.",
        result_file="guard.json",
    ),
    "compare": Registration(
        "neurofuzz.compare",
        "Compare strategies and encoders at one budget, over several seeds.",
        result_file="compare.json",
    ),
    "runtimes": Registration(
        "neurofuzz.runtimes", "Test inference runtimes against each other, on generated models or on yours."
    ),
}


def options_type(name: str) -> "type[JobOptions]":
    """Return the model of a job's options. This imports neither NumPy nor PyTorch."""
    from neurofuzz.jobs.options import JobOptions

    return _defined_in(name, "options", JobOptions)  # type: ignore[no-any-return]


def job_type(name: str) -> "type[Job[Any]]":
    """Return a job's class, importing all that it needs."""
    from neurofuzz.jobs.job import Job

    return _defined_in(name, "job", Job)  # type: ignore[no-any-return]


def _defined_in(name: str, module_name: str, base: type) -> Any:
    if name not in JOBS:
        raise InputError(f"there is no job '{name}' in this version of neurofuzz. {suggest(name, JOBS)}")
    module = import_module(f"{JOBS[name].package}.{module_name}")
    classes = (each for each in vars(module).values() if isinstance(each, type) and issubclass(each, base))
    (found,) = (each for each in classes if each.__module__ == module.__name__)
    return found
