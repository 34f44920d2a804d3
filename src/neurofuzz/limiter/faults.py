"""The nodes that find faults in a stimulus: NaN, infinity, and a negative frequency or duration."""

import numpy as np

from neurofuzz.limiter.builder import Wire, compact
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


def faults(row: Row, wire: Wire) -> list[Wire]:
    """Truths of which some element is true if this whole stimulus has a fault."""
    graph, lowest = row.graph, compact(_lowest(row.stimulus))
    return [not_finite(row, wire), *([graph.node("Less", wire, lowest)] if row.stimulus.timings.any() else [])]


def not_finite(row: Row, wire: Wire) -> Wire:
    """(batch, 1): whether any element is NaN or infinite."""
    return row.graph.node(
        "IsNaN", row.graph.node("ReduceSum", _nan_unless_finite(row, wire), size=1, axes=[1], keepdims=1)
    )


def _lowest(stimulus: Stimulus) -> np.ndarray:
    return np.where(stimulus.timings, 0, -np.inf).astype(stimulus.dtype)


def _nan_unless_finite(row: Row, wire: Wire) -> Wire:
    return row.graph.node("Mul", wire, row.number(0))
