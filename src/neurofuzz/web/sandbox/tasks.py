"""The tasks that open users' files: checking an upload, a target's dry run, and a job."""

import json
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from neurofuzz import files
from neurofuzz.checks.dry_run import dry_run
from neurofuzz.errors import NeurofuzzError
from neurofuzz.jobs import life
from neurofuzz.limits.sites import show_ratio
from neurofuzz.web import job_options, layout
from neurofuzz.web.intake import targets, uploads
from neurofuzz.web.sandbox.feed import ProgressWriter


def check_target(name: str) -> dict[str, Any]:
    """Return the target's keys, with its dry run or the reason why there is none."""
    spec = targets.read(Path(layout.TARGET))
    try:
        result = dry_run(targets.build(spec, layout.FILES_FROM_WORK, name))
    except NeurofuzzError as error:
        return {"keys": targets.given_keys(spec), "error": str(error)}
    limits = [
        {"name": each.worst.limit, "text": each.text, "violating": each.violating, "input": each.input_name}
        | {"worst": asdict(each.worst), "amount": each.worst.amount, "ratio": show_ratio(each.worst.ratio)}
        for each in result.limits
    ]
    signals = [asdict(each) for each in result.signals]
    facts = {"inputs": result.description, "signals": signals, "limits": limits, "warnings": result.warnings}
    return {"keys": targets.given_keys(spec), "dry_run": facts}


def run_job(kind: str, name: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Start a job or resume it. Its verdict is stored as data, so that the pages need not import the job's code."""
    listener = ProgressWriter()
    target = targets.build(targets.read(Path(layout.TARGET)), layout.FILES_FROM_WORK, name)
    options = job_options.for_engine(kind, settings, target)
    run = life.start_or_resume(kind, out=layout.RUN, listener=listener, **options)
    blocks = [{"type": type(block).__name__, **vars(block)} for block in run.describe()]
    outcome = {"violated": run.summary.violated, "passed": run.passed, "blocks": blocks}
    files.write_text(Path(layout.OUTCOME), json.dumps(outcome))
    return {"status": run.summary.status, "doubts": run.summary.doubts, "warnings": run.warnings}


_check_upload = partial(uploads.admit, Path(layout.RECEIVED), Path(layout.UNPACKED))
TASKS: dict[str, Callable[..., dict[str, Any]]] = {"upload": _check_upload, "target": check_target, "job": run_job}
