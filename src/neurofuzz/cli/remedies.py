"""What limit and harden print."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from neurofuzz.cli.console import Cell, command, console, say, table, warn
from neurofuzz.remedy_files.writing import MODEL, TARGET
from neurofuzz.report import wording
from neurofuzz.store.summary import LimitSummary, Summary

if TYPE_CHECKING:
    from neurofuzz.harden import Hardened, Round
    from neurofuzz.harden.cost import Cost
    from neurofuzz.limiter import Effect, Limited
    from neurofuzz.limiter.change import SignalChange

_OFTEN, _OVERSHOOT = 0.2, 1.5


def print_limited(result: "Limited", out: Path) -> None:
    from neurofuzz.limiter import SEARCH

    rows = [
        [name, "; ".join(means) or "no output affects it", "yes" * (name in result.rechecked)]
        for name, means in result.means.items()
    ]
    headings = ["Limit", "What is over is", "If that fails, all off"][: 2 + bool(result.rechecked)]
    table(headings, [row[: len(headings)] for row in rows])
    effects = [[kind, f"{each.inputs:,}", _acted(each), _moved(each.signals)] for kind, each in result.effects.items()]
    table(["On", ">Inputs", "It acts on", "Change: relative RMS (largest)"], effects, spaced=False)
    for kind, each in result.effects.items():
        if each.silenced:
            warn(f"It switches off all stimulation on {each.silenced:,} of {each.inputs:,} inputs among {kind}.")
    if any(each.acted > _OFTEN * each.inputs for each in result.effects.values()):
        warn("It acts on many ordinary inputs, and so changes what the model does. Consider neurofuzz harden first.")
    for problem in [*result.problems, *wording.doubts(result.search)]:
        warn(problem)
    if result.passed:
        say(
            ("No violation found", "bold"),
            f" in a fresh search of {result.search.tests:,} tests, nor on {result.stresses:,} arbitrary outputs.",
        )
        _print_files(out)
        return
    if broken := _violated(result.search):
        warn(f"A fresh search still violates {', '.join(broken)}.")
    warn(f"Don't use {out / MODEL}: it did not pass its check. See why with: {command('show', out / SEARCH)[0]}")


def print_round(each: "Round") -> None:
    found = f"{each.sites:,} sites violated in {each.tests:,} tests"
    console(stderr=True).print(f"  round {each.number}: {found}; {each.steps} steps; drift {each.cost:.1%}")


def print_hardened(result: "Hardened", out: Path) -> None:
    before, after = result.before, result.after
    names = [name for name, each in after.limits.items() if name in before.limits]
    rows = [[name, *_found(before.limits[name]), *_found(after.limits[name])] for name in names]
    table(["Limit", ">Sites before", ">Worst", ">Sites after", ">Worst"], rows)
    costs = [[kind, f"{cost.inputs:,}", _cost(cost)] for kind, cost in result.costs.items()]
    table(
        ["Not trained on", ">Inputs", "Change: relative RMS (largest)" if _has_signals(result) else "SignalChange"],
        costs,
        False,
    )
    if held_out := result.held_out_sites:
        say(
            "The searches include the training seeds. On the held-out ones, "
            f"violated sites went from {held_out.before:g} to {held_out.after:g}."
        )
    _print_cautions(result)
    compared = result.comparison
    sites = (
        f"from {compared.sites_before:,} to {compared.sites_after:,}, by the old findings and a fresh search with "
        f"another seed ({after.tests:,} tests each)"
    )
    match result.outcome:
        case "silent":
            what = "went silent" if _has_signals(result) else "lost most of its accuracy"
            warn(f"Not fixed: the retrained model {what} on ordinary inputs. Don't use {out / MODEL}.")
            return
        case "no_verdict":
            warn(f"No verdict on {out / MODEL}. {' '.join(result.doubts)}")
        case "none_found":
            say(("No violation found", "bold"), f": violated sites went {sites}. That is not proof that there is none.")
        case "fewer" | "no_better":
            verdict = "Fewer violations" if result.outcome == "fewer" else "No better"
            say((verdict, "bold"), f": violated sites went {sites}.")
            broken = ", ".join(_violated(after)) or f"its limits on {compared.remaining:,} of the old findings"
            warn(f"It still violates {broken}.{_what_is_left(result, out)}")
    _print_files(out)


def _print_cautions(result: "Hardened") -> None:
    kind, cost = next(iter(result.costs.items()))
    if cost.violating and cost.violating.before:
        say(
            f'{cost.violating.before:g} of the {cost.inputs:,} inputs in "{kind}" broke a limit before. '
            f"Beyond what a limiter would change, signals moved by up to {cost.needless:.1%}."
        )
    elif not cost.loss and (cost.needless or 0) > _OVERSHOOT * result.drift:
        warn(f"That is well over the {result.drift:.0%} held in training. Give more ordinary inputs with --data.")
    if kind.startswith("new random"):
        warn("The target has no seeds, so random inputs stood in for ordinary ones. Give real ones with --data.")
    elif kind.startswith("new variations"):
        warn("There were too few seeds to hold any out, so the cost on other inputs is unknown. Give more with --data.")


def _what_is_left(result: "Hardened", out: Path) -> str:
    if not _has_signals(result):
        return ""
    return f" To keep the limits on every input: {command('limit', out / TARGET, '--out', f'{out}-limited')[0]}"


def _has_signals(result: "Hardened") -> bool:
    return any(cost.signals for cost in result.costs.values())


def _found(limit: LimitSummary) -> list[Cell]:
    sites: Cell = (f"{limit.sites:,}", "red" * bool(limit.sites))
    return ["not checked" if limit.verdict == "not_checked" else sites, wording.ratio(limit)]


def _cost(cost: "Cost") -> str:
    parts = [_moved(cost.signals)] if cost.signals else []
    if cost.accuracy:
        parts.append(f"accuracy from {cost.accuracy.before:.1%} to {cost.accuracy.after:.1%}")
    if cost.loss:
        parts.append(f"loss from {cost.loss.before:.4g} to {cost.loss.after:.4g}")
    return "; ".join(parts)


def _acted(effect: "Effect") -> str:
    causes = ", ".join(f"{name} {count:,}" for name, count in effect.because.items())
    return f"{effect.acted:,} ({effect.acted / effect.inputs:.1%}): {causes}" if effect.acted else "none"


def _moved(signals: Mapping[str, "SignalChange"]) -> str:
    def one(name: str, change: "SignalChange") -> str:
        share = "from zero" if change.relative_rms is None else f"{change.relative_rms:.1%}"
        return f"{name} {share} ({f'{change.largest:.3g} {change.unit}'.strip()})"

    return ", ".join(one(name, change) for name, change in signals.items() if change.largest) or "none"


def _violated(summary: Summary) -> list[str]:
    return [name for name, limit in summary.limits.items() if limit.verdict == "violated"]


def _print_files(out: Path) -> None:
    say(f"Model: {out / MODEL}")
    say("Search it further with: ", command("run", out / TARGET))
