"""What the bounds ask of onnxruntime itself: the result of one node, and the graph that it really runs."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from neurofuzz.bounds.precision import Unbounded
from neurofuzz.errors import brief

_FATAL_ONLY, _IR_VERSION = 4, 9


def session(model: onnx.ModelProto, optimises: bool, save_to: Path | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = _FATAL_ONLY, 1
    if not optimises:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if save_to:
        options.optimized_model_filepath = str(save_to)
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def optimised(model: onnx.ModelProto) -> onnx.ModelProto:
    """The graph that a default session runs on this machine. Its values may differ by more than rounding."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "optimised.onnx"
            session(model, True, path)
            return onnx.load(path)
    except Exception as error:
        raise Unbounded(f"onnxruntime can't show the graph that it runs ({brief(error)[:160]})") from error


def without_outputs(model: onnx.ModelProto, names: Sequence[str]) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    graph, read = copy.graph, {name for node in model.graph.node for name in node.input}
    for output in [each for each in graph.output if each.name in names]:
        graph.output.remove(output)
    for node in [each for each in graph.node if each.op_type == "Identity" and each.output[0] in set(names) - read]:
        graph.node.remove(node)
    return copy


def run_node(node: onnx.NodeProto, inputs: Sequence[np.ndarray | None], opsets: Mapping[str, int]) -> list[np.ndarray]:
    names = [f"in{place}" if each is not None else "" for place, each in enumerate(inputs)]
    feeds = {name: np.array(each, order="C") for name, each in zip(names, inputs, strict=True) if name}
    alone = helper.make_node(node.op_type, names, [f"out{n}" for n in range(len(node.output))], domain=node.domain)
    alone.attribute.extend(node.attribute)
    try:
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds.items()
        ]
        graph = helper.make_graph([alone], "one", ports, [onnx.ValueInfoProto(name=name) for name in alone.output])
        imports = [helper.make_opsetid(*each) for each in opsets.items()]
        results = session(helper.make_model(graph, opset_imports=imports, ir_version=_IR_VERSION), False).run(
            None, feeds
        )
    except Exception as error:
        raise Unbounded(f"there is no sound rule for this kind of {node.op_type}") from error
    if not all(isinstance(each, np.ndarray) and each.dtype.kind in "fiub" for each in results):
        raise Unbounded(f"there is no sound rule for {node.op_type}")
    return list(results)
