"""An ONNX graph as nodes. Constants and the movement of elements are left to onnxruntime itself."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import onnx

from neurofuzz.bounds.lowering import (
    arithmetic,
    onnx_fused,  # noqa: F401, which adds its rules
    onnx_quantised,
    onnx_recurrent,
    resampling,
)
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
_CHECKED = (
    *("MaxPool", "AveragePool", "ConvTranspose", "FusedMatMul", "Resize", "Upsample", "LayerNormalization"),
    *onnx_recurrent.RECURRENT,
    *onnx_quantised.QUANTISED,
)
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
        self.is_quantised = any(node.op == "DequantizeLinear" for node in self._graph.nodes)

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
        self._lower_all(self._graph.nodes, values)
        return values

    def _lower_all(self, nodes: Sequence[Node], values: dict[str, Lowered]) -> None:
        earlier: dict[str, Sequence[Value]] = {}
        for node in nodes:
            try:
                if node.qualified_op == "If":
                    self._lower_all(self._branch(node, values), values)
                    continue
                given = [values[name] if name else None for name in node.inputs]
                # The optimiser gives each reader a copy of these, which would hide that they read one value.
                is_copied = node.op in ("QuantizeLinear", "DequantizeLinear")
                key = repr((node.op, node.attributes, list(map(id, given))) if is_copied else node.outputs)
                results = earlier[key] = earlier.get(key) or self._lower(node, given)
                self._batch_size.follow(node, results, copied_inputs(node))
            except (Unbounded, UnsupportedGraph) as reason:
                values |= dict.fromkeys(node.outputs, Unbounded(str(reason)))
                continue
            lacking = Unbounded(f"there is no sound rule for the further outputs of {node.op}")
            values |= dict.fromkeys(node.outputs, lacking) | dict(zip(node.outputs, results, strict=False))
            self._elements_left -= _NODE_AS_ELEMENTS + sum(x.index.size for x in results if isinstance(x, Tensor))
            if self._elements_left < 0:
                raise Unbounded(self._too_large)

    def _branch(self, node: Node, values: dict[str, Lowered]) -> list[Node]:
        """The nodes of the branch that an If takes, under names of their own. Its constants join `values`."""
        if isinstance(condition := values[node.inputs[0]], Unbounded):
            raise condition
        if self._batch_size.decides(node.inputs[0]):
            raise Unbounded(READS_BATCH_SIZE)
        body = node.subgraphs["then_branch" if constant(condition, "the condition of an If").any() else "else_branch"]
        outer = {"": "", **dict(zip(node.captured, node.inputs[1:], strict=True))}
        outer = {name: given for name, given in outer.items() if not name or name in body.undefined}

        def scoped(names: Sequence[str]) -> tuple[str, ...]:
            return tuple(outer.get(name, f"{node.outputs[0]}\n{name}") for name in names)

        values |= dict(zip(scoped(list(body.constants)), body.constants.values(), strict=True))
        results = zip(scoped(body.output_names), node.outputs, strict=True)
        return [
            *(replace(each, inputs=scoped(each.inputs), outputs=scoped(each.outputs)) for each in body.nodes),
            *(Node("Identity", (inner,), (name,), {}, node.opset) for inner, name in results),
        ]

    def _lower(self, node: Node, given: list[Lowered | None]) -> Sequence[Value]:
        op, inputs = node.op, [each for each in given if not isinstance(each, Unbounded)]
        if reason := next((each for each in given if isinstance(each, Unbounded)), None):
            raise reason
        if _is_random(node):
            raise Unbounded("the model is random")
        rule, attributes = node.operator.bound, {**node.attributes, "opset": node.opset}
        if op == "Constant" and "value" in attributes:
            return [attributes["value"]]
        if op == "CastLike" and isinstance(like := inputs[1], Tensor):
            inputs[1] = np.zeros(1, like.precision.dtype)
        if node.is_a(Trait.SHAPE_ONLY) and isinstance(inputs[0], Tensor):
            inputs[0] = np.zeros(inputs[0].shape, np.float32)
        if op not in ("Identity", "Dropout") and not any(isinstance(each, Tensor) for each in inputs):
            return _run(node, inputs)
        if (node.domain and not rule) or node.subgraphs:
            raise Unbounded(f"there is no sound rule for {op}")
        if op == "CastLike" and isinstance(inputs[0], Tensor) and isinstance(inputs[1], np.ndarray):
            return [arithmetic.cast(inputs[0], inputs[1].dtype)]
        if node.qualified_op in ("Resize", "Upsample") and attributes.get("mode") in ("linear", "bilinear"):
            rule = partial(_interpolation, node)
        elif node.operator.copied_inputs or node.qualified_op == "Upsample":
            return self._move(node, attributes, inputs)
        if rule is None:
            raise Unbounded(f"there is no sound rule for {op}")
        result = rule(attributes, *inputs)
        if op in _CHECKED:
            self._check_against_runtime(node, rule, attributes, inputs)
        return result if isinstance(result, list) else [result]

    def _check_against_runtime(
        self, node: Node, rule: Rule, attributes: Attributes, inputs: list[Value | None]
    ) -> None:
        """Check the rule against onnxruntime, on random operands: the model's own may be zero on most inputs."""
        key = f"{node.outputs} {[each.shape for each in inputs if each is not None]}"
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
                if each.precision.dtype.kind in "iu":
                    info = np.iinfo(each.precision.dtype)
                    point[0, index] = rng.integers(max(info.min, -128), min(info.max, 255), each.shape, endpoint=True)
                point[0, index] = arrays[place] = np.asarray(point[0, index]).astype(each.precision.dtype)
        expected, found = rule(attributes, *operands), _run(node, arrays)[0]
        expected = expected[0] if isinstance(expected, list) else expected
        bounds = BoundPropagation(ancestry(expected.flat), Interval(point, point)).intervals[expected.flat]
        if found.shape != expected.shape or not bounds.holds(found.reshape(1, -1)).all():
            raise Unbounded(f"onnxruntime's {node.op} does not compute what the graph says")
        self._checked.add(key)

    def _move(self, node: Node, attributes: Attributes, inputs: list[Value | None]) -> Sequence[Value]:
        op = node.op
        is_resizing = op in ("Resize", "Upsample")
        is_mixing = is_resizing and (attributes.get("mode", "nearest") != "nearest" or _crops(attributes))
        if is_mixing or attributes.get("reduction", "none") != "none":
            raise Unbounded(f"there is no sound rule for this kind of {op}")
        if op == "Pad" and node.opset < 11 and isinstance(x := inputs[0], Tensor):
            inputs = [x, np.array(attributes["pads"]), np.array(attributes.get("value", 0), x.precision.dtype)]
            node = replace(node, attributes={"mode": attributes.get("mode", "constant")}, opset=11)
        if op == "Pad":
            inputs = [*inputs, None][: max(3, len(inputs))]
            inputs[2] = np.zeros(()) if inputs[2] is None else inputs[2]
        copied = range(len(inputs))[node.operator.copied_inputs or slice(1)]
        for place, each in enumerate(inputs):
            if place not in copied and each is not None:
                constant(each, f"an index or a shape of {op}")

        def move(*indices: np.ndarray) -> Sequence[np.ndarray]:
            kind = np.int32 if is_resizing else np.float64
            given = dict(zip(copied, (each.astype(kind) for each in indices), strict=True))
            return _run(node, [given.get(place, each) for place, each in enumerate(inputs)])

        results = rearranged([each for place in copied if (each := inputs[place]) is not None], move)
        if not all(each.index.size for each in results):
            raise Unbounded(f"a {op} gives an empty tensor, which may not be empty in a larger batch")
        return results


def _interpolation(node: Node, given: Attributes, x: Value, *rest: Value | None) -> Tensor:
    if not isinstance(x, Tensor) or given.get("antialias") or _crops(given):
        raise Unbounded(f"there is no sound rule for this kind of {node.op}")
    return resampling.interpolated(x, lambda array: _run(node, [array, *rest])[0])


def _crops(given: Attributes) -> bool:
    return given.get("coordinate_transformation_mode") == "tf_crop_and_resize"


def _is_random(node: Node) -> bool:
    """A Dropout in a loop counts, since its mode is not looked into."""
    inner = (each for body in node.subgraphs.values() for each in body.nodes)
    return any(word in node.op for word in _RANDOM) or any(each.op == "Dropout" or _is_random(each) for each in inner)


def _run(node: Node, inputs: Sequence[Value | None]) -> list[np.ndarray]:
    results = run_node(node, [None if each is None else constant(each, "an operand") for each in inputs])
    if not all(isinstance(each, np.ndarray) and each.dtype.kind in "fiub" for each in results):
        raise Unbounded(f"there is no sound rule for {node.op}")
    return results


def copied_inputs(node: Node) -> Sequence[int] | None:
    """The positions of the inputs that it copies elements from, if that is all that it does."""
    copied = slice(1) if node.op == "Identity" else node.operator.copied_inputs
    return None if copied is None else range(len(node.inputs))[copied]
