"""Files that leave the service. None of them is ever a page of the site."""

import io
import tempfile
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

from django.http import FileResponse, HttpRequest, HttpResponse
from filelock import FileLock

from neurofuzz.errors import InputError
from neurofuzz.jobs.run import Run
from neurofuzz.report.export import export
from neurofuzz.store import directory
from neurofuzz.web import config, layout
from neurofuzz.web.errors import NOT_FOUND, HttpError
from neurofuzz.web.evidence import browsing, progress
from neurofuzz.web.models import File, JobRecord, Project, TargetRecord

INPUTS, WHOLE_RUN = "findings.npz", "run.zip"
RESULTS = {
    directory.REPORT: "The report, as one page",
    directory.TABLE: "Findings, for a spreadsheet",
    INPUTS: "The findings' inputs, for NumPy",
    directory.SUMMARY: "Verdicts, for a script",
    directory.JUNIT: "Verdicts, for CI",
    layout.TARGET: "The target as it was tested",
    WHOLE_RUN: "Everything, for the command line",
}
_REPORTS = {directory.REPORT, directory.TABLE, directory.JUNIT}
# The sandbox gives it an origin of its own, with no scripts, forms or cookies.
_REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"


def available(job: JobRecord) -> dict[str, str]:
    if not (job.run_folder / directory.SUMMARY).exists():
        return {layout.TARGET: RESULTS[layout.TARGET]}
    names = {INPUTS, directory.SUMMARY, layout.TARGET}
    if not job.is_active:
        names |= {WHOLE_RUN, *_REPORTS}
    if not progress.search_of(job):
        names -= {INPUTS, directory.TABLE, directory.JUNIT}
    return {name: description for name, description in RESULTS.items() if name in names}


def report(request: HttpRequest, project: Project, job: JobRecord) -> HttpResponse:
    _require(job, directory.REPORT)
    response = FileResponse((job.run_folder / directory.REPORT).open("rb"), content_type="text/html; charset=utf-8")
    response["Content-Security-Policy"] = _REPORT_POLICY
    return response


def result(request: HttpRequest, project: Project, job: JobRecord, name: str) -> HttpResponse:
    _require(job, name)
    content: IO[bytes]
    if name == INPUTS:
        with tempfile.TemporaryDirectory(dir=_scratch()) as folder:
            export(browsing.of(job).evidence, exported := Path(folder, INPUTS))
            content = exported.open("rb")
    elif name == WHOLE_RUN:
        # A run that is too large or too damaged to read here must still be downloadable.
        with suppress(InputError):
            _update_reports(job)
        held = {str(path.relative_to(job.folder)): path for path in job.run_folder.rglob("[!.]*") if path.is_file()}
        content = _zipped(held | {layout.TARGET: job.folder / layout.TARGET})
    elif name == layout.TARGET:
        content = io.BytesIO(job.target_text.encode())
    else:
        content = (job.run_folder / name).open("rb")
    return _attachment(content, f"job-{job.pk}-{name}")


def target(request: HttpRequest, project: Project, target: TargetRecord) -> HttpResponse:
    return _attachment(io.BytesIO(target.text.encode()), layout.target_file_name(target.name))


def file(request: HttpRequest, project: Project, file: File) -> HttpResponse:
    if file.path.is_file():
        return _attachment(file.path.open("rb"), file.name)
    held = {str(path.relative_to(project.files_folder)): path for path in file.path.rglob("*") if path.is_file()}
    return _attachment(_zipped(held), f"{file.name}.zip")


def _require(job: JobRecord, name: str) -> None:
    if name not in available(job):
        raise HttpError(404, f"{job} has no {name} yet." if name in RESULTS else NOT_FOUND)
    if name in _REPORTS:
        _update_reports(job)


def _update_reports(job: JobRecord) -> None:
    """A job that was killed wrote no report of its last checkpoint, so it is written on the first request."""
    folder = job.run_folder
    with FileLock(folder / ".reporting"):
        saved = (folder / directory.SUMMARY).stat().st_mtime_ns
        if not (page := folder / directory.REPORT).exists() or page.stat().st_mtime_ns < saved:
            run = Run(folder)
            run.shown_as = Path(layout.RUN)
            run.report()


def _zipped(paths: Mapping[str, Path]) -> IO[bytes]:
    content = tempfile.TemporaryFile(dir=_scratch())  # noqa: SIM115  The response closes it.
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, path in sorted(paths.items()):
            archive.write(path, name)
    content.seek(0)
    return content


def _scratch() -> Path:
    return config.current().data / config.PARTIAL


def _attachment(content: IO[bytes], name: str) -> HttpResponse:
    response = FileResponse(content, as_attachment=True, filename=name, content_type="application/octet-stream")
    response["Content-Security-Policy"] = "sandbox; default-src 'none'"
    return response
