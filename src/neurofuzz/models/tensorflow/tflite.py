"""TFLite files, run by LiteRT. Quantised inputs and outputs are converted, so a target is in real values."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.models.base import Arrays, Model, Network, Port, declared_batch, reading, require_known
from neurofuzz.models.extras import import_extra, quietly
from neurofuzz.models.loaded_files import LoadedFiles
from neurofuzz.models.operations import LayerKinds, Operation, blame, find_layers

_LAYERS = LayerKinds(
    linear={"FULLY_CONNECTED", "CONV_2D", "CONV_3D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"},
    between={"ADD", "MUL", "RESHAPE"},
    activations={"RELU", "RELU6", "LEAKY_RELU", "PRELU", "ELU", "GELU", "HARD_SWISH", "LOGISTIC", "TANH", "SOFTMAX"},
)
_RECURRENT = re.compile("LSTM|RNN|SVDF|CIRCULAR_BUFFER")
Details = dict[str, Any]  # LiteRT's description of a tensor


class TfliteModel(Model):
    """The adapter for a TFLite file."""

    kind = "TFLite model"

    def __init__(self, path: Path, exposed: Sequence[str] = ()) -> None:
        self.files = LoadedFiles()
        self._content = self.files.read(path)
        self._litert = import_extra("ai_edge_litert.interpreter", "tflite")
        self._interpreters: dict[tuple[bool, bool], tuple[Any, Any]] = {}
        remedy = "If it has custom or Flex operators, test the model that it was converted from."
        with reading(path, "TFLite", remedy), quietly():
            interpreter = self._litert.Interpreter(model_content=self._content)
            self._inputs, self._outputs = _ends(interpreter, path)
            self._tensors, self._operations = _graph(interpreter, self._inputs)
            kinds = {each["op_name"] for each in interpreter._get_ops_details()}
            interpreter.allocate_tensors()
        self._has_variables = any(kind in kinds for kind in ("VAR_HANDLE", "CALL_ONCE"))
        self.writes_state = self._has_variables or any(_RECURRENT.search(kind) for kind in kinds)
        inner = [name for operation in self._operations for name in operation.writes]
        require_known(exposed, [*self._outputs, *inner], "tensor")
        self._exposed = {name: self._tensors[name] for name in exposed if name not in self._outputs}
        self.inputs = {name: _port(details) for name, details in self._inputs.items()}
        self.outputs = {name: _port(details) for name, details in (self._outputs | self._exposed).items()}
        self.fixed_batch = declared_batch(self.inputs)

    def run(self, inputs: Arrays) -> Arrays:
        return self._look(inputs, ())[0]

    def file_and_tensors(self) -> tuple[bytes, dict[str, Details], dict[str, Details]]:
        """What a converter needs: the file's content, and the tensors behind the inputs and the outputs."""
        return self._content, self._inputs, self._outputs | self._exposed

    @contextmanager
    def fresh_state(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._reset()

    def method(self, name: str) -> Callable[[], object] | None:
        return self._reset if name == "reset_all_variables" else None

    def _reset(self) -> None:
        # LiteRT resets the tensors of fused recurrent layers, but resource variables only a new interpreter can.
        if self._has_variables:
            self._interpreters.clear()
        for _, interpreter in self._interpreters.values():
            interpreter.reset_all_variables()

    def network(self, device: str) -> Network:
        from neurofuzz.models.pytorch.forward_only import ForwardOnly

        return ForwardOnly(self._look, find_layers(self._operations, self.inputs, _LAYERS))

    def _look(self, inputs: Arrays, inner: Sequence[str]) -> tuple[Arrays, Arrays]:
        interpreter = self._sized_for(inputs, keep_inner=bool(inner or self._exposed))
        for name, details in self._inputs.items():
            interpreter.set_tensor(details["index"], _quantised(inputs[name], details))
        interpreter.invoke()
        outputs = {name: _read(interpreter, details) for name, details in (self._outputs | self._exposed).items()}
        return outputs, {name: _read(interpreter, self._tensors[name]) for name in inner}

    def _sized_for(self, inputs: Arrays, keep_inner: bool) -> Any:
        """Resizing is slow and may fail halfway, so single inputs keep an interpreter apart from batches."""
        shapes = {details["index"]: inputs[name].shape for name, details in self._inputs.items()}
        key = (max(shapes.values())[:1] == (self.fixed_batch or 1,), keep_inner)
        if key not in self._interpreters or self._interpreters[key][0] != shapes:
            self._interpreters.pop(key, None)
            with quietly():
                interpreter = self._litert.Interpreter(
                    model_content=self._content, experimental_preserve_all_tensors=keep_inner
                )
                for index, shape in shapes.items():
                    interpreter.resize_tensor_input(index, shape)
                interpreter.allocate_tensors()
            self._interpreters[key] = shapes, interpreter
        return self._interpreters[key][1]

    def _trace_non_finite(self, inputs: Arrays) -> str | None:
        written = [name for operation in self._operations for name in operation.writes]
        _, values = self._look(inputs, [name for name in written if np.dtype(self._tensors[name]["dtype"]).kind == "f"])
        ends = {details["index"] for details in (self._outputs | self._exposed).values()}
        return blame(self._operations, inputs, values, [n for n in written if self._tensors[n]["index"] in ends])


def _ends(interpreter: Any, path: Path) -> tuple[dict[str, Details], dict[str, Details]]:
    """The inputs and outputs. A signature has the names that they had before conversion."""
    signatures = list(interpreter.get_signature_list())
    if len(signatures) > 1:
        raise InputError(f"{path} has several signatures ({', '.join(signatures)}). Convert just the one to test.")
    if signatures:
        runner = interpreter.get_signature_runner()
        return dict(sorted(runner.get_input_details().items())), dict(sorted(runner.get_output_details().items()))
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()
    return {each["name"]: each for each in inputs}, {each["name"]: each for each in outputs}


def _graph(interpreter: Any, inputs: dict[str, Details]) -> tuple[dict[str, Details], list[Operation]]:
    """Every tensor under a name of its own, and the operations between them."""
    tensors = dict(inputs)
    names = {details["index"]: name for name, details in inputs.items()}
    for details in interpreter.get_tensor_details():
        if (index := details["index"]) not in names:
            names[index] = details["name"] if details["name"] not in ("", *tensors) else f"{details['name']}#{index}"
            tensors[names[index]] = details
    operations = []
    for each in interpreter._get_ops_details():
        reads, writes = (tuple(names[i] for i in each[side] if i in names) for side in ("inputs", "outputs"))
        if writes:
            operations.append(Operation(writes[0], each["op_name"], reads, writes))
    return tensors, operations


def _scale(details: Details) -> tuple[float, int] | None:
    scale, zero = details["quantization"]
    return (scale, zero) if scale and np.dtype(details["dtype"]).kind in "iu" else None


def _port(details: Details) -> Port:
    shape = tuple(int(length) if length > 0 else None for length in details["shape_signature"])
    if not (quantisation := _scale(details)):
        return Port(shape, np.dtype(details["dtype"]))
    (scale, zero), levels = quantisation, np.iinfo(details["dtype"])
    return Port(shape, np.dtype(np.float32), ((levels.min - zero) * scale, (levels.max - zero) * scale))


def _quantised(array: np.ndarray, details: Details) -> np.ndarray:
    if not (quantisation := _scale(details)):
        return array
    (scale, zero), levels = quantisation, np.iinfo(details["dtype"])
    steps = np.rint(np.nan_to_num(array).astype(np.float64) / scale)
    return np.asarray(np.clip(steps + zero, levels.min, levels.max), levels.dtype)


def _read(interpreter: Any, details: Details) -> np.ndarray:
    array: np.ndarray = interpreter.get_tensor(details["index"])
    if not (quantisation := _scale(details)):
        return array
    scale, zero = quantisation
    return (array.astype(np.float32) - zero) * np.float32(scale)
