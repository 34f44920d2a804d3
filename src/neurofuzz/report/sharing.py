"""What the page of an anonymised run may hold."""

from collections.abc import Iterable

from neurofuzz.report.page import ReportSection

# A section is left out until it is listed here. One that draws an input, or a value against its bound, can't be.
SECTIONS = ("verdict", "patients", "changes", "array", "progress", "ordinary", "scope")


def shareable(sections: Iterable[ReportSection]) -> list[ReportSection]:
    """Keep the sections that show none of a patient's values."""
    return [section for section in sections if section.id in SECTIONS]
