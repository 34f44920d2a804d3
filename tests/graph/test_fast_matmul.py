import numpy as np
import onnx
import pytest
import torch

from neurofuzz.graph.interpreter import Interpreter


@pytest.mark.parametrize(
    ("program", "is_borrowed"),
    [
        ("Gemm(x, w, b)", True),
        ("Gemm<transB=1>(x, w)", True),
        ("MatMul(x, w)", True),
        ("Gemm<alpha=2.0>(x, w, b)", False),
        ("Gemm<beta=0.5>(x, w, b)", False),
        ("Gemm<transA=1>(x, w)", False),
    ],
)
def test_a_fast_layer_has_pytorchs_values_and_gradients(program, is_borrowed):
    rng = np.random.default_rng(0)
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 18]> g (float[N, 200] x) => (y) {{ y = {program} }}'
    )
    for name, shape in {"w": (200, 200), "b": (200,)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(rng.standard_normal(shape, np.float32), name))
    x, pull = torch.from_numpy(rng.standard_normal((2, 200, 200), np.float32))
    quick, plain = Interpreter(model, fast_matmul=True), Interpreter(model)
    results = [graph({"x": x.requires_grad_()})["y"] for graph in (quick, plain)]
    steps = [results[0].grad_fn, *(step for step, _ in results[0].grad_fn.next_functions)]
    assert any("RuntimeMatmul" in type(step).__name__ for step in steps) == is_borrowed
    torch.testing.assert_close(*results, atol=1e-3, rtol=0)
    torch.testing.assert_close(*(torch.autograd.grad(y, x, pull.T)[0] for y in results), atol=1e-3, rtol=0)

    # Weights that are being trained get their gradients, and are read afresh.
    for graph in (quick, plain):
        graph.requires_grad_()({"x": x})["y"].sum().backward()
        torch.optim.SGD(graph.parameters(), lr=0.1).step()
    torch.testing.assert_close(
        *(each.requires_grad_(False)({"x": x})["y"] for each in (quick, plain)), atol=1e-2, rtol=0
    )
