"""One electrode's pulse, against the largest pulse that would keep the limit. Signals are known by dimension."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup

from neurofuzz.limits import units
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.limits.limit import Limit
from neurofuzz.limits.tree import Expression
from neurofuzz.report.figures.svg import Axis, Chart
from neurofuzz.target.results import Results

AMPLITUDES = (units.CURRENT, units.VOLTAGE, units.THRESHOLD)
_HALVINGS = 30


@dataclass(frozen=True)
class Pulse:
    """A drawing of one electrode's pulse, with its values and the change that would keep the limit."""

    drawing: Markup
    electrode: int | None
    values: str
    remedy: str


class _Scaled(Evaluation):
    """The stimulus with one signal multiplied."""

    def __init__(self, results: Results, signal: Expression, factor: float) -> None:
        super().__init__(results.inputs | results.outputs)
        self._signal, self._factor = signal, factor

    def value(self, node: Expression) -> Any:
        return super().value(node) * self._factor if node is self._signal else super().value(node)


def of_site(results: Results, limit: Limit, site: int) -> Pulse | None:
    """Draw a site's pulse. Returns None if the signals don't say what it is."""
    signals, read = results.limits.signals, set(limit.tree.walk()) if limit.tree else set()
    names = [_signal(results, read, kinds) for kinds in (AMPLITUDES, (units.DURATION,), (units.FREQUENCY,))]
    if not (limit.tree and names[0] and names[1]) or limit.tree.shape != limit.shape:
        return None
    chosen = [name for name in names if name]
    shapes = {signals[name].shape for name in chosen} - {()} | ({limit.shape} - {()})
    if len(shapes) > 1:
        return None
    arrays = [results.signal(name)[0].ravel() for name in chosen]
    # A whole-array limit is shown by the electrode that adds most to it.
    element = site if limit.shape else int(np.nan_to_num(abs(arrays[0])).argmax())
    values = np.array([array[element if array.size > 1 else 0] for array in arrays])
    if not np.isfinite(values).all() or values[1] <= 0:
        return None

    factors, remedy = np.ones(len(chosen)), ""
    for index, name in enumerate(chosen):
        if signals[name] in read and (factor := _largest_factor(results, limit.tree, site, signals[name])):
            factors[index], unit = factor, signals[name].unit.text
            remedy = f"{name} of {values[index] * factor:.4g} {unit} would just keep the limit"
            remedy += "." if limit.shape or not shapes else ", with every electrode scaled alike."
            break
    nodes = [signals[name] for name in chosen]
    shown = ", ".join(f"{n} {v:.4g} {signals[n].unit.text}" for n, v in zip(chosen, values, strict=True))
    drawn = _draw(values, factors, nodes, show_period=len(nodes) > 2 and nodes[2] in read)
    return Pulse(drawn, element if shapes else None, shown, remedy)


def _signal(results: Results, read: set[Expression], dimensions: tuple[units.Dimension, ...]) -> str | None:
    """The one such signal that the limit reads or, failing that, the only one there is. It never guesses."""
    alike = {name: node for name, node in results.limits.signals.items() if node.unit.dimension in dimensions}
    in_limit = {name: node for name, node in alike.items() if node in read}
    for options in (in_limit or alike, {n: node for n, node in (in_limit or alike).items() if node.sources}):
        # A signal that another is computed from is an ingredient, and not the pulse's own.
        outermost = [n for n, node in options.items() if sum(node in each.walk() for each in options.values()) == 1]
        if len(outermost) == 1:
            return outermost[0]
    return None


def _largest_factor(results: Results, truth: Expression, site: int, signal: Expression) -> float:
    """Find by bisection the largest factor on a signal that keeps the limit. Returns 0 if none does."""
    low, high = 0.0, 1.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        holds = _Scaled(results, signal, middle).value(truth).ravel()[site] == 1
        low, high = (middle, high) if holds else (low, middle)
    return low


def _draw(values: np.ndarray, factors: np.ndarray, nodes: list[Expression], show_period: bool) -> Markup:
    amplitude, phase = abs(values[0]), values[1]
    period = 1 / (values[2] * nodes[2].unit.scale * nodes[1].unit.scale) if show_period and values[2] > 0 else np.inf
    end = max(2 * phase, period if period < 6 * phase else 0) * 1.2
    reach = 1.15 * amplitude or 1.0
    chart = Chart(Axis(-end / 12, end, f"time, {nodes[1].unit.text}"), Axis(-reach, reach, nodes[0].unit.text), 200)
    shapes = [
        ("pulse", 1.0, 1.0),
        *([("allowed", float(factors[0]), float(factors[1]))] if factors[:2].min() < 1 else []),
    ]
    for kind, tall, long in shapes:
        times = [-end, 0, phase * long, 2 * phase * long, end]
        chart.steps(times, np.array([0, -1, 1, 0, 0]) * amplitude * tall, kind)
    if period < end:
        chart.upright(period, "next pulse due", "due")
    return chart.drawn("The pulse against its limit")
