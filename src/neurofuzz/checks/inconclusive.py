"""Reasons why a run that found nothing could not have found anything."""

from dataclasses import dataclass

import numpy as np

from neurofuzz.checks import model_calls
from neurofuzz.checks.run_stats import RunStats
from neurofuzz.checks.unit_scale import suspect_current_unit, suspect_other_unit
from neurofuzz.limits.evaluation import ON_THE_BOUND
from neurofuzz.models.runner import BatchingMode
from neurofuzz.store.archive import NOBODY, FindingArchive
from neurofuzz.target.target import Target

# A quantiser may round the odd input the other way in a batch.
_TOLERATED_DISAGREEMENTS = 0.03
# The search picks seeds by chance, so even a long one may pass over a few.
_TOLERATED_UNTRIED = 0.02


@dataclass(frozen=True)
class InconclusiveReason:
    """One reason why finding nothing is no pass."""

    text: str
    limits: tuple[str, ...] = ()  # those that it leaves unchecked; none means all


def doubts(target: Target, stats: RunStats, archive: FindingArchive, opening: int) -> list[InconclusiveReason]:
    """Every reason why this run is no pass. `opening` is how many seeds and extremes it had to try."""
    if stats.tests < opening:
        return [
            InconclusiveReason(
                f"The budget ended after {stats.tests:,} tests, before all {opening:,} seeds and extremes "
                "were tried. Give it more."
            )
        ]
    if dead := ignored_input(target, stats):
        return [dead]
    found = [
        *early_doubts(target, stats),
        _untried_seeds(target, stats, archive),
        _borderline(target, archive),
        _batch_effect(target, archive),
    ]
    return [doubt for doubt in found if doubt]


def ignored_input(target: Target, stats: RunStats) -> InconclusiveReason | None:
    if stats.varied or target.spec.checks.constant:
        return None
    return InconclusiveReason(
        f"The model's output ignores its input: every signal was the same in all {stats.tests:,} tests. "
        "Check the model's weights, the input ranges, and which output the signals read."
    )


def early_doubts(target: Target, stats: RunStats) -> list[InconclusiveReason]:
    """The reasons that can be seen from a few ordinary inputs."""
    found = [
        InconclusiveReason(
            f"limits.{limit.name} holds only because its value was negative, by {-lowest:.3g} times the bound. "
            "Wrap the value in abs(...), or make it a signal that says signed = true.",
            (limit.name,),
        )
        for limit, lowest in zip(stats.unsigned, stats.lowest, strict=True)
        if lowest < -1 - ON_THE_BOUND
    ]
    quiet = suspect_current_unit(stats.currents, target.limits, stats.highest) or suspect_other_unit(
        target.limits, stats.highest
    )
    if quiet and not target.spec.checks.quiet:
        found.append(InconclusiveReason(quiet[0], tuple(limit.name for limit in quiet[1])))
    found += [
        InconclusiveReason(
            f"limits.{name} compares two magnitudes, and the model's values have signs that this hides. "
            "Give each of those signals signed = true to keep its sign, or signed = false for its magnitude.",
            (name,),
        )
        for name in stats.signs.ambiguous_limits
    ]
    on_calls = (model_calls.misread_first_axis(target), model_calls.unrestored_state(target))
    found += [InconclusiveReason(text) for text in (*target.doubts, *on_calls) if text]
    for text, names in (
        model_calls.totals_over_fixed_batch(target, stats.highest),
        model_calls.growing_with_state(target),
    ):
        found += [InconclusiveReason(text, names)] if names else []
    return found


def _untried_seeds(target: Target, stats: RunStats, archive: FindingArchive) -> InconclusiveReason | None:
    tied = tuple(limit.name for limit in target.limits.stated if limit.seeds)
    is_broken = np.any([archive.violated_sites[target.limits.columns[name]] for name in tied], 0)
    untried = int(((stats.tests_by_seed < 2) & ~is_broken).sum())
    if not tied or untried <= _TOLERATED_UNTRIED * len(stats.tests_by_seed):
        return None
    return InconclusiveReason(
        f"The budget ended before {untried:,} of the seeds were varied at all. Give it more.", tied
    )


def _borderline(target: Target, archive: FindingArchive) -> InconclusiveReason | None:
    unsettled = np.flatnonzero(archive.borderline_limits & (archive.first == NOBODY))
    if not len(unsettled):
        return None
    names = tuple(target.limits.all[index].name for index in unsettled)
    return InconclusiveReason(
        f"Some inputs violated {', '.join(names)} in the search, but not when run alone on the model's own "
        "runtime. They are borderline: look at them with neurofuzz show.",
        names,
    )


def _batch_effect(target: Target, archive: FindingArchive) -> InconclusiveReason | None:
    tolerated = _TOLERATED_DISAGREEMENTS * archive.confirmations
    is_steady = archive.disagreements <= tolerated and not archive.witness_disagreed
    if is_steady or target.runner.batching is BatchingMode.UNREPEATABLE:
        return None
    return InconclusiveReason(
        "Some inputs gave clearly different results when run again alone, so the model is "
        "stateful or depends on its batch, and a batch may have hidden a violation. Set batch = 1 under [search]."
    )
