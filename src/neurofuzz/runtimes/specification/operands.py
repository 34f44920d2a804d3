"""The rules for the shapes and values of operands."""

import math
from collections.abc import Sequence

import numpy as np

from neurofuzz.graph.operator_table import rule_for
from neurofuzz.runtimes.specification.context import NodeContext, require, require_positive_scales
from neurofuzz.runtimes.test_case import Shape


@rule_for("validate", "QLinearMatMul")
def _integer_product(use: NodeContext) -> None:
    require(use.shape(4) in ((), use.shape(3)[1:]), "there is not one scale for each column")
    require_positive_scales(use, 1, 4, 6)


@rule_for("validate", "BatchNormalization")
def _per_channel(use: NodeContext) -> None:
    require(all(shape == use.shape(0)[1:2] for shape in use.others), "there is not one value for each channel")


@rule_for("validate", "InstanceNormalization", "GroupNormalization")
def _instance_norm(use: NodeContext) -> None:
    _per_channel(use)
    _require_several(math.prod(use.result[1:]) // use.get("num_groups", use.result[1]))


def _require_several(count: int) -> None:
    require(count > 1, "a lone element is normalised to its own rounding error over epsilon")


@rule_for("validate", "PRelu")
def _keeps_shape(use: NodeContext) -> None:
    require(_broadcasts_to(use.others, use.shape(0)), "an operand does not broadcast to the first")


@rule_for("validate", "LayerNormalization", "RMSNormalization")
def _layer_norm(use: NodeContext) -> None:
    require(all(shape == use.shape(0)[use.get("axis", -1) :] for shape in use.others), "the scale does not fit")
    _require_several(math.prod(use.others[0]))


def _broadcasts_to(shapes: Sequence[Shape], whole: Shape) -> bool:
    fits = (
        len(s) <= len(whole) and all(a in (1, b) for a, b in zip(s[::-1], whole[::-1], strict=False)) for s in shapes
    )
    return all(fits)


@rule_for("validate", "Gemm")
def _gemm(use: NodeContext) -> None:
    require(_broadcasts_to(use.others[1:], use.result), "C does not broadcast to the product")


@rule_for("validate", "GatherElements", "ScatterElements")
def _elements(use: NodeContext) -> None:
    indices = use.shape(1)
    axis = use.get("axis", 0) % len(indices)
    fits = [a == b or position == axis for position, (a, b) in enumerate(zip(use.shape(0), indices, strict=True))]
    require(all(fits) and use.others[1:] in ([], [indices]), "the indices don't fit the data")
    if use.node.op == "ScatterElements" and not use.get("reduction"):
        places = np.sort(np.asarray(use.constant(1)) % use.shape(0)[axis], axis)
        require(np.diff(places, axis=axis).all(), "the order of repeated updates is not stated")


@rule_for("validate", "QuantizeLinear", "DequantizeLinear")
def _quantisation(use: NodeContext) -> None:
    require_positive_scales(use, 1)
    if use.shape(1):
        axis, block, shape = use.get("axis", 1), use.get("block_size"), list(use.result)
        require(-len(shape) <= axis < len(shape), "there is no such axis")
        shape[axis] = -(-shape[axis] // (block or 1))
        wanted = tuple(shape) if block else (shape[axis],)
        require(all(each == wanted for each in use.others), "there is not one scale for each slice or block")


@rule_for("validate", "ScatterND")
def _scatter_nd(use: NodeContext) -> None:
    *rows, depth = use.shape(1)
    require(use.shape(2) == (*rows, *use.shape(0)[depth:]), "the updates don't fit the indices")
    require(use.get("reduction") or math.prod(rows) == 1 or _are_distinct(use), "repeated updates have no order")


def _are_distinct(use: NodeContext) -> bool:
    if (indices := use.constant(1)) is None:
        return False
    rows = indices.reshape(-1, indices.shape[-1]) % use.shape(0)[: indices.shape[-1]]
    return len(np.unique(rows, axis=0)) == len(rows)


@rule_for("validate", "GatherND")
def _gather_nd(use: NodeContext) -> None:
    batch = use.get("batch_dims", 0)
    require(use.shape(0)[:batch] == use.shape(1)[:batch], "the batches differ")


@rule_for("validate", "ReverseSequence")
def _reverse_sequence(use: NodeContext) -> None:
    batch, time = use.get("batch_axis", 1), use.get("time_axis", 0)
    require(batch != time, "the batch and time have one axis")
    _lengths_fit(use, 1, use.shape(0)[time], use.shape(0)[batch])


def _lengths_fit(use: NodeContext, position: int, steps: int, batch: int) -> None:
    lengths = use.constant(position)
    require(use.shape(position) == (batch,), "there is not one length for each sequence")
    require(lengths is None or (lengths.min() > 0 and lengths.max() <= steps), "a length is out of range")


@rule_for("validate", "RNN", "GRU", "LSTM")
def _recurrent(use: NodeContext) -> None:
    node, order, (ways, gates, hidden) = use.node, -1 if use.get("layout") else 1, use.shape(2)
    steps, batch = use.shape(0)[:2][::order]
    state = (*(ways, batch)[::order], hidden)
    wanted = {1: (ways, gates, use.shape(0)[2]), 3: (ways, 2 * gates), 5: state, 6: state, 7: (ways, 3 * hidden)}
    require(all(use.shape(n) == shape for n, shape in wanted.items() if node.has_input(n)), "an operand does not fit")
    require(use.get("hidden_size") == hidden, "hidden_size is not that of the weights")
    require(ways == 1 + (use.get("direction") == "bidirectional"), "the weights are for another direction")
    if node.has_input(4):
        _lengths_fit(use, 4, steps, batch)


@rule_for("validate", "RotaryEmbedding")
def _rotary_embedding(use: NodeContext) -> None:
    if len(use.result) == 4:
        batch, _, length, size = use.result
        width, places = (
            use.get("rotary_embedding_dim") or size,
            use.shape(3) if use.node.has_input(3) else use.shape(1)[:-1],
        )
        fits = use.shape(1) == use.shape(2) and 2 * use.shape(1)[-1] == width <= size and places == (batch, length)
        require(fits and size % 2 == 0, "the tables don't fit")


@rule_for("validate", "Einsum")
def _einsum(use: NodeContext) -> None:
    sizes: dict[str, int] = {}
    for position, term in enumerate(use.get("equation").replace(" ", "").partition("->")[0].split(",")):
        before, _, after = term.partition("...")
        shape = use.shape(position)
        named = (*zip(before, shape, strict=False), *zip(after[::-1], shape[::-1], strict=False))
        require(all(sizes.setdefault(letter, size) == size for letter, size in named), "a letter has two sizes")


@rule_for("validate", "Attention")
def _attention(use: NodeContext) -> None:
    query, key, value, *mask = (use.shape(position) for position in range(len(use.node.inputs)))
    heads = (query[1], key[1]) if len(query) == 4 else (use.get("q_num_heads", 0), use.get("kv_num_heads", 0))
    require(query[0] == key[0] and key[:-1] == value[:-1] and all(heads), "the keys don't fit")
    require(heads[0] % heads[1] == 0 and mask in ([], [(query[-2], key[-2])]), "the heads or the mask don't fit")


@rule_for("validate", "Split")
def _split(use: NodeContext) -> None:
    axis = use.get("axis", 0)
    require(sum(use.shapes[name][axis] for name in use.node.outputs) == use.shape(0)[axis], "the parts don't add up")
