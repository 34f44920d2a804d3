"""ONNX files, run by onnxruntime."""

import copy
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnx
from onnx.external_data_helper import ExternalDataInfo, _get_all_tensors, uses_external_data

from neurofuzz.errors import InputError
from neurofuzz.graph.node import UnsupportedGraph, type_of
from neurofuzz.graph.reader import inlined, read_graph, read_model
from neurofuzz.graph.session import open_session
from neurofuzz.models.base import (
    MOST_MODEL_BYTES,
    Arrays,
    Model,
    Network,
    NoNetwork,
    Port,
    are_dense,
    declared_batch,
    reading,
    require_known,
    saved_in_training_mode,
)
from neurofuzz.models.loaded_files import LoadedFiles
from neurofuzz.models.operations import Operation, blame

if TYPE_CHECKING:
    from torch import Tensor

# PyTorch's exporter notes the call that each node came from.
_EXPORTED_WHILE_TRAINING = re.compile(r"norm.*running_var\w*, True")


class OnnxModel(Model):
    """An ONNX file, read once: `files` holds the hash of the very bytes that are run."""

    kind = "ONNX model"
    follows_device = is_pure = is_thread_safe = True

    def __init__(self, path: Path, exposed: Sequence[str] = ()) -> None:
        self.path, self.files = path, LoadedFiles()
        self._content = self.files.read(path)
        with reading(path, "ONNX"):
            proto = onnx.load_from_string(self._content)
            is_changed = _inline_external_data(proto, path, self.files) or bool(exposed)
            if exposed:
                proto = _exposing(proto, exposed)
            self._content = proto.SerializeToString() if is_changed else self._content
            self._open(proto, self._content)
        _refuse_training_mode(proto)
        self.is_dense = are_dense(node.op_type for node in proto.graph.node)

    def _open(self, proto: onnx.ModelProto, content: bytes) -> None:
        self.inputs = _input_ports(proto.graph)
        self.fixed_batch = declared_batch(self.inputs)
        self._session = open_session(content)
        self.outputs = {value.name: _port(value) for value in proto.graph.output}

    def run(self, inputs: Arrays) -> Arrays:
        names = list(self.outputs)
        return dict(zip(names, map(np.asarray, self._session.run(names, inputs)), strict=True))

    def unfixed(self) -> Model | None:
        freed, proto = copy.copy(self), self._with_free_batch()
        try:
            with reading(self.path, "ONNX"):
                freed._open(proto, proto.SerializeToString())
        except InputError:
            return None
        return freed

    def network(self, device: str) -> Network:
        return _GraphNetwork(self._with_free_batch() if self.fixed_batch else self.proto(), device)

    def proto(self) -> onnx.ModelProto:
        """The whole model, with the exposed values among its outputs."""
        return onnx.load_from_string(self._content)

    def _trace_non_finite(self, inputs: Arrays) -> str | None:
        from neurofuzz.graph import builder, editing

        proto = inlined(self.proto())
        operations = [
            Operation(node.name or node.outputs[0], node.op, node.inputs, tuple(filter(None, node.outputs)))
            for node in read_graph(proto).nodes
        ]
        names = [*self.outputs, *(name for each in operations for name in each.writes if name not in self.outputs)]
        editing.add_outputs(model := read_model(proto), {name: name for name in names})
        found = zip(names, open_session(builder.serialise(model)).run(names, inputs), strict=True)
        values = {name: value for name, value in found if isinstance(value, np.ndarray)}
        return blame(operations, inputs, values, self.outputs)

    def _with_free_batch(self) -> onnx.ModelProto:
        """Edits the protobuf itself, since onnx-ir would copy every weight, and slow the loading."""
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


def _inline_external_data(proto: onnx.ModelProto, path: Path, files: LoadedFiles) -> bool:
    """Copies weights from the files beside the model into it. Returns whether there were any."""
    places = [(tensor, ExternalDataInfo(tensor)) for tensor in _get_all_tensors(proto) if uses_external_data(tensor)]
    contents = {}
    for name in sorted({place.location for _, place in places}):
        if Path(name).is_absolute() or ".." in Path(name).parts or not (path.parent / name).is_file():
            raise InputError(f"{path} keeps its weights in {name}. Put that file beside it.")
        contents[name] = files.read(path.parent / name)
        if files.size > MOST_MODEL_BYTES:
            raise InputError(f"{path} is over the size limit of 2 GB with its weights. Use a smaller model.")
    for tensor, place in places:
        content, start = contents[place.location], place.offset or 0
        if (end := start + place.length if place.length else len(content)) > len(content):
            raise InputError(f"{path.parent / place.location} is truncated. Copy or export it again.")
        tensor.raw_data, tensor.data_location = content[start:end], onnx.TensorProto.DEFAULT
        del tensor.external_data[:]
    return bool(places)


def _refuse_training_mode(proto: onnx.ModelProto) -> None:
    nodes = [*_all_nodes(proto.graph), *(node for function in proto.functions for node in function.node)]
    constants = _constants(proto.graph, nodes)
    for node in nodes:
        if node.op_type == "BatchNormalization":
            # With statistics that the graph computes, it is a normalisation that has no running ones.
            is_training = node.input[3] in constants and any(node.output[1:])
        elif node.op_type == "Dropout" and len(node.input) == 3:
            is_training = all(
                name in constants and onnx.numpy_helper.to_array(constants[name]) for name in node.input[1:]
            )
        else:
            is_training = False
        if is_training or any(_EXPORTED_WHILE_TRAINING.search(note.value) for note in node.metadata_props):
            raise saved_in_training_mode(f"node {node.name or node.op_type}")


def _all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _all_nodes(attribute.g)


def _constants(graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto]) -> dict[str, onnx.TensorProto]:
    weights = {tensor.name: tensor for tensor in graph.initializer}
    return weights | {node.output[0]: node.attribute[0].t for node in nodes if node.op_type == "Constant"}


def _exposing(proto: onnx.ModelProto, names: Sequence[str]) -> onnx.ModelProto:
    """The model with these among its outputs. A name is that of a value, or else of the node that writes it."""
    import onnx_ir as ir

    from neurofuzz.graph import editing

    values = {node.name: node.output[0] for node in proto.graph.node if node.name and node.output}
    values |= {name: name for node in proto.graph.node for name in node.output if name}
    require_known(names, values, "value or node")
    inferred = onnx.shape_inference.infer_shapes(proto).graph
    known = {value.name: value.type for value in (*inferred.value_info, *inferred.output)}
    # Inference stops at operators that only onnxruntime knows. It refuses the model if this guess is wrong.
    types = {name: known.get(values[name], type_of(np.float32)) for name in names}
    editing.add_outputs(model := read_model(proto, inline=False), {name: values[name] for name in names}, types)
    return ir.serde.serialize_model(model)


def _free_reshapes(graph: onnx.GraphProto, batch: int | None) -> None:
    """Exporters write the batch size into reshapes. 0 there means: keep this axis as it is."""
    constants = _constants(graph, graph.node)
    for position, node in enumerate(graph.node):
        if node.op_type == "Reshape" and len(node.input) == 2 and node.input[1] in constants:
            tensor = constants[node.input[1]]
            shape = onnx.numpy_helper.to_array(tensor).tolist() if tensor.dims else []
            if shape[:1] == [batch]:
                node.input[1] = f"free_batch_shape_{position}"
                del node.attribute[:]
                freed = np.array([0, *shape[1:]], np.int64)
                graph.initializer.append(onnx.numpy_helper.from_array(freed, node.input[1]))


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
    """The model on our PyTorch interpreter, for gradients and inner values."""

    def __init__(self, proto: onnx.ModelProto, device: str) -> None:
        from neurofuzz.graph.interpreter import Interpreter

        try:
            self.graph = Interpreter(proto, fast_matmul=True).to(device)
        except UnsupportedGraph as error:
            raise NoNetwork(f"our ONNX interpreter can't read the model ({error})") from error

    def __call__(
        self, inputs: dict[str, "Tensor"], layers: Sequence[str] = ()
    ) -> tuple[dict[str, "Tensor"], dict[str, "Tensor"]]:
        values = self.graph(inputs, layers)
        return {name: values[name] for name in self.graph.output_names}, {name: values[name] for name in layers}

    def layers(self) -> list[str]:
        return self.graph.layers()
