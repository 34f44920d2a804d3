"""The rules for convolutions, pools, padding and resizing."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from neurofuzz.graph.operator_table import rule_for
from neurofuzz.graph.window import Window
from neurofuzz.runtimes.specification.context import NodeContext, require, require_positive_scales
from neurofuzz.runtimes.test_case import InvalidModel

_NEAR_A_TIE = 1e-3


def _axes(use: NodeContext, kernel: Sequence[int]) -> Sequence[tuple[int, ...]]:
    """For each spatial axis: size, result's size, stride, dilation, span, and the padding before and after."""
    window, sizes = Window(use.node.attributes, kernel), use.shape(0)[2:]
    require(window.auto_pad == "NOTSET" or not use.get("pads"), "pads go with no auto_pad")
    pads = window.pads(sizes) if use.node.op != "ConvTranspose" else window.explicit_pads
    if window.keeps_size and use.node.op != "ConvTranspose":
        require(min(window.automatic_padding(sizes)) >= 0, "auto_pad asks for negative padding")
    before, after = zip(*pads, strict=True)
    return list(zip(sizes, use.result[2:], window.strides, window.dilations, window.spans, before, after, strict=True))


@rule_for("validate", "ConvInteger", "QLinearConv")
def _integer_convolution(use: NodeContext) -> None:
    inputs = use.node.inputs
    operands = inputs[:2] if use.node.op == "ConvInteger" else (inputs[0], inputs[3], *inputs[8:])
    _convolution(replace(use, node=replace(use.node, op="Conv", inputs=operands)))
    if use.node.op == "QLinearConv":
        require(use.shape(4) in ((), use.result[1:2]), "there is not one scale for each filter")
        require_positive_scales(use, 1, 4, 6)


@rule_for("validate", "Conv", "ConvTranspose")
def _convolution(use: NodeContext) -> None:
    weight, group = use.shape(1), use.get("group", 1)
    require(tuple(use.get("kernel_shape", weight[2:])) == weight[2:], "kernel_shape is not the weight's")
    require(weight[0] % group == 0 and use.others[1:] in ([], [use.result[1:2]]), "the channels don't fit")
    for axis, (size, result, stride, _, span, before, after) in enumerate(_axes(use, weight[2:])):
        if use.node.op == "Conv":
            require(span <= size + before + after, "the kernel is larger than the input")
            continue
        extra, mode = use.get("output_padding", [0] * 3)[axis], use.get("auto_pad", "NOTSET")
        require(extra < stride, "output_padding is not below the stride")
        require(result <= stride * (size - 1) + extra + span, "the output's shape asks for negative padding")
        is_even = (stride * (size - 1) + extra + span - result) % 2 == 0
        require(is_even or not use.get("output_shape"), "versions differ on the end that takes odd padding")
        require(not (mode.startswith("SAME") and extra), "output_padding with auto_pad is ambiguous")


@rule_for("validate", "MaxPool", "AveragePool", "LpPool")
def _pool(use: NodeContext) -> None:
    kernel = use.get("kernel_shape")
    require(use.get("auto_pad", "NOTSET") == "NOTSET" or not use.get("ceil_mode"), "ceil_mode with auto_pad")
    for taps, (size, result, stride, dilation, span, before, after) in zip(kernel, _axes(use, kernel), strict=True):
        require(span <= size + before + after and max(before, after) < taps, "the kernel does not fit")
        places = (np.arange(result) * stride - before)[:, None] + np.arange(taps) * dilation
        require(((places >= 0) & (places < size)).any(1).all(), "a window holds only padding")
        if use.get("ceil_mode"):
            last = math.ceil((size + before + after - span) / stride) * stride
            require(last < size + before, "opsets differ on a window that starts in the padding")
        overhangs = places.max() >= size + after
        require(not (overhangs and use.get("count_include_pad")), "the divisor of a partial window is not stated")


@rule_for("validate", "Pad")
def _pad(use: NodeContext) -> None:
    pads, axes, mode = use.constant(1), use.constant(3), use.get("mode", "constant")
    if pads is None:
        raise InvalidModel("the pads are not constant")
    sizes = np.array(use.shape(0))[slice(None) if axes is None else axes]
    require(pads.size == 2 * sizes.size, "the pads don't fit the axes")
    pairs = pads.reshape(2, -1)
    require((sizes + pairs.clip(max=0).sum(0) > 0).all(), "everything is cropped")
    require(mode == "constant" or pads.min() >= 0, "the order of cropping and padding is not stated")
    require(mode in ("constant", "edge") or (pairs < sizes).all(), "the padding is wider than the data")


@rule_for("validate", "Resize")
def _resize(use: NodeContext) -> None:
    scales, mode = use.constant(2), use.get("mode", "nearest")
    coordinates = use.get("coordinate_transformation_mode", "half_pixel")
    require(use.shape(0)[:2] == use.result[:2], "few runtimes offer to resize the batch or the channels")
    if scales is not None and scales.size:
        before, after = (
            np.array(shape)[list(use.get("axes", range(len(shape))))] for shape in (use.shape(0), use.result)
        )
        require(
            before.shape == scales.shape and (before * scales == after).all(),
            "the scale of a rounded size is ambiguous",
        )
    require(use.get("antialias") or mode == "cubic" or not use.get("exclude_outside"), "nothing is outside")
    require(not use.get("antialias") or (use.get("exclude_outside") and mode != "nearest"), "edges are not stated")
    for size, result in zip(use.shape(0), use.result, strict=True):
        require(result > 1 or size == 1 or coordinates not in ("align_corners", "pytorch_half_pixel"), "one sample")
        corners = coordinates == "align_corners"
        step = Fraction(size - 1, max(result - 1, 1)) if corners else Fraction(size, result)
        if mode == "nearest" and step and (step.numerator * step.denominator).bit_count() > 1:
            half = 0.5 * ("half_pixel" in coordinates)
            sources = (np.arange(result) + half) * float(step) - half
            shifted = sources[sources > 0] + 0.5 * use.get("nearest_mode", "round").startswith("round")
            require((abs(shifted - shifted.round()) > _NEAR_A_TIE).all(), "rounding decides the nearest sample")
