"""Nodes being added to a model's graph, which can be run at any stage. The model's own are never changed."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from neurofuzz.errors import InputError, option
from neurofuzz.files import MEGABYTE
from neurofuzz.graph.builder import GraphBuilder, element_type
from neurofuzz.graph.node import ancestors
from neurofuzz.graph.reader import opset_of
from neurofuzz.guard.probe import ActivationProbe
from neurofuzz.guard.structure import BatchedValue, ModelStructure

# Protocol buffers end at 2 GB.
MOST_BYTES = 2000 * MEGABYTE


class GuardBuilder(GraphBuilder):
    """Builds a detector's nodes behind a model, and runs them on rows of the target's space.

    The values that it returns have the batch on axis 0, and are float32 unless they are truths or indices.
    """

    def __init__(self, structure: ModelStructure) -> None:
        super().__init__(opset_of(structure.model), "guard/")
        self.structure = structure
        self.must_be_finite: list[str] = []  # values of (batch, any) whose NaN a later node might swallow

    def add_constant(self, array: np.ndarray) -> str:
        self.require_room(array.nbytes)
        return super().add_constant(array)

    def require_room(self, more_bytes: int) -> None:
        if self.structure.bytes + sum(array.nbytes for array in self.constants.values()) + more_bytes > MOST_BYTES:
            raise InputError(
                f"the guarded file would be over the limit of {MOST_BYTES // MEGABYTE:,} MB. "
                f"Use fewer {option('mutants')}, or {option('detector')} mahalanobis."
            )

    def cast(self, name: str, dtype: Any = np.float32) -> str:
        return self.op("Cast", name, to=element_type(dtype))

    def reshape(self, name: str, *shape: int) -> str:
        return self.op("Reshape", name, np.array([-1, *shape], np.int64))

    def reduce(self, kind: str, name: str, axis: int = 1, keep: bool = False) -> str:
        return self.op(kind, name, axes=[axis], keepdims=int(keep))

    def mean(self, names: Sequence[str]) -> str:
        return self.op("Mul", self.op("Sum", *names), 1 / len(names))

    def rows(self, value: BatchedValue, name: str | None = None) -> str:
        """(batch, size): a value of the model, or its counterpart `name` in a mutant."""
        name = self.single(value, name)
        if value.axis:
            name = self.op("Transpose", name, perm=sorted(range(len(value.shape)), key=lambda a: a != value.axis))
        return name if value.shape == (1, value.size) and not value.axis else self.reshape(name, value.size)

    def single(self, value: BatchedValue, name: str | None = None) -> str:
        """As `rows`, but in the value's own shape."""
        return (name or value.name) if value.dtype == np.float32 else self.cast(name or value.name)

    def total(self, kind: str, name: str, rank: int) -> str:
        """(batch,): a reduction over every axis but the first."""
        return self.op(kind, name, axes=list(range(1, rank)), keepdims=0)

    def extended_model(self, names: Sequence[str]) -> ir.Model:
        """A copy of the model, with the nodes that these values need behind it."""
        needed = GraphBuilder(self.opset)
        needed.nodes = ancestors(self.nodes, names)
        read = {*names, *(name for node in needed.nodes for name in node.inputs)}
        needed.constants = {name: array for name, array in self.constants.items() if name in read}
        needed.append_to(model := self.structure.model.clone())
        return model

    def stream(self, names: Sequence[str], x: np.ndarray) -> Iterator[list[np.ndarray]]:
        """The named values for a few rows at a time, each as (rows, frames, ...)."""
        probe = ActivationProbe(self.extended_model(names), self.structure.target, names)
        at_once = self.structure.at_once
        for start in range(0, len(x), at_once):
            rows = x[start : start + at_once]
            padded = rows[np.arange(self.structure.batch or len(rows)) % len(rows)]
            yield [np.stack(frames, 1)[: len(rows)] for frames in zip(*probe.read(padded), strict=True)]

    def run(self, names: Sequence[str], x: np.ndarray) -> list[np.ndarray]:
        """The named values, with every frame as a row."""
        return [np.concatenate(np.concatenate(parts)) for parts in zip(*self.stream(names, x), strict=True)]

    def highest(self, score: str, x: np.ndarray) -> np.ndarray:
        """(rows,): a score of each input. That of a sequence is its highest frame's."""
        return np.concatenate([frames.max(1) for (frames,) in self.stream([score], x)])
