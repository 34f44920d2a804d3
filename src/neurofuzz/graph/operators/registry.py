"""The interpreter's column of the operator table.

An entry is a factory: it takes the node, and the node's attributes as keywords, and returns a kernel. An
attribute that its signature does not name is refused, so none is ignored by accident. A kernel takes the
node's inputs, with None for one left out, and returns a tensor, or a tuple for several outputs. Where newer
opsets turned an attribute into an input, the attribute is the default of the kernel's argument.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from torch import Tensor

from neurofuzz.graph.node import Node
from neurofuzz.graph.operator_table import extend
from neurofuzz.graph.tensors import to_torch
from neurofuzz.graph.window import WINDOW_ATTRIBUTES

Kernel = Callable[..., Any]
Builder = Callable[..., Kernel]
Check = Callable[[Node, Mapping[str, Tensor]], None]
Ints = Sequence[int]

_B = TypeVar("_B", bound=Builder)
_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


@dataclass(frozen=True)
class KernelFactory:
    """Makes the PyTorch function that computes one ONNX node."""

    build: Builder
    lists: Ints = ()  # Positions of inputs that the kernel takes as flat Python lists.
    placed: bool = False  # Whether the kernel takes the graph's Placement first.
    check: Check | None = None  # Refuses values of constant inputs.
    windowed: bool = False  # Whether the factory reads the attributes of a `Window` from the node itself.

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.build).parameters.values())[1:]

    def kernel_for(self, node: Node, bodies: Mapping[str, Any]) -> Kernel:
        named = {key: to_torch(each) if isinstance(each, np.ndarray) else each for key, each in node.attributes.items()}
        if self.windowed:
            node.require_one_of("auto_pad", named.get("auto_pad", "NOTSET"), *_AUTO_PADS)
            node.require(len(named.get("kernel_shape", ())) <= 3, "more than three spatial axes")
            named = {key: each for key, each in named.items() if key not in WINDOW_ATTRIBUTES}
        unknown = sorted(named.keys() - {parameter.name for parameter in self._parameters})
        node.require(not unknown, f"the attribute {', '.join(unknown)}")
        for parameter in self._parameters:
            given = parameter.name in node.attributes or parameter.default is not parameter.empty
            node.require(given, f"no attribute {parameter.name}")
        return self.build(node, **{**named, **bodies})


def operator(*names: str, **options: Any) -> Callable[[_B], _B]:
    """Register a factory for these operators. The options are the fields of `KernelFactory`."""

    def register(build: _B) -> _B:
        extend("interpret", dict.fromkeys(names, KernelFactory(build, **options)))
        return build

    return register


def plain(name: str, kernel: Kernel, lists: Ints = ()) -> None:
    """Register an operator that has no attributes."""
    operator(name, lists=lists)(lambda node: kernel)
