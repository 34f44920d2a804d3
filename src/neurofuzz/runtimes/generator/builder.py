"""The builder of random models, and the generator's column of the operator table."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol, TypeVar

import numpy as np
import onnx
from onnx import numpy_helper

from neurofuzz.graph.builder import GraphBuilder, schema_of
from neurofuzz.graph.node import Node, type_of
from neurofuzz.graph.operator_table import OPERATORS, extend, operators_in
from neurofuzz.models.base import Arrays
from neurofuzz.runtimes import specification
from neurofuzz.runtimes.generator import values
from neurofuzz.runtimes.test_case import InvalidModel, Shape, shape_of

T = TypeVar("T")
MOST_RANK, _MOST_ELEMENTS = 5, 8000
OWN_WEIGHT = "w"  # starts the name of each value that comes from the user's weights alone


class Chooser(Protocol):
    """Makes the generator's choices."""

    def __call__(self, name: str, options: Sequence[T], /) -> T:
        """One of the options for a hyper-parameter."""


@dataclass(frozen=True)
class Value:
    """A value of the model being built, with its shape."""

    name: str
    shape: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)


class ModelBuilder(GraphBuilder):
    """Builds a random model. It infers each value's shape, and raises Invalid for a node that breaks the standard."""

    def __init__(self, opset: int, rng: np.random.Generator, pick: Chooser) -> None:
        super().__init__(opset, shares=False)
        self.rng, self.pick = rng, pick
        self.inputs: Arrays = {}
        self.results: list[Value] = []  # the first input, and what each layer gave
        self.most_elements, self.most_rank = _MOST_ELEMENTS, MOST_RANK
        self._types: dict[str, onnx.TypeProto] = {}
        self._foreseen: Arrays = {}
        self._is_own = False

    def fresh_name(self, stem: str) -> str:
        return (OWN_WEIGHT if self._is_own else {"input": "x", "constant": "c"}.get(stem, "v")) + str(
            next(self._numbers)
        )

    @contextmanager
    def deriving_from(self, *names: str) -> Iterator[None]:
        """Values that are added inside are named as the user's weights, if any of these is one."""
        usual, self._is_own = self._is_own, self._is_own or any(name.startswith(OWN_WEIGHT) for name in names)
        try:
            yield
        finally:
            self._is_own = usual

    def input(self, shape: Shape, style: str = "normal") -> Value:
        return self.given(values.numbers(self.rng, shape, style))

    def given(self, array: np.ndarray) -> Value:
        """A new input of the model, with this value."""
        self.inputs[name := self.fresh_name("input")] = array
        self._types[name] = type_of(array.dtype, array.shape)
        return Value(name, array.shape)

    def value(self, name: str) -> Value:
        return Value(name, shape_of(self._types[name]))

    def is_float(self, name: str) -> bool:
        return bool(self._types[name].tensor_type.elem_type == onnx.TensorProto.FLOAT)

    def foreseen(self, computed: Value, sizes: Sequence[int]) -> Value:
        """Note the sizes that a computed shape will hold, so that the shapes after it can be inferred."""
        self._foreseen[computed.name] = np.array(sizes, np.int64)
        return computed

    def weight(self, shape: Shape, style: str = "normal") -> Value:
        return self.constant(values.numbers(self.rng, shape, style))

    def constant(self, given: Any) -> Value:
        return Value(self.name_of(given), np.shape(given))

    def add_constant(self, array: np.ndarray) -> str:
        name = super().add_constant(array.astype(np.float32) if array.dtype == np.float64 else array)
        self._types[name] = type_of(self.constants[name].dtype, array.shape)
        return name

    def axis(self, rank: int, name: str = "axis") -> int:
        """Any axis, counted from either end."""
        axis = self.pick(name, range(rank))
        return axis - rank if self.pick(f"{name} from the end", (False, True)) else axis

    def axes(self, rank: int, count: int) -> list[int]:
        """That many different axes, in any order and counted from either end."""
        chosen = self.rng.choice(rank, count, replace=False)
        return [
            int(axis)
            for axis in chosen - rank * self.rng.integers(1 + self.pick("from either end", (0, 1)), size=count)
        ]

    def takes(self, op: str, name: str) -> bool:
        """Whether the operator has this attribute or input, in this opset."""
        schema = schema_of(op, self.opset)
        return name in schema.attributes or any(formal.name == name for formal in schema.inputs)

    def add(self, op: str, *operands: Value, **named: Any) -> Value:
        return self.add_several(op, 1, *operands, **named)[0]

    def add_several(self, op: str, count: int, *operands: Value, **named: Any) -> list[Value]:
        return [self.value(name) for name in self.multi_op(op, count, *operands, **named)]

    def add_node(self, node: Node) -> None:
        self._types |= self._inferred(node)
        shapes = {name: shape_of(self._types[name]) for name in (*node.inputs, *node.outputs) if name}
        if any(math.prod(shapes[n]) > self.most_elements or len(shapes[n]) > self.most_rank for n in node.outputs):
            raise InvalidModel("the result is too large")
        specification.check_node(node, shapes, self.constants)
        super().add_node(node)

    def _inferred(self, node: Node) -> dict[str, onnx.TypeProto]:
        types = {name: self._types[name] for name in node.inputs if name}
        small = [name for name in types if name in self.constants and self.constants[name].ndim < 2]
        data = {name: numpy_helper.from_array(self.constants[name], name) for name in small}
        data |= {name: numpy_helper.from_array(self._foreseen[name], name) for name in types if name in self._foreseen}
        try:
            return onnx.shape_inference.infer_node_outputs(schema_of(node.op, self.opset), node.proto(), types, data)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise InvalidModel(str(error)) from error


Build = Callable[[ModelBuilder, str, Value], Value]
B = TypeVar("B", bound=Build)
P = TypeVar("P", bound=Callable[[ModelBuilder, Value], Value])


@dataclass(frozen=True)
class LayerGenerator:
    """Adds one operator, with whatever it needs around it to take and give float32."""

    build: Build
    ranks: Collection[int]  # of the values that it can take


PATTERNS: dict[str, LayerGenerator] = {}


def layer(*ops: str, least: int = 0, most: int = MOST_RANK) -> Callable[[B], B]:
    """`least` and `most` bound the rank of the value that it is given."""

    def register(build: B) -> B:
        extend("generate", dict.fromkeys(ops, LayerGenerator(build, range(least, most + 1))))
        return build

    return register


def pattern(name: str, least: int = 0, most: int = MOST_RANK) -> Callable[[P], P]:
    """As `layer`, for a group of nodes that is no one operator."""

    def register(build: P) -> P:
        PATTERNS[name] = LayerGenerator(lambda graph, _, x: build(graph, x), range(least, most + 1))
        return build

    return register


def generator_of(name: str) -> LayerGenerator:
    """That of an operator or a pattern."""
    return PATTERNS.get(name) or OPERATORS[name].generate


@cache
def operators_for(opset: int, rank: int) -> tuple[str, ...]:
    """The operators of this opset that can be generated on a value of this rank."""
    present = (
        op for op in operators_in("generate") if onnx.defs.has(op, opset) and not schema_of(op, opset).deprecated
    )
    return tuple(op for op in present if rank in OPERATORS[op].generate.ranks)
