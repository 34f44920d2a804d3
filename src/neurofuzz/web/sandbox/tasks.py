"""The tasks that open users' files: checking an upload, a target's dry run, a job and its report."""

import json
import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from neurofuzz import files
from neurofuzz.checks.dry_run import dry_run
from neurofuzz.errors import InputError, NeurofuzzError
from neurofuzz.jobs import life
from neurofuzz.jobs.remedy import RemedyRun
from neurofuzz.jobs.run import Run
from neurofuzz.jobs.search.run import SearchRun
from neurofuzz.limits.sites import show_ratio
from neurofuzz.remedy_files.writing import MODEL, TARGET
from neurofuzz.report import overview
from neurofuzz.web import job_options, layout
from neurofuzz.web.intake import keys, targets, uploads
from neurofuzz.web.sandbox.feed import ProgressWriter, as_data

_FIXED = "fixed"  # where a job that is made of others keeps the model that it fixed


def check_upload(media_folder: str, most_mb: int) -> dict[str, Any]:
    return uploads.admit(Path(layout.RECEIVED), Path(layout.UNPACKED), media_folder, most_mb)


def check_target(name: str, environments: Collection[str]) -> dict[str, Any]:
    """Return the target's keys, with its dry run or the reason why there is none."""
    spec = targets.read(Path(layout.TARGET))
    try:
        result = dry_run(target := targets.build(spec, layout.FILES_FROM_WORK, name, environments))
    except NeurofuzzError as error:
        return {"keys": targets.given_keys(spec), "error": str(error)}
    limits = [
        {"name": each.worst.limit, "text": each.text, "violating": each.violating, "input": each.input_name}
        | {"worst": asdict(each.worst), "amount": each.worst.amount, "ratio": show_ratio(each.worst.ratio)}
        for each in result.limits
    ]
    signals = [asdict(each) for each in result.signals]
    facts = {"inputs": result.description, "signals": signals, "limits": limits, "warnings": result.warnings}
    shapes = {name: each.shape for name, each in target.spec.inputs.items()}
    return {"keys": targets.given_keys(spec), "dry_run": facts | {"shapes": shapes}}


def run_job(kind: str, name: str, settings: dict[str, Any], environments: Collection[str]) -> dict[str, Any]:
    """Start a job or resume it. Its verdict is stored as data, so that the pages need not import the job's code."""
    listener = ProgressWriter()
    spec = targets.read(Path(layout.target_file_name(name)))
    target = targets.build(spec, Path.cwd(), name, environments)
    options = job_options.for_engine(kind, settings, target)
    run = life.start_or_resume(kind, out=layout.RUN, listener=listener, **options)
    # The page of a search shows all that searches have in common, from its summary.
    common = as_data(overview.of_search(run.summary, run.shown_as)) if isinstance(run, SearchRun) else []
    blocks = [block for block in as_data(run.describe()) if block not in common]
    outcome = {"violated": run.summary.violated, "passed": run.passed, "blocks": blocks}
    with suppress(InputError):  # Some jobs have no one search that holds their findings.
        outcome["search"] = os.path.relpath(run.evidence.path, layout.RUN)
    if fix := _fix_of(run, targets.given_keys(spec)):
        outcome["model"] = fix["model"]
    files.write_text(layout.OUTCOME, json.dumps(outcome))
    return {"status": run.summary.status, "doubts": run.summary.doubts, "warnings": run.warnings, "fix": fix}


def write_report() -> dict[str, Any]:
    """Write the report of a job's last checkpoint."""
    Run(layout.RUN).report()
    return {}


def _fix_of(run: Run, original: dict[str, Any]) -> dict[str, Any] | None:
    """Describe the model that a job wrote: its path in the run, and its target's keys as the project would see them."""
    folder = run.path if isinstance(run, RemedyRun) else run.path / _FIXED
    if not (folder / MODEL).exists():
        return None
    originals = keys.references(original)

    def in_project(reference: keys.FileReference) -> str:
        """A job may have made its own copy of a file. The project has the original, under the same key."""
        same = next((each for each in originals if each.key == reference.key), None)
        if same:
            originals.remove(same)
        return same.path if same and reference.top == layout.RUN else reference.path

    written = targets.seen_from(Path(), folder, targets.given_keys(targets.read(folder / TARGET)))
    return {"model": (folder / MODEL).relative_to(layout.RUN).as_posix(), "keys": keys.with_paths(written, in_project)}
