"""The reader, the builder and the edits, checked by running what they write."""

import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import pytest

from neurofuzz.errors import InputError
from neurofuzz.graph import editing
from neurofuzz.graph.builder import GraphBuilder, serialise
from neurofuzz.graph.node import UnsupportedGraph, ancestors, dependents, type_of
from neurofuzz.graph.reader import opset_of, read_graph, read_model
from neurofuzz.graph.session import open_session

X = np.float32([[1, -2], [3, 4]])
BRANCHING = """
    r = Relu(x)
    y = If<then_branch = t () => (float[N, 2] p) { p = Neg(r) },
           else_branch = e () => (float[N, 2] q) { q = Abs(x) }>(on)
"""


def parse(program, opset=18, outputs="float[N, 2] y"):
    header = f'<ir_version: 8, opset_import: ["": {opset}]>'
    weights = "<float[2] w = {2, 3}, bool on = {1}>"
    return onnx.parser.parse_model(f"{header} model (float[N, 2] x) => ({outputs}) {weights} {{ {program} }}")


def run(model, x=X):
    session = open_session(serialise(model))
    return {
        port.name: array.tolist()
        for port, array in zip(session.get_outputs(), session.run(None, {"x": x}), strict=True)
    }


@pytest.mark.parametrize(("opset", "inputs"), [(11, 1), (18, 2)])
def test_a_keyword_is_an_attribute_or_an_input_as_the_opset_has_it(opset, inputs):
    builder = GraphBuilder(opset)
    total = builder.op("ReduceSum", builder.op("Mul", "x", 0.5), axes=[1], keepdims=0)
    assert len(builder.nodes[-1].inputs) == inputs
    assert run(builder.model({"x": type_of(np.float32)}, [total])) == {total: [-0.5, 3.5]}


def test_only_equal_nodes_and_constants_are_shared():
    builder = GraphBuilder(18)
    assert builder.op("Add", "x", 1.0) == builder.op("Add", "x", np.float32(1))
    different = [0.0, -0.0, np.zeros(1, np.float32), np.int32(0)]
    assert len({builder.op("Add", "x", each) for each in different}) == len(different)
    assert builder.op("Softmax", "x", axis=0) != builder.op("Softmax", "x", axis=1)


def test_a_copied_node_s_subgraphs_read_its_new_inputs():
    proto, builder = parse(BRANCHING), GraphBuilder(18, "copy/")
    branch = read_graph(proto).nodes[-1]
    assert branch.inputs == ("on", "r", "x")
    inputs = ("on", builder.op("Mul", "r", "w"), "x")
    builder.add_node(type(branch)("If", inputs, ("z",), branch.attributes, 18))
    builder.append_to(model := read_model(proto))
    editing.add_outputs(model, {"z": "z"})
    assert run(model) == {"y": [[-1, 0], [-3, -4]], "z": [[-2, 0], [-6, -12]]}


def test_a_replaced_output_keeps_its_name_and_old_readers_keep_the_old_value():
    proto = parse("y = Mul(x, w) after = Neg(y)", outputs="float[N, 2] y, float[N, 2] after")
    before, model = proto.SerializeToString(), editing.upgraded(proto, 13)
    builder = GraphBuilder(opset_of(model), editing.unused_prefix(model, "cap"))
    capped = builder.op("Min", "y", 5.0)
    builder.append_to(model)
    editing.replace_outputs(model, {"y": capped}, f"{builder.prefix}raw/")
    onnx.checker.check_model(serialise(model), full_check=True)
    assert run(model) == {"y": [[2, -6], [5, 5]], "after": [[-2, 6], [-6, -12]]}
    assert editing.unused_prefix(model, "cap") == "cap2/"
    assert proto.SerializeToString() == before


def test_outputs_can_be_added_and_removed_again():
    model = read_model(parse("r = Relu(x) y = Neg(r)"))
    editing.add_outputs(model, {"r": "r", "alias": "r"})
    assert list(run(model)) == ["y", "r", "alias"]
    editing.remove_outputs(model, ["r", "alias"])
    assert [node.op_type for node in model.graph] == ["Relu", "Neg"] and list(run(model)) == ["y"]


def test_a_fixed_input_shape_refuses_others():
    model = read_model(parse("y = Relu(x)"))
    editing.fix_input_shapes(model, {"x": [1, None]})
    assert run(model, X[:1]) == {"y": [[1, 0]]}
    with pytest.raises(Exception, match="invalid dimensions"):
        run(model)


def test_an_old_opset_is_converted_or_refused():
    model = editing.upgraded(parse("y = Clip<min = 0.0, max = 2.0>(x)", opset=9), 13)
    assert opset_of(model) == 13 and run(model) == {"y": [[1, 0], [2, 2]]}
    with pytest.raises(InputError, match="opset 9 can't be converted"):
        editing.upgraded(parse("y = Unheard(x)", opset=9), 13)


@pytest.mark.parametrize("indices", [[1], [[1]]])
def test_sparse_weights_survive_reading_and_editing(indices):
    proto = parse("y = Mul(x, s)")
    values, places = (onnx.numpy_helper.from_array(*each) for each in ((np.float32([7]), "s"), (np.int64(indices),)))
    proto.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, places, [2]))
    assert read_graph(proto).constants["s"].tolist() == [0, 7]
    assert run(read_model(proto)) == {"y": [[0, -14], [0, 28]]}


def test_walks_follow_what_subgraphs_read():
    nodes = read_graph(parse(f"unused = Neg(w) {BRANCHING}")).nodes
    assert [node.op for node in ancestors(nodes, ["y"])] == ["Relu", "If"]
    assert [node.op for node in ancestors(nodes, ["y"], stop=lambda node: node.op == "If")] == ["If"]
    assert dependents(nodes, ["r"]) == {"r", "y"}


@pytest.mark.parametrize("read", [read_graph, read_model])
def test_a_cycle_is_refused(read):
    with pytest.raises(UnsupportedGraph, match="cycle"):
        read(parse("a = Neg(y) y = Neg(a)"))


def test_loading_and_bounding_a_model_do_not_wait_for_onnx_ir_or_torch():
    modules = "neurofuzz.models.onnx.model, neurofuzz.bounds.lowering.onnx_graph"
    code = f"import sys, {modules}; sys.exit(any(name in sys.modules for name in ('onnx_ir', 'torch')))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
