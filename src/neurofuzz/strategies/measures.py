"""Builds each published coverage criterion from a target and its [search] table."""

import hashlib
from collections.abc import Iterator

import numpy as np

from neurofuzz.errors import InputError, located
from neurofuzz.space.batch import Batch
from neurofuzz.strategies import profile
from neurofuzz.strategies.base import StrategyContext
from neurofuzz.strategies.coverage import features
from neurofuzz.strategies.coverage.cells import CoverageCriterion
from neurofuzz.strategies.coverage.inputs import PictureFeatures, PixelValues
from neurofuzz.strategies.coverage.neurons import NeuronActivations, NeuronCoverage, TopKNeuronCoverage
from neurofuzz.strategies.coverage.outputs import RatioCoverage, SignalValues
from neurofuzz.strategies.coverage.ranges import BoundaryCoverage, CoveredValues, MultisectionCoverage, Range, range_of


class UnsuitedStrategy(InputError):
    """This strategy can't run on this target, though others can."""

    def __init__(self, strategy: str, reason: str, remedy: str) -> None:
        super().__init__(f"{strategy} can't run, since {reason}. {remedy}")
        self.reason = reason


class CriterionFactory:
    """Builds coverage criteria. Each method takes its keys of [search] as keywords.

    `digests` and `notes` record the profiling data and the feature network that were used.
    """

    def __init__(self, context: StrategyContext) -> None:
        self.context, self.target, self.search = context, context.target, context.search
        self.digests: dict[str, str] = {}
        self.notes: list[str] = []

    def ratios(self, bins: int, cap: float, over_only: bool = False) -> CoverageCriterion:
        return RatioCoverage(self.target.limits, bins, cap, over_only)

    def fields(self, bins: int) -> CoverageCriterion:
        fields = SignalValues(self.target.limits)
        return MultisectionCoverage(fields, fields.pooled(self._profiled(fields)), bins)

    def pixels(self, bins: int) -> CoverageCriterion:
        pixels = PixelValues(self.target.space)
        return MultisectionCoverage(pixels, pixels.span, bins)

    def picture_features(self, bins: int) -> CoverageCriterion:
        if not self.target.space.pictures:
            raise UnsuitedStrategy(
                "div-approx", "no input is a picture", "Give one a 'layout', or choose another strategy."
            )
        if not self.search.features:
            raise UnsuitedStrategy(
                "div-approx",
                "search.features names no pretrained network",
                f"Name a .onnx or .safetensors file, or a hub id to download, as in features={features.EXAMPLE}",
            )
        with located("search.features"):
            network = features.FeatureNetwork(self.search.features, self.target.folder)
        self.digests["features"] = network.sha256
        self.notes.append(f"Features are from {network.name} (sha256 {network.sha256[:12]}).")
        values = PictureFeatures(self.target.space, network)
        return MultisectionCoverage(values, range_of(values.of(batch.x) for batch in self._profile()), bins)

    def firing_neurons(self, threshold: float) -> CoverageCriterion:
        return NeuronCoverage(self._neurons(), threshold)

    def neuron_bins(self, bins: int) -> CoverageCriterion:
        neurons = self._neurons()
        return MultisectionCoverage(neurons, self._profiled(neurons), bins, inside_only=True)

    def neuron_boundaries(self, below: bool) -> CoverageCriterion:
        neurons = self._neurons()
        return BoundaryCoverage(neurons, self._profiled(neurons), below)

    def top_neurons(self, top: int) -> CoverageCriterion:
        return TopKNeuronCoverage(self._neurons(), top)

    def _neurons(self) -> NeuronActivations:
        return NeuronActivations(self.context.surrogate(), self.search.layers)

    def _profiled(self, values: CoveredValues) -> Range:
        return range_of(
            values.read(batch, self.target.evaluate(batch.x, values.forward, batch.seed)) for batch in self._profile()
        )

    def _profile(self) -> Iterator[Batch]:
        space, pattern, size = self.target.space, self.search.profile, self.search.profile_size
        if pattern:
            with located("search.profile"):
                inputs = profile.from_files(pattern, self.target.folder, space, size or profile.FROM_FILES)
            self.digests["profile"] = hashlib.sha256(np.ascontiguousarray(inputs.x).data).hexdigest()
            source = f"from {pattern} (sha256 {self.digests['profile'][:12]})"
        else:
            inputs = profile.from_seeds(space, size or profile.FROM_SEEDS)
            source = "made from the seeds" if len(space.seeds) else "drawn uniformly"
        self.notes.append(f"Ranges were profiled on {len(inputs):,} inputs {source}, which are not counted as tests.")
        return (inputs[start : start + self.context.batch] for start in range(0, len(inputs), self.context.batch))
