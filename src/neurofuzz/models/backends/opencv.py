"""OpenCV's DNN module on the CPU."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import onnx

VERSION = cv2.__version__
# It reads a part of ONNX, and states the bounds of that part as assertions.
UNSUPPORTED = r"cv2\.error"
LEAST_RANK = 2
# It may write past its buffers, for which no other model may be blamed.
FORKED = "each batch"

cv2.setNumThreads(1)


def load(model: bytes) -> Callable[[dict[str, Any]], list[Any]]:
    net = cv2.dnn.readNetFromONNX(np.frombuffer(model, np.uint8))
    names = [output.name for output in onnx.load_from_string(model).graph.output]

    def run(inputs: dict[str, Any]) -> list[Any]:
        for name, array in inputs.items():
            # A plain array of three axes would be taken for a picture with channels.
            net.setInput(cv2.Mat(array, wrap_channels=False), name)  # type: ignore[no-untyped-call]
        return list(net.forward(names))

    def kernels() -> list[tuple[str, str]]:
        # A layer that was fused into another took no time.
        layers = zip(net.getLayerNames(), np.ravel(net.getPerfProfile()[1]), strict=True)
        return [(net.getLayer(name).type, name) for name, ticks in layers if ticks]

    run.kernels = kernels  # type: ignore[attr-defined]
    return run
