"""The geometry that convolutions and pools share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from neurofuzz.graph.node import Node
from neurofuzz.graph.operators.registry import Ints

Pads = Sequence[tuple[int, int]]


def pad_axes(x: Tensor, pads: Pads, value: float = 0) -> Tensor:
    """Pad the last axes by (before, after) each; a negative amount crops."""
    flat = [amount for pair in reversed(pads) for amount in pair]
    if not any(flat):
        return x
    # Pad before cropping, as a crop may reach into the padding at the other end.
    for amounts in ([max(n, 0) for n in flat], [min(n, 0) for n in flat]):
        x = F.pad(x, amounts, value=value) if any(amounts) else x
    return x


@dataclass(frozen=True)
class Window:
    """The kernel size, strides, dilations and padding of a convolution or a pool."""

    kernel: Ints
    strides: Ints
    dilations: Ints
    explicit_pads: Pads
    auto_pad: str

    @staticmethod
    def check(node: Node) -> None:
        auto_pad = node.attributes.get("auto_pad", "NOTSET")
        node.require_one_of("auto_pad", auto_pad, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
        node.require(len(node.attributes.get("kernel_shape", ())) <= 3, "more than three spatial axes")

    @classmethod
    def of(cls, kernel: Ints, strides: Ints, dilations: Ints, pads: Ints, auto_pad: str) -> "Window":
        rank = len(kernel)
        pads = pads if pads and auto_pad == "NOTSET" else (0,) * 2 * rank
        pairs = list(zip(pads[:rank], pads[rank:], strict=True))
        return cls(kernel, strides or (1,) * rank, dilations or (1,) * rank, pairs, auto_pad)

    @property
    def spans(self) -> list[int]:
        return [(size - 1) * dilation + 1 for size, dilation in zip(self.kernel, self.dilations, strict=True)]

    @property
    def keeps_size(self) -> bool:
        return self.auto_pad.startswith("SAME")

    def pads(self, sizes: Ints) -> Pads:
        if not self.keeps_size:
            return self.explicit_pads
        return [
            self.split(max(0, (math.ceil(size / stride) - 1) * stride + span - size))
            for size, stride, span in zip(sizes, self.strides, self.spans, strict=True)
        ]

    def split(self, total: int) -> tuple[int, int]:
        half = total // 2
        return (half, total - half) if self.auto_pad == "SAME_UPPER" else (total - half, half)

    def overhang(self, sizes: Ints, pads: Pads) -> Pads:
        """The further padding that `ceil_mode` needs for its last, partial window."""
        extra = []
        for size, (before, after), stride, span in zip(sizes, pads, self.strides, self.spans, strict=True):
            last_start = math.ceil((size + before + after - span) / stride) * stride
            starts_in_padding = last_start >= size + before
            extra.append((0, 0 if starts_in_padding else last_start + span - size - before - after))
        return extra
