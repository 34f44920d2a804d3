"""Lower-precision forms of an ONNX model, as onnxruntime's own tools make them."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx

from neurofuzz.models.base import Arrays
from neurofuzz.models.runner import take
from neurofuzz.space.batch import Batch
from neurofuzz.target.target import Target
from neurofuzz.target.wrappers.opening import open_here
from neurofuzz.target.wrappers.wiring import WiredModel

_MOST_CALIBRATING = 64


def to_float16(proto: onnx.ModelProto, target: Target, path: Path) -> None:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(proto, keep_io_types=True), path)


def to_int8(proto: onnx.ModelProto, target: Target, path: Path) -> None:
    """Weights and activations, with ranges from the seeds."""
    from onnxruntime import quantization

    class CalibrationReader(quantization.CalibrationDataReader):  # type: ignore[misc]
        """Hands the quantiser its calibration inputs, one at a time."""

        def __init__(self, feeds: Sequence[Arrays]) -> None:
            self._feeds = iter(feeds)

        def get_next(self) -> Arrays | None:
            return next(self._feeds, None)

    # From a file, as the quantiser changes a model that it is handed.
    onnx.save(proto, path)
    quantization.quantize_static(path, path, CalibrationReader(example_feeds(target)))


def example_feeds(target: Target) -> list[Arrays]:
    """What the model's file is given for each seed or, without seeds, for random inputs."""
    space, feeds = target.space, []
    rows: Batch = space.starts() if len(space.seeds) else space.uniform(_MOST_CALIBRATING, np.random.default_rng(0))
    chosen = np.unique(np.linspace(0, len(rows) - 1, _MOST_CALIBRATING).astype(int))
    inputs = space.split(space.project(rows[chosen]).x)
    model = open_here(target.spec, target.folder) if target.spec.model.isolate else target.runner.model

    def noted(given: Arrays) -> Arrays:
        feeds.append({name: np.copy(array) for name, array in given.items()})
        return model.inner.run(given) if isinstance(model, WiredModel) else {}

    for row in range(len(chosen)):
        one = take(inputs, [row] * (model.fixed_batch or 1))
        model.drive(noted, one, np) if isinstance(model, WiredModel) else noted(one)
    return feeds


EXPORTS: dict[str, Callable[[onnx.ModelProto, Target, Path], None]] = {"float16": to_float16, "int8": to_int8}
