"""OpenVINO on the CPU."""

import os
from collections.abc import Callable
from typing import Any

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import openvino  # type: ignore[import-untyped]

VERSION = openvino.__version__
UNSUPPORTED = (
    r"(?i)not support|n't support|unsupported|only support|supports only|no conversion rule|not implemented"
    r"|cannot operate with dynamic"
)
# Compiling takes as long for a dozen nodes as it does to begin.
FORKED, PACKED = "after a crash", True

_core = openvino.Core()
# On a CPU that has bfloat16, that would be the default.
_SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "EXECUTION_MODE_HINT": "ACCURACY", "INFERENCE_NUM_THREADS": 1}
_KERNEL = ("layerType", "primitiveType")


def load(model: bytes) -> Callable[[dict[str, Any]], list[Any]]:
    compiled = _core.compile_model(_core.read_model(model), "CPU", _SETTINGS | {"ENABLE_CPU_PINNING": False})

    def run(inputs: dict[str, Any]) -> list[Any]:
        # Inputs keep their order, but one that reaches an output unchanged may lose its name.
        given = list(inputs.values()) if len(inputs) == len(compiled.inputs) else inputs
        return list(compiled(given).to_tuple())

    def kernels() -> list[tuple[str, str]]:
        nodes = [(node.get_friendly_name(), node.get_rt_info()) for node in compiled.get_runtime_model().get_ops()]
        return [
            (" ".join(facts[key].astype(str) for key in _KERNEL), f"{name} {facts['originalLayersNames'].astype(str)}")
            for name, facts in nodes
            if facts["layerType"].astype(str) not in ("Input", "Output", "Const")
        ]

    run.kernels = kernels  # type: ignore[attr-defined]
    return run
