"""Reasons why a run that found nothing could not have found anything."""

from dataclasses import dataclass

import numpy as np

from neurofuzz.engine import call_checks
from neurofuzz.engine.ledger import NOBODY, Ledger
from neurofuzz.engine.loudness import too_quiet, too_slight
from neurofuzz.engine.tally import Tally
from neurofuzz.limits.exact import ON_THE_BOUND
from neurofuzz.models.runner import Temper
from neurofuzz.target.target import Target

# A quantiser may round the odd input the other way in a batch.
_TOLERATED_DISAGREEMENTS = 0.03
# The search picks seeds by chance, so even a long one may pass over a few.
_TOLERATED_UNTRIED = 0.02


@dataclass(frozen=True)
class Doubt:
    text: str
    limits: tuple[str, ...] = ()  # those that it leaves unchecked; none means all


def doubts(target: Target, tally: Tally, ledger: Ledger, opening: int) -> list[Doubt]:
    if tally.tests < opening:
        return [
            Doubt(
                f"The budget ended after {tally.tests:,} tests, before all {opening:,} seeds and extremes "
                "were tried. Give it more."
            )
        ]
    if dead := ignored_input(target, tally):
        return [dead]
    found = [
        *early_doubts(target, tally),
        _untried_seeds(target, tally, ledger),
        _borderline(target, ledger),
        _batch_effect(target, ledger),
    ]
    return [doubt for doubt in found if doubt]


def ignored_input(target: Target, tally: Tally) -> Doubt | None:
    if tally.varied or target.spec.checks.constant:
        return None
    return Doubt(
        f"The model's output ignores its input: every signal was the same in all {tally.tests:,} tests. "
        "Check the model's weights, the input ranges, and which output the signals read."
    )


def early_doubts(target: Target, tally: Tally) -> list[Doubt]:
    """Those that a few ordinary inputs can raise."""
    found = [
        Doubt(
            f"limits.{limit.name} holds only because its value was negative, by {-lowest:.3g} times the bound. "
            "Wrap the value in abs(...), or make it a signal that says signed = true.",
            (limit.name,),
        )
        for limit, lowest in zip(tally.unsigned, tally.lowest, strict=True)
        if lowest < -1 - ON_THE_BOUND
    ]
    quiet = too_quiet(tally.currents, target.limits, tally.highest) or too_slight(target.limits, tally.highest)
    if quiet and not target.spec.checks.quiet:
        found.append(Doubt(quiet[0], tuple(limit.name for limit in quiet[1])))
    found += [
        Doubt(
            f"limits.{name} compares two magnitudes, and the model's values have signs that this hides. "
            "Give each of those signals signed = true to keep its sign, or signed = false for its magnitude.",
            (name,),
        )
        for name in tally.signs.ambiguous_limits
    ]
    found += [Doubt(text) for text in (*target.doubts, call_checks.misread_first_axis(target)) if text]
    for text, names in (
        call_checks.totals_over_fixed_batch(target, tally.highest),
        call_checks.growing_with_state(target),
    ):
        found += [Doubt(text, names)] if names else []
    return found


def _untried_seeds(target: Target, tally: Tally, ledger: Ledger) -> Doubt | None:
    tied = tuple(limit.name for limit in target.limits.stated if limit.seeds)
    is_broken = np.any([ledger.violated_sites[target.limits.columns[name]] for name in tied], 0)
    untried = int(((tally.tests_by_seed < 2) & ~is_broken).sum())
    if not tied or untried <= _TOLERATED_UNTRIED * len(tally.tests_by_seed):
        return None
    return Doubt(f"The budget ended before {untried:,} of the seeds were varied at all. Give it more.", tied)


def _borderline(target: Target, ledger: Ledger) -> Doubt | None:
    unsettled = np.flatnonzero(ledger.borderline_limits & (ledger.first == NOBODY))
    if not len(unsettled):
        return None
    names = tuple(target.limits.all[index].name for index in unsettled)
    return Doubt(
        f"Some inputs violated {', '.join(names)} in the search, but not when run alone on the model's own "
        "runtime. They are borderline: look at them with neurofuzz show.",
        names,
    )


def _batch_effect(target: Target, ledger: Ledger) -> Doubt | None:
    tolerated = _TOLERATED_DISAGREEMENTS * ledger.confirmations
    is_steady = ledger.disagreements <= tolerated and not ledger.witness_disagreed
    if is_steady or target.runner.temper is Temper.UNREPEATABLE:
        return None
    return Doubt(
        "Some inputs gave clearly different results when run again alone, so the model is "
        "stateful or depends on its batch, and a batch may have hidden a violation. Run again with --set batch=1."
    )
