"""An ONNX graph as nodes. Constants and the movement of elements are left to onnxruntime itself."""

from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter

import numpy as np
import onnx
import onnx.inliner
from onnx import helper, numpy_helper

from neurofuzz.bounds.lowering import arithmetic, onnx_runtime
from neurofuzz.bounds.lowering.onnx_fused import FUSED
from neurofuzz.bounds.lowering.onnx_rules import RULES, Attributes, Rule
from neurofuzz.bounds.lowering.onnx_sizes import BatchSize
from neurofuzz.bounds.lowering.tensor import Tensor, Value, constant, rearranged
from neurofuzz.bounds.nodes.base import Interval, Source, ancestry
from neurofuzz.bounds.precision import READS_BATCH_SIZE, Unbounded
from neurofuzz.bounds.propagation import BoundPropagation

# Operators that only copy elements, and the positions of the inputs that they copy from; None is all.
MOVES: dict[str, Sequence[int] | None] = {
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Expand"), (0,)),
    **dict.fromkeys(("Tile", "Gather", "GatherElements", "GatherND", "DepthToSpace", "SpaceToDepth", "Resize"), (0,)),
    **dict.fromkeys(("ScatterND", "ScatterElements", "Pad"), (0, 2)),
    "Concat": None,
}
_OF_SHAPE = ("Shape", "Size")
_STANDARD, _OLDEST_OPSET = ("", "ai.onnx"), 7
# Kernels have been known to place their windows and transpositions wrongly, so these are tried before they are trusted.
_TRIED = ("MaxPool", "AveragePool", "ConvTranspose", "FusedMatMul", "Upsample", "LayerNormalization")
# A runtime replaces these and their neighbours with integer kernels, which may saturate.
_QUANTISING = ("Quantize", "Dequantize", "QLinear", "Integer")
_RANDOM = ("Random", "Bernoulli", "Multinomial")
_NODE_AS_ELEMENTS = 5_000

Lowered = Value | Unbounded


class OnnxGraph:
    """Past `most_elements`, over all its calls on a single test, it gives up with this `excuse`."""

    doubt = ""

    def __init__(self, proto: onnx.ModelProto, most_elements: float = np.inf, excuse: str = "") -> None:
        self._elements_left, self._excuse = most_elements, excuse
        self.proto = onnx.inliner.inline_local_functions(proto) if proto.functions else proto
        self.opset = max((each.version for each in self.proto.opset_import if each.domain in _STANDARD), default=1)
        self._batch_size, self._tried, self._single = BatchSize(), set[str](), list[tuple[int, ...]]()
        graph = self.proto.graph
        if self.opset < _OLDEST_OPSET or graph.sparse_initializer:
            raise Unbounded(f"the model has sparse weights, or an opset before {_OLDEST_OPSET}")
        self._weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        writer = {name: place for place, node in enumerate(graph.node) for name in node.output if name}
        reads = {place: [writer[n] for n in node.input if n in writer] for place, node in enumerate(graph.node)}
        self._nodes = [graph.node[place] for place in TopologicalSorter(reads).static_order()]

    def __call__(self, inputs: Mapping[str, Value]) -> dict[str, Lowered]:
        """An output that can't be bounded comes with the reason."""
        values = self.values(inputs)
        return {
            name: Unbounded(READS_BATCH_SIZE) if self._batch_size.decides(name) else values[name]
            for name in (output.name for output in self.proto.graph.output)
        }

    def values(self, inputs: Mapping[str, Value]) -> dict[str, Lowered]:
        """The inner ones too."""
        values: dict[str, Lowered] = {**self._weights, **inputs}
        shapes = [each.shape for each in inputs.values()]
        self._single = self._single or shapes
        self._elements_left = self._elements_left if shapes == self._single else np.inf
        for node in self._nodes:
            try:
                results = self._lower(node, [values[name] if name else None for name in node.input])
                self._batch_size.follow(node, results, _copied(node))
            except Unbounded as reason:
                values |= dict.fromkeys(node.output, reason)
                continue
            lacking = Unbounded(f"there is no sound rule for the further outputs of {node.op_type}")
            values |= dict.fromkeys(node.output, lacking) | dict(zip(node.output, results, strict=False))
            self._elements_left -= _NODE_AS_ELEMENTS + sum(x.index.size for x in results if isinstance(x, Tensor))
            if self._elements_left < 0:
                raise Unbounded(self._excuse)
        return values

    def _lower(self, node: onnx.NodeProto, given: list[Lowered | None]) -> Sequence[Value]:
        op, inputs = node.op_type, [each for each in given if not isinstance(each, Unbounded)]
        if reason := next((each for each in given if isinstance(each, Unbounded)), None):
            raise reason
        if any(word in op for word in _RANDOM):
            raise Unbounded("the model is random")
        has_body = any(each.type in (each.GRAPH, each.GRAPHS) for each in node.attribute)
        rule = FUSED.get((node.domain, op)) or (RULES.get(op) if node.domain in _STANDARD else None)
        if not (rule or node.domain in _STANDARD) or has_body or any(word in op for word in _QUANTISING):
            raise Unbounded(f"there is no sound rule for {op}")
        attributes: Attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        attributes = {key: value.decode() if isinstance(value, bytes) else value for key, value in attributes.items()}
        if op == "Constant" and "value" in attributes:
            return [numpy_helper.to_array(attributes["value"])]
        if op == "CastLike" and isinstance(like := inputs[1], Tensor):
            inputs[1] = np.zeros(1, like.precision.dtype)
        if op in _OF_SHAPE and isinstance(inputs[0], Tensor):
            inputs[0] = np.zeros(inputs[0].shape, np.float32)
        if op not in ("Identity", "Dropout") and not any(isinstance(each, Tensor) for each in inputs):
            return self._run(node, inputs)
        if op == "CastLike" and isinstance(inputs[0], Tensor) and isinstance(inputs[1], np.ndarray):
            return [arithmetic.cast(inputs[0], inputs[1].dtype)]
        if op in MOVES:
            return self._move(node, attributes, inputs)
        if rule is None:
            raise Unbounded(f"there is no sound rule for {op}")
        while inputs[-1] is None:
            inputs.pop()
        attributes["opset"] = self.opset
        result = rule(attributes, *inputs)
        if op in _TRIED:
            self._try(node, rule, attributes, inputs)
        return [result]

    def _try(self, node: onnx.NodeProto, rule: Rule, attributes: Attributes, inputs: list[Value | None]) -> None:
        """On random operands, since the model's own may be zero on all but rare inputs."""
        key = f"{node.output[0]} {[each.shape for each in inputs if each is not None]}"
        if key in self._tried:
            return
        rng, start = np.random.default_rng(0), 0
        source = Source(sum(each.index.size for each in inputs if isinstance(each, Tensor)))
        point = rng.integers(-64, 64, (1, source.size)) / 16
        operands, arrays = list(inputs), [None if isinstance(each, Tensor) else each for each in inputs]
        for place, each in enumerate(inputs):
            if isinstance(each, Tensor):
                index = np.arange(start, start := start + each.index.size).reshape(each.shape)
                operands[place] = Tensor(source, index, each.precision)
                point[0, index] = abs(point[0, index]) if each.precision.dtype.kind == "u" else point[0, index]
                point[0, index] = arrays[place] = np.asarray(point[0, index]).astype(each.precision.dtype)
        expected, found = rule(attributes, *operands), self._run(node, arrays)[0]
        bounds = BoundPropagation(ancestry(expected.flat), Interval(point, point)).intervals[expected.flat]
        if found.shape != expected.shape or not bounds.holds(found.reshape(1, -1)).all():
            raise Unbounded(f"onnxruntime's {node.op_type} does not compute what the graph says")
        self._tried.add(key)

    def _move(self, node: onnx.NodeProto, attributes: Attributes, inputs: list[Value | None]) -> Sequence[Value]:
        op = node.op_type
        is_copying = {
            "Resize": attributes.get("mode", "nearest") == "nearest"
            and attributes.get("coordinate_transformation_mode") != "tf_crop_and_resize",
            "Pad": self.opset >= 11,
        }.get(op, attributes.get("reduction", "none") == "none")
        if not is_copying:
            raise Unbounded(f"there is no sound rule for this kind of {op}")
        if op == "Pad":
            inputs = [*inputs, None][: max(3, len(inputs))]
            inputs[2] = np.zeros(()) if inputs[2] is None else inputs[2]
        copied = MOVES[op] or range(len(inputs))
        for place, each in enumerate(inputs):
            if place not in copied and each is not None:
                constant(each, f"an index or a shape of {op}")

        def move(*indices: np.ndarray) -> Sequence[np.ndarray]:
            kind = np.int32 if op == "Resize" else np.float64
            given = dict(zip(copied, (each.astype(kind) for each in indices), strict=True))
            return self._run(node, [given.get(place, each) for place, each in enumerate(inputs)])

        results = rearranged([each for place in copied if (each := inputs[place]) is not None], move)
        if not all(each.index.size for each in results):
            raise Unbounded(f"a {op} gives an empty tensor, which may not be empty in a larger batch")
        return results

    def _run(self, node: onnx.NodeProto, inputs: Sequence[Value | None]) -> list[np.ndarray]:
        arrays = [None if each is None else constant(each, "an operand") for each in inputs]
        return onnx_runtime.run_node(
            node, arrays, {"": self.opset} | ({} if node.domain in _STANDARD else {node.domain: 1})
        )


def _copied(node: onnx.NodeProto) -> Sequence[int] | None:
    if node.op_type == "Identity":
        return (0,)
    return (MOVES[node.op_type] or range(len(node.input))) if node.op_type in MOVES else None
