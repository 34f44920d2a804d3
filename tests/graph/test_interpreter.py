import copy
import weakref

import onnx
import pytest
import torch
from torch.overrides import TorchFunctionMode

from neurofuzz.graph.interpreter import Interpreter
from neurofuzz.graph.node import UnsupportedGraph

X = torch.tensor([[1.0, -2.0]])
WEIGHTS = "<float[2, 2] w = {1, 2, 3, 4}, float[2] b = {1, 9}>"


def parse(program, weights=WEIGHTS, inputs="float[N, 2] x", functions=""):
    header = '<ir_version: 9, opset_import: ["": 18, "custom": 1]>'
    return onnx.parser.parse_model(f"{header} g ({inputs}) => (y) {weights} {{ {program} }} {functions}")


def test_weights_listed_as_inputs_are_frozen_parameters():
    graph = Interpreter(parse("y = MatMul(x, w)", inputs="float[N, 2] x, float[2, 2] w"))
    assert graph.input_names == ["x"]
    assert [(p is graph.constant("w"), p.requires_grad) for p in graph.parameters()] == [(True, False)]
    assert graph.constant("x") is None


def test_weights_can_be_trained():
    graph = Interpreter(parse("y = Gemm(x, w, b)")).requires_grad_()
    graph({"x": X})["y"].sum().backward()
    torch.optim.SGD(graph.parameters(), lr=1).step()
    assert graph({"x": X})["y"].tolist() == [[-10, -3]]


def test_constant_subgraphs_are_folded_and_dead_nodes_dropped():
    graph = Interpreter(parse("t = Transpose(w) unused = Relu(x) y = MatMul(x, t)"))
    assert [node.op for node in graph.nodes] == ["MatMul"]
    assert graph.constant("t").tolist() == [[1, 3], [2, 4]]


def test_nodes_are_put_in_order():
    assert [node.op for node in Interpreter(parse("y = Neg(r) r = Relu(x)")).nodes] == ["Relu", "Neg"]


def test_local_functions_are_inlined():
    function = '<domain: "custom", opset_import: ["": 18]> Twice (a) => (c) { c = Add(a, a) }'
    assert Interpreter(parse("y = custom.Twice(x)", functions=function))({"x": X})["y"].tolist() == [[2, -4]]


def test_inner_values_are_returned_only_on_request():
    graph = Interpreter(parse("r = Relu(x) y = Neg(r)"))
    assert list(graph({"x": X})) == ["y"]
    assert graph({"x": X}, keep=["r"])["r"].tolist() == [[1, 0]]
    with pytest.raises(ValueError, match="nowhere"):
        graph({"x": X}, keep=["nowhere"])
    with pytest.raises(ValueError, match="'x'"):
        graph({})


def test_intermediates_are_freed_during_the_call():
    results, alive = [], []

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            alive.append(sum(result() is not None for result in results))
            results.append(weakref.ref(result := function(*args)))
            return result

    graph = Interpreter(parse("a = Neg(x) c = Neg(a) d = Neg(c) y = Neg(d)"))
    with Watch():
        graph({"x": X})
    assert alive == [0, 1, 1, 1]


def test_gradient_can_be_passed_through_quantisation_from_outside():
    class StraightThrough(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            return args[0] + (result - args[0]).detach() if function is torch.round else result

    program = "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)"
    graph = Interpreter(parse(program, "<float s = {0.75}, int8 z = {3}>"))
    x = X.clone().requires_grad_()
    assert torch.autograd.grad(graph({"x": x})["y"].sum(), x)[0].tolist() == [[0, 0]]
    with StraightThrough():
        y = graph({"x": x})["y"]
    assert y.tolist() == [[0.75, -2.25]]
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [[1, 1]]


def test_a_copy_in_double_precision_leaves_the_original_alone():
    graph = Interpreter(
        parse("""
            total = ReduceSum<keepdims = 0>(x)
            nonzero = Cast<to = 9>(total)
            y = If<
                then_branch = t () => (p) <float[2, 2] v = {0, 1, 1, 0}> {
                    f = Cast<to = 1>(x)
                    p = MatMul(f, v)
                },
                else_branch = e () => (q) { q = Add(x, b) }
            >(nonzero)
        """)
    )
    double = copy.deepcopy(graph).double()
    torch.testing.assert_close(double({"x": X.double()})["y"], X.flip(1).double())
    torch.testing.assert_close(graph({"x": X})["y"], X.flip(1))
    assert graph({"x": torch.zeros(1, 2)})["y"].tolist() == [[1, 9]]


def test_new_tensors_follow_the_device():
    graph = Interpreter(
        parse("z = ConstantOfShape(n) m = MatMul(x, w) y = Add(m, z)", inputs="float[N, 2] x, int64[1] n")
    )
    assert graph.to("meta")({"x": X.to("meta"), "n": torch.tensor([2])})["y"].is_meta


@pytest.mark.parametrize(
    ("program", "layers"),
    [
        ("m = MatMul(x, w) a = Add(m, b) r = Relu(a) y = Mul(r, b)", ["r"]),
        ("m = MatMul(x, w) t = Transpose(m) y = Tanh(t)", ["y"]),
        ("m = MatMul(x, w) y = Transpose(m)", ["m"]),
        ("g = Gemm(x, w, b) n = LayerNormalization(g, b) a = Add(n, x) y = Relu(a)", ["n"]),
        ("g = Gemm(x, w, b) r = Relu(g) y = Concat<axis = 1>(g, r)", ["g"]),
        ("t = Transpose(x) y = MatMul(x, t)", []),
    ],
)
def test_layers(program, layers):
    assert Interpreter(parse(program)).layers() == layers


@pytest.mark.parametrize(
    ("program", "named"),
    [
        ("d = Det(x) y = custom.Relu(d)", "Det, custom.Relu"),
        ("y = Relu<slope = 2.0>(x)", "Relu with the attribute slope"),
        ("y = Concat(x, x)", "Concat with no attribute axis"),
        ('y = Pad<mode = "symmetric">(x)', "mode='symmetric'"),
        ("y = Cast<to = 8>(x)", "STRING"),
        (
            "y = If<then_branch = t () => (p) { p = Det(x) }, else_branch = e () => (q) { q = Neg(x) }>(x)",
            "Det",
        ),
        ("y = Add(x, nowhere)", "nowhere"),
        ("a = Neg(y) y = Neg(a)", "cycle"),
    ],
)
def test_refusal_names_what_is_lacking(program, named):
    with pytest.raises(UnsupportedGraph, match=named):
        Interpreter(parse(program))
