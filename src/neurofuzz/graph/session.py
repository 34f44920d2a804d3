"""Opens ONNX models in onnxruntime, on one CPU thread."""

import onnxruntime

_FATAL_ONLY = 4


def open_session(source: str | bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    # Whole pieces of a batch go to threads, which then never wait for each other.
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
