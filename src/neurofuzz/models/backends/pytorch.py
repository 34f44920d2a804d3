"""PyTorch on the CPU, through neurofuzz's own ONNX interpreter."""

from collections.abc import Callable

import onnx
import torch

from neurofuzz.graph.interpreter import Interpreter

VERSION = str(torch.__version__)
UNSUPPORTED = r"UnsupportedGraph"

torch.set_num_threads(1)


def load(model: bytes) -> Callable[[dict], list]:
    graph = Interpreter(onnx.load_from_string(model))

    def run(inputs: dict) -> list:
        with torch.no_grad():
            outputs = graph({name: torch.tensor(array) for name, array in inputs.items()})
        return [outputs[name].numpy() for name in graph.output_names]

    return run
