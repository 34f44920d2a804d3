"""Shows a hunt for faults in runtimes: as it runs, and when it has ended."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from rich.progress import Progress

from neurofuzz.cli.console import Cell, command, console, say, table, text, warn
from neurofuzz.cli.supervisor import exit_at_worst_with
from neurofuzz.runtimes import page, saving, wording
from neurofuzz.runtimes.hunts import Hunt, Replay
from neurofuzz.runtimes.records import Disagreement, Manifest, Summary
from neurofuzz.runtimes.session import Listener
from neurofuzz.store.summary import VIOLATION

_STYLES = ("bold", "bold red", "", "bold yellow")


@contextmanager
def progress() -> Iterator[Listener]:
    """On standard error: a line for each new disagreement and, on a terminal, a bar."""
    output, calls = console(stderr=True), count()
    with Progress(console=output, transient=True, disable=output.quiet or not output.is_terminal) as bar:
        task = bar.add_task("Starting the runtimes", total=None)

        def listen(manifest: Manifest, summary: Summary, news: Sequence[Disagreement]) -> None:
            lines = [f"  model {each.first_model:,}: {each}" for each in news]
            if not next(calls):
                lines = [
                    f"Testing {', '.join(summary.runtimes)}{f', from model {summary.models:,}' * bool(summary.models)}"
                ]
            if summary.found:
                exit_at_worst_with(VIOLATION)
            for line in lines:
                output.print(text(line), soft_wrap=True)
            status = f"{summary.models:,} models, {summary.disagreements} disagreements"
            bar.update(task, total=manifest.settings.models, completed=summary.models, description=status)

        yield listen


def print_verdict(hunt: Hunt) -> None:
    summary = hunt.summary
    rows = ([name, *(f"{n:,}" for n in wording.stats(summary, name))] for name in summary.runtimes)
    table(["Runtime", *(f">{heading}" for heading in wording.HEADINGS)], rows)
    title, rest = wording.headline(summary)
    say((title, _STYLES[summary.exit_code]), f" {rest}")
    for warning in wording.warnings(summary):
        warn(warning)
    if summary.status != "finished":
        say("Carry on with: ", command("resume", hunt.path))


def print_disagreements(hunt: Hunt, top: int) -> None:
    if not hunt.disagreements:
        return
    rows: list[list[Cell]] = [
        [str(each.number), ", ".join(each.runtimes), each.subject, each.outcome, each.standing, f"{each.sightings:,}"]
        for each in hunt.disagreements[:top]
    ]
    table([">No.", "Runtime", "Smallest model", "Outcome", "Second opinion", ">Seen"], rows)
    if len(hunt.disagreements) > top:
        say("See them all with: ", command("show", hunt.path, "--top", len(hunt.disagreements)))
    say("Look at one with: ", command("show", hunt.path, "--finding", 1))


def print_disagreement(hunt: Hunt, disagreement: Disagreement) -> None:
    say((str(disagreement), "bold"), f" ({hunt.manifest.runtimes[disagreement.runtimes[0]]})")
    say(disagreement.detail)
    say(wording.second_opinion(disagreement))
    for title, lines in page.listings(hunt.path, disagreement).items():
        say()
        say((title, "bold"))
        for line in lines:
            say(line[:400])
    say()
    say("This script reproduces it: ", (str(hunt.path / disagreement.folder / saving.SCRIPT), "bold"))


def print_replay(replay: Replay) -> None:
    if not replay.verdicts:
        say("The hunt has no disagreement to replay.")
        return
    rows: list[list[Cell]] = [
        [str(each.number), each.runtimes[0], each.subject, (now.outcome, "red" * now.outcome.is_fault), now.detail[:90]]
        for each, now in replay.verdicts
    ]
    table([">No.", "Runtime", "Smallest model", "Now", ""], rows)
    say(f"{sum(now.outcome.is_fault for _, now in replay.verdicts)} of {len(rows)} still disagree.")
