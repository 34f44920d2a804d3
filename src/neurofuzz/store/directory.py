"""The files of a run directory, and the lock that gives it one writer."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import filelock
from pydantic import BaseModel, ValidationError

from neurofuzz import files
from neurofuzz.errors import InputError, OptionError, StorageError, brief, located, option
from neurofuzz.store.anonymity import anonymised
from neurofuzz.store.baseline import Baseline
from neurofuzz.store.database import Database, transaction
from neurofuzz.store.manifest import FORMAT, JobManifest, Manifest

MANIFEST, DATABASE, SUMMARY, REPORT = "manifest.json", "run.sqlite", "summary.json", "report.html"
BASELINE, JUNIT, MARKDOWN, TABLE = "baseline.npz", "junit.xml", "summary.md", "findings.csv"
PATIENTS_TABLE, _ANONYMISED = "patients.csv", ".anonymised"
# A writer that was just killed takes a moment to let go.
_LOCK_WAIT_SECONDS = 0.5
_DEEPEST_NESTING = 4
M = TypeVar("M", bound=BaseModel)


class RunDirectory:
    """Reads and writes the files of one run directory."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def require_free(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise OptionError("out", f"{self.path} is a file. Name a new folder.")
        written = (MANIFEST, DATABASE, SUMMARY, REPORT, JUNIT, MARKDOWN, TABLE, PATIENTS_TABLE)
        if held := [name for name in written if (self.path / name).exists()]:
            raise OptionError(
                "out",
                f"{self.path} already holds a run ({held[0]}), which is never overwritten. "
                f"Name another folder, or carry on with: neurofuzz resume {self.path}",
            )

    @contextmanager
    def creating(self, manifest: BaseModel, baseline: Baseline | None = None) -> Iterator[None]:
        self.require_free()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise OptionError("out", f"{self.path} can't be made ({error.strerror}). Name another.") from error
        with self.locked():
            self.require_free()
            with self._saving():
                # Before the manifest, so that a run which can be resumed always has it.
                if baseline:
                    with files.replacing(self.path / BASELINE) as file:
                        file.write(baseline.to_bytes())
                    manifest = manifest.model_copy(update={"baseline": baseline.path})
            self.write_manifest(manifest)
            yield

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=_LOCK_WAIT_SECONDS)
        except filelock.Timeout:
            raise InputError(f"another process is writing to {self.path}. Wait for it, or stop it.") from None
        try:
            yield
        finally:
            lock.release()

    def job_manifest(self) -> JobManifest:
        return self.manifest_as(JobManifest)

    def manifest(self) -> Manifest:
        with self._manifest_keys() as written:
            if "target" not in written:
                raise InputError(
                    f"{self.path} holds a `neurofuzz {written['job']}` run, which is no search. Name a search's folder."
                )
            manifest = Manifest.model_validate(written)
            if missing := {"model", "seeds"} - manifest.hashes.keys():
                raise KeyError(f"hashes.{min(missing)}")
        with located(self.path / MANIFEST):
            _ = manifest.spec
        # The runs of an assessment name their target by a path from here upwards, so that its folder can be moved.
        for key in ("folder", "target_file"):
            if (named := getattr(manifest, key)) and named.startswith(".."):
                setattr(manifest, key, os.path.normpath(self.path.absolute() / named))
        return manifest

    def manifest_as(self, form: type[M]) -> M:
        with self._manifest_keys() as written:
            return form.model_validate(written)

    @contextmanager
    def _manifest_keys(self) -> Iterator[dict[str, Any]]:
        path = self.path / MANIFEST
        if not path.is_file():
            raise InputError(
                f"{self.path} holds no run: it has no {MANIFEST}. Name the folder given to {option('out')}."
            )
        try:
            written = json.loads(path.read_bytes())
            if written["format"] > FORMAT:
                raise InputError(f"{path}: format {written['format']} is from a later neurofuzz. Upgrade.")
            _ = written["job"]
            yield written
        except (ValueError, KeyError, TypeError, ValidationError) as error:
            raise InputError(f"{path} is damaged ({brief(error)}). Restore it from a copy.") from error

    def baseline(self, manifest: Manifest) -> Baseline | None:
        return None if manifest.baseline is None else Baseline.read(self.path / BASELINE, manifest.baseline)

    @contextmanager
    def reading(self) -> Iterator[Database]:
        """Any failure to decode the rows inside the block is reported as damage to the file."""
        path = self.path / DATABASE
        # The summary is only ever written after the database.
        if (self.path / SUMMARY).exists() and not (path.exists() and path.stat().st_size):
            raise InputError(f"{path} is missing or empty. Copy the whole run directory.")
        try:
            with transaction(path) as database:
                yield database
        except (sqlite3.DatabaseError, ValueError, LookupError, TypeError, AttributeError) as error:
            # All but the first come from decoding rows that hold something other than what was written.
            raise InputError(f"{path} can't be read ({brief(error)}). Restore it from a copy.") from error

    @contextmanager
    def writing(self) -> Iterator[Database]:
        with self._saving(), transaction(self.path / DATABASE, write=True) as database:
            yield database

    def summary(self, form: type[M]) -> M | None:
        """Read the summary that the database holds, which summary.json is a copy of."""
        with self.reading() as database:
            return form.model_validate_json(written) if (written := database.summary()) else None

    def write_manifest(self, manifest: BaseModel) -> None:
        self._write_json(MANIFEST, manifest)

    def write_summary(self, summary: BaseModel, name: str = SUMMARY) -> None:
        self._write_json(name, anonymised(summary) if self.is_anonymised else summary)

    @property
    def is_anonymised(self) -> bool:
        """Whether the files that are for sharing must hold no patient's id or values. It holds for runs inside too."""
        for folder in (self.path, *self.path.absolute().parents[:_DEEPEST_NESTING]):
            with suppress(InputError, OSError):
                if (folder / _ANONYMISED).exists() or RunDirectory(folder).job_manifest().options.get("anonymise"):
                    return True
        return False

    def mark_anonymised(self) -> None:
        with self._saving():
            (self.path / _ANONYMISED).touch()

    def _write_json(self, name: str, content: BaseModel) -> None:
        with self._saving():
            files.write_text(self.path / name, content.model_dump_json(indent=2) + "\n")

    @contextmanager
    def _saving(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            raise StorageError(f"{self.path} can't be written; the disk may be full ({error})") from error
