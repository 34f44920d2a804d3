"""Reads values inside an ONNX graph, fed as the target feeds its model: batch axes, frames and state."""

from collections.abc import Sequence

import numpy as np
import onnx

from neurofuzz.errors import ModelError, brief
from neurofuzz.graph.session import open_session
from neurofuzz.models.base import Arrays, Model
from neurofuzz.target.target import Target
from neurofuzz.target.wrappers.wiring import wired


class Probe(Model):
    """Takes `proto` over, and adds outputs to it."""

    kind = "ONNX model"

    def __init__(self, proto: onnx.ModelProto, target: Target, names: Sequence[str]) -> None:
        self._space, self._state = target.space, list(target.spec.model.state.values())
        self._copies = [f"guard/probed/{index}" for index in range(len(names))]
        for name, copy in zip(names, self._copies, strict=True):
            proto.graph.node.append(onnx.helper.make_node("Identity", [name], [copy]))
            proto.graph.output.append(onnx.ValueInfoProto(name=copy))
        self._session = open_session(proto.SerializeToString())
        stateless = target.spec.model.model_copy(update={"reset": None})
        self._wiring = wired(self, target.spec.model_copy(update={"model": stateless}))
        self._frames: list[list[np.ndarray]] = []

    def read(self, x: np.ndarray) -> list[list[np.ndarray]]:
        """For each frame, the named values as the graph holds them. Most models have one frame."""
        self._frames = []
        self._wiring.run(self._space.split(x))
        return self._frames

    def run(self, inputs: Arrays) -> Arrays:
        try:
            values = self._session.run([*self._copies, *self._state], inputs)
        except Exception as error:
            raise ModelError(f"the model raised {brief(error)}") from error
        self._frames.append(values[: len(self._copies)])
        return dict(zip(self._state, values[len(self._copies) :], strict=True))
