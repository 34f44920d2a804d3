"""The command that compares strategies and encoders."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from neurofuzz.cli import options
from neurofuzz.cli.console import console, say, table, text
from neurofuzz.cli.options import Done

if TYPE_CHECKING:
    from neurofuzz.compare.plan import Plan
    from neurofuzz.compare.running import Progress, Standing

_DEFAULT_TESTS = 10_000


def compare(
    targets: Annotated[list[Path], typer.Argument(metavar="TARGET...", help="Target files.", show_default=False)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Name it again to carry on.")] = Path("runs/compare"),
    strategy: Annotated[
        list[str] | None, typer.Option(metavar="NAME,NAME", help="Which strategies.", show_default="all that can run")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="How many runs of each, from seed 0.")] = 5,
    tests: Annotated[int | None, typer.Option(min=1, help="Tests a run.", show_default=str(_DEFAULT_TESTS))] = None,
    time: Annotated[str | None, typer.Option(metavar="90s", help="Time a run. Alone, it lifts --tests.")] = None,
    features: Annotated[
        str | None, typer.Option(metavar="FILE|hf:ID", help="A pretrained network, for div-approx and input diversity.")
    ] = None,
    black_box: Annotated[bool, typer.Option("--black-box", help="Use only the models' outputs.")] = False,
    overrides: options.Overrides = None,
    workers: options.Workers = None,
    ray: options.Ray = None,
) -> None:
    """Compare strategies and encoders at one budget, over several seeds."""
    from neurofuzz.api import to_seconds
    from neurofuzz.compare.directory import require_usable
    from neurofuzz.compare.plan import Terms, make_plan
    from neurofuzz.compare.plots import draw_plots
    from neurofuzz.compare.running import carry_out
    from neurofuzz.compare.spreadsheets import write_spreadsheets
    from neurofuzz.execution.cluster import connected

    require_usable(out)
    seconds = None if time is None else to_seconds(time)
    search = options.parse_overrides(overrides) | ({} if features is None else {"features": features})
    terms = Terms(tests or (None if seconds else _DEFAULT_TESTS), seconds, black_box, search)
    names = [name.strip() for listed in strategy or () for name in listed.split(",")]
    try:
        plan = make_plan(targets, names, seeds, terms)
        with connected(workers, ray) as cluster:
            standings = carry_out(plan, out, _progress(plan), cluster)
    except KeyboardInterrupt:
        say("Interrupted. Give the same command again to carry on.")
        raise Done(3) from None
    write_spreadsheets(standings, out)
    draw_plots(standings, out, "seconds" if seconds else "tests")
    _print_tables(standings, plan)
    problems = _problems(standings)
    for problem in problems:
        say((problem, "yellow"))
    say(f"The CSV files, the plots and every run are in {out}. Finding no violation is not proof of safety.")
    raise Done(3 if problems else 0)


def _progress(plan: "Plan") -> "Progress":
    output, done, total = console(stderr=True), count(1), plan.seeds * len(plan.entrants)
    output.print(text(f"Runs to compare: {total:,}"))

    def report(standing: "Standing", seed: int) -> None:
        run = standing.outcomes.get(seed)
        result = f"sites {run.sites:,}, {run.seconds:.1f} s" if run else "failed"
        line = f"  {next(done)}/{total} {standing.target}, {standing.strategy}, seed {seed}: {result}"
        output.print(text(line), soft_wrap=True)

    return report


def _print_tables(standings: Sequence["Standing"], plan: "Plan") -> None:
    from neurofuzz.compare import metrics
    from neurofuzz.compare.intervals import confidence

    spent = metrics.SPENT[:1] if plan.terms.seconds else []
    for heading, rows in metrics.groups(standings).items():
        group = list(rows.values())
        sections = {
            "violations": [*spent, *metrics.VIOLATIONS],
            "violating inputs by limit": metrics.by_limit(group),
            "diversity and coverage": [*metrics.DIVERSITY, metrics.COVERAGE],
        }
        for title, wanted in sections.items():
            if columns := metrics.measured(wanted, group):
                say((f"{heading}: {title}", "bold"))
                cells = [[name, *(metric.in_words(each) for metric in columns)] for name, each in rows.items()]
                table(["", *(f" {metric.title}" for metric in columns)], cells, spaced=False)
    if plan.seeds > 1:
        say(f"Medians over {plan.seeds} seeds, with {confidence(plan.seeds):.0%} intervals.")
    noted = {note for each in standings for run in each.outcomes.values() for note in run.notes if "corpus_mb" in note}
    for note in (*plan.notes, *(f"In some runs: {note}" for note in sorted(noted))):
        say(note)


def _problems(standings: Sequence["Standing"]) -> list[str]:
    """A zero from a run with no verdict must not read as a clean result."""
    strategies: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for each in standings:
        for why in (*each.failures.values(), *(run.doubt for run in each.outcomes.values() if run.doubt)):
            strategies[each.target, why][each.strategy] = None
    return [f"No verdict on {target} with {', '.join(names)}: {why}" for (target, why), names in strategies.items()]


COMMANDS = {"Go further": [compare]}
