"""A small convolutional network that learns to predict a black box's scores, and lends it gradients.

This is the substitute model of Papernot et al. (2017). Its layers share weights across the picture, so a test teaches
it about every place at once.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from neurofuzz.gradients.soap import SOAP
from neurofuzz.space.space import Space
from neurofuzz.state import Stateful
from neurofuzz.target.batch_splitter import thread_pool

# A larger picture is averaged down first. Layers then halve it until it is small enough for a dense layer.
_LARGEST_SIDE, _LAST_SIDE, _CHANNELS, _RESIDUAL_LAYER, _LEAK = 128, 8, (8, 16, 32, 32), 2, 0.1
_HUBER_WIDTH = 0.3
# Fixed, so that the results are the same on any number of cores.
_PIECES = 2


class _Weights(Stateful):
    """A matrix with a row for each unit. Its first values and its steps shrink with the unit's number of inputs."""

    saved = ("values", "optimiser")

    def __init__(self, units: int, columns: int, inputs: int, rng: np.random.Generator) -> None:
        self._scale = float(inputs**-0.5)
        self.values = self._scale * rng.uniform(-1, 1, (units, columns)).astype(np.float32)
        self.optimiser = SOAP(units, columns)

    def descend(self, gradient: np.ndarray, rate: float) -> None:
        self.values -= rate * self._scale * self.optimiser.step(gradient)


class SubstituteNetwork(Stateful):
    """Maps points of the unit cube to `outputs` numbers.

    The first picture goes through the convolutions, and all other columns join it in the last of them.
    """

    saved = ("weights",)

    def __init__(self, space: Space, outputs: int, rng: np.random.Generator) -> None:
        self._picture = picture = space.pictures[0]
        self._pixels = space.columns[picture.name]
        self._others = torch.from_numpy(np.delete(np.arange(space.size), self._pixels))
        sides = np.array(picture.frame_shape[:2])
        self._shrink = math.ceil(sides.max() / _LARGEST_SIDE)
        halvings = int(np.clip(np.ceil(np.log2(sides.max() / self._shrink / _LAST_SIDE)), 3, len(_CHANNELS)))
        channels = [picture.frames * picture.frame_shape[2], *_CHANNELS[:halvings]]
        channels.insert(_RESIDUAL_LAYER, channels[_RESIDUAL_LAYER])
        layers = [(after, 9 * before) for before, after in pairwise(channels)]
        layers.append((outputs, channels[-1] * int(np.ceil(sides / (self._shrink << halvings)).prod())))
        self.weights = [_Weights(units, width, inputs, rng) for units, inputs in layers for width in (inputs, 1)]
        self.weights.append(_Weights(channels[-1], len(self._others), 9 * channels[-2] + len(self._others), rng))

    def learn(self, points: np.ndarray, wanted: np.ndarray, rate: float) -> None:
        """Take one step towards `wanted`, which is (points, outputs), with NaN where nothing is known."""

        def differentiate(rows: np.ndarray) -> tuple[Tensor, ...]:
            leaves = [torch.from_numpy(each.values).requires_grad_() for each in self.weights]
            error = self._predict(leaves, torch.from_numpy(points[rows])) - torch.from_numpy(wanted[rows])
            loss = functional.huber_loss(error.nan_to_num(0), torch.zeros_like(error), "sum", _HUBER_WIDTH)
            return torch.autograd.grad(loss / len(points), leaves)

        for weights, *parts in zip(self.weights, *_in_pieces(differentiate, len(points)), strict=True):
            weights.descend(sum(part.numpy() for part in parts), rate)

    def gradient(self, points: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Differentiate, for each point, the one output that `outputs` names for it."""

        def differentiate(rows: np.ndarray) -> Tensor:
            leaf = torch.from_numpy(points[rows]).requires_grad_()
            predicted = self._predict([torch.from_numpy(each.values) for each in self.weights], leaf)
            return torch.autograd.grad(predicted[np.arange(len(rows)), outputs[rows]].sum(), leaf)[0]

        return torch.cat(_in_pieces(differentiate, len(points))).numpy()

    def _predict(self, weights: list[Tensor], points: Tensor) -> Tensor:
        *convolutions, (dense, offset) = zip(weights[:-1:2], weights[1::2], strict=True)
        centred = 2 * points - 1
        # Channels stay last in memory, where convolutions are fastest.
        x = self._picture.as_frames(centred[:, self._pixels]).permute(0, 2, 3, 1, 4).flatten(3).permute(0, 3, 1, 2)
        if self._shrink > 1:
            x = functional.avg_pool2d(x, self._shrink, ceil_mode=True)
        for layer, (kernels, bias) in enumerate(convolutions):
            kernels = kernels.view(len(kernels), 3, 3, -1).permute(0, 3, 1, 2)
            y = functional.conv2d(x, kernels, bias[:, 0], 1 if layer == _RESIDUAL_LAYER else 2, 1)
            if layer == len(convolutions) - 1:
                y = y + functional.linear(centred[:, self._others], weights[-1])[:, :, None, None]
            y = functional.leaky_relu(y, _LEAK)
            x = x + y if layer == _RESIDUAL_LAYER else y
        return functional.linear(x.permute(0, 2, 3, 1).flatten(1), dense, offset[:, 0])


def _in_pieces(function: Callable[[np.ndarray], Any], rows: int) -> list[Any]:
    def on_one_thread(piece: np.ndarray) -> Any:
        if torch.get_num_threads() > 1:
            torch.set_num_threads(1)
        return function(piece)

    # Fixes this thread's own count, which would otherwise follow that of the threads below.
    torch.get_num_threads()
    return [*thread_pool().map(on_one_thread, np.array_split(np.arange(rows), min(rows, _PIECES)))]
