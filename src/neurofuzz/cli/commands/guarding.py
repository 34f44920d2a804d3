"""The guard command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from neurofuzz.cli import options
from neurofuzz.cli.console import command, emit, output, say, table, warn
from neurofuzz.cli.options import Done
from neurofuzz.cli.supervisor import NO_VERDICT, exit_at_worst_with
from neurofuzz.errors import InputError

if TYPE_CHECKING:
    from neurofuzz.engine.events import Event
    from neurofuzz.guard import Check
    from neurofuzz.guard.record import Record


def guard(
    target: options.TargetFile,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder.", show_default="runs/NAME-guarded")
    ] = None,
    data: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH", help="Ordinary inputs to add to the seeds, in any of their forms. May be repeated."
        ),
    ] = None,
    false_alarms: Annotated[
        str | None,
        typer.Option(
            metavar="RATE", help="The share of ordinary inputs to flag.", show_default="1%, or more for few inputs"
        ),
    ] = None,
    variations: Annotated[
        bool | None, typer.Option(help="Count natural variations as ordinary.", show_default="for a few seeds alone")
    ] = None,
    detector: Annotated[str, typer.Option(help="netchopper, mmutant, mahalanobis or surprise.")] = "netchopper",
    mutants: Annotated[int | None, typer.Option(help="Fewer are faster.", show_default="10")] = None,
    tests: Annotated[
        int | None, typer.Option(min=1, help="For each of the two searches.", show_default="20000")
    ] = None,
    time: Annotated[str | None, typer.Option(metavar="90s", help="For each search.", show_default="2m")] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same guard.")] = 0,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Add a detector that flags unusual inputs at run time, then try to get past it."""
    from neurofuzz import api
    from neurofuzz.cli.progress import ProgressDisplay
    from neurofuzz.guard import Guard, building, checking, detectors
    from neurofuzz.remedy_files.staging import staged
    from neurofuzz.remedy_files.writing import MODEL, TARGET

    out = out or options.unused_directory(f"{target.stem}-guarded")
    chosen, rate = detectors.named(detector, mutants), _rate(false_alarms)
    seconds = None if time is None else api.to_seconds(time)
    with output(quiet, as_json):
        with staged(out, (*checking.WRITTEN, TARGET, MODEL)) as staging, ProgressDisplay() as display:

            def show(event: "Event") -> None:
                display(event)
                # Exit code 1 belongs to the commands whose job is to find violations.
                exit_at_worst_with(NO_VERDICT)

            loaded = options.open_target(target)
            guarded = building.stage(loaded, staging, data or (), rate, variations, chosen, seed)
            record = Guard(staging.folder).record
            _print_guard(record, is_default_rate=rate is None)
            result = checking.stage(loaded, guarded, record, staging, tests, seconds, seed, show)
        _print_check(result.moved_to(out), out)
    if as_json:
        emit(result.as_json())
    raise Done(NO_VERDICT if result.verdict == "not_checked" else 0)


def _rate(text: str | None) -> float | None:
    if text is None:
        return None
    number = text.strip().removesuffix("%")
    try:
        return float(number) / (100 if "%" in text else 1)
    except ValueError:
        raise InputError(f"--false-alarms: '{text}' is not a rate. Write one such as 0.01 or 1%.") from None


def _print_guard(record: "Record", is_default_rate: bool) -> None:
    from neurofuzz.guard.ordinary import USUAL_RATES, fewest_inputs

    data = record.ordinary
    sources = " and ".join(f"{count:,} from {name}" for name, count in data.sources.items())
    varied = "with natural variations" if data.variations else "as they are"
    drawn = f", and {', '.join(data.drawn)} drawn at random" if data.drawn else ""
    low, high = (f"{100 * end:.2g}%" for end in record.false_alarms_interval)
    say(("Guard: ", "bold"), f"{record.detector}, {record.method}. It flags a score over {record.threshold:.3g}.")
    say(("Ordinary inputs: ", "bold"), f"{sources}, {varied}{drawn}.")
    say(f"  {data.fitted:,} went into the detector, and {data.held_out:,} others set its threshold.")
    say(
        ("False alarms: ", "bold"),
        f"set for {100 * record.false_alarms:g}% of such inputs; the true rate is {low} to {high} (95% interval).",
    )
    if is_default_rate and record.false_alarms > USUAL_RATES[0]:
        say(f"  {USUAL_RATES[0]:.0%} takes {fewest_inputs(USUAL_RATES[0])} distinct inputs. Add some with --data.")
    if data.undefined:
        warn(f"{data.undefined:,} more held-out inputs give a NaN or an infinity. Those are flagged as well.")
    if data.violating:
        warn(
            f"The model breaks a limit on {data.violating:,} of the held-out ordinary inputs. "
            "A guard lets ordinary inputs through, so it can't help there."
        )
    say()


def _print_check(result: "Check", out: Path) -> None:
    from neurofuzz.limits.sites import show_ratio
    from neurofuzz.remedy_files.writing import MODEL, TARGET

    searches = {
        "ignoring the guard": (result.unguarded, result.missed),
        "evading it": (result.evading, result.evasions),
    }
    rows = [
        [name, *(f"{count:,}" for count in (run.summary.tests, len(run.findings), len(unflagged)))]
        for name, (run, unflagged) in searches.items()
    ]
    table(["Search", ">Tests", ">Findings", ">Not flagged"], rows)
    if len(result.evasions) < len(result.evading.findings):
        say("A NaN, or a negative frequency or duration, counts as a finding even where it is flagged.")
    if result.worst:
        broken = [[name, w.amount, show_ratio(w.ratio), f"{result.sites[name]:,}"] for name, w in result.worst.items()]
        table(["Broken with no flag", ">Worst", ">Ratio", ">Sites"], broken, spaced=False)
    if result.evaded:
        warn("The guard can be evaded: some inputs break a limit and are not flagged.")
        run, unflagged = next(pair for pair in reversed(searches.values()) if pair[1])
        say("See one with: ", command("show", run.path, "--finding", unflagged[0].test))
    elif result.verdict == "not_checked":
        warn("No verdict on the guard.")
    elif result.unguarded.findings:
        say(
            ("No input was found that breaks a limit and is not flagged.", "bold"),
            " That is not proof that there is none.",
        )
    else:
        warn("The search that ignored the guard broke no limit, so this says nothing of how well it detects.")
    if result.verdict == "not_found":
        say("Search for longer with: ", command("run", out / TARGET))
    for doubt in result.doubts:
        warn(doubt)
    say("A guard is a detector, and no guarantee. To enforce the limits, use neurofuzz limit.")
    say(f"Wrote {out / MODEL}: the model's outputs, guard_score and guard_flag.")


COMMANDS = {"Go further": [guard]}
