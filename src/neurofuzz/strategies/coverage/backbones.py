"""ResNet and VGG, up to their last convolution, rebuilt from the names and shapes of their weights."""

import re
from collections.abc import Callable
from itertools import count, pairwise, takewhile
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from neurofuzz.errors import InputError, brief

# From the names that transformers uses to those of timm and torchvision.
_RENAMES: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (
    (r"^resnet\.", ""),
    (r"^embedder\.embedder\.", "layer.0."),
    (r"^encoder\.stages\.(\d+)\.layers\.", lambda m: f"layer{int(m[1]) + 1}."),
    (r"layer\.(\d)\.convolution", lambda m: f"conv{int(m[1]) + 1}"),
    (r"layer\.(\d)\.normalization", lambda m: f"bn{int(m[1]) + 1}"),
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
)
_UNUSED = re.compile(r"^(fc|classifier|head|pre_logits)\.|num_batches_tracked$")


class _Weights:
    """A network's tensors by name. It tracks which were read, since one left over means another architecture."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self.tensors = {_renamed(name): t.float() for name, t in tensors.items() if not _UNUSED.search(name)}
        self.unread = set(self.tensors)

    def has(self, layer: str) -> bool:
        return f"{layer}.weight" in self.tensors

    def of(self, layer: str, *parts: str) -> list[Tensor]:
        self.unread -= {f"{layer}.{part}" for part in parts}
        return [self.tensors[f"{layer}.{part}"] for part in parts]


def load_backbone(path: Path, side: int) -> Callable[[np.ndarray], np.ndarray]:
    """A function from (n, side, side, 3) to the last convolution's map."""
    try:
        weights = _Weights(load_file(path))
    except SafetensorError as error:
        raise InputError(f"{path} can't be read ({brief(error)}). Copy or download it again.") from error
    network = _vgg if weights.has("features.0") else _resnet

    def extract(pictures: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return network(weights, torch.from_numpy(pictures).permute(0, 3, 1, 2).contiguous()).numpy()

    unknown = InputError(f"{path} is not a plain ResNet or VGG. Name one of those, or export this network as ONNX.")
    try:
        extract(np.zeros((1, side, side, 3), np.float32))
    except (KeyError, IndexError, RuntimeError) as error:
        raise unknown from error
    if weights.unread:
        raise unknown
    return extract


def _renamed(name: str) -> str:
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def _resnet(weights: _Weights, x: Tensor) -> Tensor:
    x = functional.max_pool2d(_normalised(weights, x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for stage in takewhile(lambda stage: weights.has(f"layer{stage}.0.conv1"), count(1)):
        blocks = takewhile(lambda block: weights.has(f"{block}.conv1"), (f"layer{stage}.{n}" for n in count()))
        for position, block in enumerate(blocks):
            x = _residual(weights, x, block, stride=2 if stage > 1 and position == 0 else 1)
    return x


def _residual(weights: _Weights, x: Tensor, block: str, stride: int) -> Tensor:
    # The stride belongs to the first 3 x 3 convolution: the middle one of a bottleneck.
    depth, strided = (3, 2) if weights.has(f"{block}.conv3") else (2, 1)
    y = x
    for n in range(1, depth + 1):
        y = _normalised(weights, y, f"{block}.conv{n}", f"{block}.bn{n}", stride if n == strided else 1)
        y = y.relu() if n < depth else y
    if weights.has(f"{block}.downsample.0"):
        x = _normalised(weights, x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
    return (x + y).relu()


def _normalised(weights: _Weights, x: Tensor, convolution: str, norm: str, stride: int) -> Tensor:
    (kernel,) = weights.of(convolution, "weight")
    x = functional.conv2d(x, kernel, None, stride, kernel.shape[2] // 2, groups=x.shape[1] // kernel.shape[1])
    mean, variance, scale, shift = weights.of(norm, "running_mean", "running_var", "weight", "bias")
    return functional.batch_norm(x, mean, variance, scale, shift)


def _vgg(weights: _Weights, x: Tensor) -> Tensor:
    numbers = sorted({int(found[1]) for name in weights.tensors if (found := re.match(r"features\.(\d+)\.", name))})
    for before, number in pairwise([0, *numbers]):
        # Convolutions are numbered two apart, or three where a pooling lies between them.
        x = functional.max_pool2d(x, 2) if number - before == 3 else x
        kernel, bias = weights.of(f"features.{number}", "weight", "bias")
        x = functional.conv2d(x, kernel, bias, padding=1).relu()
    return x
