"""A runtime with one fault of each kind: onnxruntime, spoilt. PLANTED in the environment says which are on."""

import ctypes
import os
import time

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from onnx import helper

VERSION, SECRET = "1", np.float32(0.7310586)
UNSUPPORTED = r"NotImplementedError|not support|Unsupported|was false"
FORKED, PACKED = "each batch", "packed" in os.environ.get("PLANTED", "")


def _spoil(graph, node, op, *constant):
    name, node.output[0] = node.output[0], node.output[0] + "_right"
    graph.initializer.extend(onnx.numpy_helper.from_array(np.array(each), name + "_by") for each in constant)
    graph.node.append(helper.make_node(op, [node.output[0], *[name + "_by"] * len(constant)], [name]))
    return name


def load(serialised):
    model, on = onnx.load_from_string(serialised), os.environ.get("PLANTED", "").split()
    graph, longer = model.graph, set()
    writers = {name: node.op_type for node in graph.node for name in node.output}
    outputs = [output.name for output in graph.output]
    for node in list(graph.node):
        op, given = node.op_type, {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if op == "Erf" and "crash" in on:
            ctypes.string_at(0)
        elif op == "Conv" and "weights" in on and any(SECRET.tobytes() in each.raw_data for each in graph.initializer):
            raise IndexError("a weight that it can't bear")
        elif op == "Atan" and "hang" in on:
            time.sleep(600)
        elif op == "Cos" and "memory" in on:
            np.ones(10**9)
        elif op == "Sin" and "error" in on:
            raise IndexError("vector::_M_range_check")
        elif op == "Tan" and "refusal" in on:
            raise NotImplementedError("Tan")
        elif op == "Softsign" and "nan" in on:
            _spoil(graph, node, "Mul", np.float32("nan"))
        elif op == "Neg" and "shape" in on:
            longer.add(node.output[0])
        elif op == "LeakyRelu" and "alpha" in given and "values" in on:
            del node.attribute[:]
        elif op == "Where" and writers.get(node.input[0]) == "Less" and node.input[0] not in outputs and "fusion" in on:
            _spoil(graph, node, "Add", np.float32(0.01))
        elif op == "Sinh" and "together" in on and "Cosh" in writers.values():
            _spoil(graph, node, "Add", np.float32(0.5))
        elif op == "Asinh" and "together" in on and "Cosh" in writers.values():
            raise IndexError("map::at")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    first = []

    def run(inputs):
        found = session.run(None, inputs)
        first.append(found)
        if "stale" in on and "Floor" in writers.values():
            found = first[0]
        return [each[None] if name in longer else each for name, each in zip(outputs, found, strict=True)]

    return run
