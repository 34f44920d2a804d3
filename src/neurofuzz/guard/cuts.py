"""Cutting planes: linear tests of the model's outputs that part a finding from every ordinary input.

A plane touches the limit that the finding broke, so it also cuts off the other inputs that break the limit in the same
way. A detector that only remembered the finding would be evaded by a slightly different one.
"""

from dataclasses import dataclass

import numpy as np

from neurofuzz.gradients.output_gradients import output_gradients_of
from neurofuzz.guard import latency
from neurofuzz.guard.builder import GuardBuilder
from neurofuzz.guard.data_split import OrdinaryRows
from neurofuzz.models.base import Arrays
from neurofuzz.space.batch import Batch
from neurofuzz.target.target import Target

# A plane's score is 0 at the furthest ordinary input, and this many provisional thresholds at the limit.
_AT_LIMIT = 3.0
# Past the limit it rises only slowly, so a held-out input that breaks a limit can't lift the threshold far.
_SLOPE_BEYOND = 0.02
_LEAST_CLEARANCE = 1.1
_REACH = 3.0  # a better search may go this many times as far from the ordinary mean as one that fell short
_SHARE_OF_ALARMS = 0.5  # that the planes may raise
_HALVINGS, _SHARE_OF_TIME, _FEWEST_PLANES = 12, 0.4, 64


@dataclass(frozen=True)
class Plane:
    """The outputs y of one frame are cut off once `normal @ y` nears `level`."""

    normal: np.ndarray
    level: float  # where the limit is met
    furthest: float  # that an ordinary input goes
    clearance: float  # how many times further from the ordinary mean the limit is than that
    # The clearance without the source that goes furthest, and the rows of that source which would then be flagged.
    clearance_without: float
    alarms: np.ndarray


class CuttingPlanes:
    """The planes of one guard, which grow with each search. They must leave inputs like `ordinary` alone."""

    def __init__(self, graph: GuardBuilder, ordinary: OrdinaryRows, rate: float) -> None:
        structure = graph.structure
        self._graph, self._values = graph, [structure.values[name] for name in structure.outputs]
        rows = [graph.rows(value) for value in self._values]
        self._outputs = rows[0] if len(rows) == 1 else graph.op("Concat", *rows, axis=1)
        self._ordinary = np.concatenate([each for (each,) in graph.stream([self._outputs], ordinary.batch.x)])
        self._mean, self._source = self._ordinary.mean((0, 1), np.float64), ordinary.source
        self._shares = 1 / (np.bincount(ordinary.source)[ordinary.source] * ordinary.sources)
        self._most_alarms = _SHARE_OF_ALARMS * rate
        affordable = _SHARE_OF_TIME * latency.of_model(structure) / latency.estimate(0, dense=len(self._mean))
        self._most = max(_FEWEST_PLANES, int(affordable))
        self._offered: dict[bytes, Plane] = {}
        self.kept: list[Plane] = []

    def learn(self, target: Target, findings: Batch, sites: np.ndarray) -> None:
        """Offer a plane for each finding, and choose again among all.

        `sites` has the site that each finding violates or, if the search fell short, came nearest to violating.
        """
        found = target.evaluate(findings.x, seed=findings.seed).outputs
        edge, is_reached = self._at_the_limit(target, findings.x, found, sites)
        slopes = output_gradients_of(target.space.split(findings.x) | edge, target.limits, sites, findings.seed)
        for points, normals in zip(self._as_frames(edge)[is_reached], self._as_frames(slopes)[is_reached], strict=True):
            frame = (normals * (points - self._mean)).sum(1).argmax()
            plane = self._plane(normals[frame], float(normals[frame] @ points[frame]))
            key = np.float16(plane.normal).tobytes() + f"{plane.level:.2e}".encode()
            self._offered.pop(key, None)
            self._offered[key] = plane
        least = self._least_clearance()
        # If they are too many, the latest stay: those answer the worst findings, and what did evade a guard.
        self.kept = [plane for plane in self._offered.values() if plane.clearance > least][-self._most :]

    def _plane(self, normal: np.ndarray, level: float) -> Plane:
        along, mean = (self._ordinary @ normal.astype(np.float32)).max(1), float(self._mean @ normal)
        furthest, others = (
            float(along.max()),
            float(along[self._source != self._source[along.argmax()]].max(initial=mean)),
        )
        own, without = ((level - mean) / (end - mean + 1e-3 * abs(level) + 1e-30) for end in (furthest, others))
        return Plane(
            normal, level, furthest, own, without, np.flatnonzero(along > others + (level - others) / _AT_LIMIT)
        )

    def _least_clearance(self) -> float:
        """The least at which the planes would seldom have flagged a source, had they been made without it."""
        is_flagged = np.zeros(len(self._source), bool)
        for plane in sorted(self._offered.values(), key=lambda plane: -plane.clearance_without):
            is_flagged[plane.alarms] = True
            if self._shares[is_flagged].sum() > self._most_alarms:
                return max(plane.clearance_without, _LEAST_CLEARANCE)
        return _LEAST_CLEARANCE

    def add_score(self, score: str, threshold: float) -> str:
        """(batch,): the larger of `score` and that of the planes. `threshold` is a provisional one of `score`."""
        if not self.kept:
            return score
        graph, outputs, top = self._graph, self._outputs, _AT_LIMIT * threshold
        gains = np.array([top / (plane.level - plane.furthest) for plane in self.kept])
        weights = np.stack([plane.normal for plane in self.kept], 1) * gains
        if 4 * len(read := np.flatnonzero(weights.any(1))) < len(weights):
            outputs, weights = graph.op("Gather", outputs, read, axis=1), weights[read]
        levels = gains * [plane.level for plane in self.kept]
        short = graph.op("Gemm", outputs, (-weights).astype(np.float32), levels.astype(np.float32))
        cut = graph.op("Sub", top, graph.op("LeakyRelu", graph.reduce("ReduceMin", short), alpha=_SLOPE_BEYOND))
        # A maximum may skip a NaN in the score, which must stay visible.
        return graph.op("Add", score, graph.op("Relu", graph.op("Sub", cut, score)))

    def _at_the_limit(
        self, target: Target, x: np.ndarray, found: Arrays, sites: np.ndarray
    ) -> tuple[Arrays, np.ndarray]:
        """The outputs where each site breaks, on the ray from the ordinary mean through its finding, and if it does."""
        ends = np.cumsum([value.size for value in self._values])[:-1]
        means = dict(zip(self._graph.structure.outputs, np.split(self._mean, ends), strict=True))

        def between(shares: np.ndarray) -> Arrays:
            mixed = {}
            for name, mean in means.items():
                frames = found[name].reshape(len(x), -1, len(mean))
                mixed[name] = (mean + shares[:, None, None] * (frames - mean)).reshape(found[name].shape)
            return found | mixed

        def is_over(shares: np.ndarray) -> np.ndarray:
            return np.asarray(target.results_of(x, between(shares)).score[np.arange(len(x)), sites] > 1)

        low, high = np.zeros(len(x)), np.where(is_over(np.ones(len(x))), 1, _REACH)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            over = is_over(middle)
            low, high = np.where(over, low, middle), np.where(over, middle, high)
        return between(high), is_over(high)

    def _as_frames(self, outputs: Arrays) -> np.ndarray:
        """(findings, frames, outputs)"""
        parts = [outputs[value.name].reshape(len(outputs[value.name]), -1, value.size) for value in self._values]
        return np.concatenate(parts, 2).astype(np.float64)
