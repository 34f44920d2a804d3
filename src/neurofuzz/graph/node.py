"""ONNX nodes and graphs as plain, immutable data, in which values are known by name."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper

from neurofuzz.errors import InputError
from neurofuzz.graph.operator_table import OPERATORS, Operator, Trait


class UnsupportedGraph(InputError):
    """The model is malformed, or uses an operator, attribute or element type that neurofuzz lacks."""


@dataclass(frozen=True)
class Node:
    """An ONNX node.

    An optional input or output that is left out is "", or absent at the end. Attributes have no defaults
    filled in; tensors among them are arrays, and subgraphs are `PlainGraph`s. The inputs of a node with
    subgraphs end with its `captured` values.
    """

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(hash=False)
    opset: int
    domain: str = ""
    name: str = ""

    @property
    def qualified_op(self) -> str:
        return f"{self.domain}.{self.op}" if self.domain else self.op

    @property
    def operator(self) -> Operator:
        """Its row of the operator table, which is empty for an unknown operator."""
        return OPERATORS.get(self.qualified_op) or Operator()

    @property
    def subgraphs(self) -> dict[str, "PlainGraph"]:
        return {key: value for key, value in self.attributes.items() if isinstance(value, PlainGraph)}

    @property
    def captured(self) -> list[str]:
        """The names by which its subgraphs read values of the graph around them."""
        return sorted({name for body in self.subgraphs.values() for name in body.undefined})

    def is_a(self, traits: Trait) -> bool:
        """Whether its operator has any of these traits."""
        return bool(self.operator.traits & traits)

    def has_input(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] != ""

    def proto(self) -> onnx.NodeProto:
        """As protobuf. Only `GraphBuilder` writes its subgraphs."""
        proto = helper.make_node(self.op, self.inputs, self.outputs, self.name, domain=self.domain or None)
        for key, value in sorted(self.attributes.items()):
            if isinstance(value, np.ndarray):
                proto.attribute.append(helper.make_attribute(key, onnx.numpy_helper.from_array(value)))
            elif not isinstance(value, PlainGraph):
                kind = onnx.AttributeProto.INTS if isinstance(value, list | tuple) and not value else None
                proto.attribute.append(helper.make_attribute(key, value, attr_type=kind))
        return proto

    def require(self, supported: object, feature: str) -> None:
        if not supported:
            raise UnsupportedGraph(f"{self.op} with {feature} is not supported")

    def require_one_of(self, attribute: str, value: object, *choices: object) -> None:
        self.require(value in choices, f"{attribute}={value!r}")


@dataclass(frozen=True, eq=False)
class PlainGraph:
    """A graph or subgraph, with its nodes in topological order."""

    nodes: Sequence[Node]
    inputs: Mapping[str, onnx.TypeProto]
    outputs: Sequence[tuple[str, onnx.TypeProto]]  # a subgraph may give one value twice
    constants: Mapping[str, np.ndarray]

    @property
    def output_names(self) -> list[str]:
        return [name for name, _ in self.outputs]

    @property
    def undefined(self) -> set[str]:
        """The values that it reads and does not define."""
        read = {name for node in self.nodes for name in node.inputs}.union(self.output_names)
        return read - {"", *self.inputs, *self.constants, *(name for node in self.nodes for name in node.outputs)}


def ancestors(nodes: Sequence[Node], names: Iterable[str], stop: Callable[[Node], bool] | None = None) -> list[Node]:
    """The nodes that these values depend on, in order. The walk goes no further back than a node that meets `stop`."""
    needed, found = set(names), []
    for node in reversed(nodes):
        if needed.intersection(node.outputs):
            found.append(node)
            if not (stop and stop(node)):
                needed.update(filter(None, node.inputs))
    return found[::-1]


def dependents(nodes: Sequence[Node], names: Iterable[str]) -> set[str]:
    """These values, and all that are computed from them."""
    found = set(names)
    for node in nodes:
        if found.intersection(node.inputs):
            found.update(filter(None, node.outputs))
    return found


def element_type(dtype: Any) -> int:
    """ONNX's number for a NumPy type, as the attribute `to` of a Cast."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def type_of(dtype: Any, shape: Sequence[int | str | None] | None = None) -> onnx.TypeProto:
    """The type of a tensor. Without a shape, it may have any."""
    return helper.make_tensor_type_proto(element_type(dtype), shape)


def without_trailing_blanks(names: Iterable[str]) -> tuple[str, ...]:
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return tuple(kept)
