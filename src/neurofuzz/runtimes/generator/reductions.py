"""Reductions, rankings and normalisations."""

from onnx import TensorProto

from neurofuzz.runtimes.generator.builder import ModelBuilder, Value, layer
from neurofuzz.runtimes.generator.elementwise import within

_DOMAINS = {"ReduceLogSum": (0.125, 1e4), "ReduceProd": (-1.25, 1.25)}
_TOTAL = ("L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Sum", "SumSquare")
_EPSILONS = (None, 0.1)


@layer(*(f"Reduce{name}" for name in _TOTAL), *_DOMAINS, least=1)
def reduction(graph: ModelBuilder, op: str, x: Value) -> Value:
    x = within(graph, x, *_DOMAINS[op]) if op in _DOMAINS else x
    may_idle = graph.takes(op, "noop_with_empty_axes")
    match graph.pick("axes", ("all", "one", *["several", "spatial"] * (x.rank > 2), *["none"] * may_idle)):
        case "all":
            axes = None
        case "none":
            return graph.add(op, x, noop_with_empty_axes=1)
        case "one":
            axes = [graph.axis(x.rank)]
        case "several":
            axes = graph.axes(x.rank, 2)
        case _:
            axes = list(range(2, x.rank))
    return graph.add(op, x, axes=axes, keepdims=graph.pick("keepdims", (None, 0)))


@layer("ArgMax", "ArgMin", least=1)
def place_of_extreme(graph: ModelBuilder, op: str, x: Value) -> Value:
    # Only from opset 12 does the specification say which of a tie is taken.
    if not graph.takes(op, "select_last_index"):
        return graph.add(f"Reduce{op[3:]}", x, axes=[graph.axis(x.rank)])
    axis, keep, last = graph.axis(x.rank), graph.pick("keepdims", (None, 0)), graph.pick("last", (None, 1))
    return graph.add("Cast", graph.add(op, x, axis=axis, keepdims=keep, select_last_index=last), to=TensorProto.FLOAT)


@layer("TopK", least=1)
def top(graph: ModelBuilder, op: str, x: Value) -> Value:
    axis = graph.axis(x.rank)
    counts = {"one": 1, "some": (x.shape[axis] + 1) // 2, "all": x.shape[axis]}
    count, largest = counts[graph.pick("k", list(counts))], graph.pick("largest", (None, 0))
    return graph.add_several(op, 2, x, K=[count], axis=axis, largest=largest)[0]


@layer("CumSum", least=1)
def running_sum(graph: ModelBuilder, op: str, x: Value) -> Value:
    named = {name: graph.pick(name, (None, 1)) for name in ("exclusive", "reverse")}
    return graph.add(op, x, axis=graph.axis(x.rank), **named)


@layer("Softmax", "LogSoftmax", "Hardmax", least=1)
def softmax(graph: ModelBuilder, op: str, x: Value) -> Value:
    return graph.add(op, x, axis=graph.axis(x.rank) if x.rank < 2 or graph.pick("named", (False, True)) else None)


@layer("LpNormalization", least=1)
def unit_length(graph: ModelBuilder, op: str, x: Value) -> Value:
    return graph.add(op, x, axis=graph.axis(x.rank), p=graph.pick("p", (None, 1)))


@layer("BatchNormalization", least=2)
def batch_norm(graph: ModelBuilder, op: str, x: Value) -> Value:
    parameters = [graph.weight(x.shape[1:2], style) for style in ("normal", "normal", "normal", "positive")]
    return graph.add(op, x, *parameters, epsilon=graph.pick("epsilon", _EPSILONS))


@layer("InstanceNormalization", "GroupNormalization", least=3)
def instance_norm(graph: ModelBuilder, op: str, x: Value) -> Value:
    divisors = [n for n in range(1, x.shape[1] + 1) if x.shape[1] % n == 0]
    groups = int(graph.rng.choice(divisors)) if op == "GroupNormalization" else None
    scale, bias = graph.weight(x.shape[1:2]), graph.weight(x.shape[1:2])
    return graph.add(op, x, scale, bias, num_groups=groups, epsilon=graph.pick("epsilon", _EPSILONS))


@layer("LayerNormalization", least=1)
def layer_norm(graph: ModelBuilder, op: str, x: Value) -> Value:
    axis = graph.axis(x.rank)
    bias = graph.weight(x.shape[axis:]) if graph.pick("bias", (False, True)) else None
    named = {"B": bias, "axis": axis, "epsilon": graph.pick("epsilon", _EPSILONS)}
    return graph.add_several(op, graph.pick("outputs", (1, 1, 3)), x, graph.weight(x.shape[axis:]), **named)[0]


@layer("RMSNormalization", least=1)
def rms_norm(graph: ModelBuilder, op: str, x: Value) -> Value:
    axis = graph.axis(x.rank)
    return graph.add(op, x, graph.weight(x.shape[axis:]), axis=axis, epsilon=graph.pick("epsilon", _EPSILONS))


@layer("LRN", least=4, most=4)
def local_response(graph: ModelBuilder, op: str, x: Value) -> Value:
    options = {"size": (1, 2, 3, 5), "alpha": (None, 0.5), "beta": (None, 0.5, 1.0), "bias": (None, 2.0)}
    return graph.add(op, x, **{name: graph.pick(name, values) for name, values in options.items()})
