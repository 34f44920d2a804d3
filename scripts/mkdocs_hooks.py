"""MkDocs hooks: write the API reference of each job from the registry, and unlink files that the site lacks."""

import posixpath
import re
from importlib import import_module
from pathlib import Path
from typing import Any

import neurofuzz
from neurofuzz.jobs import registry

LINK = re.compile(r"\[([^\]]+)\]\((\.\./[^)#]*)[^)]*\)")
JOBS_MARKER = "<!-- jobs -->"


def on_page_markdown(markdown: str, page: Any, config: Any, **_: Any) -> str:
    def unlinked(link: re.Match[str]) -> str:
        """Keep only the text of a link to another file of the repository. A broken link stays, for MkDocs to report."""
        path = posixpath.normpath(posixpath.join(posixpath.dirname(page.file.src_uri), link[2]))
        return link[1] if path.startswith("../") and Path(config.docs_dir, path).exists() else link[0]

    if JOBS_MARKER in markdown:
        markdown = markdown.replace(JOBS_MARKER, "\n\n".join(map(job_reference, registry.JOBS)))
    return LINK.sub(unlinked, markdown)


def job_reference(name: str) -> str:
    """Return the Markdown for one job: what its package exports, and a table of its options."""
    job = registry.JOBS[name]
    exported = [each for each in getattr(import_module(job.package), "__all__", ()) if each not in neurofuzz.__all__]
    where = f"Import these names from `{job.package}`." if exported else "Its function is `neurofuzz.fuzz`."
    rows = ["| Option | Default | Meaning |", "|---|---|---|"]
    for each in registry.options_type(name).parameters():
        default = each.presentation.shown_default or ("" if each.default in (None, [], {}) else f"`{each.default!r}`")
        rows.append(f"| `{each.name}` | {default} | {each.description} |")
    members = [f"::: {job.package}.{each}" for each in sorted(exported, key=lambda each: each[0].isupper())]
    return "\n\n".join([f"## The `{name}` job", f"{job.purpose} {where}", "\n".join(rows), *members])
