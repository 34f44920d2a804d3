"""Says in plain words how much a "not found" is worth, and what would settle a search that is too weak to pass."""

import math
from collections.abc import Mapping, Sequence

from neurofuzz.checks.pass_rule import FEWEST_TESTS, SAME, SearchEvidence
from neurofuzz.store.summary import SearchStrength

_MOST_TESTS_ADVISED = 2_000_000
_EXHAUSTIVE = "Strong evidence on {}: every input that the target allows was tried, and none broke it."
_WEAKNESS = {"exhaustive": -1, "margin": 0, "capped": 0.5, "converged": 0.9, None: math.inf}
_SEARCHES = {
    "gradients": "a search guided by the model's gradients",
    "outputs": "a search that could see only the model's outputs",
    "none": "a search that was not steered towards the limits",
}


def strength_of(name: str, ratio: float | None, evidence: SearchEvidence) -> SearchStrength:
    """Describe the search of one limit in which nothing was found. `ratio` is its worst, if it has one."""
    grounds, plausible = evidence.grounds, evidence.plausible_worst
    return SearchStrength(
        supports_pass=grounds is not None,
        grounds=grounds,
        guidance=evidence.guidance,
        plausible_worst=round(plausible, 3) if grounds in ("margin", None) and math.isfinite(plausible) else None,
        tests_to_settle=None if grounds else evidence.tests_to_settle(_MOST_TESTS_ADVISED),
        sentence=_sentence(name, ratio, evidence),
    )


def of_built_in(name: str, tests: int, is_exhaustive: bool) -> SearchStrength:
    """Describe a limit that has no margin to judge, such as `finite`, so that only the number of tests counts."""
    if is_exhaustive:
        return SearchStrength(supports_pass=True, grounds="exhaustive", sentence=_EXHAUSTIVE.format(name))
    is_enough = tests >= FEWEST_TESTS
    return SearchStrength(
        supports_pass=is_enough,
        tests_to_settle=None if is_enough else FEWEST_TESTS,
        sentence=f"{'Some' if is_enough else 'Weak'} evidence on {name}: it held in all {tests:,} tests, "
        "but there is no measure of how near they came to breaking it.",
    )


def weakest(rated: Sequence[SearchStrength]) -> SearchStrength | None:
    def weakness(each: SearchStrength) -> tuple[bool, float]:
        return not each.supports_pass, each.plausible_worst or _WEAKNESS[each.grounds]

    return max(rated, key=weakness, default=None)


def remedy(weak: Mapping[str, SearchStrength], is_black_box: bool, patients: int) -> str:
    """Say which limits were searched too weakly for a pass, and what would settle them."""
    budgets, guidance = [each.tests_to_settle for each in weak.values()], {each.guidance for each in weak.values()}
    ways = []
    if all(budgets):
        ways.append(f"give it about {_rounded_up(patients * max(filter(None, budgets))):,} tests")
    if "none" in guidance:
        ways.append("use the default strategy, auto")
    if "outputs" in guidance:
        ways.append("allow gradients" if is_black_box else "give it a model with gradients, as [search] surrogate")
    if not all(budgets) and "none" not in guidance:
        ways.append("try neurofuzz prove, or leave more margin")
    return f"The search was too weak to support a pass on {', '.join(weak)}. To settle it, {', or '.join(ways)}."


def _sentence(name: str, ratio: float | None, evidence: SearchEvidence) -> str:
    if evidence.grounds == "exhaustive":
        return _EXHAUSTIVE.format(name)
    # A count's result also has its progress towards the next step, and a margin's starts from a typical input.
    is_ratio = ratio is not None and abs(ratio - evidence.worst) < 0.05
    scale = "of the limit" if is_ratio else "of the way to a violation"
    worst = f"{_percent((ratio or 0) if is_ratio else evidence.worst)} {scale}"
    found = f"on {name}: in {evidence.tests:,} tests, {_SEARCHES[evidence.guidance]} reached {worst}"
    agreed = "two independent searches" if evidence.restarts else "both halves of the search"
    match evidence.grounds:
        case "capped":
            return f"Good evidence {found}, where the model seems to be capped: {agreed} stopped at the same value."
        case "converged":
            return f"Good evidence {found} and levelled off there: {agreed} stopped at the same value."
    if not math.isfinite(evidence.plausible_worst):
        return f"Weak evidence {found}, but that is too few tests to say how far the true worst lies beyond."
    rating, claim = ("Good", "is unlikely to pass") if evidence.grounds else ("Weak", "could be")
    allowed = f"Allowing for what such a search misses{_signs_of_weakness(evidence)}"
    return f"{rating} evidence {found}. {allowed}, the true worst {claim} {_percent(evidence.plausible_worst)}."


def _signs_of_weakness(evidence: SearchEvidence) -> str:
    signs = []
    if evidence.rise > 1 + 20 * SAME:
        signs.append(f"a rise of {_percent(evidence.rise - 1)} in its second half")
    if evidence.restarts and evidence.spread > 1 + 20 * SAME:
        signs.append(f"a gap of {_percent(evidence.spread - 1)} between two independent searches")
    return f", and for {' and '.join(signs)}" if signs else ""


def _percent(share: float) -> str:
    """Rounded up, which is the safe side."""
    return f"{math.ceil(100 * share - 1e-3):,}%"


def _rounded_up(tests: int) -> int:
    unit = 10 ** (len(str(tests)) - 1)
    return int(math.ceil(tests / unit) * unit)
