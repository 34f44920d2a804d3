"""Runs a hunt to its end in a run directory, whatever ends it."""

import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from neurofuzz.errors import InputError, located
from neurofuzz.models.backends import INTERPRETER
from neurofuzz.processes.interrupts import polite_interrupts
from neurofuzz.runtimes import lineups, panel
from neurofuzz.runtimes.records import FOLDER, JOB, Disagreement, Manifest, Settings, Summary
from neurofuzz.runtimes.rounds import Map, Rounds
from neurofuzz.runtimes.saving import save
from neurofuzz.store.database import CHECKPOINT
from neurofuzz.store.directory import RunDirectory

# Called at the start and after each round, with that round's new disagreements, once they are on disk.
Listener = Callable[[Manifest, Summary, Sequence[Disagreement]], None]
_SECONDS_BETWEEN_CHECKPOINTS = 3.0


def start(names: Sequence[str], settings: Settings, path: Path, listener: Listener, map: Map) -> None:
    directory = RunDirectory(path)
    directory.require_free()
    if (path / FOLDER).exists():
        raise InputError(f"--out: {path / FOLDER} exists, and is never overwritten. Name another folder.")
    with panel.dismissing():
        manifest = lineups.plan(names, settings)
        with directory.creating(manifest):
            _carry_out(directory, manifest, listener, map)


def resume(path: Path, listener: Listener, map: Map) -> None:
    directory = RunDirectory(path)
    manifest = manifest_of(directory)
    with directory.locked(), panel.dismissing():
        if (summary := summary_of(directory, manifest)).status == "finished":
            directory.write_summary(summary)
            return
        with located(path):
            lineups.require_unchanged(manifest)
        _carry_out(directory, manifest, listener, map)


def manifest_of(directory: RunDirectory) -> Manifest:
    if directory.job() != JOB:
        raise InputError(f"{directory.path} holds a `neurofuzz {directory.job()}` run. Name a hunt's directory.")
    return directory.manifest_as(Manifest)


def summary_of(directory: RunDirectory, manifest: Manifest) -> Summary:
    with directory.reading() as database:
        written = database.summary()
    return Summary.model_validate_json(written) if written else Rounds(manifest).summary


def _restored(directory: RunDirectory, manifest: Manifest) -> Rounds:
    with directory.reading() as database:
        stored = database.arrays(CHECKPOINT)
    return Rounds(manifest, summary_of(directory, manifest), stored["agent"].tobytes()) if stored else Rounds(manifest)


def _carry_out(directory: RunDirectory, manifest: Manifest, listener: Listener, map: Map) -> None:
    rounds, stop = _restored(directory, manifest), threading.Event()
    rounds.summary.status = "running"
    _checkpoint(directory, rounds)
    listener(manifest, rounds.summary, [])
    saved_at = time.monotonic()
    try:
        with polite_interrupts(stop):
            while manifest.runtimes and not rounds.is_over and not stop.is_set():
                began = time.monotonic()
                discoveries = rounds.advance(map)
                for discovery in discoveries:
                    save(directory.path, manifest, discovery)
                rounds.summary.seconds = round(rounds.summary.seconds + time.monotonic() - began, 3)
                if discoveries or time.monotonic() - saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
                    _checkpoint(directory, rounds)
                    saved_at = time.monotonic()
                listener(manifest, rounds.summary, [each.disagreement for each in discoveries])
    except KeyboardInterrupt:
        # Nothing half recorded is trusted: the last checkpoint stands.
        rounds = _restored(directory, manifest)
    rounds.summary.status = "finished" if rounds.is_over or not manifest.runtimes else "interrupted"
    rounds.summary.doubts = _doubts(rounds.summary)
    _checkpoint(directory, rounds)


def _checkpoint(directory: RunDirectory, rounds: Rounds) -> None:
    with directory.writing() as database:
        database.set_summary(rounds.summary.model_dump_json())
        database.set_arrays(CHECKPOINT, 0, {"agent": np.frombuffer(rounds.agent.memory, np.uint8)})
    directory.write_summary(rounds.summary)


def _doubts(summary: Summary) -> list[str]:
    if summary.status != "finished":
        return ["The hunt was interrupted."]
    if set(summary.runtimes) <= {INTERPRETER}:
        return [f"No runtime but {INTERPRETER} took part, and the reference is that same interpreter. Add another."]
    unjudged = [name for name in summary.runtimes if not summary.judged(name)]
    return [f"{name} ran none of the {summary.valid:,} valid models, so nothing is known of it." for name in unjudged]
