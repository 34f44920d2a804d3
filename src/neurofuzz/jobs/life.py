"""Starts and resumes any job. Python, the command line and the web service all come through here."""

import shutil
import tempfile
import time
import weakref
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from neurofuzz.engine.events import Ended, Listener, ignore
from neurofuzz.errors import InputError, OptionError
from neurofuzz.jobs import registry
from neurofuzz.jobs.job import Job
from neurofuzz.jobs.options import CLUSTER_OPTIONS, Location
from neurofuzz.jobs.run import Run, stored_manifest
from neurofuzz.remedy_files import staging
from neurofuzz.store.directory import MANIFEST
from neurofuzz.store.manifest import JobManifest
from neurofuzz.store.summary import JobSummary
from neurofuzz.target.target import Target


def start(
    name: str, /, *, listener: Listener = ignore, report: bool = True, began: float | None = None, **given: Any
) -> Run:
    """Run a job to its end, or until it is interrupted.

    Args:
        name: The job's name in the registry.
        listener: A function that is given each event of `neurofuzz.engine.events`.
        report: Whether to write the report into `out`.
        began: The `time.monotonic()` from which a budget that includes loading is counted. By default, now.
        **given: The job's options. Without `out`, the run is in a temporary folder that lasts as long as it does.

    Raises:
        InputError: An option, the target or a file is wrong.
    """
    began, options = began or time.monotonic(), registry.options_type(name).parse(given)
    if options.out:
        job = registry.job_type(name)(name, options, options.out, listener)
        job.began = began
        with job.resources:
            return _conclude(job, job.start(), report)
    with ExitStack() as on_error:
        path = tempfile.mkdtemp(prefix="neurofuzz-")
        on_error.callback(shutil.rmtree, path, ignore_errors=True)
        run = start(name, listener=listener, report=False, began=began, **given | {"out": path})
        weakref.finalize(run, on_error.pop_all().close)
    return run


def resume(
    path: Location,
    target: Target | Location | None = None,
    listener: Listener = ignore,
    *,
    report: bool = True,
    **given: Any,
) -> Run:
    """Carry on an interrupted job of any kind. A finished one is returned as it is.

    Args:
        path: The run directory.
        target: Needed only if the model was a Python object.
        listener: A function that is given each event of `neurofuzz.engine.events`.
        report: Whether to write the report.
        **given: `workers` or `ray`, and every Python object that the job began with, such as its `strategy`.

    Raises:
        InputError: The directory is damaged or in use, or what the job began with has changed.
    """
    job = _stored_job(Path(path), listener, target=target, **given)
    with job.resources:
        return _conclude(job, job.resume(), report)


def start_or_resume(name: str, /, *, out: Location, listener: Listener = ignore, **given: Any) -> Run:
    """Resume the job in `out` if there is one, and otherwise start it. For callers that may be restarted."""
    path = Path(out)
    if not (path / MANIFEST).exists() or staging.is_unfinished(path):
        return start(name, out=out, listener=listener, **given)
    manifest = stored_manifest(path)
    # A job that left another job's directory, as `runtimes` does, derived that one's target from the given one.
    loaded = ["target"] * (manifest.job == name and isinstance(given.get("target"), Target))
    again = {key: given[key] for key in given.keys() & {*loaded, *CLUSTER_OPTIONS, *manifest.objects}}
    return resume(path, listener=listener, report=given.get("report", True), **again)


def manifest_to_resume(path: Path) -> JobManifest:
    """Read a directory's manifest. That of a remedy which was killed is still in its hidden folder."""
    is_staged = staging.is_unfinished(path) and (staging.work_folder(path) / MANIFEST).exists()
    return stored_manifest(staging.work_folder(path) if is_staged else path)


def _stored_job(path: Path, listener: Listener, **given: Any) -> Job[Any]:
    """Make the job that a directory holds, from its stored options and those that are given again."""
    manifest = manifest_to_resume(path)
    options_type = registry.options_type(manifest.job)
    given = {name: value for name, value in given.items() if value is not None}
    allowed = {"target", *manifest.objects, *options_type.model_fields.keys() & CLUSTER_OPTIONS}
    if unwanted := given.keys() - allowed:
        raise OptionError(min(unwanted), f"neurofuzz {manifest.job} can't take this when it resumes. Remove it.")
    options = options_type.parse(manifest.options | given)
    objects = options.stored()[1]
    for name, before in manifest.objects.items():
        if objects.get(name) != before and (staging.is_unfinished(path) or Run(path).summary.status != "finished"):
            raise InputError(
                f"{path} began with a Python object as its {name} ({before}), which can't be stored. "
                f"Pass the same again, from Python: neurofuzz.resume(path, {name}=...)"
            )
    return registry.job_type(manifest.job)(manifest.job, options, path, listener)


def _conclude(job: Job[Any], summary: JobSummary, report: bool) -> Run:
    job.listener(Ended(summary))
    run = Run(job.path, vars(job).get("target"), summary)
    run.conclude(report)
    return run
