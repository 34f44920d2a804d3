"""Prepares a model for a guard, and writes the guarded model with its score and flag."""

from collections.abc import Sequence

import numpy as np
import onnx
import onnx_ir as ir

from neurofuzz.errors import InputError
from neurofuzz.graph import editing
from neurofuzz.graph.node import type_of
from neurofuzz.guard.builder import GuardBuilder
from neurofuzz.guard.record import METADATA_KEY, GuardRecord
from neurofuzz.guard.runtime import FLAG, SCORE
from neurofuzz.guard.structure import BatchedValue
from neurofuzz.target.target import Target

# The score of a NaN or an infinity: a number, so that any comparison with the threshold is true.
UNDEFINED = float(np.finfo(np.float32).max)
_LEAST_OPSET = 11


def prepared(proto: onnx.ModelProto, target: Target) -> ir.Model:
    """The same model, able to hold a guard's nodes."""
    model = editing.upgraded(proto, _LEAST_OPSET)
    if taken := {SCORE, FLAG} & {*editing.values_of(model), *target.spec.signals}:
        raise InputError(f"the name '{min(taken)}' is taken. If the model has a guard already, name the original.")
    return model


def with_non_finite(graph: GuardBuilder, score: str) -> str:
    """The score, or UNDEFINED for a NaN or an infinity in an input, an output or the detector."""
    ends = [*(graph.structure.values[name] for name in graph.structure.ends), *graph.structure.heads]
    # A sum passes on a NaN or an infinity in every runtime, whereas a maximum may skip it.
    sums = [_sum(graph, value) for value in dict.fromkeys(ends) if value.dtype.kind == "f"]
    sums += [graph.reduce("ReduceSum", name) for name in dict.fromkeys(graph.must_be_finite)]
    is_finite = graph.op("Less", graph.op("Abs", graph.op("Sum", *sums, score)), np.inf)
    # Without the Not, a search would give this comparison a surrogate gradient, and follow that instead of the score's.
    return graph.op("Where", graph.op("Not", is_finite), UNDEFINED, score)


def _sum(graph: GuardBuilder, value: BatchedValue) -> str:
    if value.axis or value.shape[:1] != (1,) or len(value.shape) < 2:
        return graph.reduce("ReduceSum", graph.rows(value))
    return graph.total("ReduceSum", graph.single(value), len(value.shape))


def guarded_model(
    graph: GuardBuilder, score: str, threshold: float, exposed: Sequence[str], record: GuardRecord | None
) -> onnx.ModelProto:
    """The model with the outputs SCORE and FLAG, the inner values `exposed`, and `record` in its metadata."""
    structure, flag = graph.structure, graph.op("Greater", score, threshold)
    types = {SCORE: type_of(np.float32, [structure.batch]), FLAG: type_of(bool, [structure.batch])}
    editing.add_outputs(model := graph.extended_model([score, flag, *exposed]), {SCORE: score, FLAG: flag}, types)
    # A picture of another size could be mistaken for several.
    shapes: dict[str, list[int | None]] = {name: [*structure.values[name].shape] for name in structure.plain.inputs}
    for name, shape in shapes.items():
        shape[structure.target.spec.inputs[name].batch_axis] = None
    editing.fix_input_shapes(model, shapes)
    if record:
        model.metadata_props[METADATA_KEY] = record.model_dump_json()
    return ir.serde.serialize_model(model)
