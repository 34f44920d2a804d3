"""The sections of a search's report. Each is a module with a `view`, and the template of the same name."""

from collections.abc import Collection
from importlib import import_module

from neurofuzz.report import page
from neurofuzz.report.case import ReportData

TITLES = {
    "verdict": "Verdict",
    "patients": "Patients",
    "changes": "Before and after",
    "array": "Electrode array",
    "problems": "Problems",
    "fragility": "How fragile the findings are",
    "progress": "Progress of the search",
    "ordinary": "Ordinary inputs",
    "scope": "What was tested",
}


def of_search(case: ReportData, names: Collection[str] = TITLES) -> list[page.ReportSection]:
    """Make the named sections, leaving out any whose `view` returns None."""
    views = {name: import_module(f"{__name__}.{name}").view(case) for name in names}
    return [
        page.from_template(name, view.get("title", TITLES[name]), view | {"summary": case.evidence.summary})
        for name, view in views.items()
        if view is not None
    ]
