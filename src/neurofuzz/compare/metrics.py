"""What is compared, and how runs are grouped for tables and plots."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter

from neurofuzz.compare.intervals import MedianInterval
from neurofuzz.compare.outcome import ConfigurationResults, RunMeasurements
from neurofuzz.limits.limit import BUILT_IN
from neurofuzz.limits.sites import show_beside


@dataclass(frozen=True)
class Metric:
    """One number that is read from each run, and how it is shown."""

    key: str
    title: str
    read: Callable[[RunMeasurements], float | None]
    show: Callable[[float], str] = "{:,.0f}".format

    def over_seeds(self, own: ConfigurationResults) -> MedianInterval | None:
        values = [value for outcome in own.outcomes.values() if (value := self.read(outcome)) is not None]
        return MedianInterval.of(values) if values else None

    def in_words(self, own: ConfigurationResults) -> str:
        if (interval := self.over_seeds(own)) is None:
            return "-"
        median, low, high = map(self.show, (interval.median, interval.low, interval.high))
        return median if low == high else f"{median} ({low}-{high})"


def _count(value: float) -> str:
    # The median of an even number of seeds may be a half, and half a violation must not read as none.
    return "never" if math.isinf(value) else f"{value:,.1f}".removesuffix(".0")


def _ratio(value: float) -> str:
    return show_beside(value, 1.0, 3)


def _field(key: str, title: str, show: Callable[[float], str] = _count) -> Metric:
    return Metric(key, title, attrgetter(key), show)


SPENT = [_field("tests", "Tests"), _field("seconds", "Seconds", "{:.1f}".format)]
VIOLATIONS = [
    _field("inputs", "Violating inputs"),
    _field("sites", "Sites"),
    _field("worst", "Worst ratio", _ratio),
    Metric("first_violation", "Tests to first", lambda outcome: outcome.first_violation or math.inf, _count),
]
DIVERSITY = [
    _field("patterns", "Patterns"),
    _field("pattern_diversity", "Pattern diversity", "{:.2f}".format),
    _field("input_diversity", "Input diversity", "{:.2f}".format),
]
COVERAGE = _field("coverage", "Own coverage", "{:.0%}".format)


def by_limit(results: Sequence[ConfigurationResults]) -> list[Metric]:
    """Distinct violating inputs of each stated limit, and of a built-in one that was violated."""

    def metric(name: str) -> Metric:
        return Metric(f"inputs:{name}", name, lambda outcome: outcome.inputs_by_limit.get(name), _count)

    counts = [outcome.inputs_by_limit for own in results for outcome in own.outcomes.values()]
    names = dict.fromkeys(name for each in counts for name, count in each.items() if count or name not in BUILT_IN)
    return [metric(name) for name in names]


def measured(metrics: Sequence[Metric], results: Sequence[ConfigurationResults]) -> list[Metric]:
    return [metric for metric in metrics if any(metric.over_seeds(own) for own in results)]


def groups(results: Sequence[ConfigurationResults]) -> dict[str, dict[str, ConfigurationResults]]:
    """Strategies under each target or, with one strategy, the targets under it."""
    one_strategy = len({own.strategy for own in results}) == 1 < len(results)
    grouped: dict[str, dict[str, ConfigurationResults]] = {}
    for each in results:
        heading, row = (each.strategy, each.target) if one_strategy else (each.target, each.strategy)
        grouped.setdefault(heading, {})[row] = each
    return grouped
