"""For each kind of task: what the sandbox is given, and what is stored of its result."""

import json
import os
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any

from neurofuzz import files
from neurofuzz.errors import InputError
from neurofuzz.web import config, layout
from neurofuzz.web.actions import uploads
from neurofuzz.web.intake import keys
from neurofuzz.web.models import JobRecord, State, TargetRecord, Upload, Work, atomic
from neurofuzz.web.sandbox.process import SandboxedTask
from neurofuzz.web.worker.monitor import ProcessResult


class TaskHandler(ABC):
    """Prepares the folder and arguments of one task, and turns its result into changes to its row."""

    def __init__(self, work: Any) -> None:
        self.work, self.config = work, config.current()
        self.folder: Path = work.folder

    @abstractmethod
    def prepare(self) -> SandboxedTask: ...

    @abstractmethod
    def outcome(self, ended: ProcessResult) -> dict[str, Any]:
        """Return the fields to store, `state` among them. If the database fails, this is called again."""

    def clean_up(self) -> None:  # noqa: B027  Most have nothing to remove.
        """Remove what is no longer needed, once the task has ended."""


class UploadHandler(TaskHandler):
    """Checks an upload, and adds its files to the project."""

    def prepare(self) -> SandboxedTask:
        layout.remove(self.folder / layout.UNPACKED)
        task = SandboxedTask.of(
            "check_upload", self.folder, media_folder=self.work.media_folder, most_mb=self.config.upload_mb
        )
        return replace(task, disk_mb=self.config.upload_mb + 1, writable=(layout.UNPACKED,))

    def outcome(self, ended: ProcessResult) -> dict[str, Any]:
        if ended.problem or not ended.result:
            return {"state": State.FAILED, "message": ended.problem}
        return {"state": State.FINISHED, "message": uploads.add_to_project(self.work, **ended.result)}

    def clean_up(self) -> None:
        for name in (layout.RECEIVED, layout.UNPACKED):
            layout.remove(self.folder / name)


class TargetHandler(TaskHandler):
    """Reads a target, and makes its dry run."""

    def prepare(self) -> SandboxedTask:
        # A folder for each ticket: the dry run of an earlier revision may still be stopping.
        self.folder = self.work.folder.with_suffix(f".{self.work.ticket}")
        self.folder.mkdir(parents=True, exist_ok=True)
        files.write_text(self.folder / layout.TARGET, self.work.text)
        task = SandboxedTask.of("check_target", self.folder, name=self.work.name, environments=self.config.environments)
        return replace(task, readable=(str(layout.FILES_FROM_WORK),))

    def outcome(self, ended: ProcessResult) -> dict[str, Any]:
        result = ended.result or {}
        read = {"keys_json": json.dumps(result["keys"])} if "keys" in result else {}
        if ended.problem:
            return {"state": State.FAILED, "message": ended.problem, **read}
        return {"state": State.FINISHED, "dry_run": result["dry_run"], "uses": keys.files_used(result["keys"]), **read}

    def clean_up(self) -> None:
        if (log := self.folder / layout.LOG).exists():
            log.replace(self.folder.parent / layout.LOG)
        layout.remove(self.folder)


class JobHandler(TaskHandler):
    """Starts or resumes a job. A model that it writes is then sent to the project, as an upload."""

    def prepare(self) -> SandboxedTask:
        job = self.work
        self._link_files()
        files.write_text(self.folder / layout.target_file_name(job.target_name), job.target_text)
        baseline = {"baseline": os.path.relpath(job.baseline.run_folder, job.folder)} if job.baseline else {}
        arguments = {"kind": job.kind, "name": job.target_name, "settings": job.settings | baseline}
        task = SandboxedTask.of("run_job", self.folder, **arguments, environments=self.config.environments)
        return replace(task, seconds=self.config.job_seconds, writable=(layout.RUN,), readable=(*baseline.values(),))

    def outcome(self, ended: ProcessResult) -> dict[str, Any]:
        result = ended.result or {}
        if result.get("status") != "finished":
            return {"state": State.FAILED, "message": ended.problem or " ".join(result["doubts"])}
        warnings = list(result["warnings"])
        try:
            if result["fix"]:
                uploads.receive_fix(self.work, **result["fix"])
        except InputError as error:
            warnings.append(f"The new model can be downloaded, but was not added to the project. {error}")
        return {"state": State.FINISHED, "message": " ".join(warnings)}

    @atomic
    def _link_files(self) -> None:
        """Give the job its own links to its files, so that no later change to the project alters its evidence."""
        self.work.project.lock()
        self.folder.mkdir(parents=True, exist_ok=True)
        used = [file for file in self.work.project_files() if file.name not in self.work.hashes]
        for file in used:
            if file.name in layout.RESERVED:
                raise InputError(f"a job can't use a folder named '{file.name}'. Upload it under another name.")
            layout.link_files(file.path, self.folder / file.name)
        self.work.current_row().update(hashes=self.work.hashes | {file.name: file.sha256 for file in used})


HANDLERS: dict[type[Work], type[TaskHandler]] = {
    Upload: UploadHandler,
    TargetRecord: TargetHandler,
    JobRecord: JobHandler,
}
