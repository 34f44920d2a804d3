"""Runs limiter.onnx, which neurofuzz wrote, on the outputs of an encoder. It needs only NumPy and onnxruntime.

    limiter = Limiter()
    safe = limiter(stimulus=encoder(image))["stimulus"]

Arrays have the batch on their first axis. Give each output that the limits read under its own name, and likewise
each input that they read, such as a patient's thresholds.
"""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

RAW, STATE, NEXT_STATE = "raw_", "limiter_state", "limiter_next_state"
BESIDE = Path(__file__).with_name("limiter.onnx")


class Limiter:
    """A limiter with a memory takes one frame a call. It remembers each row of the batch, until `reset`."""

    def __init__(self, model: str | os.PathLike[str] | bytes = BESIDE) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._results = [each.name for each in self._session.get_outputs()]
        self._ports = {each.name: each for each in self._session.get_inputs()}
        self._state: np.ndarray | None = None

    def reset(self) -> None:
        """Begin a new sequence. Call it only after the stimulation has been off for the limits' longest window."""
        self._state = None

    def __call__(self, /, **arrays: Any) -> dict[str, np.ndarray]:
        """The limited outputs, by name. Raises ValueError if an array is missing or has another shape."""
        feed = {}
        for name, port in self._ports.items():
            own = name.removeprefix(RAW) if name.removeprefix(RAW) in self._results else name
            if name != STATE:
                if own not in arrays or list(np.shape(arrays[own])[1:]) != port.shape[1:]:
                    raise ValueError(f"The limiter needs '{own}', with the shape {port.shape}.")
                with np.errstate(over="ignore"):
                    feed[name] = np.asarray(arrays[own], _dtype(port))
        if port := self._ports.get(STATE):
            rows = len(next(iter(feed.values())))
            feed[STATE] = np.zeros((rows, port.shape[1]), _dtype(port)) if self._state is None else self._state
        limited = dict(zip(self._results, self._session.run(None, feed), strict=True))
        self._state = limited.pop(NEXT_STATE, None)
        return limited

    def wrap(self, encoder: Callable[..., Any]) -> Callable[..., Any]:
        """The encoder with this limiter behind it. It is called with keywords, and returns what the encoder does:
        a dict, a tuple (output0, output1, ...) or one array (output). Keywords that only the limiter needs go in
        `for_limiter`."""

        def limited(for_limiter: Mapping[str, Any] | None = None, **inputs: Any) -> Any:
            raw = encoder(**inputs)
            if isinstance(raw, Mapping):
                outputs = dict(raw)
            else:
                is_several = isinstance(raw, tuple | list)
                outputs = {f"output{n}": each for n, each in enumerate(raw)} if is_several else {"output": raw}
            outputs |= self(**{**inputs, **(for_limiter or {}), **outputs})
            if isinstance(raw, Mapping):
                return outputs
            return tuple(outputs.values()) if isinstance(raw, tuple | list) else outputs["output"]

        return limited


def _dtype(port: Any) -> str:
    name: str = port.type.removeprefix("tensor(").removesuffix(")")
    return {"float": "float32", "double": "float64"}.get(name, name)
