"""What the ONNX checker lets through, though the specification forbids it or leaves the result open.

Generated and shrunk models both pass here, so that no runtime is blamed for a choice that it was free to make.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from neurofuzz.graph.node import Node
from neurofuzz.graph.operator_table import rule_for
from neurofuzz.graph.window import Window
from neurofuzz.models.base import Arrays
from neurofuzz.runtimes.test_case import InvalidModel, Shape, TestCase

_NEAR_A_TIE = 1e-3


@dataclass(frozen=True)
class _NodeContext:
    """A node, with what is known of its operands."""

    node: Node
    shapes: Mapping[str, Shape]
    constants: Arrays

    def shape(self, position: int) -> Shape:
        return self.shapes[self.node.inputs[position]]

    def constant(self, position: int) -> np.ndarray | None:
        return self.constants.get(self.node.inputs[position]) if position < len(self.node.inputs) else None

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.node.attributes.get(attribute, default)

    @property
    def result(self) -> Shape:
        return self.shapes[self.node.outputs[0]]

    @property
    def others(self) -> list[Shape]:
        return [self.shapes[name] for name in self.node.inputs[1:] if name]


def check(case: TestCase) -> None:
    shapes = case.shapes
    for node in case.nodes:
        check_node(node, shapes, case.constants)


def check_node(node: Node, shapes: Mapping[str, Shape], constants: Arrays) -> None:
    if node.operator.validate:
        try:
            node.operator.validate(_NodeContext(node, shapes, constants))
        # ONNX's inference lets through some nodes whose operands and attributes have other ranks than they should.
        except (IndexError, ValueError) as error:
            raise InvalidModel(f"the operands of {node.op} don't fit ({error})") from error


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise InvalidModel(otherwise)


def _axes(use: _NodeContext, kernel: Sequence[int]) -> Sequence[tuple[int, ...]]:
    """For each spatial axis: size, result's size, stride, dilation, span, and the padding before and after."""
    window, sizes = Window(use.node.attributes, kernel), use.shape(0)[2:]
    _require(window.auto_pad == "NOTSET" or not use.get("pads"), "pads go with no auto_pad")
    pads = window.pads(sizes) if use.node.op != "ConvTranspose" else window.explicit_pads
    if window.keeps_size and use.node.op != "ConvTranspose":
        _require(min(window.automatic_padding(sizes)) >= 0, "auto_pad asks for negative padding")
    before, after = zip(*pads, strict=True)
    return list(zip(sizes, use.result[2:], window.strides, window.dilations, window.spans, before, after, strict=True))


@rule_for("validate", "ConvInteger", "QLinearConv")
def _integer_convolution(use: _NodeContext) -> None:
    inputs = use.node.inputs
    operands = inputs[:2] if use.node.op == "ConvInteger" else (inputs[0], inputs[3], *inputs[8:])
    _convolution(replace(use, node=replace(use.node, op="Conv", inputs=operands)))
    if use.node.op == "QLinearConv":
        _require(use.shape(4) in ((), use.result[1:2]), "there is not one scale for each filter")
        _positive_scales(use, 1, 4, 6)


@rule_for("validate", "QLinearMatMul")
def _integer_product(use: _NodeContext) -> None:
    _require(use.shape(4) in ((), use.shape(3)[1:]), "there is not one scale for each column")
    _positive_scales(use, 1, 4, 6)


def _positive_scales(use: _NodeContext, *positions: int) -> None:
    scales = (use.constant(position) for position in positions)
    _require(all(scale is None or (scale > 0).all() for scale in scales), "a scale is not positive")


@rule_for("validate", "Conv", "ConvTranspose")
def _convolution(use: _NodeContext) -> None:
    weight, group = use.shape(1), use.get("group", 1)
    _require(tuple(use.get("kernel_shape", weight[2:])) == weight[2:], "kernel_shape is not the weight's")
    _require(weight[0] % group == 0 and use.others[1:] in ([], [use.result[1:2]]), "the channels don't fit")
    for axis, (size, result, stride, _, span, before, after) in enumerate(_axes(use, weight[2:])):
        if use.node.op == "Conv":
            _require(span <= size + before + after, "the kernel is larger than the input")
            continue
        extra, mode = use.get("output_padding", [0] * 3)[axis], use.get("auto_pad", "NOTSET")
        _require(extra < stride, "output_padding is not below the stride")
        _require(result <= stride * (size - 1) + extra + span, "the output's shape asks for negative padding")
        is_even = (stride * (size - 1) + extra + span - result) % 2 == 0
        _require(is_even or not use.get("output_shape"), "versions differ on the end that takes odd padding")
        _require(not (mode.startswith("SAME") and extra), "output_padding with auto_pad is ambiguous")


@rule_for("validate", "MaxPool", "AveragePool", "LpPool")
def _pool(use: _NodeContext) -> None:
    kernel = use.get("kernel_shape")
    _require(use.get("auto_pad", "NOTSET") == "NOTSET" or not use.get("ceil_mode"), "ceil_mode with auto_pad")
    for taps, (size, result, stride, dilation, span, before, after) in zip(kernel, _axes(use, kernel), strict=True):
        _require(span <= size + before + after and max(before, after) < taps, "the kernel does not fit")
        places = (np.arange(result) * stride - before)[:, None] + np.arange(taps) * dilation
        _require(((places >= 0) & (places < size)).any(1).all(), "a window holds only padding")
        if use.get("ceil_mode"):
            last = math.ceil((size + before + after - span) / stride) * stride
            _require(last < size + before, "opsets differ on a window that starts in the padding")
        overhangs = places.max() >= size + after
        _require(not (overhangs and use.get("count_include_pad")), "the divisor of a partial window is not stated")


@rule_for("validate", "Pad")
def _pad(use: _NodeContext) -> None:
    pads, axes, mode = use.constant(1), use.constant(3), use.get("mode", "constant")
    if pads is None:
        raise InvalidModel("the pads are not constant")
    sizes = np.array(use.shape(0))[slice(None) if axes is None else axes]
    _require(pads.size == 2 * sizes.size, "the pads don't fit the axes")
    pairs = pads.reshape(2, -1)
    _require((sizes + pairs.clip(max=0).sum(0) > 0).all(), "everything is cropped")
    _require(mode == "constant" or pads.min() >= 0, "the order of cropping and padding is not stated")
    _require(mode in ("constant", "edge") or (pairs < sizes).all(), "the padding is wider than the data")


@rule_for("validate", "Resize")
def _resize(use: _NodeContext) -> None:
    scales, mode = use.constant(2), use.get("mode", "nearest")
    coordinates = use.get("coordinate_transformation_mode", "half_pixel")
    _require(use.shape(0)[:2] == use.result[:2], "few runtimes offer to resize the batch or the channels")
    if scales is not None and scales.size:
        before, after = (
            np.array(shape)[list(use.get("axes", range(len(shape))))] for shape in (use.shape(0), use.result)
        )
        _require(
            before.shape == scales.shape and (before * scales == after).all(),
            "the scale of a rounded size is ambiguous",
        )
    _require(use.get("antialias") or mode == "cubic" or not use.get("exclude_outside"), "nothing is outside")
    _require(not use.get("antialias") or (use.get("exclude_outside") and mode != "nearest"), "edges are not stated")
    for size, result in zip(use.shape(0), use.result, strict=True):
        _require(result > 1 or size == 1 or coordinates not in ("align_corners", "pytorch_half_pixel"), "one sample")
        corners = coordinates == "align_corners"
        step = Fraction(size - 1, max(result - 1, 1)) if corners else Fraction(size, result)
        if mode == "nearest" and step and (step.numerator * step.denominator).bit_count() > 1:
            half = 0.5 * ("half_pixel" in coordinates)
            sources = (np.arange(result) + half) * float(step) - half
            shifted = sources[sources > 0] + 0.5 * use.get("nearest_mode", "round").startswith("round")
            _require((abs(shifted - shifted.round()) > _NEAR_A_TIE).all(), "rounding decides the nearest sample")


@rule_for("validate", "BatchNormalization")
def _per_channel(use: _NodeContext) -> None:
    _require(all(shape == use.shape(0)[1:2] for shape in use.others), "there is not one value for each channel")


@rule_for("validate", "InstanceNormalization", "GroupNormalization")
def _instance_norm(use: _NodeContext) -> None:
    _per_channel(use)
    _require_several(math.prod(use.result[1:]) // use.get("num_groups", use.result[1]))


def _require_several(count: int) -> None:
    _require(count > 1, "a lone element is normalised to its own rounding error over epsilon")


@rule_for("validate", "PRelu")
def _keeps_shape(use: _NodeContext) -> None:
    _require(_broadcasts_to(use.others, use.shape(0)), "an operand does not broadcast to the first")


@rule_for("validate", "LayerNormalization", "RMSNormalization")
def _layer_norm(use: _NodeContext) -> None:
    _require(all(shape == use.shape(0)[use.get("axis", -1) :] for shape in use.others), "the scale does not fit")
    _require_several(math.prod(use.others[0]))


def _broadcasts_to(shapes: Sequence[Shape], whole: Shape) -> bool:
    fits = (
        len(s) <= len(whole) and all(a in (1, b) for a, b in zip(s[::-1], whole[::-1], strict=False)) for s in shapes
    )
    return all(fits)


@rule_for("validate", "Gemm")
def _gemm(use: _NodeContext) -> None:
    _require(_broadcasts_to(use.others[1:], use.result), "C does not broadcast to the product")


@rule_for("validate", "GatherElements", "ScatterElements")
def _elements(use: _NodeContext) -> None:
    indices = use.shape(1)
    axis = use.get("axis", 0) % len(indices)
    fits = [a == b or position == axis for position, (a, b) in enumerate(zip(use.shape(0), indices, strict=True))]
    _require(all(fits) and use.others[1:] in ([], [indices]), "the indices don't fit the data")
    if use.node.op == "ScatterElements" and not use.get("reduction"):
        places = np.sort(np.asarray(use.constant(1)) % use.shape(0)[axis], axis)
        _require(np.diff(places, axis=axis).all(), "the order of repeated updates is not stated")


@rule_for("validate", "QuantizeLinear", "DequantizeLinear")
def _quantisation(use: _NodeContext) -> None:
    _positive_scales(use, 1)
    if use.shape(1):
        axis, block, shape = use.get("axis", 1), use.get("block_size"), list(use.result)
        _require(-len(shape) <= axis < len(shape), "there is no such axis")
        shape[axis] = -(-shape[axis] // (block or 1))
        wanted = tuple(shape) if block else (shape[axis],)
        _require(all(each == wanted for each in use.others), "there is not one scale for each slice or block")


@rule_for("validate", "ScatterND")
def _scatter_nd(use: _NodeContext) -> None:
    *rows, depth = use.shape(1)
    _require(use.shape(2) == (*rows, *use.shape(0)[depth:]), "the updates don't fit the indices")
    _require(use.get("reduction") or math.prod(rows) == 1 or _are_distinct(use), "repeated updates have no order")


def _are_distinct(use: _NodeContext) -> bool:
    if (indices := use.constant(1)) is None:
        return False
    rows = indices.reshape(-1, indices.shape[-1]) % use.shape(0)[: indices.shape[-1]]
    return len(np.unique(rows, axis=0)) == len(rows)


@rule_for("validate", "GatherND")
def _gather_nd(use: _NodeContext) -> None:
    batch = use.get("batch_dims", 0)
    _require(use.shape(0)[:batch] == use.shape(1)[:batch], "the batches differ")


@rule_for("validate", "ReverseSequence")
def _reverse_sequence(use: _NodeContext) -> None:
    batch, time = use.get("batch_axis", 1), use.get("time_axis", 0)
    _require(batch != time, "the batch and time have one axis")
    _lengths_fit(use, 1, use.shape(0)[time], use.shape(0)[batch])


def _lengths_fit(use: _NodeContext, position: int, steps: int, batch: int) -> None:
    lengths = use.constant(position)
    _require(use.shape(position) == (batch,), "there is not one length for each sequence")
    _require(lengths is None or (lengths.min() > 0 and lengths.max() <= steps), "a length is out of range")


@rule_for("validate", "RNN", "GRU", "LSTM")
def _recurrent(use: _NodeContext) -> None:
    node, order, (ways, gates, hidden) = use.node, -1 if use.get("layout") else 1, use.shape(2)
    steps, batch = use.shape(0)[:2][::order]
    state = (*(ways, batch)[::order], hidden)
    wanted = {1: (ways, gates, use.shape(0)[2]), 3: (ways, 2 * gates), 5: state, 6: state, 7: (ways, 3 * hidden)}
    _require(all(use.shape(n) == shape for n, shape in wanted.items() if node.has_input(n)), "an operand does not fit")
    _require(use.get("hidden_size") == hidden, "hidden_size is not that of the weights")
    _require(ways == 1 + (use.get("direction") == "bidirectional"), "the weights are for another direction")
    if node.has_input(4):
        _lengths_fit(use, 4, steps, batch)


@rule_for("validate", "RotaryEmbedding")
def _rotary_embedding(use: _NodeContext) -> None:
    if len(use.result) == 4:
        batch, _, length, size = use.result
        width, places = (
            use.get("rotary_embedding_dim") or size,
            use.shape(3) if use.node.has_input(3) else use.shape(1)[:-1],
        )
        fits = use.shape(1) == use.shape(2) and 2 * use.shape(1)[-1] == width <= size and places == (batch, length)
        _require(fits and size % 2 == 0, "the tables don't fit")


@rule_for("validate", "Einsum")
def _einsum(use: _NodeContext) -> None:
    sizes: dict[str, int] = {}
    for position, term in enumerate(use.get("equation").replace(" ", "").partition("->")[0].split(",")):
        before, _, after = term.partition("...")
        shape = use.shape(position)
        named = (*zip(before, shape, strict=False), *zip(after[::-1], shape[::-1], strict=False))
        _require(all(sizes.setdefault(letter, size) == size for letter, size in named), "a letter has two sizes")


@rule_for("validate", "Attention")
def _attention(use: _NodeContext) -> None:
    query, key, value, *mask = (use.shape(position) for position in range(len(use.node.inputs)))
    heads = (query[1], key[1]) if len(query) == 4 else (use.get("q_num_heads", 0), use.get("kv_num_heads", 0))
    _require(query[0] == key[0] and key[:-1] == value[:-1] and all(heads), "the keys don't fit")
    _require(heads[0] % heads[1] == 0 and mask in ([], [(query[-2], key[-2])]), "the heads or the mask don't fit")


@rule_for("validate", "Split")
def _split(use: _NodeContext) -> None:
    axis = use.get("axis", 0)
    _require(sum(use.shapes[name][axis] for name in use.node.outputs) == use.shape(0)[axis], "the parts don't add up")
