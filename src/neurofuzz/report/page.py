"""report.html: one file, with no script and nothing to fetch. Every job's page is a list of sections."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from neurofuzz.report import blocks, wording
from neurofuzz.report.blocks import Block, Headline
from neurofuzz.report.text import printable
from neurofuzz.store.manifest import JobManifest
from neurofuzz.store.summary import JobSummary

_OWN_PACKAGE = "neurofuzz.report"


@dataclass(frozen=True)
class ReportSection:
    """A titled part of a page. The first section's title is not shown."""

    id: str
    title: str
    body: Markup


def from_blocks(name: str, title: str, content: Iterable[Block]) -> ReportSection:
    """Make a section of sentences and tables. A headline moves to its top."""
    ordered = sorted(content, key=lambda block: not isinstance(block, Headline))
    return ReportSection(name, title, _rendered(_OWN_PACKAGE, "blocks", {"content": ordered, "blocks": blocks}))


def from_template(name: str, title: str, view: dict[str, Any], package: str = _OWN_PACKAGE) -> ReportSection:
    """Make a section from `templates/NAME.html` of a package. The template may use ours, and its text is escaped."""
    return ReportSection(name, title, _rendered(package, name, view))


def headline_of(content: Iterable[Block]) -> Headline:
    return next(block for block in content if isinstance(block, Headline))


def render(
    summary: JobSummary, manifest: JobManifest, overview: Iterable[Block], sections: Sequence[ReportSection]
) -> str:
    """Return the whole page. Its title is the headline of `overview`."""
    view = {"summary": summary, "manifest": manifest, "headline": headline_of(overview), "sections": sections}
    return _rendered(_OWN_PACKAGE, "page", view)


def _rendered(package: str, name: str, view: dict[str, Any]) -> Markup:
    return Markup(_templates(package).get_template(f"{name}.html").render(view))


@cache
def _templates(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package), jinja2.PackageLoader(_OWN_PACKAGE)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals["wording"] = wording
    environment.filters["thousands"] = "{:,}".format
    return environment
