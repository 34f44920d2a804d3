"""PyTorch on the CPU, through neurofuzz's own ONNX interpreter."""

from collections.abc import Callable
from typing import Any

import onnx
import torch

from neurofuzz.graph.interpreter import Interpreter

VERSION = str(torch.__version__)
UNSUPPORTED = r"UnsupportedGraph"

torch.set_num_threads(1)


def load(model: bytes) -> Callable[[dict[str, Any]], list[Any]]:
    graph = Interpreter(onnx.load_from_string(model))

    def run(inputs: dict[str, Any]) -> list[Any]:
        with torch.no_grad():
            outputs = graph({name: torch.tensor(array) for name, array in inputs.items()})
        return [outputs[name].numpy() for name in graph.output_names]

    return run
