"""Reads values inside an ONNX graph, fed as the target feeds its model: batch axes, frames and state."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from neurofuzz.errors import ModelError, brief
from neurofuzz.graph import editing
from neurofuzz.graph.builder import serialise
from neurofuzz.graph.session import open_session
from neurofuzz.models.base import Arrays, Model
from neurofuzz.target.target import Target
from neurofuzz.target.wrappers.wiring import wired


class ActivationProbe(Model):
    """Runs a model and records the values in `names`. It adds them to `model` as outputs."""

    kind = "ONNX model"

    def __init__(self, model: ir.Model, target: Target, names: Sequence[str]) -> None:
        self._space, self._state = target.space, list(target.spec.model.state.values())
        self._copies = [f"guard/probed/{index}" for index in range(len(names))]
        editing.add_outputs(model, dict(zip(self._copies, names, strict=True)))
        self._session = open_session(serialise(model))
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
