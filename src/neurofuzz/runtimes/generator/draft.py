"""A model under construction, and the table of layers that can be added to it."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Protocol, TypeVar

import numpy as np
import onnx
from onnx import numpy_helper

from neurofuzz.models.base import Arrays
from neurofuzz.runtimes import specification
from neurofuzz.runtimes.generator import values
from neurofuzz.runtimes.test_case import Invalid, Node, Shape, shape_of, type_of

T = TypeVar("T")
MOST_RANK, _MOST_ELEMENTS = 5, 8000


class Chooser(Protocol):
    def __call__(self, name: str, options: Sequence[T], /) -> T:
        """One of the options for a hyper-parameter."""


@dataclass(frozen=True)
class Value:
    name: str
    shape: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)


@dataclass(eq=False)
class Draft:
    opset: int
    rng: np.random.Generator
    pick: Chooser
    layer: int = 0
    nodes: list[Node] = field(default_factory=list)
    inputs: Arrays = field(default_factory=dict)
    constants: Arrays = field(default_factory=dict)
    results: list[Value] = field(default_factory=list)  # the first input, and what each layer gave
    _types: dict[str, onnx.TypeProto] = field(default_factory=dict)

    def input(self, shape: Shape, style: str = "normal") -> Value:
        return self._hold(self.inputs, "x", values.numbers(self.rng, shape, style))

    def weight(self, shape: Shape, style: str = "normal") -> Value:
        return self.constant(values.numbers(self.rng, shape, style))

    def constant(self, given: Any) -> Value:
        array = np.asarray(given)
        return self._hold(self.constants, "c", array.astype(np.float32) if array.dtype == np.float64 else array)

    def axis(self, rank: int, name: str = "axis") -> int:
        """Any axis, counted from either end."""
        axis = self.pick(name, range(rank))
        return axis - rank if self.pick(f"{name} from the end", (False, True)) else axis

    def takes(self, op: str, name: str) -> bool:
        """Whether the operator has this attribute or input, in this opset."""
        schema = schema_of(op, self.opset)
        return name in schema.attributes or any(formal.name == name for formal in schema.inputs)

    def add(self, op: str, *operands: Value, **named: Any) -> Value:
        return self.add_several(op, 1, *operands, **named)[0]

    def add_several(self, op: str, count: int, *operands: Value, **named: Any) -> list[Value]:
        """Each keyword becomes an attribute or an input, as the opset has it. None leaves it out."""
        schema, inputs = schema_of(op, self.opset), [operand.name for operand in operands]
        named = {name: given for name, given in named.items() if given is not None}
        for formal in schema.inputs[len(inputs) :]:
            given = named.pop(formal.name, None)
            inputs.append("" if given is None else (given if isinstance(given, Value) else self.constant(given)).name)
        while not inputs[-1]:
            inputs.pop()
        outputs = tuple(f"v{len(self._types) + place}" for place in range(count))
        node = Node(op, tuple(inputs), outputs, named, self.layer)
        self._types |= self._inferred(schema, node)
        shapes = {name: shape_of(self._types[name]) for name in (*inputs, *outputs) if name}
        if any(
            math.prod(shape) > _MOST_ELEMENTS or len(shape) > MOST_RANK for shape in map(shapes.__getitem__, outputs)
        ):
            raise Invalid("the result is too large")
        specification.check_node(node, shapes, self.constants)
        self.nodes.append(node)
        return [Value(name, shapes[name]) for name in outputs]

    def _inferred(self, schema: onnx.defs.OpSchema, node: Node) -> dict[str, onnx.TypeProto]:
        types = {name: self._types[name] for name in node.inputs if name}
        small = [name for name in types if name in self.constants and self.constants[name].ndim < 2]
        data = {name: numpy_helper.from_array(self.constants[name], name) for name in small}
        try:
            return onnx.shape_inference.infer_node_outputs(schema, node.proto(), types, data)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise Invalid(str(error)) from error

    def _hold(self, arrays: Arrays, letter: str, array: np.ndarray) -> Value:
        name = f"{letter}{len(self._types)}"
        arrays[name], self._types[name] = array, type_of(array)
        return Value(name, array.shape)


Build = Callable[[Draft, str, Value], Value]
B = TypeVar("B", bound=Build)


@dataclass(frozen=True)
class Layer:
    """One operator, with whatever it needs around it to take and give float32."""

    build: Build
    ranks: Collection[int]


LAYERS: dict[str, Layer] = {}


def layer(*ops: str, least: int = 0, most: int = MOST_RANK) -> Callable[[B], B]:
    """`least` and `most` bound the rank of the value that it is given."""

    def register(build: B) -> B:
        LAYERS.update(dict.fromkeys(ops, Layer(build, range(least, most + 1))))
        return build

    return register


@cache
def schema_of(op: str, opset: int) -> onnx.defs.OpSchema:
    return onnx.defs.get_schema(op, opset)


@cache
def fitting(opset: int, rank: int) -> tuple[str, ...]:
    present = (op for op in sorted(LAYERS) if onnx.defs.has(op, opset) and not schema_of(op, opset).deprecated)
    return tuple(op for op in present if rank in LAYERS[op].ranks)
