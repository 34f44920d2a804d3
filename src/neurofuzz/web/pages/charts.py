"""A job's curves, drawn with the report's charts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from neurofuzz.report.figures.svg import Axis, Chart
from neurofuzz.web.evidence.progress import JobSnapshot

_MOST_LINES, _WIDTH, _HEIGHT = 6, 390, 185


@dataclass(frozen=True)
class Series:
    """One line of a chart."""

    name: str
    tests: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Figure:
    """A drawn chart, with its caption and legend."""

    title: str
    note: str
    drawing: Markup
    legend: list[str]


def of_job(checkpoint: JobSnapshot) -> list[Figure]:
    ratios = list(_ratios(checkpoint).values())[:_MOST_LINES]
    coverage = f"The share of {checkpoint.summary.strategy}'s cells that were reached."
    figures = [
        _figure("Worst ratio", "As screened. Over 1 breaks the limit.", ratios, "ratio", True),
        _figure("Sites violated", "A site is one limit on one electrode.", [_curve(checkpoint, "sites")], "sites"),
        _figure("Coverage", coverage, [_curve(checkpoint, "coverage", scale=100)], "%"),
    ]
    return [each for each in figures if each]


def of_pair(checkpoints: dict[str, JobSnapshot]) -> list[Figure]:
    sites = [_curve(each, "sites", name) for name, each in checkpoints.items()]
    ratios = {name: _ratios(each) for name, each in checkpoints.items()}
    shared = [limit for limit in next(iter(ratios.values())) if all(limit in each for each in ratios.values())]
    figures = [_figure("Sites violated", "", sites, "sites")]
    for limit in shared[:_MOST_LINES]:
        lines = [Series(name, each[limit].tests, each[limit].values) for name, each in ratios.items()]
        figures.append(_figure(f"Worst {limit}", "", lines, "ratio", True))
    return [each for each in figures if each]


def _curve(checkpoint: JobSnapshot, key: str, name: str = "", scale: float = 1) -> Series:
    tests, values = (checkpoint.curves.get(each, np.zeros(0)) for each in ("tests", key))
    return _line(checkpoint, name, tests, values * scale)


def _ratios(checkpoint: JobSnapshot) -> dict[str, Series]:
    if "scores" not in (curves := checkpoint.curves):
        return {}
    limits = zip(checkpoint.summary.limits.items(), curves["scores"].T, strict=True)
    return {
        name: _line(checkpoint, name, curves["tests"], scores)
        for (name, limit), scores in limits
        if limit.worst is not None
    }


def _line(checkpoint: JobSnapshot, name: str, tests: np.ndarray, values: np.ndarray) -> Series:
    """Make a series whose last value is extended to the current count of tests."""
    if len(tests) and checkpoint.summary.tests > tests[-1]:
        return Series(name, np.append(tests, checkpoint.summary.tests), np.append(values, values[-1]))
    return Series(name, tests, values)


def _figure(title: str, note: str, lines: Sequence[Series], unit: str, has_limit: bool = False) -> Figure | None:
    if not (lines := [line for line in lines if np.isfinite(line.values).sum() > 1]):
        return None
    values = np.concatenate([*(line.values for line in lines), [1.1 * has_limit]])
    across = Axis(0, max(line.tests[-1] for line in lines), "tests", whole=True)
    chart = Chart(across, Axis.covering(values, unit, whole=unit == "sites"), _HEIGHT, _WIDTH)
    for index, line in enumerate(lines):
        chart.steps(line.tests, line.values, f"curve series-{index}")
    if has_limit:
        chart.level(1, "limit")
    return Figure(title, note, chart.drawn(f"{title} over tests"), [line.name for line in lines if line.name])
