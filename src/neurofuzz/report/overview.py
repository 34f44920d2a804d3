"""A run's verdict in a screenful."""

from collections.abc import Iterator
from pathlib import Path

from neurofuzz.report import patients, wording
from neurofuzz.report.blocks import Block, Caution, Cell, Grid, Headline, Line, command
from neurofuzz.space.batch import Origin
from neurofuzz.store.summary import JobSummary, LimitSummary, Summary

_STYLES = {"violated": "bold red", "not_found": "", "proved": "green", "not_checked": "yellow"}


def of_job(summary: JobSummary, directory: Path) -> Iterator[Block]:
    """Describe any job, from the keys that all summaries have."""
    if summary.limits:
        yield limits_table(summary, needs_proof=False)
    yield from patients.blocks(summary)
    yield _headline(summary)
    yield from closing_remarks(summary, directory)


def of_search(summary: Summary, directory: Path) -> Iterator[Block]:
    yield limits_table(summary, summary.needs_proof)
    if probabilities := wording.probabilities(summary):
        yield Grid(probabilities[0], probabilities[1:])
    elif summary.violated:
        yield from by_origin(summary)
    yield from patients.blocks(summary)
    yield _headline(summary)
    yield from map(Line, filter(None, [summary.strength]))
    if summary.violated:
        yield Line(f"It took {wording.counted(summary.tests, 'test')} ({summary.seconds:.1f} s).")
    for name in wording.named(summary, "not_found") if summary.needs_proof else ():
        yield Line(f"{name} is open: {_why_open(summary.limits[name])}.")
    for name, limit in summary.limits.items():
        if limit.proof and limit.proof.unsafe_step:
            yield Line(f"{name}: {limit.proof.unsafe_step}.")
    yield from map(Line, summary.assumptions)
    if summary.baseline:
        yield Line((f"Against the baseline {summary.baseline.run}:", "bold"), f" {summary.baseline}.")
    yield from closing_remarks(summary, directory)


def closing_remarks(summary: JobSummary, directory: Path) -> Iterator[Block]:
    """Yield the doubts, the notes and, for an unfinished job, how to carry on."""
    yield from map(Caution, wording.doubts(summary))
    yield from map(Line, summary.notes)
    if summary.status != "finished":
        yield Line("Carry on with: ", command("resume", directory))


def limits_table(summary: JobSummary, needs_proof: bool) -> Grid:
    headings = ["Limit", "Verdict", ">Worst", ">Bound", ">Ratio", "Affected", *["Proven"] * needs_proof]
    return Grid(headings, [_row(name, limit, needs_proof) for name, limit in summary.limits.items()])


def _why_open(limit: LimitSummary) -> str:
    if wording.proven(limit) or (limit.proof and limit.proof.obstacle):
        return wording.gap(limit)
    return "no violation was found, and the bounds don't rule one out"


def _headline(summary: JobSummary) -> Headline:
    title, sentence = wording.headline(summary)
    return Headline(title, f". {sentence}", wording.tone(summary))


def _row(name: str, limit: LimitSummary, needs_proof: bool) -> list[Cell]:
    word, style = wording.verdict(limit, needs_proof), _STYLES[limit.verdict]
    cells = [wording.amount(limit), wording.bound(limit.worst_site), wording.ratio(limit), wording.affected(limit)]
    if needs_proof:
        cells.append(wording.proven(limit))
    elif limit.verdict == "proved" and wording.proven(limit):
        cells[-1] = f"none: {wording.proven(limit)}"
    return [name, (word.upper() if limit.verdict == "violated" else word, style), *cells]


def by_origin(summary: Summary) -> Iterator[Grid]:
    """Yield each violated limit's worst by kind of input, if there is more than one kind."""
    violated = {name: limit for name, limit in summary.limits.items() if limit.verdict == "violated"}
    rows: list[list[Cell]] = [
        [origin.phrase, *(_origin_cell(limit, origin) for limit in violated.values())]
        for origin in Origin.by_plausibility()
        if any(origin.key in limit.worst_by_origin for limit in violated.values())
    ]
    if len(rows) > 1:
        yield Grid(["Worst from", *(f">{name}" for name in violated)], rows)


def _origin_cell(limit: LimitSummary, origin: Origin) -> Cell:
    return wording.from_origin(limit, origin), "red" * (origin.key in limit.violated_by)
