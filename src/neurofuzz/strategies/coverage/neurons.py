"""Coverage of a network's neurons. A convolution's neuron is one channel, averaged over its positions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from neurofuzz.arrays import Array, beside, cast
from neurofuzz.errors import InputError, ModelError, suggest
from neurofuzz.models.base import Arrays, NoNetwork
from neurofuzz.space.batch import Batch
from neurofuzz.strategies.coverage.cells import NO_CELL, numbered
from neurofuzz.target.results import Results
from neurofuzz.target.target import Forward

if TYPE_CHECKING:
    from neurofuzz.gradients.torch_surrogate import TorchSurrogate


class NeuronActivations:
    """The activations of the named layers, or of every dense and convolutional layer, side by side."""

    def __init__(self, surrogate: "TorchSurrogate", names: Sequence[str] | None) -> None:
        self._surrogate = surrogate
        widths = _widths(surrogate)
        if not widths:
            raise NoNetwork("the model has no dense or convolutional layer that can be watched")
        if unknown := [name for name in names or () if name not in widths]:
            raise InputError(f"search.layers: the model has no layer '{unknown[0]}'. {suggest(unknown[0], widths)}")
        self.widths = {name: width for name, width in widths.items() if not names or name in names}
        self.count = sum(self.widths.values())
        self.forward: Forward | None = self._forward

    def read(self, batch: Batch, results: Results) -> Array:
        return results.reading.xp.hstack(self.by_layer(results))

    def by_layer(self, results: Results) -> list[Array]:
        return [results.extras[name] for name in self.widths]

    def _forward(self, x: Array) -> tuple[Arrays, Arrays]:
        outputs, layers = self._surrogate.activations(x, list(self.widths), _per_neuron)
        # A layer on a branch that this batch did not take has no value, and NaN touches no cell.
        unseen = self.widths.keys() - layers.keys()
        return outputs, layers | {name: beside(np.full((len(x), self.widths[name]), np.nan), x) for name in unseen}


def _per_neuron(values: Array) -> Array:
    with np.errstate(all="ignore"):
        return cast(values.reshape(*(*values.shape, 1)[:2], -1), np.float32).mean(2)


def _widths(surrogate: "TorchSurrogate") -> dict[str, int]:
    """The layers that give one row for each test. One that is never called, or only on constants, does not."""
    names, probes = surrogate.network.layers(), surrogate.space.flatten(surrogate.runner.probes)
    try:
        seen = {tests: surrogate.activations(probes[np.arange(tests) % len(probes)], names)[1] for tests in (2, 3)}
    except ModelError as error:
        raise NoNetwork(f"the model fails when its layers are watched ({error})") from error
    usable = [name for name in names if all(name in each and len(each[name]) == n for n, each in seen.items())]
    return {name: _per_neuron(seen[2][name]).shape[1] for name in usable}


class NeuronCoverage:
    """Neuron coverage (NC): a neuron is covered above a threshold, with each test's layer scaled to [0, 1]."""

    def __init__(self, neurons: NeuronActivations, threshold: float) -> None:
        self.neurons, self.threshold = neurons, threshold
        self.forward, self.size = neurons.forward, neurons.count

    def cells(self, batch: Batch, results: Results) -> Array:
        xp = results.reading.xp
        with np.errstate(all="ignore"):
            layers = [layer - xp.amin(layer, 1)[:, None] for layer in self.neurons.by_layer(results)]
            return numbered(xp.hstack([layer > self.threshold * xp.amax(layer, 1)[:, None] for layer in layers]))


class TopKNeuronCoverage:
    """Top-k neuron coverage (TKNC): a neuron is covered among its layer's k highest. Ties go to the first."""

    def __init__(self, neurons: NeuronActivations, top: int) -> None:
        self.neurons, self.top = neurons, top
        self.forward, self.size = neurons.forward, neurons.count

    def cells(self, batch: Batch, results: Results) -> Array:
        xp, cells, start = results.reading.xp, [], 0
        for layer in self.neurons.by_layer(results):
            highest = xp.argsort(-layer, stable=True)[:, : self.top]
            values = layer[beside(np.arange(len(layer))[:, None], layer), highest]
            cells.append(xp.where(xp.isnan(values), NO_CELL, start + highest))
            start += layer.shape[1]
        return xp.hstack(cells)
