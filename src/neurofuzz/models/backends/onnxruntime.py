"""ONNX Runtime on the CPU, with all of its optimisations, as it runs by default."""

import os
import tempfile
from collections.abc import Callable
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnxruntime

ENGINE, VERSION = "onnxruntime", onnxruntime.__version__
# A kernel states the attributes that it takes as assertions in its constructor.
UNSUPPORTED = r"(?i)not_implemented|(not|not currently|only) support|unsupported|supports only|OpKernelInfo.* was false"
FORKED = "after a crash"


def _session(model: bytes, save_to: str = "") -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads, options.log_severity_level, options.optimized_model_filepath = 1, 4, save_to
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def load(model: bytes) -> Callable[[dict[str, Any]], list[Any]]:
    session = _session(model)

    def run(inputs: dict[str, Any]) -> list[Any]:
        return list(session.run(None, inputs))

    def kernels() -> list[tuple[str, str]]:
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            _session(model, file.name)
            nodes = onnx.load(file.name).graph.node
        return [(f"{node.domain} {node.op_type}", " ".join(node.output)) for node in nodes]

    run.kernels = kernels  # type: ignore[attr-defined]
    return run
