"""Runs a search to its end in a run directory, whatever ends it."""

import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from neurofuzz.arrays import host
from neurofuzz.engine.checkpoints import Checkpoints
from neurofuzz.engine.events import Ended, Listener, Started
from neurofuzz.engine.search import Search
from neurofuzz.errors import InputError, ModelError, StorageError, located
from neurofuzz.execution.cluster import Cluster, model_workers
from neurofuzz.processes.interrupts import polite_interrupts
from neurofuzz.store.baseline import Baseline
from neurofuzz.store.directory import RunDirectory
from neurofuzz.store.evidence import write_npz
from neurofuzz.store.manifest import Manifest, Settings
from neurofuzz.store.summary import Status, Summary
from neurofuzz.strategies import batch_size
from neurofuzz.target import loading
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
) -> Summary:
    directory = RunDirectory(path)
    directory.require_free()
    sizes = {
        "batch": batch_size(target, settings.search, settings.device),
        "piece": settings.search.piece or default_piece(target, cluster is not None),
    }
    settings = settings.model_copy(update={"search": settings.search.updated(sizes)})
    search = kind(target, settings, baseline)
    with (
        model_workers(cluster, target) as workers,
        directory.creating(Manifest.of(target, settings, kind.job), baseline),
    ):
        return _carry_out(Checkpoints(search, directory), listener, workers)


def resume(
    path: Path, target: Target | None, listener: Listener, kind: type[Search] = Search, cluster: Cluster | None = None
) -> Summary:
    directory = RunDirectory(path)
    manifest = directory.manifest()
    if manifest.job != kind.job:
        raise InputError(f"{path} holds a `neurofuzz {manifest.job}` run. Carry it on with: neurofuzz resume {path}")
    with directory.locked():
        with directory.reading() as database:
            summary = Summary.model_validate_json(written) if (written := database.summary()) else None
        target = target or target_of(manifest)
        with located(path):
            manifest.require_unchanged(target)
        if summary and summary.status == "finished":
            directory.write_summary(summary)
            return summary
        checkpoints = Checkpoints(kind(target, manifest.settings, directory.baseline(manifest)), directory)
        checkpoints.restore()
        with model_workers(cluster, target) as workers:
            return _carry_out(checkpoints, listener, workers)


def target_of(manifest: Manifest) -> Target:
    """The run's target as its file now stands or, if that is gone, as the run recorded it."""
    if manifest.model_is_live:
        raise InputError("this run's model was a Python object. Pass its target again.")
    if manifest.target_file and Path(manifest.target_file).is_file():
        return loading.load(manifest.target_file)
    with located(manifest.target_file or "the run's target"):
        return loading.build(manifest.spec, Path(manifest.folder))


def _carry_out(checkpoints: Checkpoints, listener: Listener, workers: Workers | None) -> Summary:
    search, stop = checkpoints.search, threading.Event()
    listener(Started(search.target.name, search.settings, search.stats.tests, search.job))
    # Once it has freed a block this large, glibc keeps a batch's memory for the next, sparing the page faults.
    np.empty(_LARGE_BLOCK, np.uint8)
    spread = search.target.spread.using(search.settings.search.piece or default_piece(search.target), workers)
    # BLAS threads left spinning after our small products would take cores from the model.
    with polite_interrupts(stop), threadpool_limits(1, "blas"), spread:
        archive = search.archive
        try:
            status, problem = _loop(checkpoints, listener, stop)
            archive, failure = search.settled()
            if failure and status == "finished":
                status, problem = "failed", f"The run stopped because {failure}."
        except KeyboardInterrupt:
            status, problem = "interrupted", "The run was interrupted."
        if not search.is_whole:
            # Nothing half recorded is trusted: the last checkpoint stands.
            search = checkpoints.search = type(search)(search.target, search.settings, search.baseline)
            checkpoints.restore()
            archive = search.archive
        archive = checkpoints.with_stored(archive)
        summary = search.summary(archive, status, problem)
        try:
            checkpoints.save(archive, summary)
        except StorageError as error:
            summary = search.summary(archive, "failed", f"The run stopped because {error}. Make room, then resume.")
            if not checkpoints.rescue(archive, summary):
                summary.notes.append("Only the findings of the last checkpoint are on disk.")
    listener(Ended(summary))
    return summary


def _loop(checkpoints: Checkpoints, listener: Listener, stop: threading.Event) -> tuple[Status, str]:
    search = checkpoints.search
    try:
        while True:
            found = list(search.confirm_urgent())
            try:
                if found or checkpoints.is_due:
                    checkpoints.save_progress()
            finally:
                for event in found:
                    listener(event)
            if search.is_spent:
                return "finished", ""
            if stop.is_set():
                return "interrupted", "The run was interrupted."
            # Only what is on disk is shown, so that a kill can't take it back.
            listener(replace(search.advance(), sites=checkpoints.sites))
    except StorageError as error:
        return "failed", f"The run stopped because {error}. Make room, then resume."
    except ModelError as error:
        return "failed", f"The run stopped because {error}.{_keep_failing_inputs(checkpoints)}"


def _keep_failing_inputs(checkpoints: Checkpoints) -> str:
    search, path = checkpoints.search, checkpoints.directory.path / FAILING_INPUTS
    if search.running is None:
        return ""
    try:
        write_npz(path, search.target.space.split(host(search.running.x)))
    except OSError:
        return ""
    return f" The batch that it was given is in {path}."
