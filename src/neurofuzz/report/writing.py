"""Puts a search's reports on disk."""

from neurofuzz import files
from neurofuzz.report import junit, markdown, spreadsheet
from neurofuzz.report.case import ReportData
from neurofuzz.store.directory import JUNIT, MARKDOWN, TABLE


def write_for_ci(case: ReportData) -> None:
    """Write the JUnit, Markdown and CSV files into the run directory."""
    for name, writer in {JUNIT: junit, MARKDOWN: markdown, TABLE: spreadsheet}.items():
        files.write_text(case.evidence.path / name, writer.render(case))
