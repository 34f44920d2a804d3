"""The published strategies, by name. The defaults are from benchmarks/paper_sweep.py."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from neurofuzz.strategies.coverage.cells import CoverageCriterion
from neurofuzz.strategies.measures import CriterionFactory


@dataclass(frozen=True)
class PublishedConfig:
    """One published strategy: its coverage criterion, and its rule for admitting inputs to the corpus."""

    measure: Callable[..., CoverageCriterion] | None = None  # a method of CriterionFactory
    defaults: Mapping[str, float] = field(default_factory=dict)  # the keys of [search] that it takes
    # Which children join the corpus: those that add coverage, those that also violate, all or none.
    admits: Literal["new", "new_violating", "all", "none"] = "new"
    needs_activations: bool = False
    worst_seed_only: bool = False
    mutations: tuple[str, ...] = ()  # in place of those that the target allows


PUBLISHED = {
    "vo-kmvp": PublishedConfig(CriterionFactory.ratios, {"bins": 10, "cap": 2.0}),
    "vo-kmvp-v": PublishedConfig(CriterionFactory.ratios, {"bins": 10, "cap": 2.0}, "new_violating"),
    "vo-kmvp-o": PublishedConfig(partial(CriterionFactory.ratios, over_only=True), {"bins": 100, "cap": 10.0}),
    "vo-kmoc": PublishedConfig(CriterionFactory.fields, {"bins": 10}),
    "kmic": PublishedConfig(CriterionFactory.pixels, {"bins": 10}),
    "div-approx": PublishedConfig(CriterionFactory.picture_features, {"bins": 3}),
    "nc": PublishedConfig(CriterionFactory.firing_neurons, {"threshold": 0.9}, needs_activations=True),
    "kmnc": PublishedConfig(CriterionFactory.neuron_bins, {"bins": 10}, needs_activations=True),
    "nbc": PublishedConfig(partial(CriterionFactory.neuron_boundaries, below=True), needs_activations=True),
    "snac": PublishedConfig(partial(CriterionFactory.neuron_boundaries, below=False), needs_activations=True),
    "tknc": PublishedConfig(CriterionFactory.top_neurons, {"top": 1}, needs_activations=True),
    "keep-none": PublishedConfig(admits="none"),
    "keep-all": PublishedConfig(admits="all"),
    "local": PublishedConfig(admits="none", worst_seed_only=True),
    "random": PublishedConfig(admits="none", mutations=("uniform",)),
}
