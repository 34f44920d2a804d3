"""A hunt's result in words, for the terminal and the page alike."""

from neurofuzz.report.wording import counted
from neurofuzz.runtimes.judging import Outcome
from neurofuzz.runtimes.records import Disagreement, Summary
from neurofuzz.store.summary import NOTHING_FOUND

HEADINGS = ("Agreed", "Disagreed", "Unsupported", "Not judged", "Operators tested", "Distinct faults")


def headline(summary: Summary) -> tuple[str, str]:
    spent = f"{counted(summary.models, 'model')} ({summary.valid:,} valid, {summary.seconds:.1f} s)"
    if summary.found:
        return counted(summary.disagreements, "distinct disagreement"), f"in {spent}."
    if summary.exit_code == NOTHING_FOUND:
        return "No disagreement found", f"in {spent}. That is not proof that there is none."
    return "No verdict", f"after {spent}."


def warnings(summary: Summary) -> list[str]:
    unfinished = ["The hunt has not finished."] * (summary.status == "running")
    return [*unfinished, *summary.doubts, *(f"{name} was not tested: {why}" for name, why in summary.missing.items())]


def stats(summary: Summary, runtime: str) -> list[int]:
    """Under HEADINGS."""
    counts = summary.outcomes.get(runtime, {})
    agreed, declined, unjudged = (counts.get(o, 0) for o in (Outcome.AGREES, Outcome.UNSUPPORTED, Outcome.UNJUDGED))
    distinct = sum(runtime in each.runtimes for each in summary.found)
    return [
        agreed,
        summary.judged(runtime) - agreed,
        declined,
        unjudged,
        len(summary.tested.get(runtime, ())),
        distinct,
    ]


def second_opinion(disagreement: Disagreement) -> str:
    alike = f" The same answer as this runtime's comes from {', '.join(disagreement.alike)}." * bool(disagreement.alike)
    if disagreement.agreeing:
        return f"The reference is borne out by {', '.join(disagreement.agreeing)}.{alike}"
    doubt = "The fault may be in our interpreter: check the specification" if alike else "Check the specification"
    return f"No other runtime bears the reference out.{alike} {doubt} before you report it."
