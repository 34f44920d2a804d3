"""The nodes that find faults in a stimulus: NaN, infinity, and a negative frequency or duration."""

import numpy as np

from neurofuzz.limiter.builder import RowBuilder, Wire, compact
from neurofuzz.limiter.row import Row
from neurofuzz.limiter.stimulus import Stimulus, inverted


def without_faults(row: Row) -> Row:
    """A NaN or an infinity switches its electrode off. A negative frequency or duration becomes zero."""
    graph, stimulus, now = row.graph, row.stimulus, row.whole
    electrodes, lowest = stimulus.electrodes, _lowest(stimulus)
    if electrodes.shape[1] > 1 and np.array_equal(electrodes.T.ravel(), np.arange(stimulus.size)):
        # One block for each signal, and one column for each electrode.
        now, lowest = graph.reshape(now, *electrodes.T.shape), lowest.reshape(electrodes.T.shape)
        lowest = lowest[:, :1] if (lowest == lowest[:, :1]).all() else lowest
        is_faulty = graph.node("IsNaN", graph.node("ReduceSum", _nan_unless_finite(row, now), axes=[1], keepdims=1))
    else:
        is_faulty = graph.node("IsNaN", _nan_unless_finite(row, now))
        if electrodes.shape[1] > 1:
            is_faulty = graph.any(graph.any(is_faulty, electrodes), inverted(electrodes, stimulus.size))
    if stimulus.timings.any():
        is_faulty = graph.node("Or", is_faulty, graph.node("Less", now, lowest))
    cleared = graph.node("Where", is_faulty, row.number(0), now)
    return row.put(row.everything, cleared if lowest.ndim == 1 else graph.reshape(cleared, stimulus.size))


def faults(graph: RowBuilder, stimulus: Stimulus, doubles: Wire) -> Wire:
    """(batch, size): where a row of doubles has a fault."""
    is_sound = graph.node("Less", graph.node("Abs", doubles), np.inf)
    if stimulus.timings.any():
        lowest = compact(_lowest(stimulus)).astype(np.float64)
        is_sound = graph.node("And", is_sound, graph.node("GreaterOrEqual", doubles, lowest))
    return graph.negated(is_sound)


def _lowest(stimulus: Stimulus) -> np.ndarray:
    return np.where(stimulus.timings, 0, -np.inf).astype(stimulus.dtype)


def _nan_unless_finite(row: Row, wire: Wire) -> Wire:
    return row.graph.node("Mul", wire, row.number(0))
