"""Prepares a model for a guard, and writes the guarded model with its score and flag."""

from collections.abc import Sequence

import numpy as np
import onnx
import onnx_ir as ir

from neurofuzz.errors import InputError
from neurofuzz.graph import editing
from neurofuzz.graph.node import type_of
from neurofuzz.guard.draft import Draft
from neurofuzz.guard.record import METADATA_KEY, Record
from neurofuzz.guard.runtime import FLAG, SCORE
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


def with_non_finite(draft: Draft, score: str) -> str:
    """The score, or UNDEFINED for a NaN or an infinity in an input, an output or the detector."""
    ends = [*(draft.anatomy.values[name] for name in draft.anatomy.ends), *draft.anatomy.heads]
    rows = [draft.rows(value) for value in ends if value.dtype.kind == "f"]
    is_finite = _all_finite(draft, [*rows, *dict.fromkeys(draft.must_be_finite), draft.reshape(score, 1)])
    return draft.op("Where", is_finite, score, UNDEFINED)


def _all_finite(draft: Draft, names: Sequence[str]) -> str:
    # A comparison with NaN is false in every runtime, whereas a maximum may skip it.
    truths = [draft.cast(draft.op("Less", draft.op("Abs", name), np.inf)) for name in names]
    return draft.op("Greater", draft.op("Min", *(draft.reduce("ReduceMin", each) for each in truths)), 0.5)


def guarded_model(draft: Draft, score: str, record: Record) -> onnx.ModelProto:
    """The model with the outputs SCORE and FLAG, and `record` in its metadata."""
    anatomy, flag = draft.anatomy, draft.op("Greater", score, record.threshold)
    types = {SCORE: type_of(np.float32, [anatomy.batch]), FLAG: type_of(bool, [anatomy.batch])}
    editing.add_outputs(model := draft.extended_model(), {SCORE: score, FLAG: flag}, types)
    # A picture of another size could be mistaken for several.
    shapes: dict[str, list[int | None]] = {name: [*anatomy.values[name].shape] for name in anatomy.plain.inputs}
    for name, shape in shapes.items():
        shape[anatomy.target.spec.inputs[name].batch_axis] = None
    editing.fix_input_shapes(model, shapes)
    model.metadata_props[METADATA_KEY] = record.model_dump_json()
    return ir.serde.serialize_model(model)
