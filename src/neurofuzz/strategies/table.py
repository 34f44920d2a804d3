"""The published strategies, as rows. The defaults are from benchmarks/paper_sweep.py."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from neurofuzz.strategies.coverage.cells import Measure
from neurofuzz.strategies.measures import Measures
from neurofuzz.target.target import Results


def _new_coverage(adds_coverage: np.ndarray, results: Results) -> np.ndarray:
    return adds_coverage


def _new_and_violating(adds_coverage: np.ndarray, results: Results) -> np.ndarray:
    return adds_coverage & results.violating


def _nothing(adds_coverage: np.ndarray, results: Results) -> np.ndarray:
    return np.zeros(len(results), bool)


def _everything(adds_coverage: np.ndarray, results: Results) -> np.ndarray:
    return np.ones(len(results), bool)


@dataclass(frozen=True)
class Row:
    measure: Callable[..., Measure] | None = None  # a method of Measures
    defaults: Mapping[str, float] = field(default_factory=dict)  # the keys of [search] that it takes
    admits: Callable[[np.ndarray, Results], np.ndarray] = _new_coverage  # of (adds coverage, results), per test
    needs_activations: bool = False
    worst_seed_only: bool = False
    mutations: tuple[str, ...] = ()  # in place of those that the target allows


PUBLISHED = {
    "vo-kmvp": Row(Measures.ratios, {"bins": 10, "cap": 2.0}),
    "vo-kmvp-v": Row(Measures.ratios, {"bins": 10, "cap": 2.0}, _new_and_violating),
    "vo-kmvp-o": Row(Measures.ratios_over_one, {"bins": 100, "cap": 10.0}),
    "vo-kmoc": Row(Measures.fields, {"bins": 10}),
    "kmic": Row(Measures.pixels, {"bins": 10}),
    "div-approx": Row(Measures.picture_features, {"bins": 3}),
    "nc": Row(Measures.firing_neurons, {"threshold": 0.9}, needs_activations=True),
    "kmnc": Row(Measures.neuron_bins, {"bins": 10}, needs_activations=True),
    "nbc": Row(Measures.neurons_outside, needs_activations=True),
    "snac": Row(Measures.neurons_above, needs_activations=True),
    "tknc": Row(Measures.top_neurons, {"top": 1}, needs_activations=True),
    "keep-none": Row(admits=_nothing),
    "keep-all": Row(admits=_everything),
    "local": Row(admits=_nothing, worst_seed_only=True),
    "random": Row(admits=_nothing, mutations=("uniform",)),
}
