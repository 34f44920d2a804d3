"""Files that leave the service. None of them is ever a page of the site, or names a path on the server."""

import io
import json
import os
import tempfile
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from django.http import FileResponse, HttpRequest, HttpResponse
from filelock import FileLock

from neurofuzz.errors import InputError
from neurofuzz.remedy_files.writing import MODEL
from neurofuzz.report import spreadsheet
from neurofuzz.report.case import ReportData
from neurofuzz.report.export import export
from neurofuzz.store.directory import JUNIT, MANIFEST, REPORT, SUMMARY, TABLE
from neurofuzz.triage.problems import group
from neurofuzz.web import config, layout
from neurofuzz.web.actions import files
from neurofuzz.web.errors import NOT_FOUND, HttpError
from neurofuzz.web.evidence import browsing, progress
from neurofuzz.web.intake import paths
from neurofuzz.web.models import File, JobRecord, Project, State, TargetRecord
from neurofuzz.web.sandbox import process
from neurofuzz.web.sandbox.process import SandboxedTask

INPUTS, WHOLE_RUN = "findings.npz", "run.zip"
RESULTS = {
    REPORT: "The report, as one page",
    MODEL: "The new model",
    TABLE: "Findings, for a spreadsheet",
    INPUTS: "The findings' inputs, for NumPy",
    SUMMARY: "Verdicts, for a script",
    JUNIT: "Verdicts, for CI",
    layout.TARGET: "The target as it was tested",
    WHOLE_RUN: "Everything, with the model and seeds, for the command line",
}
_HASHES = "SHA256SUMS"
_MAY_NAME_PATHS = (".json", ".html", ".xml", ".md", ".toml")
# The sandbox gives it an origin of its own, with no scripts, forms or cookies.
_REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"


def available(job: JobRecord) -> dict[str, str]:
    """Return what can be downloaded from a job now: each name, with a description."""
    checkpoint, has_findings, has_ended = progress.checkpoint_of(job), progress.searches_of(job), not job.is_active
    offered = {
        REPORT: checkpoint and has_ended,
        MODEL: "model" in progress.outcome_of(job),
        TABLE: has_findings and has_ended,
        INPUTS: has_findings,
        SUMMARY: checkpoint,
        JUNIT: checkpoint and checkpoint.is_search and has_ended,
        layout.TARGET: True,
        WHOLE_RUN: (checkpoint or has_findings) and has_ended,
    }
    tables = (path.name for path in sorted(job.run_folder.glob("[!.]*.csv")) if has_ended and path.name != TABLE)
    return {name: words for name, words in RESULTS.items() if offered[name]} | dict.fromkeys(
        tables, "For a spreadsheet"
    )


def report(request: HttpRequest, project: Project, job: JobRecord) -> HttpResponse:
    response = FileResponse(_content(job, REPORT), content_type="text/html; charset=utf-8")
    response["Content-Security-Policy"] = _REPORT_POLICY
    return response


def result(request: HttpRequest, project: Project, job: JobRecord, name: str) -> HttpResponse:
    return _attachment(_content(job, name, request.GET.get("search")), f"job-{job.pk}-{name}")


def target(request: HttpRequest, project: Project, target: TargetRecord) -> HttpResponse:
    return _attachment(io.BytesIO(target.text.encode()), layout.target_file_name(target.name))


def file(request: HttpRequest, project: Project, file: File) -> HttpResponse:
    path = files.path_in(file, request.GET["path"]) if "path" in request.GET else file.path
    if path.is_file():
        return _attachment(path.open("rb"), path.name)
    return _attachment(_zipped(_by_name(path)), f"{file.name}.zip")


def _content(job: JobRecord, name: str, search: str | None = None) -> IO[bytes]:
    if name not in available(job):
        raise HttpError(404, f"{job} has no {name}{' yet' * job.is_active}." if name in RESULTS else NOT_FOUND)
    if name == layout.TARGET:
        return io.BytesIO(job.target_text.encode())
    if name == MODEL:
        return paths.inside(job.run_folder, progress.outcome_of(job)["model"]).open("rb")
    if name == WHOLE_RUN:
        return _whole_run(job)
    if name == INPUTS:
        with tempfile.TemporaryDirectory(dir=_scratch()) as folder:
            export(browsing.of(job, search).evidence, exported := Path(folder, INPUTS))
            return exported.open("rb")
    if name == TABLE and not progress.search_of(job):
        evidence = browsing.of(job, search).evidence
        return io.BytesIO(spreadsheet.render(ReportData(evidence, group(evidence))).encode())
    if name in (REPORT, TABLE, JUNIT):
        _update_reports(job)
    content = _public(job, job.run_folder / name)
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


def _whole_run(job: JobRecord) -> IO[bytes]:
    """Zip the run with its target and files. Where it is unpacked, each command that the report shows works."""
    # A run that is too large or too damaged to read here must still be downloadable.
    with suppress(InputError, FileNotFoundError):
        _update_reports(job)
    # A folder with a list of hashes is made to be moved, and must arrive exactly as it is.
    is_sealed = (job.run_folder / _HASHES).exists()
    stored = (path for path in job.run_folder.rglob("*") if path.is_file() and path.name != ".lock")
    held = {path.relative_to(job.folder).as_posix(): path if is_sealed else _public(job, path) for path in stored}
    for name in job.hashes:
        held |= _by_name(job.folder / name)
    for shared in () if job.hashes else job.project_files():  # Jobs of version 0.1 have no links of their own.
        held |= _by_name(shared.path)
    targets = (layout.TARGET, layout.target_file_name(job.target_name))
    return _zipped(held | dict.fromkeys(targets, job.target_text.encode()))


def _public(job: JobRecord, path: Path) -> Path | bytes:
    """Return a file of a run with no path on the server in it, or its own path if it can hold none."""
    if path.suffix not in _MAY_NAME_PATHS:
        return path
    content = path.read_bytes()
    if path.name == MANIFEST and (folder := (keys := json.loads(content)).get("folder")):
        # A manifest's own two paths are read from its run directory. Version 0.1 left them for the job's folder.
        is_early = folder == str(layout.FILES_FROM_WORK)
        for key in ("folder", "target_file"):
            if keys[key] and (is_early or Path(keys[key]).is_absolute()):
                place = layout.without_server_paths(keys[key].encode(), job.folder).decode()
                keys[key] = os.path.relpath(job.folder / ("." if is_early and key == "folder" else place), path.parent)
                content = json.dumps(keys, indent=2).encode()
    return layout.without_server_paths(content, job.folder)


def _update_reports(job: JobRecord) -> None:
    """Write the report of a job's last checkpoint, if the job was killed before it could."""
    folder = job.run_folder
    with FileLock(job.folder / ".reporting"):
        saved = (folder / SUMMARY).stat().st_mtime_ns
        wanted = (REPORT, TABLE, JUNIT) if progress.search_of(job) else (REPORT,)
        is_final = job.state == State.FINISHED
        if all((folder / n).exists() and (is_final or (folder / n).stat().st_mtime_ns >= saved) for n in wanted):
            return
        # A job's own code reads what the sandbox wrote, so it runs in the sandbox too.
        task = replace(SandboxedTask.of("write_report", job.folder), writable=(layout.RUN,))
        if problem := process.run_apart(task).get("error"):
            raise HttpError(409, f"The report of {str(job).lower()} can't be written: {problem}")


def _by_name(path: Path) -> dict[str, Path]:
    return {each.relative_to(path.parent).as_posix(): each for each in layout.files_under(path)}


def _zipped(held: Mapping[str, Path | bytes]) -> IO[bytes]:
    content = tempfile.TemporaryFile(dir=_scratch())  # noqa: SIM115  The response closes it.
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, each in sorted(held.items()):
            archive.writestr(name, each) if isinstance(each, bytes) else archive.write(each, name)
    content.seek(0)
    return content


def _scratch() -> Path:
    return config.current().data / config.PARTIAL


def _attachment(content: IO[bytes], name: str) -> HttpResponse:
    response = FileResponse(content, as_attachment=True, filename=name, content_type="application/octet-stream")
    response["Content-Security-Policy"] = "sandbox; default-src 'none'"
    return response
