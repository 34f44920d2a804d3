"""Commands that help to write a target: init and check."""

from pathlib import Path
from typing import Annotated

import typer

from neurofuzz.cli import options
from neurofuzz.cli.console import say, show
from neurofuzz.cli.options import Done
from neurofuzz.errors import InputError
from neurofuzz.report.blocks import Cell, Grid, command


def init(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model file, or file.py:name.", show_default=False)],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Where to write.", show_default="MODEL.toml")] = None,
) -> None:
    """Write a target file for a model, to fill in."""
    from neurofuzz import files
    from neurofuzz.target.template import template

    out = out or Path(Path(model.partition(".py:")[0]).name).with_suffix(".toml")
    if out.exists():
        raise InputError(f"{out} exists already, and is left as it is. Name another with --out.")
    written = template(model, out.absolute().parent)
    out.parent.mkdir(parents=True, exist_ok=True)
    files.write_text(out, written)
    say(f"Wrote {out}. Fill in its ranges, units and limits, then try: ", command("check", out))
    raise Done(0)


def check(target: options.TargetFile) -> None:
    """Run the seeds, and show each signal in its unit and each limit's ratio."""
    from neurofuzz.checks.dry_run import dry_run
    from neurofuzz.limits.sites import show_ratio
    from neurofuzz.target import loading

    loaded = loading.load(target)
    result = dry_run(loaded)
    say((loaded.name, "bold"), f": {loaded.runner.model.kind}, on {result.description}")
    signals = [
        [
            each.name,
            str(list(each.shape)),
            *([f"{q:.4g} {each.unit}".strip() for q in each.quantiles] or ["NaN"] * 3),
        ]
        for each in result.signals
    ]
    limits: list[list[Cell]] = []
    for each in result.limits:
        worst, style = each.worst, "red" if each.violating else ""
        outcome = f"{each.violating} violate, worst {each.input_name}" if each.violating else "all keep it"
        limits.append([worst.limit, each.text, worst.amount, (show_ratio(worst.ratio), style), (outcome, style)])
    of_signals = Grid(["Signal", "Shape", ">Lowest", ">Median", ">Highest"], signals)
    show([of_signals, Grid(["Limit", "Must hold", ">Worst", ">Ratio", "Inputs"], limits)])
    for warning in result.warnings:
        say((warning, "yellow"))
    say("This was no search. If the units look right, start one with: ", command("run", target))
    raise Done(0)
