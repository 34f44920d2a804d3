"""One step of a graph, free of protobuf."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


class UnsupportedGraph(Exception):
    """The model uses an operator, attribute or element type that the interpreter lacks."""


@dataclass(frozen=True)
class Node:
    """An ONNX node.

    An optional input or output that is left out is "", or absent at the end. Attributes are those in the
    file, with no defaults filled in. The inputs of `If` and `Loop` end with the outer values that their
    bodies read.
    """

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(hash=False)
    opset: int

    def has_input(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] != ""

    def require(self, supported: object, feature: str) -> None:
        if not supported:
            raise UnsupportedGraph(f"{self.op} with {feature} is not supported")

    def require_one_of(self, attribute: str, value: object, *choices: object) -> None:
        self.require(value in choices, f"{attribute}={value!r}")
