"""Mahalanobis distance (Lee, Lee, Lee and Shin, 2018): to the nearest class mean, under one shared covariance.

They weigh the layers by a regression on abnormal inputs. We have none, so the layers count alike.
"""

from dataclasses import dataclass

import numpy as np

from neurofuzz.guard.builder import GuardBuilder
from neurofuzz.guard.detectors.base import Detector, FittedScore
from neurofuzz.guard.detectors.features import features, labels, squared_distances

_SHRINKAGE = 0.01


@dataclass(frozen=True)
class Mahalanobis(Detector):
    """Scores an input by the Mahalanobis distance of its activations from those of ordinary inputs."""

    name = "mahalanobis"

    def add_score(
        self, graph: GuardBuilder, fit: np.ndarray, tune: np.ndarray, rng: np.random.Generator
    ) -> FittedScore:
        # The first layer's data is the input itself.
        layers = graph.structure.watched[1:] or graph.structure.watched
        names = [features(graph, layer, fit) for layer in layers]
        classes = np.unique(labels(graph, fit), return_inverse=True)[1]
        found = zip(names, graph.run(names, fit), strict=True)
        distances = [_distance(graph, name, rows.astype(np.float64), classes) for name, rows in found]
        usual = [float(np.median(each)) for each in graph.run(distances, tune)]
        scaled = [graph.op("Mul", each, 1 / max(size, 1.0)) for each, size in zip(distances, usual, strict=True)]
        return FittedScore(graph.mean(scaled), f"Mahalanobis distance in {len(layers)} layers")


def _distance(graph: GuardBuilder, name: str, rows: np.ndarray, classes: np.ndarray) -> str:
    centre = rows.mean(0)
    means = np.stack([rows[classes == each].mean(0) for each in range(classes.max() + 1)])
    residuals = rows - means[classes]
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(rows))
    # The second term keeps rounding in a layer that never varies from counting as distance.
    floor = _SHRINKAGE * rows.var(0).mean() + 1e-8 * np.square(centre).mean() + 1e-20
    whitening = axes / np.sqrt(np.maximum(variances, 0) + floor)
    white = graph.op("MatMul", graph.op("Sub", name, centre.astype(np.float32)), whitening.astype(np.float32))
    return graph.reduce("ReduceMin", squared_distances(graph, white, (means - centre) @ whitening))
