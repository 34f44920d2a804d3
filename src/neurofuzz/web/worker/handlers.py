"""For each kind of task: what the sandbox is given, and what is stored of its result."""

import json
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from neurofuzz import files
from neurofuzz.web import config, layout
from neurofuzz.web.actions import uploads
from neurofuzz.web.models import JobRecord, State, TargetRecord, Upload, Work
from neurofuzz.web.worker.monitor import ProcessResult, ResourceLimits

CHECK_SECONDS = 600


class TaskHandler(ABC):
    """Prepares the folder and arguments of one task, and turns its result into changes to its row."""

    def __init__(self, work: Any) -> None:
        self.work, self.config = work, config.current()
        seconds = self.config.job_seconds if isinstance(work, JobRecord) else CHECK_SECONDS
        # An upload is on disk twice: as received, and unpacked.
        disk_mb = 2 * self.config.upload_mb + 1 if isinstance(work, Upload) else self.config.job_disk_mb
        self.limits = ResourceLimits(seconds, self.config.job_memory_mb, disk_mb)

    @abstractmethod
    def working_folder(self) -> AbstractContextManager[Path]: ...

    @abstractmethod
    def arguments(self) -> dict[str, Any]: ...

    @abstractmethod
    def outcome(self, ending: ProcessResult) -> dict[str, Any]:
        """Return the fields to store, `state` among them."""


class UploadHandler(TaskHandler):
    """Checks an upload, and adds its files to the project."""

    @contextmanager
    def working_folder(self) -> Iterator[Path]:
        yield self.work.folder
        if not self.work.current_row().filter(state=State.QUEUED).exists():
            for name in (layout.RECEIVED, layout.UNPACKED):
                shutil.rmtree(self.work.folder / name, ignore_errors=True)

    def arguments(self) -> dict[str, Any]:
        return {"media_folder": self.work.media_folder, "most_mb": self.config.upload_mb}

    def outcome(self, ending: ProcessResult) -> dict[str, Any]:
        if ending.problem or not ending.result:
            return {"state": State.FAILED, "message": ending.problem}
        return {"state": State.FINISHED, "message": uploads.add_to_project(self.work, **ending.result)}


class TargetHandler(TaskHandler):
    """Reads a target, and makes its dry run."""

    @contextmanager
    def working_folder(self) -> Iterator[Path]:
        """A new one each time: the dry run of an earlier revision may still be stopping."""
        (parent := self.work.folder.parent).mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=parent) as name:
            files.write_text(Path(name, layout.TARGET), self.work.text)
            yield Path(name)
            Path(name, layout.LOG).replace(parent / layout.LOG)

    def arguments(self) -> dict[str, Any]:
        return {"name": self.work.name}

    def outcome(self, ending: ProcessResult) -> dict[str, Any]:
        result = ending.result or {}
        read = {"keys_json": json.dumps(result["keys"])} if "keys" in result else {}
        if ending.problem:
            return {"state": State.FAILED, "message": ending.problem, **read}
        return {"state": State.FINISHED, "dry_run": result["dry_run"], **read}


class JobHandler(TaskHandler):
    """Starts or resumes a job."""

    @contextmanager
    def working_folder(self) -> Iterator[Path]:
        self.work.folder.mkdir(parents=True, exist_ok=True)
        files.write_text(self.work.folder / layout.TARGET, self.work.target_text)
        yield self.work.folder

    def arguments(self) -> dict[str, Any]:
        job = self.work
        baseline = {"baseline": os.path.relpath(job.baseline.run_folder, job.folder)} if job.baseline else {}
        return {"kind": job.kind, "name": job.target_name, "settings": job.settings | baseline}

    def outcome(self, ending: ProcessResult) -> dict[str, Any]:
        result = ending.result or {}
        if result.get("status") == "finished":
            return {"state": State.FINISHED, "message": " ".join(result["warnings"])}
        return {"state": State.FAILED, "message": ending.problem or " ".join(result["doubts"])}


HANDLERS: dict[type[Work], type[TaskHandler]] = {
    Upload: UploadHandler,
    TargetRecord: TargetHandler,
    JobRecord: JobHandler,
}
