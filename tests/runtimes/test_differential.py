import dataclasses
import pickle

import numpy as np
import pytest

from neurofuzz.graph.node import Node
from neurofuzz.graph.operator_table import operators_in
from neurofuzz.runtimes import pool
from neurofuzz.runtimes.coverage import paths_taken
from neurofuzz.runtimes.differential import minimise
from neurofuzz.runtimes.differential_test import DifferentialTest
from neurofuzz.runtimes.generator import draw
from neurofuzz.runtimes.generator.builder import PATTERNS
from neurofuzz.runtimes.generator.sampling import OPSETS, ModelSampler
from neurofuzz.runtimes.integer_operators import DEFINITIONS
from neurofuzz.runtimes.oracle import RunOutcome, judge
from neurofuzz.runtimes.policies import Uniform
from tests.runtimes.specimens import PLANTED_FAULTS, chain, lineup, run_case

LINEUP = lineup("planted")
BEFORE, AFTER = [("Mul", 1.5), "Tanh", ("Transpose", {"perm": [0, 1, 3, 2]})], [("Add", 2.0), "Sigmoid", ("Mul", 3.0)]
TWO_TIES = ["Elu", ("Greater", -1.0), ("Where", "v0", "v0"), ("Less", -1.0), ("Xor", "v1")]
SHORT_RNN = ("RNN", {"hidden_size": 1}, [[[1.0]]], [[[1.0]]], "", np.int32([1]))
QUANTISE = ("QuantizeLinear", 0.1)
ROUNDED = [QUANTISE, ("DequantizeLinear", 0.1)]


@pytest.fixture(scope="module", autouse=True)
def workers():
    with pytest.MonkeyPatch.context() as patch, pool.closing_pools():
        patch.setenv("PLANTED", PLANTED_FAULTS)
        yield pool.pool_for(LINEUP)


@pytest.mark.parametrize(
    ("steps", "outcome", "nodes"),
    [
        (["Erf"], RunOutcome.CRASH, ["Erf"]),
        (["Cos"], RunOutcome.MEMORY, ["Cos"]),
        (["Sin"], RunOutcome.ERROR, ["Sin"]),
        (["Softsign"], RunOutcome.NAN, ["Softsign"]),
        ([("LeakyRelu", {"alpha": 0.25})], RunOutcome.VALUES, ["LeakyRelu"]),
        ([("Less", 0.0), ("Where", "v2", 7.0)], RunOutcome.VALUES, ["Less", "Where"]),
    ],
)
def test_a_planted_fault_is_found_traced_and_shrunk(steps, outcome, nodes):
    case = chain(*BEFORE, *steps, *AFTER[:1])
    (fault,) = run_case(LINEUP, case).faults
    assert (fault.verdict.outcome, fault.operator, fault.layer) == (outcome, nodes[-1], len(BEFORE) + len(steps))
    assert [node.op for node in fault.case.nodes] == nodes


def test_a_wrong_shape_is_found():
    (fault,) = run_case(LINEUP, chain(*BEFORE, "Neg")).faults
    assert (fault.verdict.outcome, len(fault.case.nodes)) == (RunOutcome.SHAPE, 1)
    assert "[1, 2, 3, 5, 4] in place of [2, 3, 5, 4]" in fault.verdict.detail


def test_a_hang_is_found_and_traced(workers, monkeypatch):
    assert not run_case(LINEUP, chain("Relu")).faults
    monkeypatch.setattr(workers, "spec", dataclasses.replace(LINEUP, seconds=1.5))
    (fault,) = run_case(LINEUP, chain("Atan", "Relu")).faults
    assert (fault.verdict.outcome, [node.op for node in fault.case.nodes]) == (RunOutcome.HANG, ["Atan"])


def test_one_fault_does_not_hide_another():
    faults = run_case(LINEUP, chain(("LeakyRelu", {"alpha": 0.5}), "Tanh", "Softsign", "Erf", *AFTER)).faults
    assert [(each.operator, each.signature.settings) for each in faults] == [
        ("LeakyRelu", ("alpha",)),
        ("Softsign", ()),
        ("Erf", ()),
    ]


@pytest.mark.parametrize("steps", [[("LeakyRelu", {"alpha": 0.5})], [("Less", 0.0), ("Where", "v0", 7.0)]])
def test_an_unsupported_operator_does_not_hide_a_fault(steps):
    result = run_case(LINEUP, chain("Tan", *steps, "Tanh"))
    assert [each.operator for each in result.faults] == [steps[-1][0]]
    assert result.outcomes == {"planted": RunOutcome.VALUES} and "v0" not in result.judged["planted"]


def test_a_known_fault_is_not_traced_again_and_hides_no_new_one():
    (first,) = run_case(LINEUP, chain(("LeakyRelu", {"alpha": 0.5}))).faults
    known = [first.signature]
    faults = run_case(LINEUP, chain("Tanh", ("LeakyRelu", {"alpha": 2.0}), "Softsign"), known).faults
    assert [(each.operator, each.is_recognised) for each in faults] == [("LeakyRelu", True), ("Softsign", False)]
    # This LeakyRelu has the known fault's setting, and is sound.
    faults = run_case(LINEUP, chain(("LeakyRelu", {"alpha": 0.01}), "Softsign"), known).faults
    assert [(each.operator, each.is_recognised) for each in faults] == [("Softsign", False)]


def test_a_dynamic_model_is_run_at_two_sizes():
    assert not run_case(LINEUP, chain("Floor", "Relu")).faults
    (fault,) = run_case(LINEUP, dataclasses.replace(chain("Floor", "Relu"), dynamic=(0,))).faults
    assert (fault.operator, fault.verdict.outcome, fault.case.dynamic) == ("Floor", RunOutcome.SHAPE, (0,))
    earlier, last = (feed["x"].shape for feed in minimise(LINEUP, fault).feeds)
    assert earlier == (2 * last[0], *last[1:])
    # A fault that needs no dynamic shape is not said to.
    (fault,) = run_case(LINEUP, dataclasses.replace(chain("Softsign", "Relu"), dynamic=(0,))).faults
    assert not fault.case.dynamic


def test_a_size_that_the_model_can_not_take_is_not_tried(workers):
    assert len(DifferentialTest(workers, dataclasses.replace(chain(("Reshape", [120])), dynamic=(0,))).feeds) == 1
    assert "rank" in run_case(LINEUP, dataclasses.replace(chain("Squeeze", x=[[1, 2]]), dynamic=(0,))).invalid


def test_an_exhibit_is_tiny_and_has_a_second_opinion():
    (fault,) = run_case(LINEUP, chain(*BEFORE, ("LeakyRelu", {"alpha": 0.25}), *AFTER)).faults
    shown = minimise(LINEUP, pickle.loads(pickle.dumps(fault)))
    (x,) = shown.case.inputs.values()
    assert x.size <= 4 and x.min() < 0
    assert (shown.verdict.outcome, shown.agreeing, shown.alike) == (RunOutcome.VALUES, ["onnx-reference"], [])


def test_an_open_refusal_is_no_fault():
    examination = run_case(LINEUP, chain("Tan"))
    assert (examination.outcomes, examination.faults) == ({"planted": RunOutcome.UNSUPPORTED}, [])


@pytest.mark.parametrize(
    ("steps", "x", "harmless", "wrong"),
    [
        pytest.param([("Add", 1e4), ("Sub", 1e4)], [0.3, 900], [0.2998, 900.001], [0.3, 950], id="cancellation"),
        pytest.param([("Div", 3.0), "Floor"], [6, 7], [1, 2], [2, 1], id="a step after rounding"),
        pytest.param(["Round"], [2.5, 3.5], [2, 4], [3, 4], id="an exact tie is still judged"),
        pytest.param(["Tanh", ("ArgMax", {})], [11, 12, -1], [0], None, id="a tie after saturation"),
        pytest.param([("Mul", 0.1), ("Mul", 10.0), ("Equal", 1.0)], [1, 2], [1, 0], [1, 1], id="equal by rounding"),
        pytest.param([("Mul", 1e3), "Sin"], [1e3, 1e-4], [0.2, 0.0998334], [0.2, 0.102], id="a steep function"),
        pytest.param(["Softplus"], [-300, 100], [3e-5, 100], [0, np.inf], id="one rounding of a large operand"),
        pytest.param(["Log"], [-1, 1], [-88, 0], [np.nan, np.nan], id="outside a domain"),
        pytest.param(["Log", "Relu"], [-1, 1], [0, 0], None, id="after a NaN"),
        pytest.param(["Sqrt"], [-1, 4], [np.nan, 2], [0, 2], id="a NaN that is specified"),
        pytest.param(["Exp", "Log"], [100, 1], [np.inf, 1], None, id="overflow in float32"),
        pytest.param(["Exp", ("Div", "v0"), ("Mul", 0.0)], [-120, 1], [np.nan, 0], None, id="underflow in float32"),
        pytest.param([("LRN", {"size": 1})], [[[[9956]], [[100]]]], [[[[10.01]], [[59.49]]]], None, id="a running sum"),
        pytest.param([SHORT_RNN], [[[0]], [[0]]], [[[[0]]], [[[7]]]], None, id="after the end of a sequence"),
        pytest.param(["Relu"], [1e-44, 1], [0, 1], [1e-30, 1], id="a subnormal number"),
        pytest.param(TWO_TIES, [-30], [0], None, id="two ties at once"),
        pytest.param([QUANTISE], [0.33, 1.04], [3, 10], [4, 10], id="a first quantisation is exact"),
        pytest.param([QUANTISE], [0.25, 1.04], [3, 10], [2, 11], id="a tie in quantisation"),
        pytest.param([*ROUNDED, "Relu", *ROUNDED], [0.33, 1.04], [0.4, 0.9], [0.5, 1], id="one level, the second time"),
    ],
)
def test_rounding_is_told_from_faults(workers, steps, x, harmless, wrong):
    expected = DifferentialTest(workers, chain(*steps, x=x)).expected
    assert not judge(expected, [np.array(harmless, np.float32)]).outcome.is_fault
    assert wrong is None or judge(expected, [np.array(wrong, np.float32)]).outcome.is_fault


@pytest.mark.parametrize(
    ("step", "why"),
    [
        (("MaxPool", {"kernel_shape": [2, 2], "pads": [2, 0, 0, 0]}), "does not fit"),
        (
            ("AveragePool", {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1}),
            "divisor",
        ),
        (("Pad", {"mode": "reflect"}, [0, 0, 0, 5, 0, 0, 0, 0]), "wider"),
        (("Resize", "", [1.0, 1.0, 1.0, 0.5]), "rounded size"),
        (("Resize", "", "", [2, 3, 6, 5]), "nearest sample"),
        (("Reshape", [7]), ""),
        (("QuantizeLinear", {"axis": -5}, [0.1, 0.1]), "no such axis"),
    ],
)
def test_what_the_specification_leaves_open_is_not_run(step, why):
    examination = run_case(LINEUP, chain(step))
    assert examination.invalid and why in examination.invalid and not examination.outcomes


def test_generated_models_are_valid_and_the_interpreter_agrees_with_itself(workers):
    drawn = [draw(Uniform(), np.random.default_rng(n), OPSETS[n % len(OPSETS)], n % 4 == 0) for n in range(400)]
    specimens = [each.case for each in drawn]
    # Raises if the checker or the reference refuses one.
    outcomes = [DifferentialTest(workers, each).verdict("pytorch").outcome for each in specimens]
    assert not any(each.is_fault for each in outcomes) and outcomes.count(RunOutcome.AGREES) > 320
    assert len({node.op for each in specimens for node in each.nodes}) > 0.9 * len(operators_in("generate")) > 115
    assert len({step.op for each in drawn for step in each.steps} & PATTERNS.keys()) > 0.8 * len(PATTERNS)
    merging = [s for s in specimens if any(len(set(node.inputs) & set(s.computed)) > 1 for node in s.nodes)]
    assert len(merging) > 10 and sum(len(each.outputs) > 1 for each in specimens) > 10


@pytest.mark.parametrize(("x", "is_judged"), [([-3, 2, 3], False), ([-3, 2, 4], True)])
def test_nothing_is_judged_after_a_zero_point_that_rounding_decides(workers, x, is_judged):
    node = Node("DynamicQuantizeLinear", ("x",), ("levels", "scale", "zero"), {}, 19)
    expected = DifferentialTest(workers, chain("Relu", x=x).with_nodes([node], {})).expected
    assert np.isfinite(expected["levels"].tolerance).any() == is_judged


@pytest.mark.parametrize("op", DEFINITIONS)
def test_the_integer_operators_are_those_of_onnx(workers, op):
    outcomes = []
    for seed in range(10):
        sampler = ModelSampler(Uniform(), np.random.default_rng(seed), 21)
        sampler.graph.results.append(sampler.graph.input((1, 2, 4, 5)))
        if sampler.add_layer(op):
            outcomes.append(
                DifferentialTest(workers, sampler.finished(False).case).verdict("onnxruntime-plain").outcome
            )
    assert outcomes.count(RunOutcome.AGREES) > 2 and not any(each.is_fault for each in outcomes)


@pytest.mark.parametrize(
    ("name", "fusion"),
    [("onnxruntime", "Conv rewritten before function"), ("opencv", "Relu rewritten"), ("openvino", "Conv + function")],
)
def test_each_runtime_shows_what_it_fused(workers, name, fusion):
    case = chain(("Conv", {"kernel_shape": [3, 3]}, np.ones((4, 3, 3, 3))), "Relu", "Sin", opset=13)
    paths = paths_taken(case, workers.run_warm(name, case.serialised, [case.inputs], traces=True).kernels)
    assert {layer for path, layer in paths.items() if path.endswith(" for Sin")} == {3}
    assert any(fusion in path for path in paths), paths


@pytest.mark.parametrize("name", ["onnxruntime", "onnxruntime-plain", "opencv", "openvino"])
def test_each_runtime_computes_a_plain_network_in_float32(workers, name):
    weight = np.random.default_rng(1).standard_normal((4, 3, 3, 3))
    case = chain(("Conv", {"kernel_shape": [3, 3]}, weight), "Relu", "Flatten", opset=13)
    assert DifferentialTest(workers, case).verdict(name).outcome is RunOutcome.AGREES
