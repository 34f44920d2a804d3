"""Runs ONNX models and single nodes in onnxruntime, on one CPU thread."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from neurofuzz.errors import brief
from neurofuzz.graph.node import Node, UnsupportedGraph, type_of

_FATAL_ONLY, _IR_VERSION = 4, 9


def open_session(source: str | bytes, optimises: bool = True, save_to: str = "") -> onnxruntime.InferenceSession:
    """A session on a model's path or bytes. `save_to` is a path for the graph that it will really run."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.optimized_model_filepath = _FATAL_ONLY, save_to
    # Whole pieces of a batch go to threads, which then never wait for each other.
    options.intra_op_num_threads = 1
    if not optimises:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def optimised(model: onnx.ModelProto) -> onnx.ModelProto:
    """The graph that a default session runs on this machine. Its values may differ by more than rounding."""
    with tempfile.TemporaryDirectory() as folder:
        path, content = Path(folder) / "optimised.onnx", model.SerializeToString()
        try:
            open_session(content, save_to=str(path))
        except Exception as error:
            raise UnsupportedGraph(f"onnxruntime can't show the graph that it runs ({brief(error)[:160]})") from error
        return onnx.load(path)


def run_node(node: Node, inputs: Sequence[np.ndarray | None]) -> list[np.ndarray]:
    """The outputs of one node. Raises UnsupportedGraph if onnxruntime refuses it."""
    names = tuple("" if each is None else f"in{place}" for place, each in enumerate(inputs))
    feeds = {name: np.array(each, order="C") for name, each in zip(names, inputs, strict=True) if name}
    alone = replace(node, inputs=names, outputs=tuple(f"out{place}" for place in range(len(node.outputs))))
    ports = [helper.make_value_info(name, type_of(array.dtype, array.shape)) for name, array in feeds.items()]
    if node.subgraphs:
        from neurofuzz.graph.builder import build_model, serialise

        content = serialise(
            build_model([alone], {each.name: each.type for each in ports}, alone.outputs, {}, node.opset)
        )
    else:
        outputs = [onnx.ValueInfoProto(name=name) for name in alone.outputs]
        opsets = [helper.make_opsetid(*each) for each in ({node.domain: 1} | {"": node.opset}).items()]
        graph = helper.make_graph([alone.proto()], "one", ports, outputs)
        content = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION).SerializeToString()
    try:
        return list(open_session(content, optimises=False).run(None, feeds))
    except Exception as error:
        raise UnsupportedGraph(f"there is no sound rule for this kind of {node.op}") from error
