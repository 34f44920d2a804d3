"""Commands that help to write a target: init and check."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from neurofuzz.cli import options
from neurofuzz.cli.console import say, show, warn
from neurofuzz.cli.options import Done
from neurofuzz.errors import InputError
from neurofuzz.report.blocks import Cell, Grid, command


def init(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model file, or file.py:name.", show_default=False)],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Where to write.", show_default="MODEL.toml")] = None,
    ask: Annotated[
        bool | None, typer.Option(help="Ask for ranges, units and limits.", show_default="on a terminal")
    ] = None,
) -> None:
    """Write a target file for a model. On a terminal, it asks for what the model's file does not say."""
    from neurofuzz import files
    from neurofuzz.target import loading
    from neurofuzz.target.interview import Interview
    from neurofuzz.target.template import template

    out = out or Path(Path(model.partition(".py:")[0]).name).with_suffix(".toml")
    if out.exists():
        raise InputError(f"{out} exists already, and is left as it is. Name another with --out.")
    asks = sys.stdin.isatty() and sys.stdout.isatty() if ask is None else ask
    if asks:
        say("Press Enter to leave an answer for later. No bound is safe in general: use your device's and protocol's.")
    written = template(model, out.absolute().parent, Interview(_ask, warn) if asks else None)
    out.parent.mkdir(parents=True, exist_ok=True)
    files.write_text(out, written)
    try:
        is_whole = asks and bool(loading.load(out).limits.stated)
    except InputError as error:
        is_whole = False
        warn(f"It is not complete yet: {error}")
    if is_whole:
        say(f"Wrote {out}. Look at its units with ", command("check", out), ", and then: ", command("assess", out))
    else:
        say(f"Wrote {out}. Fill in its ranges, units and limits, then try: ", command("check", out))
    raise Done(0)


def _ask(question: str) -> str:
    say((question, "bold"))
    try:
        return input("> ")
    except EOFError:
        return ""


def check(target: options.TargetFile) -> None:
    """Run the seeds, and show each signal in its unit and each limit's ratio."""
    from neurofuzz.checks.dry_run import dry_run
    from neurofuzz.limits.sites import show_ratio
    from neurofuzz.target import loading

    loaded = loading.load(target)
    result = dry_run(loaded)
    say((loaded.name, "bold"), f": {loaded.runner.model.kind}, on {result.description}")
    signals = [[each.name, str(list(each.shape)), *each.in_words()] for each in result.signals]
    limits: list[list[Cell]] = []
    for each in result.limits:
        worst, style = each.worst, "red" if each.violating else ""
        outcome = f"{each.violating} violate, worst {each.input_name}" if each.violating else "all keep it"
        limits.append([worst.limit, each.text, worst.amount, (show_ratio(worst.ratio), style), (outcome, style)])
    of_signals = Grid(["Signal", "Shape", ">Lowest", ">Median", ">Highest"], signals)
    show([of_signals, Grid(["Limit", "Must hold", ">Worst", ">Ratio", "Inputs"], limits)])
    for warning in result.warnings:
        say((warning, "yellow"))
    say("This was no search. If the units look right, go on with: ", command("assess", target))
    raise Done(0)
