"""An ONNX graph as nodes. Constants and the movement of elements are left to onnxruntime itself."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx

from neurofuzz.bounds.lowering import arithmetic, onnx_fused  # noqa: F401, which adds its rules
from neurofuzz.bounds.lowering.onnx_rules import Attributes, Rule
from neurofuzz.bounds.lowering.onnx_sizes import BatchSizeTracker
from neurofuzz.bounds.lowering.tensor import Tensor, Value, constant, rearranged
from neurofuzz.bounds.nodes.base import InputNode, Interval, ancestry
from neurofuzz.bounds.precision import READS_BATCH_SIZE, Unbounded
from neurofuzz.bounds.propagation import BoundPropagation
from neurofuzz.graph.node import Node, UnsupportedGraph
from neurofuzz.graph.operator_table import Trait
from neurofuzz.graph.reader import opset_of, read_graph
from neurofuzz.graph.session import run_node

_OLDEST_OPSET = 7
# Kernels have been known to place their windows and transpositions wrongly, so these are tried before they are trusted.
_CHECKED = ("MaxPool", "AveragePool", "ConvTranspose", "FusedMatMul", "Upsample", "LayerNormalization")
# A runtime replaces these and their neighbours with integer kernels, which may saturate.
_QUANTISING = ("Quantize", "Dequantize", "QLinear", "Integer")
_RANDOM = ("Random", "Bernoulli", "Multinomial")
_NODE_AS_ELEMENTS = 5_000

Lowered = Value | Unbounded


class OnnxLowering:
    """Lowers an ONNX model to bound nodes. Past `most_elements` for one test, it raises Unbounded with `too_large`."""

    doubt = ""

    def __init__(self, proto: onnx.ModelProto, most_elements: float = np.inf, too_large: str = "") -> None:
        self._elements_left, self._too_large = most_elements, too_large
        self._batch_size, self._checked, self._single = BatchSizeTracker(), set[str](), list[tuple[int, ...]]()
        if opset_of(proto) < _OLDEST_OPSET:
            raise Unbounded(f"the model has an opset before {_OLDEST_OPSET}")
        self._graph = read_graph(proto)

    def __call__(self, inputs: Mapping[str, Value]) -> dict[str, Lowered]:
        """An output that can't be bounded comes with the reason."""
        values = self.values(inputs)
        return {
            name: Unbounded(READS_BATCH_SIZE) if self._batch_size.decides(name) else values[name]
            for name in self._graph.output_names
        }

    def values(self, inputs: Mapping[str, Value]) -> dict[str, Lowered]:
        """Every value of the graph, the inner ones too."""
        values: dict[str, Lowered] = {**self._graph.constants, **inputs}
        shapes = [each.shape for each in inputs.values()]
        self._single = self._single or shapes
        self._elements_left = self._elements_left if shapes == self._single else np.inf
        for node in self._graph.nodes:
            try:
                results = self._lower(node, [values[name] if name else None for name in node.inputs])
                self._batch_size.follow(node, results, copied_inputs(node))
            except (Unbounded, UnsupportedGraph) as reason:
                values |= dict.fromkeys(node.outputs, Unbounded(str(reason)))
                continue
            lacking = Unbounded(f"there is no sound rule for the further outputs of {node.op}")
            values |= dict.fromkeys(node.outputs, lacking) | dict(zip(node.outputs, results, strict=False))
            self._elements_left -= _NODE_AS_ELEMENTS + sum(x.index.size for x in results if isinstance(x, Tensor))
            if self._elements_left < 0:
                raise Unbounded(self._too_large)
        return values

    def _lower(self, node: Node, given: list[Lowered | None]) -> Sequence[Value]:
        op, inputs = node.op, [each for each in given if not isinstance(each, Unbounded)]
        if reason := next((each for each in given if isinstance(each, Unbounded)), None):
            raise reason
        if any(word in op for word in _RANDOM):
            raise Unbounded("the model is random")
        rule, attributes = node.operator.bound, {**node.attributes, "opset": node.opset}
        if (node.domain and not rule) or node.subgraphs or any(word in op for word in _QUANTISING):
            raise Unbounded(f"there is no sound rule for {op}")
        if op == "Constant" and "value" in attributes:
            return [attributes["value"]]
        if op == "CastLike" and isinstance(like := inputs[1], Tensor):
            inputs[1] = np.zeros(1, like.precision.dtype)
        if node.is_a(Trait.SHAPE_ONLY) and isinstance(inputs[0], Tensor):
            inputs[0] = np.zeros(inputs[0].shape, np.float32)
        if op not in ("Identity", "Dropout") and not any(isinstance(each, Tensor) for each in inputs):
            return _run(node, inputs)
        if op == "CastLike" and isinstance(inputs[0], Tensor) and isinstance(inputs[1], np.ndarray):
            return [arithmetic.cast(inputs[0], inputs[1].dtype)]
        if node.operator.copied_inputs:
            return self._move(node, attributes, inputs)
        if rule is None:
            raise Unbounded(f"there is no sound rule for {op}")
        result = rule(attributes, *inputs)
        if op in _CHECKED:
            self._check_against_runtime(node, rule, attributes, inputs)
        return [result]

    def _check_against_runtime(
        self, node: Node, rule: Rule, attributes: Attributes, inputs: list[Value | None]
    ) -> None:
        """Check the rule against onnxruntime, on random operands: the model's own may be zero on most inputs."""
        key = f"{node.outputs[0]} {[each.shape for each in inputs if each is not None]}"
        if key in self._checked:
            return
        rng, start = np.random.default_rng(0), 0
        source = InputNode(sum(each.index.size for each in inputs if isinstance(each, Tensor)))
        point = rng.integers(-64, 64, (1, source.size)) / 16
        operands, arrays = list(inputs), [None if isinstance(each, Tensor) else each for each in inputs]
        for place, each in enumerate(inputs):
            if isinstance(each, Tensor):
                index = np.arange(start, start := start + each.index.size).reshape(each.shape)
                operands[place] = Tensor(source, index, each.precision)
                point[0, index] = abs(point[0, index]) if each.precision.dtype.kind == "u" else point[0, index]
                point[0, index] = arrays[place] = np.asarray(point[0, index]).astype(each.precision.dtype)
        expected, found = rule(attributes, *operands), _run(node, arrays)[0]
        bounds = BoundPropagation(ancestry(expected.flat), Interval(point, point)).intervals[expected.flat]
        if found.shape != expected.shape or not bounds.holds(found.reshape(1, -1)).all():
            raise Unbounded(f"onnxruntime's {node.op} does not compute what the graph says")
        self._checked.add(key)

    def _move(self, node: Node, attributes: Attributes, inputs: list[Value | None]) -> Sequence[Value]:
        op = node.op
        is_copying = {
            "Resize": attributes.get("mode", "nearest") == "nearest"
            and attributes.get("coordinate_transformation_mode") != "tf_crop_and_resize",
            "Pad": node.opset >= 11,
        }.get(op, attributes.get("reduction", "none") == "none")
        if not is_copying:
            raise Unbounded(f"there is no sound rule for this kind of {op}")
        if op == "Pad":
            inputs = [*inputs, None][: max(3, len(inputs))]
            inputs[2] = np.zeros(()) if inputs[2] is None else inputs[2]
        copied = range(len(inputs))[node.operator.copied_inputs or slice(0)]
        for place, each in enumerate(inputs):
            if place not in copied and each is not None:
                constant(each, f"an index or a shape of {op}")

        def move(*indices: np.ndarray) -> Sequence[np.ndarray]:
            kind = np.int32 if op == "Resize" else np.float64
            given = dict(zip(copied, (each.astype(kind) for each in indices), strict=True))
            return _run(node, [given.get(place, each) for place, each in enumerate(inputs)])

        results = rearranged([each for place in copied if (each := inputs[place]) is not None], move)
        if not all(each.index.size for each in results):
            raise Unbounded(f"a {op} gives an empty tensor, which may not be empty in a larger batch")
        return results


def _run(node: Node, inputs: Sequence[Value | None]) -> list[np.ndarray]:
    results = run_node(node, [None if each is None else constant(each, "an operand") for each in inputs])
    if not all(isinstance(each, np.ndarray) and each.dtype.kind in "fiub" for each in results):
        raise Unbounded(f"there is no sound rule for {node.op}")
    return results


def copied_inputs(node: Node) -> Sequence[int] | None:
    """The positions of the inputs that it copies elements from, if that is all that it does."""
    copied = slice(1) if node.op == "Identity" else node.operator.copied_inputs
    return None if copied is None else range(len(node.inputs))[copied]
