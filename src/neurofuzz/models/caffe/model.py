"""Caffe networks, run by OpenCV."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from neurofuzz.errors import InputError, brief
from neurofuzz.files import MEGABYTE
from neurofuzz.models.base import Arrays, Model, Network, Port, reading, require_known, saved_in_training_mode
from neurofuzz.models.caffe import prototxt
from neurofuzz.models.extras import quietly
from neurofuzz.models.operations import LayerKinds, Operation, blame, find_layers
from neurofuzz.models.python.user_code import UserCode

_MOST_TEXT_BYTES = 16 * MEGABYTE
_FLOAT = np.dtype(np.float32)
# Old files spell the types in capitals.
_LAYERS = LayerKinds(
    linear={"Convolution", "Deconvolution", "InnerProduct", "CONVOLUTION", "DECONVOLUTION", "INNER_PRODUCT"},
    between={"BatchNorm", "Scale", "Bias"},
    activations={"ReLU", "PReLU", "ELU", "Sigmoid", "TanH", "BNLL", "RELU", "SIGMOID", "TANH"},
)


class CaffeModel(Model):
    """The adapter for a Caffe network.

    A value is named "layer" or "layer:1" here. Users know it as a blob, which in-place layers overwrite.
    """

    kind = "Caffe model"

    def __init__(self, path: Path, weights: Path | None, code: Path | None, exposed: Sequence[str] = ()) -> None:
        self.files = files = UserCode()
        self._text = files.read(path, _MOST_TEXT_BYTES)
        self._path, self._weights = path, weights or path.with_suffix(".caffemodel")
        if not self._weights.is_file():
            raise InputError(
                f'{self._weights} does not exist. Name the weights of {path.name}: weights = "x.caffemodel"'
            )
        self._blobs = files.read(self._weights)
        if code:
            files.import_file(code)
        with reading(path, "a Caffe network"):
            net = prototxt.parse(self._text.decode("utf-8-sig"))
            layers = [layer for layer in net["layer"] + net["layers"] if not _is_for_training(layer)]
            if any(each["use_global_stats"] == ["false"] for layer in layers for each in layer["batch_norm_param"]):
                raise saved_in_training_mode("BatchNorm layer, with use_global_stats: false,")
            self.inputs = _input_ports(net, layers)
            if not self.inputs:
                raise InputError(f"{path} declares no input. Name the deploy .prototxt, not the one for training.")
            self._operations, blobs = _operations(layers)
        read = {name for operation in self._operations for name in operation.reads}
        named = {operation.name: operation.writes[0] for operation in self._operations} | blobs
        require_known(exposed, named, "blob or layer")
        self._ends = {blob: value for blob, value in blobs.items() if value not in read}
        self._ends |= {name: named[name] for name in exposed}
        self.outputs = self._output_ports()

    def run(self, inputs: Arrays) -> Arrays:
        return self._look(inputs, ())[0]

    def network(self, device: str) -> Network:
        from neurofuzz.models.pytorch.forward_only import ForwardOnly

        return ForwardOnly(self._look, find_layers(self._operations, map(_input_value, self.inputs), _LAYERS))

    @cached_property
    def _net(self) -> Any:
        net = cv2.dnn.readNetFromCaffe(*(np.frombuffer(content, np.uint8) for content in (self._text, self._blobs)))
        # Fusing overwrites inner values, and Winograd's convolution rounds more coarsely than Caffe's.
        net.enableFusion(False)
        net.enableWinograd(False)
        net.setInputsNames(list(self.inputs))
        return net

    def _look(self, inputs: Arrays, inner: Sequence[str]) -> tuple[Arrays, Arrays]:
        for name, array in inputs.items():
            self._net.setInput(np.ascontiguousarray(array, _FLOAT), name)
        wanted = {*self._ends.values(), *inner}
        layers = [operation for operation in self._operations if wanted.intersection(operation.writes)]
        values: Arrays = {}
        for layer, arrays in zip(layers, self._net.forwardAndRetrieve([each.name for each in layers]), strict=True):
            values |= {name: np.array(array) for name, array in zip(layer.writes, arrays, strict=False)}
        return {name: values[value] for name, value in self._ends.items()}, {name: values[name] for name in inner}

    def _output_ports(self) -> dict[str, Port]:
        """Finds the outputs by running the network once, which also reveals missing layer types and misfit weights."""
        shapes = {name: port.shape for name, port in self.inputs.items()}
        try:
            with quietly():
                self._net.empty()
                if not all(shapes.values()):
                    return dict.fromkeys(self._ends, Port(None, _FLOAT))
                outputs = self.run({name: np.zeros([n or 1 for n in shape or ()]) for name, shape in shapes.items()})
        except cv2.error as error:
            if "Can't create layer" in str(error):
                remedy = 'Register it with cv2.dnn_registerLayer in a Python file, and name that: code = "layers.py"'
                raise InputError(f"{self._path} has a custom layer ({brief(error)}). {remedy}") from error
            raise InputError(
                f"{self._path} can't be run with {self._weights}; one may be damaged, or they may not belong "
                f"together ({brief(error)}). Check both."
            ) from error
        return {name: Port((None, *array.shape[1:]), _FLOAT) for name, array in outputs.items()}

    def _trace_non_finite(self, inputs: Arrays) -> str | None:
        _, values = self._look(inputs, [name for operation in self._operations for name in operation.writes])
        fed = {_input_value(name): array for name, array in inputs.items()}
        return blame(self._operations, fed, values, self._ends.values())


def _is_for_training(layer: prototxt.Message) -> bool:
    return any(rule["phase"] == ["TRAIN"] for rule in layer["include"])


def _input_ports(net: prototxt.Message, layers: list[prototxt.Message]) -> dict[str, Port]:
    """The inputs, in any of Caffe's three ways to declare them. Their batch size is only a default."""
    dims = net["input_dim"]
    shapes = [shape["dim"] for shape in net["input_shape"]] or [dims[i : i + 4] for i in range(0, len(dims), 4)]
    declared = dict(zip(net["input"], shapes or [[]] * len(net["input"]), strict=True))
    for layer in layers:
        if layer["type"] == ["Input"]:
            shapes = [shape["dim"] for each in layer["input_param"] for shape in each["shape"]] or [[]]
            declared |= zip(layer["top"], shapes * len(layer["top"]), strict=False)
    return {name: Port((None, *map(int, shape[1:])) if shape else None, _FLOAT) for name, shape in declared.items()}


def _input_value(name: str) -> str:
    """The name of an input's value. It is quoted, since a layer may have the same name."""
    return f"'{name}'"


def _operations(layers: list[prototxt.Message]) -> tuple[list[Operation], dict[str, str]]:
    """The layers, and the value that each blob ends with."""
    blobs: dict[str, str] = {}
    operations: dict[str, Operation] = {}
    for layer in layers:
        (name,), (kind,) = layer["name"], layer["type"]
        if kind == "Input" or not layer["top"]:
            continue
        if name in operations:
            raise InputError(f"two layers are named '{name}'. Give each a name of its own.")
        reads = tuple(blobs.get(blob, _input_value(blob)) for blob in layer["bottom"])
        writes = tuple(f"{name}:{index}" if index else name for index in range(len(layer["top"])))
        operations[name] = Operation(name, kind, reads, writes)
        blobs |= zip(layer["top"], writes, strict=True)
    return list(operations.values()), blobs
