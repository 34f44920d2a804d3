"""One finding as a matplotlib figure."""

import io
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from neurofuzz.limits.sites import noun
from neurofuzz.models.base import Arrays
from neurofuzz.target import traces
from neurofuzz.target.results import Results

_MOST_PANELS_EACH, _MOST_BARS = 4, 300


class NotebookFigure(Figure):
    """A figure that Jupyter displays without pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def draw(title: str, inputs: Arrays, layouts: Mapping[str, str | None], results: Results) -> Figure:
    """Draw a panel for each input, and one for each violated limit or, if there is none, for the nearest."""
    if traces.is_episode(results):
        return _draw_episode(title, results)
    names = sorted(inputs, key=lambda name: -inputs[name].size)[:_MOST_PANELS_EACH]
    broken = [index for index, is_broken in enumerate(results.violated_limits[0]) if is_broken]
    limits = broken[:_MOST_PANELS_EACH] or [int(results.limit_scores[0].argmax())]
    figure = NotebookFigure((max(7, 3.2 * (len(names) + len(limits))), 3.2), layout="constrained")
    figure.suptitle(title, parse_math=False)
    panels = iter(figure.subplots(1, len(names) + len(limits)))
    for name, panel in zip(names, panels, strict=False):
        _draw_input(panel, name, inputs[name], layouts.get(name) or "")
    for index, panel in zip(limits, panels, strict=True):
        _draw_limit(panel, results, index)
    return figure


def _draw_episode(title: str, results: Results) -> Figure:
    """Draw the traces that show the worst limit, one under another, with the moment of violation."""
    limit = next(each for each in results.limits.all if each.name == results.worst(0).limit)
    seconds = traces.step_seconds(results.limits)
    shown = traces.traces_of(results, limit, seconds or 1)
    figure = NotebookFigure((7, 1 + 1.6 * len(shown)), layout="constrained")
    figure.suptitle(title, parse_math=False)
    panels = figure.subplots(max(1, len(shown)), sharex=True, squeeze=False)[:, 0]
    for trace, panel in zip(shown, panels, strict=False):
        for values, style in ((trace.beside, "C1"), (trace.values, "C0"), (trace.bound, "k--")):
            if values is not None:
                panel.plot(trace.seconds, values, style, linewidth=1)
        if results.violating[0]:
            panel.axvline(traces.steps_to_violation(results, limit) * (seconds or 1), color="C3")
        panel.set_ylabel(trace.label, parse_math=False)
    panels[-1].set_xlabel("seconds" if seconds else "step")
    return figure


def _draw_input(panel: Axes, name: str, values: np.ndarray, layout: str) -> None:
    if "H" in layout:
        frames = values.transpose([layout.index(axis) for axis in "THWC" if axis in layout])
        picture = frames[-1] if "T" in layout else frames
        if picture.ndim == 3 and picture.shape[2] == 3:
            panel.imshow((picture - picture.min()) / (np.ptp(picture) or 1))
        else:
            panel.figure.colorbar(panel.imshow(picture.mean(2) if picture.ndim == 3 else picture, "gray"), shrink=0.8)
        panel.set(xticks=[], yticks=[])
        name += ", last frame" * ("T" in layout)
    elif "T" in layout:
        panel.plot(np.moveaxis(values, layout.index("T"), 0), linewidth=0.6)
        panel.set_xlabel("sample")
    else:
        panel.plot(values.ravel(), ".")
        panel.set_xlabel("element")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    panel.set_title(name, parse_math=False)


def _draw_limit(panel: Axes, results: Results, index: int) -> None:
    limit = results.limits.all[index]
    scores = results.score[0, results.limits.columns[limit.name]]
    sites, is_number = np.arange(len(scores)), np.isfinite(scores)
    width = max(0.5, _MOST_BARS / 2 / max(len(scores), 10))
    panel.vlines(sites[is_number], 0, scores[is_number], np.where(scores[is_number] > 1, "C3", "C0").tolist(), lw=width)
    undefined = sites[~is_number & ~(scores < 0)]
    panel.plot(undefined, np.ones(len(undefined)), "x", color="C3")
    panel.axhline(1, color="black", linestyle="--", linewidth=1)
    panel.set_title(limit.name, parse_math=False)
    panel.set(xlim=(-1, len(scores)), xlabel=noun(limit) if len(scores) > 1 else "", ylabel="score (1 is the limit)")
    panel.xaxis.set_major_locator(MaxNLocator(integer=True) if len(scores) > 1 else NullLocator())
