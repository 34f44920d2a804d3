"""A copy of the user's model that can be trained, and searched as it stands."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor

from neurofuzz.errors import InputError
from neurofuzz.gradients import surrogate_of
from neurofuzz.gradients.surrogate_gradients import SurrogateGradients
from neurofuzz.graph.interpreter import Interpreter
from neurofuzz.harden import weights
from neurofuzz.models.base import NoNetwork
from neurofuzz.models.onnx.model import OnnxModel
from neurofuzz.models.runner import BatchingMode, Runner
from neurofuzz.remedy_files.writing import onnx_of
from neurofuzz.target.batch_splitter import BatchSplitter
from neurofuzz.target.seed_values import seed_tables
from neurofuzz.target.target import Target
from neurofuzz.target.wrappers.wiring import wired

_VALUES_IN_A_BATCH, _SMALLEST_BATCH, _LARGEST_BATCH = 2**21, 8, 96


class Student:
    """A trainable copy of the model. `teacher` is the unchanged one, on the training seeds. Files go into `folder`."""

    def __init__(self, target: Target, training: Target, folder: Path, frozen: Sequence[str] = ()) -> None:
        self._proto, self._file = onnx_of(target, folder), folder / "student.onnx"
        self.teacher = _with_model(training, self._proto, folder / "teacher.onnx")
        try:
            self.screen = surrogate_of(self.teacher)
        except NoNetwork as reason:
            raise InputError(f"model: it can't be retrained, because {reason}. Try neurofuzz limit.") from reason
        network: Any = self.screen.network
        self._graph: Interpreter = getattr(network, "inner", network).graph
        read = {name for signal in target.limits.measured.values() for name in signal.sources}
        read |= set(target.spec.model.state.values())
        self.weights = weights.learned(self._graph, self._proto, read, frozen, _buffers(target))
        with self.learning(), torch.enable_grad():
            values = self(self.teacher.space.starts().x[:1])
        if not any(values[name].requires_grad for name in read & values.keys()):
            raise InputError(
                "model: it can't be retrained, because no gradient reaches its signals. "
                "Export it with floating-point outputs, or try neurofuzz limit."
            )

    @property
    def has_input_gradients(self) -> bool:
        """Whole-number inputs have none."""
        try:
            return self.screen.hazards >= 0
        except NoNetwork:
            return False

    @cached_property
    def batch(self) -> int:
        """From the model's size, so that a step takes about as long on any model."""
        x = self.teacher.space.starts().x[:1]
        outputs, layers = self.screen.activations(x, self.screen.network.layers())
        values = x.size + sum(each.size for each in (outputs | layers).values())
        return int(np.clip(_VALUES_IN_A_BATCH // values, _SMALLEST_BATCH, _LARGEST_BATCH))

    def __call__(self, x: np.ndarray) -> dict[str, Tensor]:
        """The inputs and the outputs. Gradients pass straight through rounding."""
        runner = self.teacher.runner
        if runner.batching is not BatchingMode.STEADY and len(x) > 1:
            parts = [self(row[None]) for row in x]
            return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        inputs = {name: torch.from_numpy(array) for name, array in self.teacher.space.split(x).items()}
        with SurrogateGradients():
            outputs, _ = self.screen.network(inputs)
        return inputs | runner.arrange(outputs, len(x), torch)

    @contextmanager
    def learning(self) -> Iterator[None]:
        """Otherwise gradients are for the inputs alone, which is a third quicker."""
        for weight in self.weights.values():
            weight.requires_grad_(True)
        try:
            yield
        finally:
            for weight in self.weights.values():
                weight.requires_grad_(False)

    def proto(self) -> onnx.ModelProto:
        return weights.with_weights(self._proto, self._graph, self.weights)

    def snapshot(self) -> Target:
        """On the runtime that will judge it. Limits that are tied to the seed follow the new weights."""
        now = _with_model(self.teacher, self.proto(), self._file)
        if now.limits.on_seeds:
            now.limits.seed_tables = seed_tables(now.limits, now.space, now.runner)
        return now


def _with_model(target: Target, proto: onnx.ModelProto, file: Path) -> Target:
    onnx.save(proto, file)
    model = type(target.spec.model)(
        path=str(file), per_frame=target.spec.model.per_frame, state=target.spec.model.state
    )
    spec = target.spec.model_copy(update={"model": model})
    runner = Runner(wired(OnnxModel(file), spec), target.runner.probes)
    return replace(target, spec=spec, runner=runner, spread=BatchSplitter(), surrogates={})


def _buffers(target: Target) -> set[str]:
    """What a PyTorch model does not learn, such as a fixed filter, by its name in the export."""
    model = target.runner.model
    module = getattr(getattr(model, "inner", model), "module", None)
    return {f"model.{name}" for name, _ in module.named_buffers()} if isinstance(module, torch.nn.Module) else set()
