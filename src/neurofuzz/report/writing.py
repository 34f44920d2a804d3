"""Puts a run's reports on disk."""

from pathlib import Path

from neurofuzz import files
from neurofuzz.report import junit, markdown, page, spreadsheet
from neurofuzz.report.case import ReportData
from neurofuzz.store.directory import JUNIT, MARKDOWN, REPORT, TABLE
from neurofuzz.store.evidence import require_writable

# CI's files come first, so that a fault in the far larger page can't cost them.
_WRITERS = {JUNIT: junit, MARKDOWN: markdown, REPORT: page, TABLE: spreadsheet}


def write_all(case: ReportData) -> Path:
    for name, writer in _WRITERS.items():
        files.write_text(case.evidence.path / name, writer.render(case))
    return case.evidence.path / REPORT


def write_page(case: ReportData, path: Path) -> Path:
    require_writable(path, ".html")
    files.write_text(path, page.render(case))
    return path
