"""Converts Keras, TensorFlow and TFLite models to ONNX with tf2onnx, under the names that their adapters use."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import onnx
import onnx_ir as ir

from neurofuzz.graph import editing
from neurofuzz.graph.builder import GraphBuilder, declare, element_type, type_of
from neurofuzz.graph.reader import read_model
from neurofuzz.models.base import Arrays
from neurofuzz.models.extras import import_extra, tensorflow

_OPSET = 17


def from_tensorflow(model: Any, example: Arrays, batch_axes: Mapping[str, int]) -> onnx.ModelProto:
    """For an adapter whose `compute` runs on TensorFlow's tensors."""
    tf, names = tensorflow(), list(model.run(example))
    specs = [
        tf.TensorSpec(_shape(array.shape, batch_axes.get(name), None), array.dtype, f"input{place}")
        for place, (name, array) in enumerate(example.items())
    ]

    def positional(*tensors: Any) -> list[Any]:
        outputs = model.compute(dict(zip(example, tensors, strict=True)))
        return [outputs[name] for name in names]

    function = tf.function(positional, input_signature=specs)
    proto, _ = import_extra("tf2onnx", "tensorflow").convert.from_function(function, specs, opset=_OPSET)
    return ir.serde.serialize_model(_named(read_model(proto), example, batch_axes, names))


def from_tflite(model: Any, example: Arrays, batch_axes: Mapping[str, int]) -> onnx.ModelProto:
    """Quantised inputs and outputs become real values, as they are to the adapter."""
    content, inputs, outputs = model.file_and_tensors()
    with tempfile.TemporaryDirectory(prefix="neurofuzz-") as folder:
        (path := Path(folder, "model.tflite")).write_bytes(content)
        ends = ([each["name"] for each in tensors.values()] for tensors in ({x: inputs[x] for x in example}, outputs))
        proto, _ = import_extra("tf2onnx", "tensorflow").convert.from_tflite(str(path), *ends, opset=_OPSET)
    converted, graph = read_model(proto), GraphBuilder(_OPSET, "real/")
    by_name = {value.name: value for value in converted.graph.inputs}
    converted.graph.inputs[:] = [by_name[inputs[name]["name"]] for name in example]
    stand_ins, results = {}, {}
    for place, (name, value) in enumerate(zip(example, list(converted.graph.inputs), strict=True)):
        if quantisation := _quantisation(inputs[name], value):
            converted.graph.inputs[place] = declare(ir.Value(name=f"real/{place}"), type_of(np.float32))
            stand_ins[value] = graph.op("QuantizeLinear", f"real/{place}", *quantisation)
    for place, (name, value) in enumerate(zip(outputs, converted.graph.outputs, strict=True)):
        if quantisation := _quantisation(outputs[name], value):
            results[place] = graph.op("DequantizeLinear", value.name, *quantisation)
    graph.append_to(converted)
    values = editing.values_of(converted)
    for old, new in stand_ins.items():
        old.replace_all_uses_with(values[new])
    for place, new in results.items():
        converted.graph.outputs[place] = declare(values[new], type_of(np.float32))
    _quantise_in_floats(converted)
    return ir.serde.serialize_model(_named(converted, example, batch_axes, list(outputs)))


def _quantise_in_floats(model: ir.Model) -> None:
    """Spells out its quantisation. onnxruntime would fuse it into integer kernels that saturate."""
    graph, stand_ins = GraphBuilder(_OPSET, "quantised/"), {}
    for node in model.graph:
        if node.op_type not in ("QuantizeLinear", "DequantizeLinear") or node.outputs[0].is_graph_output():
            continue
        x, *parameters = (each for each in node.inputs if each is not None)
        scale, zero = (cast(Any, ir.convenience.get_const_tensor(each)).numpy() for each in parameters)
        axis = node.attributes.get_int("axis", 1)
        along = [-1, *[1] * (len(x.shape or ()) - 1 - axis)] if scale.size > 1 else []
        scale, shift = scale.reshape(along), zero.astype(np.float32).reshape(along if zero.size > 1 else [])
        if node.op_type == "DequantizeLinear":
            steps = graph.op("Sub", graph.op("Cast", x.name, to=element_type(np.float32)), shift)
            stand_ins[node.outputs[0]] = graph.op("Mul", steps, scale)
        else:
            steps, levels = (
                graph.op("Add", graph.op("Round", graph.op("Div", x.name, scale)), shift),
                np.iinfo(zero.dtype),
            )
            clipped = graph.op("Clip", steps, float(levels.min), float(levels.max))
            stand_ins[node.outputs[0]] = graph.op("Cast", clipped, to=element_type(zero.dtype))
    graph.append_to(model)
    values = editing.values_of(model)
    for old, new in stand_ins.items():
        old.replace_all_uses_with(values[new])
    model.graph.sort()
    editing.remove_unused(model)


def _quantisation(details: dict[str, Any], value: ir.Value) -> tuple[np.ndarray, np.ndarray] | None:
    scale, zero = details["quantization"]
    is_whole = value.dtype is not None and value.dtype.is_integer()
    return (np.array(scale, np.float32), np.array(zero, details["dtype"])) if scale and is_whole else None


def _named(model: ir.Model, example: Arrays, batch_axes: Mapping[str, int], outputs: list[str]) -> ir.Model:
    """Gives its inputs and outputs these names, in order, and moves any other value that has one out of the way."""
    graph, values = model.graph, editing.values_of(model)
    ends = dict(zip([*example, *outputs], [*graph.inputs, *graph.outputs], strict=True))
    if clashing := [values[name] for name in ends if name in values and values[name] not in ends.values()]:
        ir.convenience.rename_values(clashing, [f"converted/{each.name}" for each in clashing])
    ir.convenience.rename_values(list(ends.values()), list(ends))
    for name, array in example.items():
        declare(ends[name], type_of(array.dtype, _shape(array.shape, batch_axes.get(name), "batch")))
    model.opset_imports.pop("ai.onnx.ml", None)
    return model


def _shape(shape: tuple[int, ...], batch_axis: int | None, batch: str | None) -> list[Any]:
    return [batch if axis == batch_axis else length for axis, length in enumerate(shape)]
