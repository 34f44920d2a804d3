"""Builds ONNX graphs: new models, and new nodes behind an existing model."""

import hashlib
import itertools
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from neurofuzz.graph.node import Node, PlainGraph, element_type, type_of, without_trailing_blanks

__all__ = ["GraphBuilder", "add_weight", "build_model", "declare", "element_type", "schema_of", "serialise", "type_of"]


class GraphBuilder:
    """Collects nodes and constants under fresh names that start with `prefix`.

    An operand is the name of a value, an object with such a `name`, an array, or a Python number. Python
    floats become `float_type`. With `shares`, asking twice for the same node or constant gives it once.
    """

    def __init__(self, opset: int, prefix: str = "", float_type: type = np.float32, shares: bool = True) -> None:
        self.opset, self.prefix, self._float_type, self._shares = opset, prefix, float_type, shares
        self.nodes: list[Node] = []
        self.constants: dict[str, np.ndarray] = {}
        self._known: dict[object, tuple[str, ...]] = {}
        self._numbers = itertools.count()

    def fresh_name(self, stem: str) -> str:
        return f"{self.prefix}{stem}_{next(self._numbers)}"

    def name_of(self, operand: Any) -> str:
        """The name by which a node reads this operand. An array or a number is stored as a constant."""
        if isinstance(name := getattr(operand, "name", operand), str):
            return name
        array = np.asarray(operand, self._float_type if isinstance(operand, float) else None)
        key = array.dtype.str, array.shape, hashlib.sha256(np.ascontiguousarray(array).data).digest()
        if not (self._shares and key in self._known):
            self._known[key] = (self.add_constant(array),)
        return self._known[key][0]

    def add_constant(self, array: np.ndarray) -> str:
        self.constants[name := self.fresh_name("constant")] = array
        return name

    def add_node(self, node: Node) -> None:
        self.nodes.append(node)

    def op(self, op: str, *operands: Any, **named: Any) -> str:
        """Add a standard operator with one output, and return that output's name.

        Each keyword becomes an attribute or an input, as this opset has it. None leaves it out.
        """
        return self.multi_op(op, 1, *operands, **named)[0]

    def multi_op(self, op: str, outputs: int, *operands: Any, **named: Any) -> tuple[str, ...]:
        """As `op`, for an operator with several outputs."""
        attributes = {key: value for key, value in named.items() if value is not None}
        by_keyword = [attributes.pop(formal.name, "") for formal in schema_of(op, self.opset).inputs[len(operands) :]]
        inputs = without_trailing_blanks(map(self.name_of, (*operands, *by_keyword)))
        key = op, inputs, outputs, tuple((name, _hashable(value)) for name, value in attributes.items())
        if not (self._shares and key in self._known):
            names = tuple(self.fresh_name(op) for _ in range(outputs))
            self.add_node(Node(op, inputs, names, attributes, self.opset, name=names[0] if self.prefix else ""))
            self._known[key] = names
        return self._known[key]

    def append_to(self, model: ir.Model) -> None:
        """Add the nodes and constants to a model, whose values they read by name."""
        values = ir.convenience.create_value_mapping(model.graph, include_subgraphs=False)
        _append(model.graph, self.nodes, self.constants, values)

    def model(self, inputs: Mapping[str, onnx.TypeProto], outputs: Iterable[str]) -> ir.Model:
        """The nodes as a model of their own. `type_of` gives the type of an input."""
        return build_model(self.nodes, inputs, outputs, self.constants, self.opset)


def build_model(
    nodes: Sequence[Node],
    inputs: Mapping[str, onnx.TypeProto],
    outputs: Iterable[str],
    constants: Mapping[str, np.ndarray],
    opset: int,
) -> ir.Model:
    """A model of these nodes, in the oldest file format that holds the opset. Its outputs have no declared type."""
    untyped = [(name, onnx.TypeProto()) for name in outputs]
    graph = _to_ir(PlainGraph(nodes, inputs, untyped, constants), {})
    graph.opset_imports.update({node.domain: 1 for node in nodes} | {"": opset})
    oldest = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)], ignore_unknown=True)
    # Before version 4, every weight had to be listed as an input.
    return ir.Model(graph, ir_version=max(oldest, 4))


def declare(value: ir.Value, declared: onnx.TypeProto) -> ir.Value:
    """Give a value this type and shape, unless the type is empty."""
    if declared.WhichOneof("value"):
        value.type = ir.serde.deserialize_type_proto_for_type(declared)
        value.shape = ir.serde.deserialize_type_proto_for_shape(declared)
    return value


def add_weight(graph: ir.Graph, name: str, array: np.ndarray) -> ir.Value:
    graph.register_initializer(value := ir.Value(name=name, const_value=ir.tensor(array, name=name)))
    return value


def serialise(model: ir.Model) -> bytes:
    return bytes(ir.serde.serialize_model(model).SerializeToString())


@cache
def schema_of(op: str, opset: int) -> onnx.defs.OpSchema:
    return onnx.defs.get_schema(op, opset)


def _hashable(value: Any) -> object:
    return (value.dtype.str, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else repr(value)


def _to_ir(plain: PlainGraph, outer: Mapping[str, ir.Value]) -> ir.Graph:
    inputs = {name: declare(ir.Value(name=name), each) for name, each in plain.inputs.items()}
    graph, values = ir.Graph(list(inputs.values()), [], nodes=[], name="model"), {**outer, **inputs}
    _append(graph, plain.nodes, plain.constants, values)
    graph.outputs.extend(declare(values[name], declared) for name, declared in plain.outputs)
    return graph


def _append(
    graph: ir.Graph, nodes: Sequence[Node], constants: Mapping[str, np.ndarray], values: dict[str, ir.Value]
) -> None:
    for name, array in constants.items():
        values[name] = add_weight(graph, name, array)
    for node in nodes:
        own = len(node.inputs) - len(captured := node.captured)
        outer = {inner: values[name] for inner, name in zip(captured, node.inputs[own:], strict=True)}
        inputs = [values[name] if name else None for name in node.inputs[:own]]
        attributes = [ir.serde.deserialize_attribute(each) for each in node.proto().attribute]
        attributes += [ir.AttrGraph(key, _to_ir(body, outer)) for key, body in node.subgraphs.items()]
        outputs = [ir.Value(name=name) for name in node.outputs]
        graph.append(ir.Node(node.domain, node.op, inputs, attributes, outputs=outputs, name=node.name))
        values.update(zip(node.outputs, outputs, strict=True))
