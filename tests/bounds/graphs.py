"""Small ONNX graphs, and a check that nothing which a runtime computes escapes their bounds."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

import neurofuzz as nf
from neurofuzz.bounds.lowering.onnx_graph import OnnxLowering
from neurofuzz.bounds.lowering.tensor import Tensor
from neurofuzz.bounds.nodes.base import InputNode, Interval, ancestry
from neurofuzz.bounds.precision import precision_of
from neurofuzz.bounds.propagation import BoundPropagation
from neurofuzz.graph.session import open_session


class Builder:
    """`g("Add", "x", 1.0)` adds a node and returns its output's name. Lists of integers are int64."""

    def __init__(self, shape, dtype=np.float32, opset=20):
        self.shape, self.dtype, self.opset = tuple(shape), np.dtype(dtype), opset
        self.nodes, self.weights = [], []

    def __call__(self, op, *inputs, outputs=1, **attributes):
        names = [f"{op}{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op, [self._name(each) for each in inputs], names, **attributes))
        return names[0] if outputs == 1 else names

    def _name(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(self.dtype) if array.dtype == np.float64 else array
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def model(self, result):
        nodes = [*self.nodes, helper.make_node("Identity", [result], ["output"])]
        port = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(self.dtype), self.shape)
        graph = helper.make_graph(nodes, "test", [port], [onnx.ValueInfoProto(name="output")], self.weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)
        inferred = onnx.shape_inference.infer_shapes(model)
        del inferred.graph.value_info[:]
        return inferred


def onnx_target(folder, build, limits, size=4, unit="uA", signed=True, x=None, **tables):
    """A target for a graph from `x`, of this many numbers in [0, 1], to the signal `y`."""
    g = Builder(["batch", size])
    path = folder / f"model{len(list(folder.glob('*.onnx')))}.onnx"
    onnx.save(g.model(build(g)), path)
    keys = {
        "model": {"path": str(path)},
        "inputs": {"x": {"shape": [size], **(x or {"range": [0, 1]})}},
        "signals": {"y": {"from": "output", "unit": unit, "signed": signed}},
        "limits": limits if isinstance(limits, dict) else {"limit": limits},
    }
    return nf.load(keys | tables)


def variable(shape, dtype=np.float32):
    return Tensor.of(InputNode(int(np.prod(shape))), shape, precision_of(np.dtype(dtype)))


def lowered(g, result):
    """The output's tensor, and a function that runs one flat input on onnxruntime, with all its fusions."""
    model = g.model(result)
    session = open_session(model.SerializeToString())
    with np.errstate(all="ignore"):
        output = OnnxLowering(model)({"x": variable(g.shape, g.dtype)})["output"]
    return output, lambda row: session.run(None, {"x": row.astype(g.dtype).reshape(g.shape)})[0]


def random_boxes(rng, size, low, high, dtype=np.float32):
    """The whole range, then ever narrower boxes inside it, down to a point."""
    widths = (high - low) * np.array([1, 0.5, 0.2, 0.05, 1e-2, 1e-4, 0])[:, None]
    starts = low + rng.random((len(widths), size)) * (high - low - widths)
    return Interval(*(each.astype(dtype).astype(np.float64) for each in (starts, starts + widths)))


def assert_contained(output, run, boxes, rng, samples=6):
    """Tries corners, inner points, and the corners that the linear bounds take for the worst.

    Returns the tightest bounds, each (boxes, elements).
    """
    node, count = output.flat, len(boxes.low)
    plain, sweep = (BoundPropagation(ancestry(node), boxes, budget) for budget in (0, 1e12))
    box, element = np.divmod(np.arange(count * node.size), node.size)
    over, under = (sweep.lines(node, box, element, np.full(len(box), sign)) for sign in (1.0, -1.0))
    low = np.maximum(sweep.intervals[node].low, -sweep.highest(under).reshape(count, -1))
    high = np.minimum(sweep.intervals[node].high, sweep.highest(over).reshape(count, -1))
    for number, (start, end) in enumerate(zip(boxes.low, boxes.high, strict=True)):
        aimed = rng.choice(np.flatnonzero(box == number), samples // 2)
        shares = [np.zeros(len(start)), np.ones(len(start)), *(over.slopes[aimed] > 0), *(under.slopes[aimed] > 0)]
        points = [*(start + share * (end - start) for share in (*shares, *rng.random((samples, len(start)))))]
        for point in (*points, np.clip(0, start, end)):
            found = np.asarray(run(np.clip(point, start, end)))
            assert found.shape == output.shape
            found = found.astype(np.float64).ravel()
            for bounds in (plain.intervals[node], Interval(low, high)):
                is_inside = (bounds.low[number] <= found) & (found <= bounds.high[number])
                assert (is_inside | bounds.is_undefined[number]).all(), (
                    number,
                    found,
                    bounds.low[number],
                    bounds.high[number],
                )
    return low, high


def assert_tight_on_a_point(low, high, tolerance=2e-3):
    assert (high[-1] - low[-1] <= tolerance * (1 + abs(high[-1]))).all()
