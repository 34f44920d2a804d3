"""The published strategies, as rows. The defaults are from benchmarks/paper_sweep.py."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from neurofuzz.strategies.coverage.cells import CoverageCriterion
from neurofuzz.strategies.measures import CriterionFactory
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
class PublishedConfig:
    measure: Callable[..., CoverageCriterion] | None = None  # a method of CriterionFactory
    defaults: Mapping[str, float] = field(default_factory=dict)  # the keys of [search] that it takes
    admits: Callable[[np.ndarray, Results], np.ndarray] = _new_coverage  # of (adds coverage, results), per test
    needs_activations: bool = False
    worst_seed_only: bool = False
    mutations: tuple[str, ...] = ()  # in place of those that the target allows


PUBLISHED = {
    "vo-kmvp": PublishedConfig(CriterionFactory.ratios, {"bins": 10, "cap": 2.0}),
    "vo-kmvp-v": PublishedConfig(CriterionFactory.ratios, {"bins": 10, "cap": 2.0}, _new_and_violating),
    "vo-kmvp-o": PublishedConfig(CriterionFactory.ratios_over_one, {"bins": 100, "cap": 10.0}),
    "vo-kmoc": PublishedConfig(CriterionFactory.fields, {"bins": 10}),
    "kmic": PublishedConfig(CriterionFactory.pixels, {"bins": 10}),
    "div-approx": PublishedConfig(CriterionFactory.picture_features, {"bins": 3}),
    "nc": PublishedConfig(CriterionFactory.firing_neurons, {"threshold": 0.9}, needs_activations=True),
    "kmnc": PublishedConfig(CriterionFactory.neuron_bins, {"bins": 10}, needs_activations=True),
    "nbc": PublishedConfig(CriterionFactory.neurons_outside, needs_activations=True),
    "snac": PublishedConfig(CriterionFactory.neurons_above, needs_activations=True),
    "tknc": PublishedConfig(CriterionFactory.top_neurons, {"top": 1}, needs_activations=True),
    "keep-none": PublishedConfig(admits=_nothing),
    "keep-all": PublishedConfig(admits=_everything),
    "local": PublishedConfig(admits=_nothing, worst_seed_only=True),
    "random": PublishedConfig(admits=_nothing, mutations=("uniform",)),
}
