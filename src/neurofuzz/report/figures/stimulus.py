"""What the model emitted for a finding, with the offending electrodes marked."""

import math
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from neurofuzz.limits import units
from neurofuzz.limits.limit import PHYSICAL
from neurofuzz.limits.sites import noun
from neurofuzz.report.figures import maps, pulse
from neurofuzz.report.figures.svg import Axis, Chart
from neurofuzz.target.results import Results
from neurofuzz.triage.problems import Problem

_MOST_BARS, _MOST_SIGNALS = 260, 3


@dataclass(frozen=True)
class StimulusFigures:
    """The map, the bar charts and the pulse that show one problem's stimulus."""

    map: maps.Map | None
    map_title: str
    signals: list[Markup]
    marking: str
    pulse: pulse.Pulse | None
    pulse_place: str
    frame: int | None


def of_problem(problem: Problem, worst: float | None) -> StimulusFigures:
    results, limit, limits = problem.lead.results, problem.limit, problem.lead.limits
    read = set(limit.tree.walk()) if limit.tree else set()
    emitted = [name for name, node in limits.measured.items() if node.sources.intersection(limits.outputs)]
    # Those that the limit reads come first, and among them the amplitude.
    emitted.sort(
        key=lambda n: (limits.signals[n] not in read, limits.signals[n].unit.dimension not in pulse.AMPLITUDES)
    )
    own_shape = () if limit.seeds else limit.shape
    frame = _frame_of(problem, emitted)
    # Of a sequence, the frame in which the limit is at its worst.
    values = {n: _at(results.signal(n)[0], frame if limits.signals[n].frame else None) for n in emitted}
    shape = own_shape or next((array.shape for array in values.values() if array.shape), ())
    names = [name for name in emitted if values[name].shape == shape][:_MOST_SIGNALS]
    marked, marking = _offenders(results, problem, shape, {name: values[name] for name in names})

    drawn, title, columns = None, "", limits.columns[limit.name]
    if limit.sites > 1 and not limit.seeds:
        drawn, title = maps.of_scores(limits, limit, results.score[0, columns], worst), limit.name
    elif names and math.prod(shape) > 1:
        drawn, title = maps.of_signal(limits, names[0], values[names[0]], marked, marking), names[0]

    across = noun(limit) if own_shape else "index"
    charts = [_bars(values[n], marked, f"{n}, {limits.signals[n].unit.text}", across) for n in names]
    shown = None if problem.undefined else pulse.of_site(results, limit, problem.worst.site)
    if not shown and not limit.seeds and (node := limit.comparison) and (limit.shape or not node.frame):
        value, bound = results.sides[0, :, columns] / node.unit.scale
        against = _bars(value, results.violated[0, columns], f"{limit.name}, {node.unit.text}", across, bound)
        charts = [
            against,
            *(chart for n, chart in zip(names, charts, strict=True) if limits.signals[n] is not node.args[0]),
        ]
    place = problem.worst.place or ("the strongest electrode" if shown and shown.electrode is not None else "")
    charts = [*(_over_time(problem) or _signal_over_time(problem, emitted)), *charts][:_MOST_SIGNALS]
    charts = [*_input_over_time(problem), *charts]
    return StimulusFigures(drawn, title, charts, marking if marked.any() else "", shown, place, frame)


def _frame_of(problem: Problem, emitted: list[str]) -> int | None:
    timed = [name for name in emitted if problem.lead.limits.signals[name].frame]
    if not timed or problem.worst.frame is not None:
        return problem.worst.frame
    values = np.nan_to_num(abs(problem.lead.signal(timed[0])), nan=np.inf)
    return int(values.reshape(len(values), -1).max(1).argmax())


def _at(values: np.ndarray, frame: int | None) -> np.ndarray:
    return values if frame is None else values[min(frame, len(values) - 1)]


def _over_time(problem: Problem) -> list[Markup]:
    """The worst site's value in each frame, against its bound."""
    node, results = problem.limit.comparison, problem.lead.results
    if not node or not node.frame or problem.limit.seeds:
        return []
    value, bound, truth = (
        problem.limit.by_site(np.broadcast_to(array, (1, *node.shape)))[0, :, problem.worst.site]
        for array in (*results.reading.operands(node), results.reading.value(node))
    )
    label = f"{problem.limit.name}{' on ' * bool(problem.worst.place)}{problem.worst.place}, {node.unit.text}"
    return [_bars(value / node.unit.scale, truth != 1, label, "frame", bound / node.unit.scale)]


def _signal_over_time(problem: Problem, emitted: list[str]) -> list[Markup]:
    """For a limit that has no value frame by frame, such as a total: the first signal that has, at its strongest."""
    signals = problem.lead.limits.signals
    if not (name := next((name for name in emitted if signals[name].frame), None)):
        return []
    values = problem.lead.signal(name)
    label = f"{name}{', the strongest' * (values[0].size > 1)}, {signals[name].unit.text}"
    return [_bars(_strongest(values), np.zeros(len(values), bool), label, "frame")]


def _input_over_time(problem: Problem) -> list[Markup]:
    """A video's brightness in each frame, or a sound's samples, so that the stimulus can be set beside its cause."""
    lead = problem.lead
    name, layout = next(((name, each) for name, each in lead.layouts.items() if each and "T" in each), ("", ""))
    if not name:
        return []
    frames = np.moveaxis(lead.inputs[name].astype(np.float64), layout.index("T"), 0)
    if "H" in layout:
        values, label, across = frames.reshape(len(frames), -1).mean(1), f"input {name}, mean brightness", "frame"
    else:
        values, label, across = _strongest(frames), f"input {name}", "sample"
    return [_bars(values, np.zeros(len(values), bool), label, across)]


def _strongest(values: np.ndarray) -> np.ndarray:
    """(frames, ...) -> (frames,): the value that is furthest from zero in each frame."""
    rows = values.reshape(len(values), -1)
    return np.asarray(rows[np.arange(len(rows)), abs(rows).argmax(1)])


def _offenders(
    results: Results, problem: Problem, shape: tuple[int, ...], signals: dict[str, np.ndarray]
) -> tuple[np.ndarray, str]:
    """Which elements of `shape` to mark, and what the mark means."""
    limit, limits = problem.limit, results.limits
    if limit.shape and not limit.seeds:
        return results.violated[0, limits.columns[limit.name]].reshape(shape), "violates"
    marked = np.zeros(shape, bool)
    if problem.undefined or limit.name == PHYSICAL:
        for name, values in signals.items():
            is_timing = limits.signals[name].unit.dimension in (units.DURATION, units.FREQUENCY)
            marked |= ~np.isfinite(values) if problem.undefined else (values < 0) & is_timing
        return marked, "NaN or infinity" if problem.undefined else "negative"
    node = limit.comparison
    if (
        not node
        or node.shape
        or node.args[0].frame
        or not limit.is_upper_bound
        or [arg.shape for arg in node.args[0].args] != [shape]
    ):
        return marked, ""
    bound = results.reading.value(node.args[1])[0]
    values = np.broadcast_to(results.reading.value(node.args[0].args[0])[0], shape)
    match node.args[0].op:
        case "count":
            return values == 1, "counted"
        case "max":
            return values > bound, "over the bound"
        case "sum":
            order = np.argsort(-values, None, kind="stable")
            marked.flat[order[: 1 + np.argmax(np.cumsum(values.flat[order]) > bound)]] = True
            return marked, "enough alone to pass the bound"
    return marked, ""


def _bars(values: np.ndarray, marked: np.ndarray, label: str, across: str, bound: np.ndarray | None = None) -> Markup:
    values, marked = values.ravel(), marked.ravel()
    up = Axis.covering(values if bound is None else [*values, *bound], label.rstrip(", "))
    chart = Chart(Axis(-0.7, len(values) - 0.3, across, whole=True, ticked=len(values) > 1), up, 108)
    width = math.ceil(len(values) / _MOST_BARS)
    for kind, chosen in (("bar", ~marked), ("bar marked", marked)):
        # Each bar stands for the largest in its stretch.
        sizes = np.pad(np.where(chosen & np.isfinite(values), abs(values), -1), (0, -len(values) % width), "minimum")
        largest = np.minimum(sizes.reshape(-1, width).argmax(1) + np.arange(0, len(values), width), len(values) - 1)
        largest = largest[sizes[largest] >= 0]
        chart.bars(largest, values[largest], width, kind)
    undefined = np.unique(np.flatnonzero(~np.isfinite(values)) // width) * width
    chart.dots(undefined, np.full(len(undefined), up.high), "undefined")
    if bound is not None and np.isfinite(bound).all():
        if np.ptp(bound):
            chart.steps(np.arange(0, len(bound), width) - 0.5, bound[::width], "bound")
        else:
            chart.level(bound[0], "bound")
    return chart.drawn(label)
