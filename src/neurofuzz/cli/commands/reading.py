"""Commands that read a run directory: show, export, replay, report and minimise."""

from pathlib import Path
from typing import Annotated

import typer

import neurofuzz as nf
from neurofuzz.cli import options
from neurofuzz.cli.console import conclude, say
from neurofuzz.cli.options import Done
from neurofuzz.errors import InputError
from neurofuzz.report.blocks import Line, Output, command

OneFinding = Annotated[int | None, typer.Option(metavar="N", help="Just this finding.")]


def show(
    directory: options.Directory,
    finding: OneFinding = None,
    limit: Annotated[str | None, typer.Option(metavar="NAME", help="List this limit's violated sites.")] = None,
    top: Annotated[int, typer.Option(min=1, help="How many rows to list.")] = 10,
    as_json: options.Json = False,
) -> None:
    """Show a run's verdicts, and its findings grouped into problems."""
    if as_json and limit is not None:
        raise InputError("--json lists no single limit. Leave out --limit, or read findings.csv in the run directory.")
    conclude(lambda: nf.Run(directory).shown(finding, limit, top), as_json=as_json)


def export(
    directory: options.Directory,
    file: Annotated[Path, typer.Argument(metavar="FILE.npz", help="One array per input.", show_default=False)],
) -> None:
    """Write the findings' inputs to a NumPy file, worst first.

    FILE.counterexample gets a VNN-LIB counterexample instead, and a new folder gets the files of an encoded input.
    FILE.csv gets the patients' results under both id and alias, which is the key to an anonymised report.
    """
    from neurofuzz.report.wording import counted

    run = nf.Run(directory).evidence
    say(f"Wrote {counted(run.export(file), 'patient' if file.suffix.lower() == '.csv' else 'finding')} to {file}.")
    if run.summary.status != "finished":
        say("The run has not finished. Carry on with: ", command("resume", directory))
    raise Done(0)


def replay(
    directory: options.Directory,
    target: Annotated[Path | None, typer.Option(help="Another target with the same inputs.")] = None,
    finding: OneFinding = None,
    trust: options.Trust = False,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Run the findings again, on this model or another."""
    from neurofuzz.assess.trust import require_trust

    def work() -> Output:
        run = nf.Run(directory)
        if not trust and target is None:
            require_trust(run)
        return run.replayed(target, finding)

    conclude(work, quiet, as_json)


def report(
    directory: options.Directory,
    out: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write only the page, and here.")] = None,
    anonymise: Annotated[
        bool,
        typer.Option("--anonymise", help="From now on, keep patients' ids and values out of the files for sharing."),
    ] = False,
    quiet: options.Quiet = False,
) -> None:
    """Write the report again, with its JUnit, Markdown and CSV files. It needs no model."""

    def write() -> Output:
        run = nf.Run(directory).anonymise() if anonymise else nf.Run(directory)
        return Output([Line(f"Wrote {run.report(out)}")], None)

    conclude(write, quiet)


def minimise(
    directory: options.Directory,
    finding: Annotated[
        list[int] | None, typer.Option(metavar="N", help="This finding, in place of each problem's worst.")
    ] = None,
    calls: Annotated[int, typer.Option(min=10, help="The most model calls for each finding.")] = 10_000,
    out: Annotated[Path | None, typer.Option(metavar="FILE.npz", help="Also write the minimised inputs.")] = None,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Find the smallest change from an ordinary input that still breaks each limit, and update the report."""
    from neurofuzz.assess.trust import assessment_around
    from neurofuzz.report import listings

    def work() -> Output:
        run = nf.Run(directory)
        if home := assessment_around(directory):
            raise InputError(
                f"{home} is an assessment, and this would change its evidence. Minimise a run of your own."
            )
        forms = run.evidence.minimise(finding, calls, out)
        blocks = list(listings.of_minimised(run.evidence, forms))
        blocks += [Line(f"Wrote {len(forms):,} minimised inputs to {out}.")] * bool(out)
        blocks.append(Line(f"Updated {run.report()}"))
        return Output(blocks, {"minimised": [listings.minimised_facts(run.evidence, form) for form in forms]})

    conclude(work, quiet, as_json)
