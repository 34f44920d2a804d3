"""The ends of the guarded graph."""

from collections.abc import Sequence

import numpy as np
import onnx
import onnx.version_converter

from neurofuzz.errors import InputError, brief
from neurofuzz.graph.reading import standard_opset
from neurofuzz.guard.draft import Draft
from neurofuzz.guard.record import METADATA_KEY, Record
from neurofuzz.guard.runtime import FLAG, SCORE
from neurofuzz.target.target import Target

# The score of a NaN or an infinity: a number, so that any comparison with the threshold is true.
UNDEFINED = float(np.finfo(np.float32).max)
_LEAST_OPSET, _LEAST_IR_VERSION = 11, 6


def prepared(proto: onnx.ModelProto, target: Target) -> onnx.ModelProto:
    """The same model, able to hold a guard's nodes, and taking only the shapes that the guard is fitted to."""
    if taken := {SCORE, FLAG} & {*(name for node in proto.graph.node for name in node.output), *target.spec.signals}:
        raise InputError(f"the name '{min(taken)}' is taken. If the model has a guard already, name the original.")
    if standard_opset(proto) < _LEAST_OPSET:
        try:
            proto = onnx.version_converter.convert_version(proto, _LEAST_OPSET)
        except Exception as error:
            raise InputError(
                f"model: it can't be brought to opset {_LEAST_OPSET} ({brief(error)}). Export it with a later one."
            ) from error
    proto.ir_version = max(proto.ir_version, _LEAST_IR_VERSION)
    # Old files list their weights among the inputs.
    weights = {tensor.name for tensor in proto.graph.initializer}
    for value in [value for value in proto.graph.input if value.name in weights]:
        proto.graph.input.remove(value)
    return proto


def with_non_finite(draft: Draft, score: str) -> str:
    """The score, or UNDEFINED for a NaN or an infinity in an input, an output or the detector."""
    anatomy, graph = draft.anatomy, draft.anatomy.proto.graph
    ends = [*(anatomy.values[value.name] for value in (*graph.input, *graph.output)), *anatomy.heads]
    rows = [draft.rows(value) for value in ends if value.dtype.kind == "f"]
    is_finite = _all_finite(draft, [*rows, *dict.fromkeys(draft.must_be_finite), draft.reshape(score, 1)])
    return draft.op("Where", is_finite, score, UNDEFINED)


def _all_finite(draft: Draft, names: Sequence[str]) -> str:
    # A comparison with NaN is false in every runtime, whereas a maximum may skip it.
    truths = [draft.cast(draft.op("Less", draft.op("Abs", name), np.inf)) for name in names]
    return draft.op("Greater", draft.op("Min", *(draft.reduce("ReduceMin", each) for each in truths)), 0.5)


def guarded_model(draft: Draft, score: str, record: Record) -> onnx.ModelProto:
    flag = draft.op("Greater", score, record.threshold)
    proto = draft.model()
    for name, inner, kind in ((SCORE, score, onnx.TensorProto.FLOAT), (FLAG, flag, onnx.TensorProto.BOOL)):
        proto.graph.node.append(onnx.helper.make_node("Identity", [inner], [name]))
        proto.graph.output.append(onnx.helper.make_tensor_value_info(name, kind, [draft.anatomy.batch]))
    for value in proto.graph.input:
        # A picture of another size could be mistaken for several.
        known = draft.anatomy.values[value.name]
        batch_axis = draft.anatomy.target.spec.inputs[value.name].batch_axis
        for axis, (dim, length) in enumerate(zip(value.type.tensor_type.shape.dim, known.shape, strict=False)):
            if axis != batch_axis:
                dim.dim_value = length
    proto.metadata_props.add(key=METADATA_KEY, value=record.model_dump_json())
    return proto
