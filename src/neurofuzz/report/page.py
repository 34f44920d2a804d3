"""report.html: one file, with no script and nothing to fetch."""

from functools import cache

import jinja2
from markupsafe import Markup

from neurofuzz.report import wording
from neurofuzz.report.case import ReportData
from neurofuzz.report.sections import array, changes, ordinary, problems, progress, scope, verdict
from neurofuzz.report.text import printable

SECTIONS = {
    verdict: "Verdict",
    changes: "Before and after",
    array: "Electrode array",
    problems: "Problems",
    progress: "Progress of the search",
    ordinary: "Ordinary inputs",
    scope: "What was tested",
}


def render(case: ReportData) -> str:
    sections = []
    for module, title in SECTIONS.items():
        if (view := module.view(case)) is not None:
            name = module.__name__.rpartition(".")[2]
            body = _templates().get_template(f"{name}.html").render(view, summary=case.evidence.summary)
            sections.append({"id": name, "title": view.get("title", title), "body": Markup(body)})
    page = _templates().get_template("page.html")
    return page.render(sections=sections, manifest=case.evidence.manifest, summary=case.evidence.summary)


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("neurofuzz.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals["wording"] = wording
    environment.filters["thousands"] = "{:,}".format
    return environment
