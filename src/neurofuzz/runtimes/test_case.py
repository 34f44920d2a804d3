"""A small ONNX model together with an input for it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import onnx
import onnx_ir as ir

from neurofuzz.graph.builder import build_model
from neurofuzz.graph.node import Node, type_of
from neurofuzz.models.base import Arrays

Shape = tuple[int, ...]


class InvalidModel(Exception):
    """The model breaks the ONNX specification, or does something that it leaves undefined."""


@dataclass(frozen=True)
class TestCase:
    """A generated model, and the arrays to run it on."""

    nodes: tuple[Node, ...]
    inputs: Arrays
    constants: Arrays
    outputs: tuple[str, ...]
    opset: int
    layers: Mapping[str, int] = field(default_factory=dict)  # for each computed value, the generator's step

    @cached_property
    def _inferred(self) -> onnx.ModelProto:
        types = {name: type_of(array.dtype, array.shape) for name, array in self.inputs.items()}
        model = ir.serde.serialize_model(build_model(self.nodes, types, self.outputs, self.constants, self.opset))
        try:
            model = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
            onnx.checker.check_model(model)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise InvalidModel(str(error)) from error
        return model

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        """The shape of every value, by ONNX's own inference. Raises InvalidModel if the checker refuses the model."""
        graph = self._inferred.graph
        given = {name: array.shape for name, array in (self.inputs | self.constants).items()}
        return given | {value.name: shape_of(value.type) for value in (*graph.value_info, *graph.output)}

    @cached_property
    def serialised(self) -> bytes:
        model = onnx.ModelProto()
        model.CopyFrom(self._inferred)
        del model.graph.value_info[:]
        return bytes(model.SerializeToString())

    @property
    def computed(self) -> tuple[str, ...]:
        return tuple(name for node in self.nodes for name in node.outputs)

    def with_nodes(self, nodes: Collection[Node], values: Arrays) -> "TestCase":
        """Keep only `nodes`. What they read from removed nodes becomes inputs, and unread results become outputs."""
        read = [name for node in nodes for name in node.inputs if name]
        written = [name for node in nodes for name in node.outputs]
        outer = [name for name in dict.fromkeys(read) if name not in written]
        known = values | self.inputs
        return replace(
            self,
            nodes=tuple(nodes),
            inputs={name: known[name] for name in outer if name not in self.constants},
            constants={name: self.constants[name] for name in outer if name in self.constants},
            outputs=tuple(name for name in written if name in self.outputs or name not in read),
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


def shape_of(declared: onnx.TypeProto) -> Shape:
    shape = tuple(dim.dim_value for dim in declared.tensor_type.shape.dim)
    if not declared.tensor_type.HasField("shape") or any(size < 1 for size in shape):
        raise InvalidModel("a value is empty, or its shape is unknown")
    return shape
