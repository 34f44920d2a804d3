"""Matrix products and recurrent layers."""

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
    alone = {"sum": f"{axes}->{axes[1:]}", "reverse": f"{axes}->{axes[::-1]}"}
    paired = {
        "product": f"{axes},{axes[-1]}z->{axes[:-1]}z",
        "ellipsis": "...y,yz->...z",
        "implicit": f"{axes},{axes[-1]}z",
    }
    form = graph.pick("equation", [*alone, *paired])
    others = [_factor(graph, (x.shape[-1], 3))] if form in paired else []
    return graph.add(op, x, *others, equation=(alone | paired)[form])


@layer(*_GATES, least=3, most=3)
def recurrent(graph: ModelBuilder, op: str, x: Value) -> Value:
    direction, hidden = graph.pick("direction", (None, "reverse", "bidirectional")), graph.pick("hidden", (1, 3, 8))
    ways, gates = 1 + (direction == "bidirectional"), _GATES[op] * hidden
    weights = [graph.constant(graph.rng.normal(0, 0.4, (ways, gates, size))) for size in (x.shape[2], hidden)]
    shapes = {"B": (ways, 2 * gates), "initial_h": (ways, x.shape[1], hidden)}
    named: dict[str, object] = {
        name: graph.weight(shape) for name, shape in shapes.items() if graph.pick(name, (False, True))
    }
    if op == "GRU":
        named["linear_before_reset"] = graph.pick("linear_before_reset", (None, 1))
    return graph.add(op, x, *weights, hidden_size=hidden, direction=direction, **named)
