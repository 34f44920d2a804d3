"""Trained weights must mean the same in the file as they did in training."""

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper

from neurofuzz.graph.interpreter import Interpreter
from neurofuzz.harden.weights import learned, with_weights


def tangled_model():
    """One weight is also read transposed, a bias doubles as a unit, and a simulator follows the stimulus."""
    rng = np.random.default_rng(0)
    arrays = {"w": (3, 3), "b": (3,), "simulator": (3, 2)}
    nodes = [
        helper.make_node("Constant", [], ["second_bias"], value=numpy_helper.from_array(np.float32([1, 2, 3]))),
        helper.make_node("Transpose", ["w"], ["tied"]),
        helper.make_node("Identity", ["b"], ["unit"]),
        helper.make_node("Gemm", ["x", "w", "b"], ["hidden"]),
        helper.make_node("MatMul", ["hidden", "tied"], ["product"]),
        helper.make_node("Add", ["product", "second_bias"], ["raw"]),
        helper.make_node("Mul", ["raw", "unit"], ["stimulus"]),
        helper.make_node("MatMul", ["stimulus", "simulator"], ["percept"]),
    ]
    weights = [numpy_helper.from_array(rng.random(shape, np.float32), name) for name, shape in arrays.items()]

    def port(name, *shape):
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    inputs = [port("x", "batch", 3), *(port(name, *shape) for name, shape in arrays.items())]
    graph = helper.make_graph(
        nodes, "tangled", inputs, [port("stimulus", "batch", 3), port("percept", "batch", 2)], weights
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 9)], ir_version=3)


def test_only_learned_weights_change_and_the_file_agrees_with_the_interpreter():
    model = tangled_model()
    graph = Interpreter(model)
    weights = learned(graph, model, ["stimulus"], ())
    assert set(weights) == {"w", "b", "tied", "second_bias"}
    for number, weight in enumerate(weights.values()):
        weight += 0.1 * (number + 1)
    written = with_weights(model, graph, weights)
    onnx.checker.check_model(written, full_check=True)
    x = np.random.default_rng(1).random((4, 3), np.float32)
    found = onnxruntime.InferenceSession(written.SerializeToString()).run(None, {"x": x})
    for array, expected in zip(found, graph({"x": torch.from_numpy(x)}).values(), strict=True):
        np.testing.assert_allclose(array, expected, rtol=1e-5)
    assert model == tangled_model()
