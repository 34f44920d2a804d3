"""Convolutions in one to three dimensions."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import torch.nn.functional as F
from torch import Tensor

from neurofuzz.graph.node import Node
from neurofuzz.graph.operators.registry import Ints, Kernel, operator
from neurofuzz.graph.tensors import pad_axes
from neurofuzz.graph.window import Window

_CONVOLUTIONS: dict[int, Callable[..., Tensor]] = {1: F.conv1d, 2: F.conv2d, 3: F.conv3d}
_TRANSPOSED: dict[int, Kernel] = {1: F.conv_transpose1d, 2: F.conv_transpose2d, 3: F.conv_transpose3d}


# Both take the kernel's shape from the weight, which `kernel_shape` only repeats.
@operator("Conv", windowed=True)
def convolve(node: Node, group: int = 1) -> Kernel:
    @lru_cache(maxsize=8)
    def geometry(kernel: Ints, sizes: Ints) -> tuple[Window, Sequence[tuple[int, int]], Ints]:
        node.require(len(kernel) in _CONVOLUTIONS, f"{len(kernel)} spatial axes")
        window = Window(node.attributes, kernel)
        pairs = window.pads(sizes)
        # Torch pads evenly without a copy; only the uneven rest needs one.
        even = [min(pair) for pair in pairs]
        return window, [(before - n, after - n) for (before, after), n in zip(pairs, even, strict=True)], even

    def run(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        window, uneven, even = geometry(weight.shape[2:], x.shape[2:])
        function = _CONVOLUTIONS[len(even)]
        return function(pad_axes(x, uneven), weight, bias, window.strides, even, window.dilations, group)

    return run


@operator("ConvTranspose", windowed=True)
def convolve_transposed(node: Node, group: int = 1, output_padding: Ints = (), output_shape: Ints = ()) -> Kernel:
    def run(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        rank = x.ndim - 2
        node.require(rank in _TRANSPOSED, f"{rank} spatial axes")
        window = Window(node.attributes, weight.shape[2:])
        full = _TRANSPOSED[rank](x, weight, None, window.strides, 0, 0, group, window.dilations)
        full = pad_axes(full, [(0, amount) for amount in output_padding])
        crops = window.explicit_pads
        if output_shape or window.keeps_size:
            wanted = output_shape[-rank:] or [n * s for n, s in zip(x.shape[2:], window.strides, strict=True)]
            excess = [have - want for have, want in zip(full.shape[2:], wanted, strict=True)]
            # As in onnxruntime, only an explicit shape can enlarge the result.
            crops = [window.split(n) if n >= 0 else (0, n if output_shape else 0) for n in excess]
        result = pad_axes(full, [(-before, -after) for before, after in crops])
        return result if bias is None else result + bias.reshape(-1, *[1] * rank)

    return run
