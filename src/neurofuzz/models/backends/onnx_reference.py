"""The onnx package's own evaluator, in NumPy. By default it only gives a second opinion."""

from collections.abc import Callable
from typing import Any

import onnx
from onnx.reference import ReferenceEvaluator

VERSION = onnx.__version__
UNSUPPORTED = r"NotImplementedError|RuntimeImplementationError"


def load(model: bytes) -> Callable[[dict[str, Any]], list[Any]]:
    evaluator = ReferenceEvaluator(onnx.load_from_string(model))
    return lambda inputs: list(evaluator.run(None, inputs))
