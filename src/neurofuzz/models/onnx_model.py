"""ONNX files, run by onnxruntime."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnx
import onnx.inliner
import onnxruntime
from onnx.external_data_helper import ExternalDataInfo, _get_all_tensors, uses_external_data

from neurofuzz.errors import InputError
from neurofuzz.files import require_file
from neurofuzz.models.base import (
    MOST_MODEL_BYTES,
    Arrays,
    Model,
    Network,
    NoNetwork,
    Port,
    declared_batch,
    reading,
    require_known,
)
from neurofuzz.models.operations import Operation, blame

if TYPE_CHECKING:
    from torch import Tensor

_FATAL_ONLY = 4
_REUSES_WEIGHTS = re.compile("Conv|RNN|GRU|LSTM|Attention|Loop|Scan")


class OnnxModel(Model):
    kind = "ONNX model"
    follows_device = is_pure = is_thread_safe = True

    def __init__(self, path: Path, exposed: Sequence[str] = (), free_batch: bool = False) -> None:
        require_file(path, MOST_MODEL_BYTES)
        self.path, self._exposed = path, exposed
        with reading(path, "ONNX"):
            proto = onnx.load(path, format="protobuf", load_external_data=False)
            external = {ExternalDataInfo(t).location for t in _get_all_tensors(proto) if uses_external_data(t)}
            self.files = [path, *(path.parent / name for name in sorted(external))]
            if missing := [file.name for file in self.files if not file.is_file()]:
                raise InputError(f"{path} keeps its weights in {missing[0]}. Put that file beside it.")
            self.inputs = _input_ports(proto.graph)
            self.fixed_batch = declared_batch(self.inputs)
            if free_batch or exposed:
                proto = self._with_free_batch() if free_batch else self.proto()
            self._session = open_session(proto.SerializeToString() if free_batch or exposed else str(path))
        self.inputs = _input_ports(proto.graph)
        self.fixed_batch = declared_batch(self.inputs)
        self.is_dense = not any(_REUSES_WEIGHTS.search(node.op_type) for node in proto.graph.node)
        self.outputs = {value.name: _port(value) for value in proto.graph.output}

    def run(self, inputs: Arrays) -> Arrays:
        names = list(self.outputs)
        return dict(zip(names, map(np.asarray, self._session.run(names, inputs)), strict=True))

    def unfixed(self) -> Model | None:
        try:
            return OnnxModel(self.path, self._exposed, free_batch=True)
        except InputError:
            return None

    def network(self, device: str) -> Network:
        return _GraphNetwork(self._with_free_batch() if self.fixed_batch else self.proto(), device)

    def proto(self) -> onnx.ModelProto:
        """The whole model, with the exposed values among its outputs."""
        proto = onnx.load(self.path, format="protobuf")
        if self._exposed:
            _expose(proto, self._exposed)
        return proto

    def _trace_non_finite(self, inputs: Arrays) -> str | None:
        proto = onnx.inliner.inline_local_functions(self.proto())
        operations = [
            Operation(node.name or node.output[0], node.op_type, tuple(node.input), tuple(filter(None, node.output)))
            for node in proto.graph.node
        ]
        inner = [name for operation in operations for name in operation.writes if name not in self.outputs]
        proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
        names = [*self.outputs, *inner]
        found = zip(names, open_session(proto.SerializeToString()).run(names, inputs), strict=True)
        values = {name: value for name, value in found if isinstance(value, np.ndarray)}
        return blame(operations, inputs, values, self.outputs)

    def _with_free_batch(self) -> onnx.ModelProto:
        proto = self.proto()
        graph = proto.graph
        del graph.value_info[:]
        for value in graph.input:
            if value.name in self.inputs and value.type.tensor_type.shape.dim:
                value.type.tensor_type.shape.dim[0].dim_param = "batch"
        for value in graph.output:
            value.type.tensor_type.ClearField("shape")
        _free_reshapes(graph, self.fixed_batch)
        return proto


def _expose(proto: onnx.ModelProto, names: Sequence[str]) -> None:
    """A name is that of a value, or else of the node that writes it."""
    graph = proto.graph
    values = {node.name: node.output[0] for node in graph.node if node.name and node.output}
    values |= {name: name for node in graph.node for name in node.output if name}
    require_known(names, values, "value or node")
    inferred = onnx.shape_inference.infer_shapes(proto).graph
    types = {value.name: value.type for value in (*inferred.value_info, *inferred.output)}
    # Inference stops at operators that only onnxruntime knows. It refuses the model if this guess is wrong.
    unknown = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None)
    for name in names:
        if values[name] != name:
            graph.node.append(onnx.helper.make_node("Identity", [values[name]], [name]))
        if all(output.name != name for output in graph.output):
            graph.output.append(onnx.helper.make_value_info(name, types.get(values[name], unknown)))


def _free_reshapes(graph: onnx.GraphProto, batch: int | None) -> None:
    """Exporters write the batch size into reshapes. 0 there means: keep this axis as it is."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    for position, node in enumerate(graph.node):
        if node.op_type == "Reshape" and len(node.input) == 2 and node.input[1] in constants:
            tensor = constants[node.input[1]]
            shape = onnx.numpy_helper.to_array(tensor).tolist() if tensor.dims else []
            if shape[:1] == [batch]:
                node.input[1] = f"free_batch_shape_{position}"
                del node.attribute[:]
                freed = np.array([0, *shape[1:]], np.int64)
                graph.initializer.append(onnx.numpy_helper.from_array(freed, node.input[1]))


def open_session(source: str | bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    # Whole pieces of a batch go to threads, which then never wait for each other.
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def _input_ports(graph: onnx.GraphProto) -> dict[str, Port]:
    """Old files list their weights among the inputs."""
    weights = {tensor.name for tensor in graph.initializer}
    return {value.name: _port(value) for value in graph.input if value.name not in weights}


def _port(value: onnx.ValueInfoProto) -> Port:
    tensor = value.type.tensor_type
    if not tensor.elem_type:
        raise InputError(f"'{value.name}' is a sequence or a map. Export the model with plain tensors.")
    shape = tuple(dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim)
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return Port(shape if tensor.HasField("shape") else None, dtype)


class _GraphNetwork:
    def __init__(self, proto: onnx.ModelProto, device: str) -> None:
        from neurofuzz.models.graph import Graph, UnsupportedGraph

        try:
            self.graph = Graph(proto, is_quickened=True).to(device)
        except UnsupportedGraph as error:
            raise NoNetwork(f"our ONNX interpreter can't read the model ({error})") from error

    def __call__(
        self, inputs: dict[str, "Tensor"], layers: Sequence[str] = ()
    ) -> tuple[dict[str, "Tensor"], dict[str, "Tensor"]]:
        values = self.graph(inputs, layers)
        return {name: values[name] for name in self.graph.output_names}, {name: values[name] for name in layers}

    def layers(self) -> list[str]:
        return self.graph.layers()
