"""Matrix products and recurrent layers."""

import numpy as np

from neurofuzz.runtimes.generator.builder import ModelBuilder, Value, layer
from neurofuzz.runtimes.generator.elementwise import broadcasting
from neurofuzz.runtimes.test_case import Shape

_WIDTHS = (1, 3, 8, 17)
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def _factor(graph: ModelBuilder, shape: Shape) -> Value:
    return graph.input(shape) if graph.pick("factor", ("constant", "input")) == "input" else graph.weight(shape)


@layer("MatMul", least=1)
def product(graph: ModelBuilder, op: str, x: Value) -> Value:
    is_right, width = graph.pick("swapped", (False, True)), graph.pick("width", _WIDTHS)
    inner = x.shape[-2 if is_right and x.rank > 1 else -1]
    matrix = (width, inner) if is_right else (inner, width)
    forms = {"matrix": matrix, "vector": (inner,), "batch": (*x.shape[:-2], *matrix), "broadcast": (1, *matrix)}
    forms["larger"] = (2, *(3 if size == 1 else 1 for size in x.shape[:-2]), *matrix)
    other = _factor(graph, forms[graph.pick("form", list(forms))])
    return graph.add(op, *((other, x) if is_right else (x, other)))


@layer("Gemm", least=1)
def dense(graph: ModelBuilder, op: str, x: Value) -> Value:
    x = x if x.rank == 2 else graph.add("Flatten", x)
    options = {"transA": (None, 1), "transB": (None, 1), "alpha": (None, -0.5), "beta": (None, 0.0, 2.0)}
    named = {name: graph.pick(name, values) for name, values in options.items()}
    (rows, inner), width = x.shape[:: -1 if named["transA"] else 1], graph.pick("width", _WIDTHS)
    weight = _factor(graph, (width, inner) if named["transB"] else (inner, width))
    bias = graph.weight(broadcasting(graph, (rows, width))) if graph.pick("bias", (False, True)) else None
    return graph.add(op, x, weight, C=bias, **named)


@layer("Einsum", least=2, most=4)
def einsum(graph: ModelBuilder, op: str, x: Value) -> Value:
    axes = "abcd"[: x.rank]
    alone = {
        "sum": f"{axes}->{axes[1:]}",
        "reverse": f"{axes}->{axes[::-1]}",
        "total": f"{axes}->",
        "sorted": axes[::-1],
        "rows": "...y->...",
    }
    paired = {
        "product": f"{axes},{axes[-1]}z->{axes[:-1]}z",
        "ellipsis": "...y,yz->...z",
        "implicit": f"{axes},{axes[-1]}z",
        "transposed": f"{axes},{axes[-1]}z->z{axes[:-1]}",
        "kept": f"{axes},{axes[-1]}z->{axes}z",
        "summed": f"{axes},{axes[-1]}z->{axes[:-1]}",
    }
    form = graph.pick("equation", [*alone, *paired, "diagonal"])
    if form == "diagonal":
        return graph.add(op, x, _factor(graph, x.shape[-1:] * 2), equation=f"{axes},{axes[-1] * 2}->{axes}")
    others = [_factor(graph, (x.shape[-1], 3))] if form in paired else []
    return graph.add(op, x, *others, equation=(alone | paired)[form])


@layer(*_GATES, least=3, most=3)
def recurrent(graph: ModelBuilder, op: str, x: Value) -> Value:
    direction, hidden = graph.pick("direction", (None, "reverse", "bidirectional")), graph.pick("hidden", (1, 3, 8))
    ways, gates = 1 + (direction == "bidirectional"), _GATES[op] * hidden
    weights = [graph.constant(graph.rng.normal(0, 0.4, (ways, gates, size))) for size in (x.shape[2], hidden)]
    layout = graph.pick("layout", (None, None, 1)) if graph.takes(op, "layout") else None
    steps, batch = x.shape[:2][:: -1 if layout else 1]
    state = (batch, ways, hidden) if layout else (ways, batch, hidden)
    shapes: dict[str, Shape] = {"B": (ways, 2 * gates), "initial_h": state}
    shapes |= {"initial_c": state, "P": (ways, 3 * hidden)} if op == "LSTM" else {}
    named: dict[str, object] = {
        name: graph.weight(shape) for name, shape in shapes.items() if graph.pick(name, (False, True))
    }
    if graph.pick("sequence_lens", (False, False, True)):
        named["sequence_lens"] = graph.rng.integers(1, steps + 1, batch, np.int32)
    if squash := graph.pick("activation", (None, None, "Relu", "Sigmoid")):
        named["activations"] = {"RNN": [squash], "GRU": ["Sigmoid", squash], "LSTM": ["Sigmoid", squash, "Tanh"]}[
            op
        ] * ways
    if op == "GRU":
        named["linear_before_reset"] = graph.pick("linear_before_reset", (None, 1))
    count = graph.pick("outputs", range(1, 3 + (op == "LSTM")))
    return graph.add_several(op, count, x, *weights, hidden_size=hidden, direction=direction, layout=layout, **named)[
        -1
    ]


@layer("Attention", least=3, most=4)
def attention(graph: ModelBuilder, op: str, x: Value) -> Value:
    heads = x.shape[1] if x.rank == 4 else 2 - x.shape[2] % 2
    shared, length = graph.pick("grouped", (False, True)), graph.pick("keys", (x.shape[-2], 3))
    kept, size = 1 if shared else heads, x.shape[-1] // (heads if x.rank == 3 else 1)
    shape = (x.shape[0], kept, length, size) if x.rank == 4 else (x.shape[0], length, kept * size)
    named: dict[str, object] = {"q_num_heads": heads, "kv_num_heads": kept} if x.rank == 3 else {}
    for name, options in {"is_causal": (None, 1), "scale": (None, 0.25), "softcap": (None, 2.0)}.items():
        named[name] = graph.pick(name, options)
    # The specification's text and its own function differ on whether the mask or the cap comes first.
    if not named["softcap"] and graph.pick("mask", (False, True)):
        named["attn_mask"] = graph.weight((x.shape[-2], length))
    return graph.add(op, x, graph.input(shape), graph.input(shape), **named)


@layer("RotaryEmbedding", least=4, most=4)
def rotary_embedding(graph: ModelBuilder, op: str, x: Value) -> Value:
    x = graph.add("Concat", x, x, axis=3) if x.shape[3] % 2 else x
    width, (batch, _, length, size) = graph.pick("rotary_embedding_dim", (None, 2)), x.shape
    positions = graph.rng.integers(0, 5, (batch, length)) if graph.pick("positions", (False, True)) else None
    shape = (*((batch, length) if positions is None else (5,)), (width or size) // 2)
    named = {"interleaved": graph.pick("interleaved", (None, 1)), "rotary_embedding_dim": width}
    return graph.add(op, x, graph.weight(shape), graph.weight(shape), position_ids=positions, **named)
