"""An episode as traces over time, with the limit and the moment at which it breaks."""

from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from neurofuzz.limits.limit import Limit
from neurofuzz.report.figures.svg import Axis, Chart
from neurofuzz.space.inputs import Input
from neurofuzz.store.evidence import Evidence
from neurofuzz.store.minimised import Minimised
from neurofuzz.target import traces
from neurofuzz.target.results import Results
from neurofuzz.triage.problems import Problem

_MOST_POINTS, _MOST_SERIES, _HEIGHT = 200, 2, 140


@dataclass(frozen=True)
class EpisodeFigure:
    """The charts of one episode, which breaks its limit after `steps` steps."""

    title: str
    steps: int
    seconds: float
    charts: list[Markup]
    shows_sensing: bool


def of_problem(evidence: Evidence, problem: Problem, form: Minimised | None) -> list[EpisodeFigure]:
    """Draw the episode as it was found, whole, and its minimised form up to the violation. Empty without a plant."""
    if (plant := evidence.spec.plant) is None:
        return []
    versions = [("The episode as found", problem.lead.results, False)]
    versions += [("The minimised episode", form.smallest.results(evidence.limits), True)] if form else []
    series = [name for name, each in evidence.inputs.items() if is_series(evidence, each)]
    figures = [_figure(*version, problem.limit, plant.step_seconds, series) for version in versions]
    return [figure for figure in figures if figure.steps]


def is_series(evidence: Evidence, each: Input) -> bool:
    """Whether it is a searched input of a closed loop with a value at each step."""
    plant = evidence.spec.plant
    return plant is not None and each.value is None and plant.steps > 1 and each.shape[:1] == (plant.steps,)


def _figure(
    title: str, results: Results, is_cut: bool, limit: Limit, step_seconds: float, series: list[str]
) -> EpisodeFigure:
    steps = traces.steps_to_violation(results, limit)
    shown = traces.traces_of(traces.cut(results, steps + 1) if is_cut else results, limit, step_seconds)
    end = max([max(1, steps) * step_seconds, *(trace.seconds[-1] for trace in shown)])
    for name in series[:_MOST_SERIES]:
        values = results.inputs[name][0].reshape(len(results.inputs[name][0]), -1)[: round(end / step_seconds)]
        column = int(abs(values).sum(0).argmax())
        label = f"input {name}" + f"[{column}]" * (values.shape[1] > 1)
        shown.append(traces.Trace(label, np.arange(len(values)) * step_seconds, values[:, column]))
    charts = [_chart(trace, end, steps * step_seconds) for trace in shown]
    return EpisodeFigure(title, steps, steps * step_seconds, charts, any(each.beside is not None for each in shown))


def _chart(trace: traces.Trace, end: float, moment: float) -> Markup:
    drawn = [each for each in (trace.values, trace.bound, trace.beside) if each is not None]
    chart = Chart(Axis(0, end, "seconds"), Axis.covering(np.concatenate(drawn), trace.label), _HEIGHT)
    if trace.beside is not None:
        chart.line(*_thinned(trace.seconds, trace.beside), "curve sensed")
    chart.line(*_thinned(trace.seconds, trace.values), "curve")
    if trace.bound is not None and np.isfinite(trace.bound).all():
        if np.ptp(trace.bound):
            chart.line(*_thinned(trace.seconds, trace.bound), "bound")
        else:
            chart.level(trace.bound[0], f"{trace.bound[0]:.4g}")
    undefined = trace.seconds[~np.isfinite(trace.values)][:1]
    chart.dots(undefined, np.full(len(undefined), chart.up.high), "undefined")
    chart.upright(moment, "", "moment")
    return chart.drawn(trace.label)


def _thinned(seconds: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep the lowest and the highest point of each stretch, so that no peak is lost."""
    stretches = np.array_split(np.arange(len(values)), min(len(values), _MOST_POINTS))
    kept = np.unique([rows[pick(values[rows])] for rows in stretches for pick in (np.argmin, np.argmax)])
    return seconds[kept], values[kept]
