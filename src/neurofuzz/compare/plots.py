"""A comparison as pictures. Dots and lines are medians over seeds; bars and bands are their intervals."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from neurofuzz import files
from neurofuzz.compare import metrics
from neurofuzz.compare.intervals import MedianInterval
from neurofuzz.compare.metrics import Metric
from neurofuzz.compare.outcome import ConfigurationResults
from neurofuzz.report.text import printable

NAMES = ("violations", "limits", "diversity", "sites", "coverage")
_CURVE_POINTS, _PANELS_ACROSS, _LONGEST_NAME = 60, 4, 40


def draw_plots(results: Sequence[ConfigurationResults], folder: Path, against: str) -> None:
    """Write the PNG files into `folder`. `against` is the budget's axis: "tests" or "seconds"."""
    # Users' names stay text, dollar signs and all. One in a script that the font lacks shows as boxes.
    style = matplotlib.rc_context({"text.parse_math": False, "font.size": 9, "axes.grid": True, "grid.alpha": 0.3})
    with style, warnings.catch_warnings(action="ignore", category=UserWarning):
        figures = [
            _dots(results, metrics.VIOLATIONS, "Violations found"),
            _dots(results, metrics.by_limit(results), "Distinct violating inputs, by limit"),
            _dots(results, metrics.DIVERSITY, "Diversity of the violations"),
            _curves(results, "sites", against, "Sites violated"),
            _curves(results, "coverage", against, "Share of each strategy's own cells"),
        ]
        for name, figure in zip(NAMES, figures, strict=True):
            (folder / f"{name}.png").unlink(missing_ok=True)
            if figure:
                with files.replacing(folder / f"{name}.png") as file:
                    figure.savefig(file, format="png", dpi=100)


def _dots(results: Sequence[ConfigurationResults], wanted: Sequence[Metric], title: str) -> Figure | None:
    columns, groups = metrics.measured(wanted, results), metrics.groups(results)
    if not columns:
        return None
    heights = [0.9 + 0.18 * len(rows) for rows in groups.values()]
    figure = Figure((2 + 2.2 * len(columns), 0.4 + sum(heights)), layout="constrained")
    figure.suptitle(title)
    grid = figure.subplots(len(groups), len(columns), sharey="row", squeeze=False, height_ratios=heights)
    for panels, (heading, rows) in zip(grid, groups.items(), strict=True):
        panels[0].set_yticks(range(len(rows)), map(_plain, rows))
        panels[0].set_ylim(len(rows) - 0.5, -0.5)
        panels[0].set_ylabel(_plain(heading), fontweight="bold")
        for panel, metric in zip(panels, columns, strict=True):
            _dot_panel(panel, metric, [metric.over_seeds(own) for own in rows.values()])
    return figure


def _dot_panel(panel: Axes, metric: Metric, intervals: Sequence[MedianInterval | None]) -> None:
    found = {row: each for row, each in enumerate(intervals) if each}
    finite = [end for each in found.values() for end in (each.low, each.median, each.high) if math.isfinite(end)]
    is_ratio = metric.key == "worst"
    edge = 1.08 * max([*finite, 1.0 if is_ratio or not any(finite) else 0.0])
    for row, each in found.items():
        panel.hlines(row, min(each.low, edge), min(each.high, edge), "C0")
        if math.isfinite(each.median):
            panel.plot(each.median, row, "o", color="C0", markersize=4, clip_on=False)
        else:
            panel.text(edge, row, "never ", ha="right", va="center", color="grey", fontsize=8, backgroundcolor="white")
    if is_ratio:
        panel.axvline(1, color="C3", linewidth=1)
    panel.set_xlim(min([0, *finite]), edge)
    panel.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=not metric.key.endswith("diversity")))
    panel.set_title(_plain(metric.title), fontsize=9)


def _curves(results: Sequence[ConfigurationResults], curve: str, against: str, title: str) -> Figure | None:
    """A panel for each strategy, and in it a line for each target."""
    drawn = [s for s in results if s.outcomes and all(None not in o.curves[curve] for o in s.outcomes.values())]
    if not drawn:
        return None
    strategies = list(dict.fromkeys(each.strategy for each in drawn))
    colours = {target: f"C{n}" for n, target in enumerate(dict.fromkeys(each.target for each in results))}
    across, down = min(len(strategies), _PANELS_ACROSS), math.ceil(len(strategies) / _PANELS_ACROSS)
    figure = Figure((5 + 1.5 * across, 2.2 + 1.5 * down), layout="constrained")
    panels = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
    for own in drawn:
        panel = panels[strategies.index(own.strategy)]
        panel.set_title(own.strategy, fontsize=9)
        spent, median, low, high = _band(own, curve, against)
        panel.plot(spent, median, color=colours[own.target])
        panel.fill_between(spent, low, high, color=colours[own.target], alpha=0.2, linewidth=0)
    for unused in range(len(strategies), len(panels)):
        panels[unused].remove()
        panels[unused - across].tick_params(labelbottom=True)
    panels[0].set_ylim(bottom=0)
    panels[0].yaxis.set_major_formatter(PercentFormatter(1) if curve == "coverage" else EngFormatter(sep=""))
    figure.supxlabel(against.capitalize())
    figure.suptitle(title)
    lines = [Line2D([], [], color=colour) for colour in colours.values()]
    figure.legend(lines, map(_plain, colours), loc="outside right center", frameon=False)
    return figure


def _band(own: ConfigurationResults, curve: str, against: str) -> tuple[np.ndarray, ...]:
    runs = [np.array([run.curves[against], run.curves[curve]], float) for run in own.outcomes.values()]
    spent = np.linspace(0, min(x[-1] for x, _ in runs), _CURVE_POINTS)
    intervals = [
        MedianInterval.of(point) for point in zip(*(np.interp(spent, x, y, left=0) for x, y in runs), strict=True)
    ]
    return spent, *np.array([(each.median, each.low, each.high) for each in intervals]).T


def _plain(name: str) -> str:
    text = printable(name)
    return text if len(text) <= _LONGEST_NAME else f"...{text[3 - _LONGEST_NAME :]}"
