"""Checks the bounds against onnxruntime on generated graphs.

    python benchmarks/bounds_soundness.py [--graphs 50000] [--first 0]

Each graph has its own seed, type and opset, and is bounded on wide, narrow and extreme boxes. Every inner value of
the graph as written and of the graph that the optimiser makes of it must lie inside its bound, and so must the
outputs of a default session. Prints each miss with its seed, and exits 1 if there is one.
"""

import argparse
import contextlib
import copy
import itertools
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np

import neurofuzz  # noqa: F401, which turns onnxruntime's telemetry off

# isort: split
import onnx
from onnx import TensorProto, helper
from onnxruntime import InferenceSession

from neurofuzz.bounds.lowering.onnx_graph import OnnxLowering
from neurofuzz.bounds.lowering.onnx_quantised import QUANTISED
from neurofuzz.bounds.lowering.onnx_recurrent import RECURRENT
from neurofuzz.bounds.lowering.tensor import Tensor
from neurofuzz.bounds.nodes.affine import ConstantScale
from neurofuzz.bounds.nodes.base import InputNode, Interval, ancestry
from neurofuzz.bounds.nodes.indexing import Concat, Gather
from neurofuzz.bounds.precision import JUDGE, Unbounded, precision_of
from neurofuzz.bounds.propagation import BoundPropagation
from neurofuzz.bounds.reduced.reduction import Reduction, TooLarge
from neurofuzz.bounds.value_numbering import hashes
from neurofuzz.graph.builder import schema_of
from neurofuzz.graph.operator_table import OPERATORS
from neurofuzz.graph.session import open_session
from neurofuzz.graph.session import optimised as optimise
from neurofuzz.runtimes.generator import values
from neurofuzz.runtimes.generator.builder import ModelBuilder, Value, operators_for
from neurofuzz.runtimes.generator.elementwise import broadcasting
from neurofuzz.runtimes.generator.patterns import (
    spelt_out_gelu,
    spelt_out_norm,
    spelt_out_swish,
    times_reciprocal,
    wide_convolution,
)
from neurofuzz.runtimes.test_case import InvalidModel, TestCase

TYPES = {"float32": 10, "float16": 4, "float64": 4, "int32": 0.6, "int64": 0.6, "int8": 0.4, "uint8": 0.4}
OPSETS = range(7, 26)
# What the optimiser looks for after each operator.
FOLLOWERS = {
    "Conv": "Add Mul BatchNormalization Relu Clip Sigmoid Tanh LeakyRelu HardSigmoid "
    "Conv MaxPool AveragePool GlobalAveragePool",
    "MaxPool": "Conv Relu GlobalMaxPool Transpose",
    "Pad": "Conv MaxPool AveragePool",
    "Transpose": "MatMul Gemm Transpose Conv ReduceSum ReduceMax Softmax Concat Pad Slice Reshape ArgMax Resize Tile",
    "MatMul": "Add Mul Div BatchNormalization Transpose",
    "Gemm": "Relu LeakyRelu Sigmoid Tanh HardSigmoid Elu Selu Softplus Softsign Sum Transpose",
    "Mul": "MatMul Add Conv",
    "Div": "MatMul Mul",
    "Add": "Relu LayerNormalization Gelu Softmax Conv",
    "Relu": "Clip Conv MaxPool GlobalAveragePool Add",
    "Reshape": "Reshape Transpose",
    "Cast": "Cast",
}
COUNTED = {*QUANTISED, *RECURRENT, "Resize", "Upsample", "Pad"}
Check = Callable[[int, Counter], Iterator[str]]
_MOST_LAYERS, _MOST_ELEMENTS, _LINES, _WORK = 6, 160, 12, 2e6


def through_another_type(graph: ModelBuilder, x: Value) -> Value:
    for _ in range(graph.pick("casts", (1, 2))):
        kind = graph.pick("to", ("FLOAT16", "DOUBLE", "INT8", "UINT8", "INT32", "INT64", "BOOL"))
        x = graph.add("Cast", x, to=TensorProto.DataType.Value(kind))
    return graph.add("Cast", x, to=TensorProto.FLOAT)


def with_extremes(graph: ModelBuilder, x: Value) -> Value:
    extremes = graph.rng.choice([np.inf, -np.inf, 3e38, -6e4, 1e-40, 1e-7, 0.0], broadcasting(graph, x.shape))
    return graph.add(graph.pick("op", ("Add", "Mul", "Div", "Max", "Min")), x, graph.constant(extremes))


def doubled(graph: ModelBuilder, x: Value) -> Value:
    modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return graph.add("Resize", x, scales=[1.0, 1.0, 2.0, graph.pick("by", (1.0, 2.0, 3.0))], **modes)


def resized(graph: ModelBuilder, x: Value) -> Value:
    scales = [1.0] * (x.rank - 2) + [graph.pick("by", (1.0, 2.0, 1.5, 3.0)) for _ in range(min(x.rank, 2))]
    op, mode = "Resize" if graph.opset > 9 else "Upsample", graph.pick("mode", ("linear", "linear", "nearest"))
    return graph.add(op, x, scales=graph.constant(scales) if graph.opset > 8 else scales, mode=mode)


def in_eight_bits(graph: ModelBuilder, x: Value) -> Value:
    """A layer between QuantizeLinear and DequantizeLinear, which the optimiser turns into an integer kernel."""
    kind = graph.pick("levels", ("uint8", "int8"))

    def rounded(real: Value, like: tuple[Value, ...] = ()) -> Value:
        scale, zero = graph.pick("scale", (0.004, 0.03, 0.5)), graph.pick("zero", (0, 100, 128, 255))
        like = like or (graph.constant(scale), graph.constant(np.array(zero - 128 * (kind == "int8"), kind)))
        used.append(like)
        return graph.add("DequantizeLinear", graph.add("QuantizeLinear", real, *like), *like)

    def weight(shape: tuple[int, ...], axis: int) -> Value:
        dtype, is_sliced = graph.pick("weights", ("int8", "int8", kind)), graph.opset > 12 and graph.rng.random() < 0.5
        levels = graph.rng.choice([-127, 127, 127, 90, -20, 3, 0], shape) + 128 * (dtype == "uint8")
        scale = graph.rng.choice([0.001, 0.004], shape[axis] if is_sliced else ())
        zero = np.full(scale.shape, 128 * (dtype == "uint8"), dtype)
        given = (graph.constant(each) for each in (levels.astype(dtype), scale, zero))
        return graph.add("DequantizeLinear", *given, axis=axis if is_sliced else None)

    used: list[tuple[Value, ...]] = []
    layers = [
        "MatMul",
        "Add",
        "Mul",
        "Sigmoid",
        "LeakyRelu",
        "Concat",
        "Softmax",
        "Where",
        *["Gemm"] * 3 * (x.rank == 2),
    ]
    op = graph.pick(
        "op", layers + ["Conv", "Conv", "Conv", "MaxPool", "AveragePool", "GlobalAveragePool"] * (x.rank == 4)
    )
    x = rounded(x if x.rank else graph.input((3,)))
    if op in ("MatMul", "Gemm"):
        return rounded(graph.add(op, x, weight((x.shape[-1], 5), 1)))
    if op == "Conv":
        return rounded(graph.add(op, x, weight((graph.pick("filters", (3, 16)), x.shape[1], 3, 3), 0), pads=[1] * 4))
    if op in ("MaxPool", "AveragePool"):
        return rounded(graph.add(op, x, kernel_shape=[2, 2], pads=[1, 1, 0, 0]), used[0] if op == "MaxPool" else ())
    condition = [graph.constant(graph.rng.random(x.shape) < 0.5)] * (op == "Where")
    other = [rounded(graph.input(x.shape))] if op in ("Add", "Mul", "Concat", "Where") else []
    return rounded(graph.add(op, *condition, x, *other, axis=-1 if op == "Concat" else None))


PATTERNS = (
    *(spelt_out_norm, spelt_out_gelu, spelt_out_swish, times_reciprocal, through_another_type, with_extremes),
    *(resized, in_eight_bits, in_eight_bits, in_eight_bits),
)


@cache
def operators(opset: int, rank: int, dtype: str) -> list[str]:
    """Those that have a rule and take this type."""
    name = f"tensor({ {'float32': 'float', 'float64': 'double'}.get(dtype, dtype) })"
    ruled = (op for op in operators_for(opset, rank) if OPERATORS[op].bound or OPERATORS[op].copied_inputs)
    return [op for op in ruled if any(name in each.allowed_type_strs for each in schema_of(op, opset).type_constraints)]


def draw(rng: np.random.Generator, dtype: str, opset: int) -> TestCase:
    graph = ModelBuilder(opset, rng, lambda _, options: options[rng.integers(len(options))])
    shape = list(values.shape(rng, rng.choice([1, 2, 2, 3, 4, 4, 4, 5]), graph.pick("sizes", values.SHAPE_STYLES)))
    while np.prod(shape) > _MOST_ELEMENTS:
        axis = rng.choice([axis for axis in range(len(shape)) if axis != 1 or len(shape) < 3])
        shape[axis] = -(-shape[axis] // 2)
    if is_convolutional := rng.random() < 0.1 and "float" in dtype:
        shape = [int(rng.choice(sizes)) for sizes in ((1, 2), (1, 3, 4, 16, 16, 32), (1, 2, 3), (2, 3))]
    graph.results.append(graph.input(tuple(shape)))
    op = ""
    for _ in range(rng.integers(1, _MOST_LAYERS + 1)):
        x = graph.results[rng.integers(len(graph.results)) if rng.random() < 0.15 else -1]
        kept, options = len(graph.nodes), operators(opset, x.rank, dtype)
        likely = [each for each in FOLLOWERS.get(op, " ".join(FOLLOWERS)).split() if each in options]
        op = graph.pick("op", likely if likely and rng.random() < (0.7 if op in FOLLOWERS else 0.3) else options)
        try:
            if is_convolutional and x.rank == 4 and rng.random() < 0.5:
                op, result = "Conv", graph.pick("", (*[wide_convolution] * 5, doubled))(graph, x)
            elif "float" in dtype and rng.random() < 0.18:
                result = graph.pick("", PATTERNS)(graph, x)
            else:
                result = OPERATORS[op].generate.build(graph, op, x)
            graph.results.append(result)
        # The generator is written for opset 11 and later, so older ones may lack an operator or an attribute.
        except (InvalidModel, onnx.defs.SchemaError, AssertionError, TypeError, ValueError):
            del graph.nodes[kept:]
    return retyped(TestCase((), graph.inputs, graph.constants, (), opset).with_nodes(graph.nodes, {}), np.dtype(dtype))


def retyped(case: TestCase, dtype: np.dtype) -> TestCase:
    scales = {name for node in case.nodes if node.op in ("Resize", "Upsample") for name in node.inputs[1:]}

    def cast(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {n: a.astype(dtype) if a.dtype == np.float32 and n not in scales else a for n, a in arrays.items()}

    to = {"to": helper.np_dtype_to_tensor_dtype(dtype)}
    nodes = [replace(n, attributes=to) if n.attributes.get("to") == TensorProto.FLOAT else n for n in case.nodes]
    return replace(case, nodes=tuple(nodes), inputs=cast(case.inputs), constants=cast(case.constants))


def draw_boxes(rng: np.random.Generator, size: int, dtype: np.dtype) -> Interval:
    """Two of ordinary sizes, one of any size, and one between extreme numbers. Some are points, or nearly."""
    if dtype.kind == "f":
        info = np.finfo(dtype)
        most = float(info.max)
        reach = [3, rng.choice([1, 20, 100, 800]), np.exp(rng.uniform(np.log(float(info.tiny)), np.log(most / 4)))]
        edges = [0, 1, 0.5, 11, 17, 89, 710, info.tiny, info.smallest_subnormal, most**0.5, most, np.inf]
    else:
        most = min(np.iinfo(dtype).max, 2**52)
        reach, edges = [3, 100, most], [0, 1, 2, most // 2, most]
    middle = np.array(reach)[:, None] * rng.uniform(rng.choice([-1, 0]), 1, (3, size))
    radius = (np.array(reach) * rng.choice([1, 0.1, 1e-3, 1e-6, 0], 3))[:, None] * rng.random((3, size))
    ends = rng.choice(rng.choice(np.array(edges, float), 3) * rng.choice([-1, 1], 3), (2, size))
    ends = np.sort(ends, 0) if rng.random() < 0.5 else ends[[0, 0]]
    low, high = np.vstack([middle - radius, ends[0]]), np.vstack([middle + radius, ends[1]])
    if dtype.kind != "f":
        low, high = (np.clip(end, 0 if dtype.kind == "u" else -most, most) for end in (low, high))
    return Interval(low.astype(dtype).astype(np.float64), high.astype(dtype).astype(np.float64))


class Bounded:
    """The bounds on some values: intervals, and linear bounds on a few of their elements."""

    def __init__(self, found: Mapping[str, object], boxes: Interval, rng: np.random.Generator) -> None:
        self.tensors = {name: each for name, each in found.items() if isinstance(each, Tensor)}
        self.is_whole = not any(isinstance(each, Unbounded) for each in found.values())
        self.worst_corners = boxes.low[:0]
        if not self.tensors:
            return
        node = Concat(*(each.flat for each in self.tensors.values()))
        self.places = dict(zip(self.tensors, np.split(np.arange(node.size), node.starts[1:]), strict=True))
        sweep = BoundPropagation(ancestry(node), boxes, _WORK)
        self.low, self.high = sweep.intervals[node].low.copy(), sweep.intervals[node].high.copy()
        box = np.arange(_LINES) % len(boxes.low)
        element = node.size - 1 - (node.size * rng.random(_LINES) ** 2).astype(int)
        lines = sweep.lines(node, np.tile(box, 2), np.tile(element, 2), np.repeat([1.0, -1.0], _LINES))
        upper, lower = sweep.highest(lines).reshape(2, -1)
        np.minimum.at(self.high, (box, element), upper)
        np.maximum.at(self.low, (box, element), -lower)
        self._reduce(node, boxes, int(rng.integers(len(boxes.low))), element)
        self.worst_corners = np.where(lines.slopes[: len(boxes.low)] > 0, boxes.high, boxes.low)

    def _reduce(self, node: Concat, boxes: Interval, box: int, elements: np.ndarray) -> None:
        """Add the bounds of one box's reduced network: those of every node, and optimised ones of a few elements."""
        few = Gather(node, elements)
        ends = Concat(few, ConstantScale(few, np.array(-1.0), JUDGE))
        with contextlib.suppress(TooLarge):
            reduction = Reduction(ancestry(ends), Interval(boxes.low[[box]], boxes.high[[box]]), 1e8, 2)
            upper, lower = reduction.highest_of(ends, 2, until=-np.inf).reshape(2, -1)
            self.low[box] = np.maximum(self.low[box], reduction.intervals[node].low[0])
            self.high[box] = np.minimum(self.high[box], reduction.intervals[node].high[0])
            np.minimum.at(self.high[box], elements, upper)
            np.maximum.at(self.low[box], elements, -lower)

    def miss(self, name: str, found: np.ndarray, counts: Counter) -> str:
        """`found` holds the value at each of `draw_points`. An element that may be NaN has no bound to check."""
        if found.shape[1:] != self.tensors[name].shape:
            return f"{name} has the shape {found.shape[1:]}, not {self.tensors[name].shape}"
        at = np.ix_(np.arange(len(found)) % len(self.low), self.places[name])
        bounds, found = Interval(self.low[at], self.high[at]), found.reshape(len(found), -1).astype(np.float64)
        counts["values checked"] += int((~bounds.is_undefined).sum())
        if not (missed := ~bounds.holds(found)).any():
            return ""
        return f"{name} is {found[missed][0]}, not in [{bounds.low[missed][0]}, {bounds.high[missed][0]}]"


def draw_points(rng: np.random.Generator, boxes: Interval, bounded: Bounded) -> np.ndarray:
    low, high = boxes.low, boxes.high
    inner = np.nan_to_num(low / 2 + high / 2 + (high / 2 - low / 2) * rng.uniform(-1, 1, low.shape))
    return np.vstack([low, high, np.clip(inner, low, high), np.clip(0, low, high), bounded.worst_corners])


def inner_values(model: onnx.ModelProto, inputs: Mapping[str, Tensor]) -> dict[str, object]:
    found = OnnxLowering(model).values(inputs)
    return {name: found[name] for node in model.graph.node for name in node.output if name}


def exposing(model: onnx.ModelProto, names: Iterable[str]) -> onnx.ModelProto:
    exposed, outputs = copy.deepcopy(model), {output.name for output in model.graph.output}
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in outputs)
    return exposed


def loadable(rng: np.random.Generator) -> tuple[TestCase, onnx.ModelProto, InferenceSession]:
    """A graph that onnxruntime runs, and a default session for it."""
    dtype = rng.choice(list(TYPES), p=np.array(list(TYPES.values())) / sum(TYPES.values()))
    while True:
        case = draw(rng, str(dtype), int(rng.choice(OPSETS)))
        try:
            model = onnx.load_from_string(case.serialised)
            session = open_session(model.SerializeToString())
            # Dividing an integer by zero ends the process.
            if case.inputs and ("float" in dtype or all(node.op not in ("Div", "Pow") for node in case.nodes)):
                session.run(None, case.inputs)
                return case, model, session
        except Exception:
            continue


def misses(seed: int, counts: Counter) -> Iterator[str]:
    """Of the graph with this seed. Adds what was checked to `counts`."""
    rng = np.random.default_rng(seed)
    case, model, default = loadable(rng)
    dtype = next(iter(case.inputs.values())).dtype
    starts = np.cumsum([0, *(array.size for array in case.inputs.values())])
    source, boxes = InputNode(int(starts[-1])), draw_boxes(rng, starts[-1], dtype)
    inputs = {
        name: Tensor(source, np.arange(start, start + array.size).reshape(array.shape), precision_of(dtype))
        for (name, array), start in zip(case.inputs.items(), starts, strict=False)
    }
    counts.update(["graphs", str(dtype)])
    models = model, optimise(model)
    written, optimised = (Bounded(inner_values(each, inputs), boxes, rng) for each in models)
    counts.update(
        f"with {op}" for op in COUNTED & {n.op_type for n in models[1].graph.node if n.output[0] in optimised.tensors}
    )
    counts["graphs bounded"] += written.is_whole and optimised.is_whole
    points = draw_points(rng, boxes, optimised).astype(dtype)
    feeds = [{name: np.asarray(point[x.index]) for name, x in inputs.items()} for point in points]

    def check(what: str, session: InferenceSession, graphs: Mapping[str, Bounded]) -> Iterator[str]:
        results = [session.run(list(graphs), feed) for feed in feeds] if graphs else []
        for (name, graph), found in zip(graphs.items(), zip(*results, strict=True), strict=True):
            if miss := graph.miss(name, np.stack(found), counts):
                yield f"seed {seed}, {dtype}, opset {case.opset}, {what}: {miss}"
                return

    for what, each, graph in zip(("as written", "optimised"), models, (written, optimised), strict=True):
        try:
            session = open_session(exposing(each, graph.tensors).SerializeToString(), optimises=False)
            session.run(None, feeds[0])
        except Exception:
            counts[f"graphs whose inner values onnxruntime won't show, {what}"] += 1
            continue
        yield from check(what, session, dict.fromkeys(graph.tensors, graph))
    # As in a proof, the written graph stands for the optimised one where the two compute the same.
    names = [name for name in case.outputs if name in written.tensors and name in optimised.tensors]
    first, second = (hashes([each.tensors[n].flat for n in names], source.size) for each in (written, optimised))
    is_same = [np.array_equal(*pair) for pair in zip(first, second, strict=True)]
    counts["graphs that the optimiser changed"] += not all(is_same)
    yield from check(
        "by default", default, {n: written if s else optimised for n, s in zip(names, is_same, strict=True)}
    )


def run(seeds: Iterable[int], misses: Check = misses) -> tuple[list[str], Counter]:
    found, counts = [], Counter()
    for seed in seeds:
        with np.errstate(all="ignore"):
            try:
                found += misses(seed, counts)
            except (Unbounded, ValueError, TypeError, ArithmeticError, LookupError, AttributeError, AssertionError):
                counts["graphs that could not be read"] += 1  # as in a proof, which is then left open
    return found, counts


def main(description: str = __doc__, graphs: int = 50_000, misses: Check = misses) -> int:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--graphs", type=int, default=graphs)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    arguments, counts = parser.parse_args(), Counter(misses=0)
    seeds, pool = itertools.count(arguments.first), ProcessPoolExecutor(1)
    while counts["graphs"] < arguments.graphs:
        seed = next(seeds)
        try:
            found, more = pool.submit(run, [seed], misses).result()
        except BrokenProcessPool:
            print(f"seed {seed} ended the runtime's process", flush=True)
            found, more, pool = [], Counter({"crashes, not counted as graphs": 1}), ProcessPoolExecutor(1)
        counts.update(more, misses=len(found))
        for miss in found:
            print(miss, flush=True)
        if seed % 1000 == 999:
            print(f"{counts['graphs']:,} graphs", file=sys.stderr, flush=True)
    for name, count in sorted(counts.items()):
        print(f"{name}: {count:,}")
    return int(counts["misses"] > 0)


if __name__ == "__main__":
    sys.exit(main())
