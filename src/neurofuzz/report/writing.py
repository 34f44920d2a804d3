"""Puts a search's reports on disk."""

from neurofuzz import files
from neurofuzz.report import junit, markdown, overview, page, sections, spreadsheet
from neurofuzz.report.case import ReportData
from neurofuzz.store.directory import JUNIT, MARKDOWN, REPORT, TABLE


def write_for_ci(case: ReportData) -> None:
    """Write the JUnit, Markdown and CSV files into the run directory."""
    for name, writer in {JUNIT: junit, MARKDOWN: markdown, TABLE: spreadsheet}.items():
        files.write_text(case.evidence.path / name, writer.render(case))


def write_all(case: ReportData) -> None:
    write_for_ci(case)
    run = case.evidence
    html = page.render(run.summary, run.manifest, overview.of_search(run.summary, run.path), sections.of_search(case))
    files.write_text(run.path / REPORT, html)
