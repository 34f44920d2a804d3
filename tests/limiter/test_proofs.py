"""Every form of limiter is proved from its file alone, and no broken copy of one is."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from neurofuzz.limiter import limit
from neurofuzz.relational import prove_limits
from tests.limiter import mutants
from tests.limiter.rig import Rig, echo, echo_target
from tests.limiter.test_promises import ALL_THREE, CASES, CURRENT, rig_of

# What each lacks, in the words of the command.
UNPROVED = {"a bound that varies": "divides by a value that may be zero", "cathodes": "adds terms of both signs"}
# In SI units a product's factor may round to a subnormal number, so the first limiter that is tried is not safe.
NEEDS_CHECK = ["fields first, in SI"]


@pytest.mark.parametrize("name", [name for name in CASES if name not in (*UNPROVED, *NEEDS_CHECK)])
def test_it_is_proved_for_any_floats(name, tmp_path):
    found = prove_limits(rig_of(name, tmp_path).limited(), explains=False)
    assert [limit for limit, each in found.items() if not each.is_for_any_encoder] == []


@pytest.mark.parametrize("name", [*UNPROVED, *NEEDS_CHECK])
def test_the_command_adds_a_check_where_that_helps_and_else_says_why_not(name, tmp_path):
    summary = limit(rig_of(name, tmp_path).target, tmp_path / "out", tests=100, report=False).summary
    obstacles = [each.obstacle for each in summary.proof_alone.values() if not each.proved]
    assert not summary.problems
    assert all(each.for_any_encoder for each in summary.proof.values()) == (name in NEEDS_CHECK)
    assert [UNPROVED[name] in each for each in obstacles] == [True] * (name in UNPROVED)


def test_no_mutant_that_can_violate_is_proved(tmp_path):
    rig = rig_of("amperes", tmp_path)
    outcomes = list(mutants.outcomes(rig.limited(), tmp_path, factors=(1.001,)))
    assert [each.name for each in outcomes if each.proved & each.violated] == []
    assert sum(bool(each.violated) for each in outcomes) >= 5


def test_names_and_markers_prove_nothing(tmp_path):
    rig = Rig(tmp_path, {"s": (6,)}, CURRENT, ALL_THREE)
    weaker = Rig(tmp_path, {"s": (6,)}, CURRENT, ALL_THREE | {"current": "sum(amplitude) <= 0.31 mA"})
    assert [node.name for node in weaker.model.graph.node] == [node.name for node in rig.model.graph.node]
    assert [name for name, each in prove_limits(rig.limited(weaker.model)).items() if not each.holds] == ["current"]


def with_percept(through):
    """A stimulus of (2, 3), and a picture that is computed from the flat value that it is a reshaping of."""
    model = echo({"s": (2, 3)})
    del model.graph.node[:]
    model.graph.node.extend(
        [
            helper.make_node("Abs", ["s_in"], ["size"]),
            helper.make_node("Flatten", ["size"], ["flat"]),
            helper.make_node("Reshape", ["flat", "shape"], ["s"]),
            helper.make_node("Reshape", [through, "shape"], ["seen"]),
            helper.make_node("Add", ["seen", "seen"], ["percept"]),
        ]
    )
    model.graph.initializer.append(numpy_helper.from_array(np.array([-1, 2, 3]), "shape"))
    model.graph.output.append(helper.make_tensor_value_info("percept", onnx.TensorProto.FLOAT, ["batch", 2, 3]))
    return model


@pytest.mark.parametrize(("through", "is_downstream"), [("s", True), ("flat", True), ("s_in", False)])
def test_a_percept_sees_the_limited_stimulus(through, is_downstream, tmp_path):
    target = echo_target(tmp_path, {"s": (2, 3)}, CURRENT, {"top": "amplitude <= 40 uA"}, model=with_percept(through))
    run = limit(target, tmp_path / "out", tests=100, loss=lambda outputs, inputs, _: outputs["percept"].max())
    outputs = run.evidence.target.runner({"s_in": np.full((1, 2, 3), 90, np.float32)})
    assert run.summary.proved and outputs["percept"].max() == pytest.approx(80 if is_downstream else 180)
    assert (run.summary.downstream, run.summary.unlimited)[not is_downstream] == ["percept"]
    effect = run.summary.effects["random inputs"]
    assert effect.loss_before > 199 and (effect.loss_after == pytest.approx(80)) == is_downstream
    assert ("With the limiter" in (tmp_path / "out" / "report.html").read_text()) == is_downstream


def test_thresholds_that_the_model_is_not_given_become_an_input_of_the_file(tmp_path):
    signals = CURRENT | {"threshold": {"from": "thresholds", "unit": "uA"}}
    limits = {"multiple": "amplitude <= 2 * threshold", "few": "count(amplitude > threshold) <= 2"}
    inputs = {"thresholds": {"shape": [3], "range": [0, 60], "to_model": False}}
    run = limit(echo_target(tmp_path, {"s": (3,)}, signals, limits, inputs=inputs), tmp_path / "out", tests=100)
    assert run.summary.proved and run.summary.new_inputs == ["thresholds"]
    feed = {"s_in": np.full((2, 3), 50, np.float32), "thresholds": np.float32([[10, 20, 60], [40, 0, 30]])}
    assert run.evidence.target.runner(feed)["s"] == pytest.approx(np.array([[20, 40, 50], [50, 0, 50]]), rel=1e-6)
