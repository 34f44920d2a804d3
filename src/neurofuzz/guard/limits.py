"""The guarded model's target: its limits break only where the guard's flag would not have stopped the stimulus."""

from dataclasses import replace

import numpy as np

from neurofuzz.graph.node import Node
from neurofuzz.guard.builder import GuardBuilder
from neurofuzz.guard.runtime import SCORE
from neurofuzz.limits.renaming import renamed
from neurofuzz.target.schema import LimitSpec, SignalSpec
from neurofuzz.target.target import Target

_SUFFIX = "_unflagged"


def excusing_flags(target: Target, threshold: float) -> Target:
    """For a model with one flag for each test: each limit holds also where that flag is raised."""
    # As a ratio, a search can weigh it against the limit's own, and the check for a wrong unit still applies.
    flagged = f"{threshold!r} / {SCORE} < 1" if threshold > 0 else f"{SCORE} > 0"
    return _with_alternatives(target, {limit.name: flagged for limit in target.limits.stated}, {})


def excusing_flagged_frames(target: Target) -> Target:
    """For a model with a flag for each frame: each limit holds also if it does with the flagged frames switched off.

    So a flag excuses its own frame and no other, whether the limit is on one frame, a window or the whole sequence.
    """
    stimulus = {name for name, node in target.limits.signals.items() if node.sources & {*target.limits.outputs}}
    names = {name: name + _SUFFIX for name in stimulus}

    def copy_of(signal: SignalSpec) -> SignalSpec:
        if not signal.source:
            return signal.model_copy(update={"value": renamed(str(signal.value), names)})
        output = signal.source if signal.source in target.limits.outputs else signal.source.partition("[")[0]
        return signal.model_copy(update={"source": _inner_name(output.strip()) + signal.source[len(output) :]})

    signals = {name + _SUFFIX: copy_of(signal) for name, signal in target.spec.signals.items() if name in stimulus}
    alternatives = {limit.name: f"({renamed(limit.text, names)})" for limit in target.limits.stated}
    return _with_alternatives(target, alternatives, signals)


def add_unflagged_outputs(graph: GuardBuilder, score: str, threshold: float) -> list[str]:
    """Adds to the graph a copy of each output that is zero in a flagged frame, and returns their names.

    They are inner values, which only the guarded target asks for.
    """
    structure = graph.structure
    # This is zero past the threshold. A search takes its slope through the rounding, and so learns to evade the flag.
    off = graph.op("Floor", graph.op("Div", threshold, graph.op("Max", score, float(np.finfo(np.float32).tiny))))
    gain = graph.op("Where", graph.op("Greater", score, threshold), off, 1.0)
    for name in structure.outputs:
        value = structure.values[name]
        shape = np.array([-1 if axis == value.axis else 1 for axis in range(len(value.shape))], np.int64)
        kind = np.float64 if value.dtype == np.float64 else np.float32
        factors = graph.cast(name, kind), graph.cast(graph.op("Reshape", gain, shape), kind)
        # Each round of feedback has its own score, and the name must stay the same.
        graph.nodes = [node for node in graph.nodes if _inner_name(name) not in node.outputs]
        graph.add_node(Node("Mul", factors, (_inner_name(name),), {}, graph.opset))
    return [_inner_name(name) for name in structure.outputs]


def _inner_name(output: str) -> str:
    return "guard/unflagged/" + output.replace("[", "(")


def _with_alternatives(target: Target, alternatives: dict[str, str], signals: dict[str, SignalSpec]) -> Target:
    limits = {
        limit.name: LimitSpec(
            holds=f"({limit.text}) or {alternatives[limit.name]}", source=limit.source, exact=given.exact
        )
        for limit in target.limits.stated
        if (given := target.spec.limits.get(limit.name))
    }
    signals = target.spec.signals | signals | {SCORE: SignalSpec.model_validate({"from": SCORE, "unit": "1"})}
    return replace(target, spec=target.spec.model_copy(update={"limits": limits, "signals": signals}))
