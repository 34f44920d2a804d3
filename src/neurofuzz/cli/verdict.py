"""The table that ends a run."""

from pathlib import Path
from typing import TYPE_CHECKING

from neurofuzz.cli.console import Cell, command, emit, output, say, table, warn
from neurofuzz.cli.supervisor import exit_at_worst_with
from neurofuzz.report import wording
from neurofuzz.space.batch import Origin
from neurofuzz.store.directory import REPORT
from neurofuzz.store.summary import NO_VERDICT, NOTHING_FOUND, VIOLATION, LimitSummary, Summary

if TYPE_CHECKING:
    from neurofuzz.api import Run

_STYLES = {"violated": "bold red", "not_found": "", "proved": "green", "not_checked": "yellow"}


def conclude(run: "Run", quiet: bool = False, as_json: bool = False) -> int:
    """Prints the end of a run, a proof or an estimate, and returns its exit code."""
    summary = run.summary
    exit_at_worst_with(VIOLATION if summary.exit_code == VIOLATION else NO_VERDICT)
    with output(quiet, as_json):
        print_verdict(summary, run.path)
        for warning in run.warnings:
            warn(warning)
        if not run.warnings:
            say(f"Report: {run.path / REPORT}")
        say("Look closer with: ", command("show", run.path))
    if as_json:
        emit(summary.model_dump(mode="json"))
    return summary.exit_code


def print_verdict(summary: Summary, directory: Path) -> None:
    headings = ["Limit", "Verdict", ">Worst", ">Bound", ">Ratio", "Affected", *["Proven"] * (summary.job == "prove")]
    table(headings, (_row(name, limit, summary.job) for name, limit in summary.limits.items()))
    if probabilities := wording.probabilities(summary):
        table(probabilities[0], probabilities[1:], spaced=False)
    elif summary.violated:
        _print_origins(summary)
    _print_outcome(summary)
    for name in wording.named(summary, "not_found") if summary.job == "prove" else ():
        say(f"{name} is open: {_why_open(summary.limits[name])}.")
    for assumption in summary.assumptions:
        say(assumption)
    if summary.baseline:
        say((f"Against the baseline {summary.baseline.run}:", "bold"), f" {summary.baseline}.")
    for doubt in wording.doubts(summary):
        warn(doubt)
    for note in summary.notes:
        say(note)
    if summary.status != "finished":
        say("Carry on with: ", command("resume", directory))


def _why_open(limit: LimitSummary) -> str:
    if wording.proven(limit) or (limit.proof and limit.proof.obstacle):
        return wording.gap(limit)
    return "no violation was found, and the bounds don't rule one out"


def _print_outcome(summary: Summary) -> None:
    spent = f"{summary.tests:,} tests ({summary.seconds:.1f} s)"
    title, sentence = wording.headline(summary)
    if summary.probability and summary.exit_code == NOTHING_FOUND:
        say((f"{title}.", "bold"), f" {sentence}")
    elif summary.outcome == VIOLATION:
        say((f"{title}.", "bold red"), f" {summary.violating:,} of {spent} broke a limit.")
    elif summary.outcome == NOTHING_FOUND and not wording.named(summary, "not_found"):
        say((title, "bold green"), f" over the declared input space. No violation found in {spent}.")
    elif summary.outcome == NOTHING_FOUND:
        say((title, "bold"), f" in {spent}. That is not proof that there is none.")
    else:
        say((title, "bold yellow"), f" after {spent}.")


def _row(name: str, limit: LimitSummary, job: str) -> list[Cell]:
    word, style = wording.verdict(limit, job), _STYLES[limit.verdict]
    cells = [wording.amount(limit), wording.bound(limit.worst_site), wording.ratio(limit), wording.affected(limit)]
    if job == "prove":
        cells.append(wording.proven(limit))
    elif limit.verdict == "proved" and wording.proven(limit):
        cells[-1] = f"none: {wording.proven(limit)}"
    return [name, (word.upper() if limit.verdict == "violated" else word, style), *cells]


def _print_origins(summary: Summary) -> None:
    """How plausible the violations are."""
    violated = {name: limit for name, limit in summary.limits.items() if limit.verdict == "violated"}
    rows: list[list[Cell]] = []
    for origin in Origin:
        if any(origin.key in limit.worst_by_origin for limit in violated.values()):
            rows.append([origin.phrase, *(_origin_cell(limit, origin) for limit in violated.values())])
    if len(rows) > 1:
        table(["Worst from", *(f">{name}" for name in violated)], rows, spaced=False)


def _origin_cell(limit: LimitSummary, origin: Origin) -> Cell:
    return wording.from_origin(limit, origin), "red" * (origin.key in limit.violated_by)
