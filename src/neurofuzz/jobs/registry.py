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
    noun: str = ""  # what one of them is called in a list, as in "Proof 3"; by default, the job's name
    heading: str = "Go further"  # that `--help` lists it under


JOBS = {
    "assess": Registration(
        "neurofuzz.assess", "Do the whole job, and write one document for a review board.", "Assessment", "Start"
    ),
    "run": Registration(
        "neurofuzz.jobs.search", "Search for inputs that break the limits.", "Search", heading="Search"
    ),
    "scan": Registration("neurofuzz.scan", "Run every frame of your recordings.", "Scan", heading="Search"),
    "prove": Registration("neurofuzz.prove", "Prove or refute each limit over the whole input space.", "Proof"),
    "estimate": Registration("neurofuzz.estimate", "Estimate how likely a violation is.", "Estimate"),
    "limit": Registration("neurofuzz.limiter", "Add a limiter, so that no output can break a limit.", "Limiter"),
    "harden": Registration("neurofuzz.harden", "Retrain the model against its violations.", "Retraining"),
    "guard": Registration("neurofuzz.guard", "Add a detector of unusual inputs, and try to get past it.", "Guard"),
    "compare": Registration("neurofuzz.compare", "Compare strategies and encoders at one budget.", "Comparison"),
    "runtimes": Registration("neurofuzz.runtimes", "Test inference runtimes against each other.", "Runtime test"),
}
# These jobs also write a file of their own, by which their directories are known if they have no manifest.
OWN_FILES = {"limit": "limiter.json", "harden": "hardening.json", "guard": "guard.json", "compare": "compare.json"}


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
