"""ONNX Runtime on the CPU, with its optimisations off."""

import os
from collections.abc import Callable
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

ENGINE, VERSION = "onnxruntime", onnxruntime.__version__
# A kernel states the attributes that it takes as assertions in its constructor.
UNSUPPORTED = r"(?i)not_implemented|(not|not currently|only) support|unsupported|supports only|OpKernelInfo.* was false"
FORKED = "after a crash"


def load(model: bytes) -> Callable[[dict[str, Any]], list[Any]]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)
