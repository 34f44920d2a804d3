"""The words for a verdict, which the terminal, the report and the CI files share."""

import decimal

from neurofuzz.limits.sites import SiteValue, show_ratio
from neurofuzz.report import likelihood
from neurofuzz.report.blocks import Tone
from neurofuzz.space.batch import Origin
from neurofuzz.store.database import Record
from neurofuzz.store.summary import (
    JobSummary,
    LimitSummary,
    Probability,
    Range,
    Summary,
    Verdict,
)

NO_USEFUL_BOUND, _MOST_USEFUL_RATIO = "no useful bound", 100


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def headline(summary: JobSummary) -> tuple[str, str]:
    """Return the verdict of the whole run, and the sentence that qualifies it."""
    tests = f"{counted(summary.tests, 'test')} ({summary.seconds:.1f} s)"
    broken, unproved = (", ".join(named(summary, verdict)) for verdict in ("violated", "not_found"))
    if isinstance(summary, Summary) and summary.probability and summary.is_complete:
        return _of_estimate(summary, summary.probability)
    if summary.violated:
        return f"Violated: {broken or summary.target}", _worst_case(summary)
    if summary.passed and summary.limits and not unproved:
        return "Every limit is proved", f"No input in the declared space breaks one, and none of {tests} did."
    if summary.passed:
        return "No violation found", f"None of {tests} broke a limit. That is not proof that no input does."
    if isinstance(summary, Summary) and summary.needs_proof and summary.is_complete:
        return f"Left open: {unproved}", f"None of {tests} broke a limit, but the bounds don't rule it out."
    return "No verdict", f"After {tests}, this run does not show that the limits hold."


def _worst_case(summary: JobSummary) -> str:
    """Say how bad it is, and what it takes. How many tests violate would read as a risk, and is none."""
    violated = [limit for limit in summary.limits.values() if limit.verdict == "violated"]
    worst = max(violated, key=lambda limit: limit.worst or 0, default=None)
    cause = next((o for o in Origin.by_plausibility() if any(o.key in each.violated_by for each in violated)), None)
    sentences = [f"The worst found is {worst.worst_site}."] if worst and worst.worst_site else []
    return " ".join([*sentences, *([f"The most ordinary cause is {cause.phrase}."] if cause else [])])


def _of_estimate(summary: Summary, chance: Probability) -> tuple[str, str]:
    """A confirmed violation leads, however small its probability."""
    figure = f"Probability of a violation: {probability(chance)} per {chance.per}"
    odds = f"That is among {likelihood.among(summary.strategy)}. The 95% interval is {interval(chance)}."
    odds += f" Expected violations per hour: {per_hour(chance)}." if chance.per_hour else ""
    if not (broken := named(summary, "violated")):
        return figure, f"{odds} None of {counted(summary.tests, 'test')} broke a limit."
    if unsampled := [name for name in broken if (own := summary.limits[name].probability) and not own.hits]:
        odds += (
            f" None of the {chance.samples:,} random samples broke {', '.join(unsampled)}, but another input did: "
            "it can happen, and it is rare among such inputs."
        )
    return f"Violated: {', '.join(broken)}", f"{figure}. {odds}"


def tone(summary: JobSummary) -> Tone:
    """Return the verdict whose colour the headline takes."""
    if not summary.passed:
        return "violated" if summary.violated else "not_checked"
    return "proved" if summary.limits and not named(summary, "not_found") else "not_found"


def named(summary: JobSummary, verdict: Verdict) -> list[str]:
    return [name for name, limit in summary.limits.items() if limit.verdict == verdict]


def doubts(summary: JobSummary) -> list[str]:
    """Return the summary's doubts. An unfinished run always has one, even if it was killed before stating any."""
    return summary.doubts or ([] if summary.status == "finished" else ["The run has not finished."])


def verdict(limit: LimitSummary, needs_proof: bool = False) -> str:
    return "open" if needs_proof and limit.verdict == "not_found" else limit.verdict.replace("_", " ")


def is_useless(limit: LimitSummary) -> bool:
    """Whether the proven bound is so far past the limit that it says nothing."""
    if (proof := limit.proof) is None:
        return False
    if proof.ratio is not None:
        return proof.ratio > _MOST_USEFUL_RATIO
    bound, side = (proof.at_most, 1) if proof.at_least is None else (proof.at_least, -1)
    if bound is None or proof.margin is None:
        return False
    stated = abs(bound + side * proof.margin)
    # A limit of zero has no multiples.
    return stated > 1e-9 * abs(bound) and abs(bound) > _MOST_USEFUL_RATIO * stated and proof.margin < 0


def proven(limit: LimitSummary) -> str:
    """Return the proven bound in words, rounded to the safe side."""
    if (proof := limit.proof) is None:
        return ""
    if is_useless(limit):
        return NO_USEFUL_BOUND
    if proof.ratio is not None:
        # Within the tolerance, a value is on its bound.
        return f"at most {_rounded(min(proof.ratio, 1) if proof.sites == limit.total_sites else proof.ratio, 1)}x"
    figures = {
        "at most": (proof.at_most, 1),
        "at least": (proof.at_least, -1),
        "a margin of at least": (proof.margin, -1),
    }
    shown = (f"{words} {_rounded(n, side)} {proof.unit}" for words, (n, side) in figures.items() if n is not None)
    return next(shown, "").strip()


def found(limit: LimitSummary) -> str:
    """Return the worst found, as a ratio, a value or a margin, to match `proven`."""
    site = limit.worst_site
    if site and site.margin is not None and proven(limit).startswith("a margin"):
        return f"a margin of {_figure(site.margin)} {site.unit}".strip()
    return ratio(limit) or amount(limit)


def gap(limit: LimitSummary) -> str:
    """Where a limit that is neither proved nor violated stands."""
    if not proven(limit):
        return grounds(limit)
    if is_useless(limit):
        return f"the worst found is {found(limit)}, and there is {NO_USEFUL_BOUND}"
    return f"the worst found is {found(limit)}, and what is proven is {proven(limit)}, by {grounds(limit)}"


def grounds(limit: LimitSummary) -> str:
    """How a limit was bounded, or why it wasn't."""
    if limit.proof is None or limit.proof.obstacle:
        return f"no bound, because {limit.proof.obstacle}" if limit.proof else ""
    partly = 0 < limit.proof.sites < limit.total_sites
    return limit.proof.method + f"; {limit.proof.sites:,} of {limit.total_sites:,} sites are proved" * partly


def probability(chance: Probability) -> str:
    return f"under {_rounded(chance.high, 1)}" if chance.method == "upper bound" else _figure(chance.estimate)


def interval(chance: Range) -> str:
    return f"{_rounded(chance.low, -1)} to {_rounded(chance.high, 1)}"


def per_hour(chance: Probability) -> str:
    if chance.per_hour is None:
        return ""
    if chance.method == "upper bound":
        return f"under {_rounded(chance.per_hour.high, 1)}"
    return f"{_figure(chance.per_hour.estimate)} ({interval(chance.per_hour)})"


def basis(chance: Probability) -> str:
    return "splitting" if chance.method == "splitting" else f"{chance.hits:,} in {counted(chance.samples, 'sample')}"


def probabilities(summary: Summary) -> list[list[str]]:
    """A table, headings first: any violation, and then each limit. Empty if nothing was estimated."""
    if not summary.probability:
        return []
    rows = [["Limit", f"Probability per {summary.probability.per}", "95% interval", "Per hour", "From"]]
    named_chances = {"(any)": summary.probability} | {name: each.probability for name, each in summary.limits.items()}
    for name, chance in named_chances.items():
        if name in named(summary, "proved"):
            rows.append([name, "proved", "", "", "the bounds"])
        elif chance:
            is_violated = name in named(summary, "violated") or (name not in summary.limits and summary.violated)
            figure = "violated, but " * (is_violated and chance.method == "upper bound") + probability(chance)
            rows.append([name, figure, interval(chance), per_hour(chance), basis(chance)])
    return rows if summary.probability.per_hour else [row[:3] + row[4:] for row in rows]


def _figure(number: float) -> str:
    short = f"{number:.3g}"
    return f"{float(short):,.0f}" if 1 <= abs(number) < 1e9 and "e" in short else short.replace("e-0", "e-")


def _rounded(number: float, side: int) -> str:
    """Round to three digits: up if `side` is positive, else down. A float's own rounding error is ignored."""
    context = decimal.Context(3, decimal.ROUND_CEILING if side > 0 else decimal.ROUND_FLOOR)
    return _figure(float(context.create_decimal(f"{number:.9g}")) + 0.0)


def amount(limit: LimitSummary) -> str:
    return limit.worst_site.amount if limit.worst_site else ""


def bound(site: SiteValue | None) -> str:
    return f"{'= ' * site.must_equal}{site.bound:g} {site.unit}".strip() if site and site.bound is not None else ""


def ratio(limit: LimitSummary) -> str:
    return "" if limit.worst_site and limit.worst_site.undefined else show_ratio(limit.worst)


def affected(limit: LimitSummary) -> str:
    site = limit.worst_site
    if not (limit.sites and site):
        return ""
    if not site.place:
        return "whole array"
    by_nan = f", {limit.undefined_sites:,} by NaN" if limit.undefined_sites else ""
    return f"{limit.sites:,} of {counted(limit.total_sites, site.place.split()[0])}{by_nan}"


def from_origin(limit: LimitSummary, origin: Origin) -> str:
    """The limit's worst among the inputs that were made this way."""
    worst = limit.worst_by_origin.get(origin.key)
    if origin.key in limit.violated_by:
        return show_ratio(worst) if worst is not None and worst > 1 else "violated"
    return show_ratio(worst) or "-"


def most_plausible(limit: LimitSummary) -> str:
    """The most ordinary kind of input that broke the limit."""
    if not limit.violated_by:
        return ""
    origin = next(each for each in Origin.by_plausibility() if each.key in limit.violated_by)
    worst = from_origin(limit, origin)
    return origin.phrase + ("" if worst == "violated" else f" ({worst})")


def origin(record: Record, is_brief: bool = False) -> str:
    """Say how an input was made, and from what. `is_brief` leaves out the numbers of a scene's view."""
    name = record.seed_name.rpartition(", view ")[0] if is_brief and record.origin is Origin.SCENE else record.seed_name
    details = ", ".join(filter(None, (getattr(record, "fault", ""), name and f"from {name}")))
    return record.origin.phrase + (f" ({details})" if details else "")
