"""What the rules of the specification know of a node."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurofuzz.graph.node import Node
from neurofuzz.models.base import Arrays
from neurofuzz.runtimes.test_case import InvalidModel, Shape


@dataclass(frozen=True)
class NodeContext:
    """A node, with what is known of its operands."""

    node: Node
    shapes: Mapping[str, Shape]
    constants: Arrays

    def shape(self, position: int) -> Shape:
        return self.shapes[self.node.inputs[position]]

    def constant(self, position: int) -> np.ndarray | None:
        return self.constants.get(self.node.inputs[position]) if position < len(self.node.inputs) else None

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.node.attributes.get(attribute, default)

    @property
    def result(self) -> Shape:
        return self.shapes[self.node.outputs[0]]

    @property
    def others(self) -> list[Shape]:
        return [self.shapes[name] for name in self.node.inputs[1:] if name]


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise InvalidModel(otherwise)


def require_positive_scales(use: NodeContext, *positions: int) -> None:
    scales = (use.constant(position) for position in positions)
    require(all(scale is None or (scale > 0).all() for scale in scales), "a scale is not positive")
