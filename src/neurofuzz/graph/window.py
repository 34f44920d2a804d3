"""The geometry that convolutions and pools share, as ONNX defines it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

Pads = Sequence[tuple[int, int]]
WINDOW_ATTRIBUTES = ("auto_pad", "ceil_mode", "dilations", "kernel_shape", "pads", "strides")


class Window:
    """The sliding window of a convolution or a pool. `kernel`, if given, stands in for `kernel_shape`."""

    def __init__(self, given: Mapping[str, Any], kernel: Sequence[int] = ()) -> None:
        self.kernel: Sequence[int] = kernel or given.get("kernel_shape", ())
        self.auto_pad, self.rounds_up, rank = given.get("auto_pad", "NOTSET"), given.get("ceil_mode"), len(self.kernel)
        self.strides, self.dilations = (given.get(name) or (1,) * rank for name in ("strides", "dilations"))
        self.spans = [(size - 1) * dilation + 1 for size, dilation in zip(self.kernel, self.dilations, strict=False)]
        self.keeps_size = self.auto_pad.startswith("SAME")
        pads = given["pads"] if given.get("pads") and self.auto_pad == "NOTSET" else (0,) * 2 * rank
        self.explicit_pads: Pads = list(zip(pads[:rank], pads[rank:], strict=False))

    def automatic_padding(self, sizes: Sequence[int]) -> list[int]:
        """The total on each axis that SAME asks for. It is negative where a stride is longer than the window."""
        axes = zip(sizes, self.strides, self.spans, strict=True)
        return [(math.ceil(size / stride) - 1) * stride + span - size for size, stride, span in axes]

    def pads(self, sizes: Sequence[int]) -> Pads:
        """The padding before and after each axis of an input with these spatial sizes."""
        if not self.keeps_size:
            return self.explicit_pads
        return [self.split(max(0, total)) for total in self.automatic_padding(sizes)]

    def split(self, total: int) -> tuple[int, int]:
        half = total // 2
        return (half, total - half) if self.auto_pad == "SAME_UPPER" else (total - half, half)

    def overhang(self, sizes: Sequence[int]) -> Pads:
        """The further padding that `ceil_mode` needs for its last, partial window."""
        extra = []
        for size, (before, after), stride, span in zip(sizes, self.pads(sizes), self.strides, self.spans, strict=True):
            last_start = math.ceil((size + before + after - span) / stride) * stride
            is_needed = self.rounds_up and last_start < size + before
            extra.append((0, last_start + span - size - before - after if is_needed else 0))
        return extra
