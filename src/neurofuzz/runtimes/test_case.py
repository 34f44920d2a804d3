"""A small ONNX model together with an input for it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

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
    dynamic: tuple[int, ...] = ()  # the axes of its inputs whose sizes the model leaves open
    runs_alone: bool = False  # it is never packed with other models

    @cached_property
    def _inferred(self) -> onnx.ModelProto:
        # Not through `build_model`, whose editable graph takes several times as long to make.
        inputs = [helper.make_value_info(name, type_of(a.dtype, a.shape)) for name, a in self.inputs.items()]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.outputs]
        weights = [numpy_helper.from_array(np.asarray(array), name) for name, array in self.constants.items()]
        graph = helper.make_graph([node.proto() for node in self.nodes], "model", inputs, outputs, weights)
        opsets = [helper.make_opsetid("", self.opset)]
        model = onnx.ModelProto(graph=graph, opset_import=opsets, ir_version=_ir_version(self.opset))
        try:
            model = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True, data_prop=True)
            onnx.checker.check_model(model)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise InvalidModel(str(error)) from error
        return model

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        """The shape of every value, by ONNX's own inference. Raises InvalidModel if the checker refuses the model."""
        graph = self._inferred.graph
        given = {name: array.shape for name, array in (self.inputs | self.constants).items()}
        shapes = given | {value.name: shape_of(value.type) for value in (*graph.value_info, *graph.output)}
        if not shapes.keys() >= set(self.computed):
            raise InvalidModel("a value's shape is unknown")
        return shapes

    @cached_property
    def serialised(self) -> bytes:
        model = onnx.ModelProto()
        model.CopyFrom(self._inferred)
        del model.graph.value_info[:]
        if self.dynamic:
            for value in model.graph.input:
                for axis in self._open_axes(value.name):
                    size = value.type.tensor_type.shape.dim[axis]
                    size.dim_param = f"n{size.dim_value}"
            for size in (size for value in model.graph.output for size in value.type.tensor_type.shape.dim):
                size.Clear()
        return bytes(model.SerializeToString())

    def enlarged(self) -> "TestCase":
        """A static case with each open size doubled."""
        inputs = {
            name: np.tile(array, [1 + (axis in self._open_axes(name)) for axis in range(array.ndim)])
            for name, array in self.inputs.items()
        }
        return replace(self, inputs=inputs, dynamic=())

    def _open_axes(self, name: str) -> list[int]:
        """Few runtimes take a filter of unknown size."""
        is_filter = any("Conv" in node.op and name in node.inputs[1:] for node in self.nodes)
        return [axis for axis in self.dynamic if axis < self.inputs[name].ndim and not is_filter]

    @property
    def computed(self) -> tuple[str, ...]:
        return tuple(name for node in self.nodes for name in node.outputs)

    @property
    def may_be_dynamic(self) -> bool:
        """False if open sizes would leave a rank unknown, which few runtimes offer to handle."""
        return not any(n.op == "Squeeze" and "axes" not in n.attributes and not n.has_input(1) for n in self.nodes)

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

    def renamed(self, names: Mapping[str, str]) -> "TestCase":
        """With these new names for its values."""

        def all_of(old: Collection[str]) -> tuple[str, ...]:
            return tuple(names.get(name, name) for name in old)

        nodes = [
            replace(node, inputs=all_of(node.inputs), outputs=all_of(node.outputs), name="") for node in self.nodes
        ]
        inputs, constants = (
            dict(zip(all_of(held), held.values(), strict=True)) for held in (self.inputs, self.constants)
        )
        return TestCase(tuple(nodes), inputs, constants, all_of(self.outputs), self.opset, {}, self.dynamic)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


@cache
def _ir_version(opset: int) -> int:
    """The oldest file format that holds the opset, and lets weights be other than inputs."""
    return max(helper.find_min_ir_version_for([helper.make_opsetid("", opset)], ignore_unknown=True), 4)


def side_by_side(cases: Sequence[TestCase]) -> TestCase:
    """One case that holds all of these, which have the same opset."""
    parts = [
        case.renamed({name: f"{name}_{place}" for name in (*case.inputs, *case.constants, *case.computed)})
        for place, case in enumerate(cases)
    ]
    return replace(
        parts[0],
        nodes=tuple(node for part in parts for node in part.nodes),
        inputs={name: array for part in parts for name, array in part.inputs.items()},
        constants={name: array for part in parts for name, array in part.constants.items()},
        outputs=tuple(name for part in parts for name in part.outputs),
    )


def shape_of(declared: onnx.TypeProto) -> Shape:
    shape = tuple(dim.dim_value for dim in declared.tensor_type.shape.dim)
    if not declared.tensor_type.HasField("shape") or any(size < 1 for size in shape):
        raise InvalidModel("a value is empty, or its shape is unknown")
    return shape
