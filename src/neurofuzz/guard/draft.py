"""Nodes being added to a model's graph, which can be run at any stage. The model's own are never changed."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx

from neurofuzz.errors import InputError
from neurofuzz.files import MEGABYTE
from neurofuzz.graph.reading import standard_opset
from neurofuzz.guard.anatomy import Anatomy, Value
from neurofuzz.guard.probe import Probe

# Protocol buffers end at 2 GB.
MOST_BYTES = 2000 * MEGABYTE
_AXES_AS_INPUT = {"ReduceSum": 13, "ReduceMean": 18, "ReduceMin": 18, "ReduceMax": 18}

Operand = str | np.ndarray | float


class Draft:
    """The values that it returns have the batch on axis 0, and are float32 unless they are truths or indices."""

    def __init__(self, anatomy: Anatomy) -> None:
        self.anatomy = anatomy
        self.nodes: list[onnx.NodeProto] = []
        self.must_be_finite: list[str] = []  # values of (batch, any) whose NaN a later node might swallow
        self._constants: dict[int, tuple[str, np.ndarray]] = {}
        self._numbers = itertools.count()
        self._bytes = anatomy.proto.ByteSize()

    def name(self, stem: str) -> str:
        return f"guard/{stem}_{next(self._numbers)}"

    def constant(self, array: np.ndarray) -> str:
        """An array that is passed twice is stored once."""
        if id(array) not in self._constants:
            self.require_room(array.nbytes)
            self._bytes += array.nbytes
            self._constants[id(array)] = self.name("constant"), array
        return self._constants[id(array)][0]

    def require_room(self, more_bytes: int) -> None:
        if self._bytes + more_bytes > MOST_BYTES:
            raise InputError(
                f"the guarded file would be over the limit of {MOST_BYTES // MEGABYTE:,} MB. "
                "Use fewer --mutants, or --detector mahalanobis."
            )

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        given = (np.array(each, np.float32) if isinstance(each, float) else each for each in operands)
        inputs = [each if isinstance(each, str) else self.constant(each) for each in given]
        self.nodes.append(onnx.helper.make_node(kind, inputs, [self.name(kind)], **attributes))
        return str(self.nodes[-1].output[0])

    def cast(self, name: str, dtype: Any = np.float32) -> str:
        return self.op("Cast", name, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, name: str, *shape: int) -> str:
        return self.op("Reshape", name, np.array([-1, *shape], np.int64))

    def reduce(self, kind: str, name: str, axis: int = 1, keep: bool = False) -> str:
        if standard_opset(self.anatomy.proto) >= _AXES_AS_INPUT[kind]:
            return self.op(kind, name, np.array([axis], np.int64), keepdims=int(keep))
        return self.op(kind, name, axes=[axis], keepdims=int(keep))

    def mean(self, names: Sequence[str]) -> str:
        return self.op("Mul", self.op("Sum", *names), 1 / len(names))

    def rows(self, value: Value, name: str | None = None) -> str:
        """(batch, size): a value of the model, or its counterpart `name` in a mutant."""
        name = name or value.name
        name = name if value.dtype == np.float32 else self.cast(name)
        if value.axis:
            name = self.op("Transpose", name, perm=sorted(range(len(value.shape)), key=lambda a: a != value.axis))
        return self.reshape(name, value.size)

    def model(self) -> onnx.ModelProto:
        proto = copy.deepcopy(self.anatomy.proto)
        proto.graph.node.extend(self.nodes)
        for name, array in self._constants.values():
            proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        return proto

    def stream(self, names: Sequence[str], x: np.ndarray) -> Iterator[list[np.ndarray]]:
        """The named values for a few rows at a time, each as (rows, frames, ...)."""
        probe, at_once = Probe(self.model(), self.anatomy.target, names), self.anatomy.at_once
        for start in range(0, len(x), at_once):
            rows = x[start : start + at_once]
            padded = rows[np.arange(self.anatomy.batch or len(rows)) % len(rows)]
            yield [np.stack(frames, 1)[: len(rows)] for frames in zip(*probe.read(padded), strict=True)]

    def run(self, names: Sequence[str], x: np.ndarray) -> list[np.ndarray]:
        """The named values, with every frame as a row."""
        return [np.concatenate(np.concatenate(parts)) for parts in zip(*self.stream(names, x), strict=True)]
