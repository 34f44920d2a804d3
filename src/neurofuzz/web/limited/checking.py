"""Reads a target, and makes its dry run."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from neurofuzz.checks.dry_run import DryRun, dry_run
from neurofuzz.errors import NeurofuzzError
from neurofuzz.limits.sites import show_ratio
from neurofuzz.web import layout
from neurofuzz.web.intake import targets


def check(name: str) -> dict[str, Any]:
    spec = targets.read(Path(layout.TARGET))
    try:
        outcome = {"dry_run": _facts(dry_run(targets.build(spec, layout.FILES_FROM_WORK, name)))}
    except NeurofuzzError as error:
        return {"keys": targets.given_keys(spec), "error": str(error)}
    return {"keys": targets.given_keys(spec), **outcome}


def _facts(result: DryRun) -> dict[str, Any]:
    limits = [
        {"name": each.worst.limit, "text": each.text, "violating": each.violating, "input": each.input_name}
        | {"worst": asdict(each.worst), "amount": each.worst.amount, "ratio": show_ratio(each.worst.ratio)}
        for each in result.limits
    ]
    signals = [asdict(each) for each in result.signals]
    return {"inputs": result.description, "signals": signals, "limits": limits, "warnings": result.warnings}
