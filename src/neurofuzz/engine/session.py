"""Runs a search to its end in a run directory, whatever ends it."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from neurofuzz.arrays import host
from neurofuzz.engine.checkpoints import Checkpoints
from neurofuzz.engine.events import Listener, Started
from neurofuzz.engine.loop import INTERRUPTED, out_of_space, run_steps
from neurofuzz.engine.search import Search
from neurofuzz.errors import ModelError, StorageError, located
from neurofuzz.execution.cluster import Cluster, model_workers
from neurofuzz.processes.interrupts import polite_interrupts
from neurofuzz.store.baseline import Baseline
from neurofuzz.store.directory import RunDirectory
from neurofuzz.store.evidence import write_npz
from neurofuzz.store.manifest import JobManifest, Manifest, Settings
from neurofuzz.store.summary import Summary
from neurofuzz.strategies import batch_size
from neurofuzz.target.batch_sizes import default_piece
from neurofuzz.target.batch_splitter import Workers
from neurofuzz.target.target import Target

FAILING_INPUTS = "failing_inputs.npz"
_LARGE_BLOCK = 31 * 2**20


def start(
    target: Target,
    settings: Settings,
    path: Path,
    listener: Listener,
    baseline: Baseline | None = None,
    kind: type[Search] = Search,
    cluster: Cluster | None = None,
    job: JobManifest | None = None,
) -> Summary:
    """Run a new search in `path`. `job` has the options to keep in its manifest."""
    directory = RunDirectory(path)
    directory.require_free()
    sizes = {
        "batch": batch_size(target, settings.search, settings.device),
        "piece": settings.search.piece or default_piece(target, cluster is not None),
    }
    settings = settings.model_copy(update={"search": settings.search.updated(sizes)})
    search = kind(target, settings, baseline)
    kept = job.model_dump(include={"options", "objects"}) if job else {}
    manifest = Manifest.of(target, settings).model_copy(update={"job": kind.job, **kept})
    with model_workers(cluster, target) as workers, directory.creating(manifest, baseline):
        return _carry_out(Checkpoints(search, directory), listener, workers)


def resume(
    path: Path,
    target: Target,
    listener: Listener,
    kind: type[Search] = Search,
    cluster: Cluster | None = None,
    user_code: Mapping[str, Any] | None = None,
) -> Summary:
    """Carry on the search in `path`. `user_code` has the settings that are Python objects."""
    directory = RunDirectory(path)
    manifest = directory.manifest()
    with directory.locked():
        summary = directory.summary(kind.summary_type)
        with located(path):
            manifest.require_unchanged(target)
        if summary and summary.status == "finished":
            directory.write_summary(summary)
            return summary
        settings = manifest.settings.model_copy(update=user_code)
        checkpoints = Checkpoints(kind(target, settings, directory.baseline(manifest)), directory)
        checkpoints.restore()
        with model_workers(cluster, target) as workers:
            return _carry_out(checkpoints, listener, workers)


def _carry_out(checkpoints: Checkpoints, listener: Listener, workers: Workers | None) -> Summary:
    search, stop = checkpoints.search, threading.Event()
    listener(Started(search.target.name, search.settings, search.stats.tests, search.job, search.activity))
    # Once it has freed a block this large, glibc keeps a batch's memory for the next, sparing the page faults.
    np.empty(_LARGE_BLOCK, np.uint8)
    spread = search.target.spread.using(search.settings.search.piece or default_piece(search.target), workers)
    # BLAS threads left spinning after our small products would take cores from the model.
    with polite_interrupts(stop), threadpool_limits(1, "blas"), spread:
        archive = search.archive
        try:
            try:
                status, problem = run_steps(checkpoints, listener, stop)
            except ModelError as error:
                status, problem = "failed", f"The run stopped because {error}.{_keep_failing_inputs(checkpoints)}"
            archive, failure = search.settled()
            if failure and status == "finished":
                status, problem = "failed", f"The run stopped because {failure}."
        except KeyboardInterrupt:
            status, problem = INTERRUPTED
        if not search.is_whole:
            # A step is half recorded, so only the last checkpoint is trusted.
            search = checkpoints.search = type(search)(search.target, search.settings, search.baseline)
            checkpoints.restore()
            archive = search.archive
        archive = checkpoints.with_stored(archive)
        summary = search.summary(archive, status, problem)
        try:
            checkpoints.save(archive, summary)
        except StorageError as error:
            summary = search.summary(archive, *out_of_space(error))
            if not checkpoints.rescue(archive, summary):
                summary.notes.append("Only the findings of the last checkpoint are on disk.")
    return summary


def _keep_failing_inputs(checkpoints: Checkpoints) -> str:
    search, path = checkpoints.search, checkpoints.directory.path / FAILING_INPUTS
    if search.running is None:
        return ""
    try:
        write_npz(path, search.target.space.split(host(search.running.x)))
    except OSError:
        return ""
    return f" The batch that it was given is in {path}."
