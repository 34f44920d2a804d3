"""What the limiter does to particular stimuli, to models of every build, and what it refuses."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from neurofuzz.errors import InputError
from neurofuzz.limiter.circuit import LimiterGraph
from tests.limiter.rig import Rig, echo, echo_target
from tests.limiter.test_promises import CURRENT, DEVICE, OVER_TIME, PAPER, PULSES


def limited(tmp_path, limits, row, signals=CURRENT, **options):
    row = np.float32(row)
    return Rig(
        tmp_path, {"s": row.shape}, signals, {"limit": limits} if isinstance(limits, str) else limits, **options
    )(s=row[None])["s"][0]


def test_only_what_is_over_is_capped_and_it_keeps_its_sign(tmp_path):
    result = limited(tmp_path, "amplitude * phase <= 20.4 nC", [50, 500, -5000, 120])
    assert result == pytest.approx([50, 120, -120, 120], rel=2e-7)
    assert abs(result).max() <= 120


def test_the_judges_tolerance_passes_and_beyond_it_the_bound_itself_is_kept(tmp_path):
    on_it, over = np.float32(100 * (1 + 9e-7)), np.float32(100 * (1 + 1.1e-6))
    first, second = limited(tmp_path, "amplitude <= 100 uA", [on_it, over])
    assert first == on_it > 100 >= second > 99.9999


def test_a_total_scales_all_alike_to_just_under_its_bound(tmp_path):
    result = limited(tmp_path, "sum(amplitude) <= 100 uA", [100, -60, 40, 0])
    assert result == pytest.approx([50, -30, 20, 0], rel=1e-6)
    assert abs(result.astype(float)).sum() <= 100


def test_a_count_keeps_the_strongest_requests_even_where_a_cap_ties_them(tmp_path):
    limits = {"top": "amplitude <= 100 uA", "active": "count(amplitude > 20 uA) <= 2"}
    assert limited(tmp_path, limits, [150, 900, 10, -300, 30]) == pytest.approx([20, 100, 10, -100, 20])


def test_ties_in_a_count_keep_exactly_as_many_as_allowed(tmp_path):
    assert limited(tmp_path, "count(amplitude > 20 uA) <= 2", [50] * 5).tolist() == [50, 50, 20, 20, 20]


def test_a_disabled_electrode_takes_no_place_in_a_count(tmp_path):
    limits = {"off": "amplitude * disabled <= 0 uA", "active": "count(amplitude > 20 uA) <= 2"}
    assert limited(tmp_path, limits, [50, 60, 900, 40, 0, 0], device=DEVICE).tolist() == [50, 60, 0, 20, 0, 0]


def test_each_electrode_has_its_own_bound(tmp_path):
    result = limited(tmp_path, "amplitude <= 2 * threshold", [55] * 6, device=DEVICE)
    assert result == pytest.approx([40, 50, 55, 55, 55, 55])


def test_a_pulse_is_shortened_to_fit_before_its_current_is_given_up(tmp_path):
    result = limited(tmp_path, PAPER, [[500, 100, 4], [100, 100, 2]], PULSES)
    assert result == pytest.approx(np.array([[500, 100, 1], [100, 60, 2]]), rel=1e-6)


@pytest.mark.parametrize("fault", [np.nan, np.inf, -np.inf])
def test_a_fault_in_any_field_switches_off_its_electrode_alone(tmp_path, fault):
    result = limited(tmp_path, PAPER, [[fault, 50, 1], [100, 50, fault], [100, 50, 1], [-3, 50, 1]], PULSES)
    assert result.tolist() == [[0, 0, 0], [0, 0, 0], [100, 50, 1], [0, 50, 1]]


def test_neighbours_are_lowered_only_to_their_threshold(tmp_path):
    result = limited(tmp_path, "neighbours(amplitude > 60 uA, 400 um) <= 1", [200, 200, 200, 30, 0, 90], device=DEVICE)
    assert result == pytest.approx([60, 60, 60, 30, 0, 90])


def test_a_bound_that_is_an_input_of_the_model_is_followed(tmp_path):
    signals = CURRENT | {"comfort": {"from": "c_in", "unit": "uA"}}
    rig = Rig(tmp_path, {"s": (3,), "c": (3,)}, signals, {"comfort": "amplitude <= comfort"})
    assert rig(s=[[50, 50, 50]], c=[[10, 80, 0]])["s"][0] == pytest.approx([10, 50, 0], rel=1e-6)


def test_a_fixed_input_that_the_model_is_not_given_is_built_in(tmp_path):
    signals = CURRENT | {"gain": {"from": "gain[0]", "unit": "1"}}
    inputs = {"gain": {"shape": [1], "value": 2, "to_model": False}}
    result = limited(tmp_path, "amplitude * gain <= 100 uA", [80, 30], signals, inputs=inputs)
    assert result == pytest.approx([50, 30], rel=1e-6)


def test_a_batch_axis_that_is_not_first(tmp_path):
    model = echo({"s": (2, 3)})
    model.graph.node[0].CopyFrom(helper.make_node("Transpose", ["s_in"], ["s"], perm=[1, 0, 2]))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("s", onnx.TensorProto.FLOAT, [2, "batch", 3]))
    rig = Rig(tmp_path, {"s": (2, 3)}, CURRENT, {"first": "sum(amplitude[0]) <= 30 uA"}, model=model)
    result = rig(s=[[[20, 20, 20], [7, 8, 9]], [[1, 2, 3], [90, 90, 90]]])["s"]
    assert result == pytest.approx(np.array([[[10, 10, 10], [1, 2, 3]], [[7, 8, 9], [90, 90, 90]]]), rel=1e-6)


@pytest.mark.parametrize(("opset", "version"), [(7, 3), (9, 4), (11, 6), (13, 7), (18, 8), (21, 10)])
def test_any_opset_and_a_fixed_batch(tmp_path, opset, version):
    model = echo({"s": (4,)}, batch=1, opset=opset)
    model.graph.node[0].CopyFrom(helper.make_node("Mul", ["s_in", "gain"], ["s"]))
    model.graph.initializer.append(numpy_helper.from_array(np.float32([2]), "gain"))
    model.graph.input.append(helper.make_tensor_value_info("gain", onnx.TensorProto.FLOAT, [1]))
    model.ir_version = version
    limits = {"top": "max(amplitude) + min(amplitude) <= 60 uA", "active": "count(amplitude > 20 uA) <= 1"}
    rig = Rig(tmp_path, {"s": (4,)}, CURRENT, limits, model=model)
    assert rig(s=[[50, 10, 10, 10]])["s"][0] == pytest.approx([50, 10, 10, 10], rel=1e-6)
    assert [each.name for each in rig.model.graph.input] == ["s_in"]
    assert rig.model.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 1


def test_the_file_refuses_a_length_that_it_was_not_made_for(tmp_path):
    rig = Rig(tmp_path, {"s": (4,)}, CURRENT, {"all": "sum(amplitude) <= 9 uA"}, model=echo({"s": ("any",)}))
    with pytest.raises(onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument):
        rig(s=np.ones((1, 8)))


def frame_by_frame(tmp_path, limits):
    inputs = {"s_in": {"shape": [5, 3], "layout": "TC", "range": [0, 100]}}
    signals = {"amplitude": OVER_TIME["amplitude"] | {"axes": ["time", "electrode"]}}
    keys = {"inputs": inputs, "model": echo({"s": (3,)})}
    return tmp_path, {"s": (3,)}, signals, limits, keys


def test_a_model_that_is_run_frame_by_frame_is_limited_in_each_frame(tmp_path):
    *arguments, keys = frame_by_frame(tmp_path, {"all": "sum(amplitude) <= 60 uA"})
    assert Rig(*arguments, **keys, per_frame=True)(s=[[60, 30, 30]])["s"][0] == pytest.approx([30, 15, 15], rel=1e-6)


@pytest.mark.parametrize(
    "text", ["sum(amplitude, axis=0) <= 5 uA", "amplitude[1:, :] <= 5 uA", "amplitude[0, :] <= 5 uA"]
)
def test_limits_that_differ_from_frame_to_frame_are_refused(tmp_path, text):
    *arguments, keys = frame_by_frame(tmp_path, {"across": text})
    with pytest.raises(InputError, match=r"limits\.across: the model is run frame by frame"):
        LimiterGraph(echo_target(*arguments, **keys, per_frame=True))


def test_every_limit_that_cannot_be_enforced_is_named_with_its_reason(tmp_path):
    signals = CURRENT | {"drift": {"from": "drift[0]", "unit": "1"}, "pause": {"from": "drift[1]", "unit": "ms"}}
    limits = {
        "fine": "amplitude <= 100 uA",
        "floor": "sum(amplitude) >= 1 uA",
        "leader": "argmax(amplitude) <= 1",
        "drifting": "amplitude * drift <= 100 uA",
        "constant": "phase <= 0.1 ms",
    }
    inputs = {"drift": {"shape": [2], "range": [-1, 2], "to_model": False}}
    with pytest.raises(InputError) as refusal:
        LimiterGraph(echo_target(tmp_path, {"s": (4,)}, signals, limits, inputs=inputs))
    for words in (
        "floor: no stimulation",
        "leader: it is about",
        "constant: no",
        "physical:",
    ):
        assert words in str(refusal.value)
    assert "fine" not in str(refusal.value) and "drifting" not in str(refusal.value)
