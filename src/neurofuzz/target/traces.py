"""Reads an episode against a limit: the step at which the limit breaks, and the traces that show it."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from neurofuzz.limits.endings import STEPS
from neurofuzz.limits.limit import FINITE, Limit, Limits
from neurofuzz.limits.tree import COMPARISONS, Expression
from neurofuzz.plant.spec import ACTION, OBSERVATION, SENSED, is_trace
from neurofuzz.target.results import Results

_MOST_PANELS = 3


@dataclass(frozen=True)
class Trace:
    """One quantity over an episode, in the unit that `label` names."""

    label: str
    seconds: np.ndarray  # at the end of each step
    values: np.ndarray
    bound: np.ndarray | None = None
    beside: np.ndarray | None = None  # for the true observation: what the policy saw of it


def is_episode(results: Results) -> bool:
    return STEPS in results.outputs


def step_seconds(limits: Limits) -> float | None:
    """Return the length of a step, if any signal reads a trace."""
    nodes = (node for signal in limits.measured.values() for node in signal.walk())
    return next((node.frame for node in nodes if node.op == "source" and node.frame), None)


def cut(results: Results, steps: int) -> Results:
    """Return the results as if each episode had stopped after this many steps."""
    return replace(results, outputs=results.outputs | {STEPS: np.minimum(results.outputs[STEPS], steps)})


def is_irrevocable(truth: Expression) -> bool:
    """Whether a start of an episode that breaks this limit breaks it however the episode goes on."""
    if not truth.sources or truth.frame:
        return not any(node.args[0].frame for node in truth.walk() if node.args and not node.frame)
    if truth.op in ("and", "or", "all"):
        return all(map(is_irrevocable, truth.args))
    if truth.op == "not":
        return truth.args[0].op == "any" and is_irrevocable(truth.args[0].args[0])
    if truth.op not in COMPARISONS or truth.args[1].sources or not (value := truth.args[0]).args:
        return False
    grows = value.op in ("max", "longest", "count") or (value.op == "sum" and value.never_negative)
    is_monotone = (grows and truth.op in ("<=", "<")) or (value.op == "min" and truth.op in (">=", ">"))
    return is_monotone and bool(value.args[0].frame) and is_irrevocable(value.args[0])


def steps_to_violation(results: Results, limit: Limit) -> int:
    """For one episode that breaks the limit: the fewest of its steps that already do."""
    steps = int(results.outputs[STEPS][0])
    if limit.name == FINITE:
        traces = (array[0] for name, array in results.outputs.items() if is_trace(name))
        is_finite = np.all([np.isfinite(each).reshape(len(each), -1).all(1) for each in traces], 0)
        return steps if is_finite.all() else int(is_finite.argmin()) + 1
    if not limit.tree or not is_irrevocable(limit.tree):
        return steps
    # A start that is too short to fill a window shows nothing of it.
    lengths = [node.shape[0] for node in limit.tree.walk() if node.frame]
    least, columns = (
        min(steps, 1 + max(lengths, default=0) - min(lengths, default=0)),
        results.limits.columns[limit.name],
    )
    return least + bisect_left(range(least, steps), True, key=lambda n: cut(results, n).violated[0, columns].any())


def traces_of(results: Results, limit: Limit, step: float) -> list[Trace]:
    """For one episode: what the limit compares, the action, and the observation beside what was sensed of it.

    `step` is the length of one step, in seconds.
    """
    steps, moment = max(1, int(results.outputs[STEPS][0])), steps_to_violation(results, limit)
    names = {node: name for name, node in results.limits.signals.items()}
    shown = dict(_compared(limit.tree)) if limit.tree else {}
    if not any(ACTION in node.sources for node in shown):
        shown |= {node: None for node in results.limits.measured.values() if ACTION in node.sources and node.frame}
    traces = []
    for node, bound in list(shown.items())[:_MOST_PANELS]:
        values = results.reading.value(node)[0].reshape(node.shape[0], -1) / node.unit.scale
        limits = None if bound is None else np.broadcast_to(results.reading.value(bound)[0], node.shape)
        limits = None if limits is None else limits.reshape(values.shape) / node.unit.scale
        # Of several electrodes, the one that is furthest over at the end of the violation.
        end = np.clip(moment - (len(results.outputs[ACTION][0]) - len(values)), 1, len(values))
        column = int(np.nan_to_num(values - (0 if limits is None else limits), nan=np.inf)[end - 1].argmax())
        label = names.get(node, limit.name) + (f" on {node.labels[column]}" if node.labels else "")
        seconds = len(results.outputs[ACTION][0]) * step - np.arange(len(values))[::-1] * (node.frame or 0)
        real = seconds <= max(steps * step, seconds[0]) * (1 + 1e-9)
        edge = None if limits is None else limits[real, column]
        traces.append(Trace(f"{label}, {node.unit.text}".rstrip(", "), seconds[real], values[real, column], edge))
    return [*traces, *_sensing(results, steps, step)]


def _compared(limit: Expression) -> Iterator[tuple[Expression, Expression | None]]:
    """Yield each value over time that the limit compares, with its bound if it has one at each step."""
    for node in (node for node in limit.walk() if node.op in COMPARISONS):
        value, bound = node.args
        if value.frame and value.shape == node.shape:
            yield value, bound
        elif value.op in ("max", "min") and value.args[0].frame and not bound.shape:
            yield value.args[0], bound
        else:
            parts = (each for each in value.walk(through_truths=False) if each.args and not each.frame)
            yield from ((each.args[0], None) for each in parts if each.args[0].frame and not each.args[0].is_truth)


def _sensing(results: Results, steps: int, step: float) -> Iterator[Trace]:
    """The number of the observation that was sensed worst. What is seen at one step is the last step's result."""
    if not {OBSERVATION, SENSED} <= results.outputs.keys() or steps < 2:
        return
    true, seen = (results.outputs[name][0, :steps].reshape(steps, -1) for name in (OBSERVATION, SENSED))
    errors = np.nan_to_num(abs(seen[1:] - true[:-1].astype(float)), nan=np.inf).sum(0)
    column, seconds = int(errors.argmax()), np.arange(1, steps) * step
    yield Trace(f"observation[{column}]", seconds, true[:-1, column], None, seen[1:, column] if errors.any() else None)
