"""NetChopper: freeze the core that ordinary inputs use, mutate the rest, and score the mutants' disagreement.

The abstract gives that much. What a core is, the two kinds of mutant and the distance are our reading.
"""

from dataclasses import dataclass

import numpy as np

from neurofuzz.errors import InputError, option
from neurofuzz.guard import core_analysis
from neurofuzz.guard.builder import GuardBuilder
from neurofuzz.guard.detectors.base import Detector, FittedScore, require_mutants
from neurofuzz.guard.mutants import LayerChange, MutantDistance, Mutation, with_noise

MOST_MUTANTS = 10
_FROZEN_UNITS = 0.8
# A mutated unit reacts most to its first ten spreads from its mean, so many odd units outweigh one wild one.
_REACH, _LEAST_SPREAD = 10, 0.1
_SCALE_QUANTILE = 0.9
# Each kind's weight in the score. Unit mutants detect more, and weight mutants catch what those miss.
_KIND_WEIGHTS = {"units": 3, "weights": 1}


@dataclass(frozen=True)
class NetChopper(Detector):
    """Scores an input by how much it is changed by mutating the parts of the model that ordinary inputs leave idle.

    Args:
        mutants: How many mutants, from one of each kind to 10.
        freeze: Whether the core that ordinary inputs use is spared.
        kinds: What is mutated: "units", "weights" or both.
    """

    name = "netchopper"
    mutants: int = MOST_MUTANTS
    freeze: bool = True
    kinds: tuple[str, ...] = ("units", "weights")

    def __post_init__(self) -> None:
        require_mutants(self.name, self.mutants, len(self.kinds), MOST_MUTANTS)

    def add_score(
        self, graph: GuardBuilder, fit: np.ndarray, tune: np.ndarray, rng: np.random.Generator
    ) -> FittedScore:
        structure = graph.structure
        if "weights" in self.kinds:
            graph.require_room(self.mutants // len(self.kinds) * sum(each.weights.nbytes for each in structure.watched))
        metric, cores = MutantDistance(structure, fit), core_analysis.analyse(structure, fit, rng)
        offered = {kind: [m for each in cores if (m := _KINDS[kind](each, self.freeze))] for kind in self.kinds}
        families = {kind: mutations for kind, mutations in offered.items() if mutations}
        if not families:
            raise InputError(f"model: none of its layers can be mutated. Use {option('detector')} mahalanobis.")
        distances = []
        for place, (kind, mutations) in enumerate(families.items()):
            count = len(range(place, self.mutants, len(families)))
            distance = metric.calibrated_distance(graph, mutations, count, tune, rng)
            distances.append(
                _over_confidence(graph, distance) if kind == "weights" and structure.is_classifier else distance
            )
        edges = [max(float(np.quantile(each, _SCALE_QUANTILE)), 1e-6) for each in graph.run(distances, tune)]
        total = sum(_KIND_WEIGHTS[kind] for kind in families)
        weighed = zip(distances, edges, families, strict=True)
        score = graph.op(
            "Sum", *(graph.op("Mul", each, _KIND_WEIGHTS[kind] / total / edge) for each, edge, kind in weighed)
        )
        layers = f"{len(cores)} of {len(structure.layers)}" if len(cores) < len(structure.layers) else len(cores)
        return FittedScore(score, f"{self.mutants} mutants of {layers} layers")


def quiet_units(analysed: core_analysis.LayerCore, freeze: bool = True) -> tuple[np.ndarray, np.ndarray] | None:
    """Which of a layer's input units are mutated, and how steeply each reacts. None if no unit varies."""
    layer, spread, typical = analysed.layer, analysed.spread, _typical_spread(analysed)
    if typical <= 1e-5 * abs(analysed.mean).max() or layer.data.shape[layer.data.axis] > 1:
        return None
    is_free = spread <= np.quantile(spread, 1 - _FROZEN_UNITS) if freeze else np.ones(spread.shape, bool)
    width = _REACH * (spread + _LEAST_SPREAD * typical) if freeze else np.full(spread.shape, _REACH * typical)
    return is_free, (1 / width).astype(np.float32)


def _typical_spread(analysed: core_analysis.LayerCore) -> float:
    return float(np.sqrt(np.square(analysed.spread).mean()))


def _unit_mutation(analysed: core_analysis.LayerCore, freeze: bool) -> Mutation | None:
    """The units that vary least on ordinary inputs react strongly, each with a random sign."""
    if not (quiet := quiet_units(analysed, freeze)):
        return None
    layer, spread, typical = analysed.layer, analysed.spread, _typical_spread(analysed)
    (is_free, steepness), mean = quiet, analysed.mean.astype(np.float32)
    is_single = layer.data.dtype == np.float32

    def mutate(strength: float, rng: np.random.Generator) -> LayerChange:
        gain = (strength * typical * is_free * rng.choice([-1, 1], spread.shape)).astype(np.float32)

        def units(graph: GuardBuilder, name: str) -> str:
            data = name if is_single else graph.cast(name)
            reaction = graph.op("Softsign", graph.op("Mul", graph.op("Sub", data, mean), steepness))
            data = graph.op("Add", data, graph.op("Mul", reaction, gain))
            return data if is_single else graph.cast(data, layer.data.dtype)

        return LayerChange(layer, units=units)

    return mutate


def _unused_patterns(analysed: core_analysis.LayerCore, freeze: bool) -> Mutation | None:
    """The weights get noise that is blind to the patterns of ordinary inputs."""
    layer, patterns = analysed.layer, analysed.patterns
    if patterns is None:
        return None

    def mutate(strength: float, rng: np.random.Generator) -> LayerChange:
        noise = rng.standard_normal((layer.weights.size // patterns.shape[1], patterns.shape[1]), np.float32)
        if freeze:
            noise -= noise @ patterns.T @ patterns
        return with_noise(
            layer, strength * (noise.T if core_analysis.is_transposed(layer) else noise).reshape(layer.weights.shape)
        )

    return mutate


_KINDS = {"units": _unit_mutation, "weights": _unused_patterns}


def _over_confidence(graph: GuardBuilder, distance: str) -> str:
    """The same change matters more to a classifier whose highest logit barely leads."""
    logits = graph.rows(graph.structure.heads[0])
    lead = graph.op("Sub", graph.reduce("ReduceMax", logits), graph.reduce("ReduceMean", logits))
    return graph.op("Div", distance, graph.op("Add", lead, 1.0))
