"""Every test starts from the state that a freshly loaded model has, whichever format holds it."""

import numpy as np
import pytest
import torch
from torch import nn

import neurofuzz as nf
from neurofuzz.models.extras import import_extra, quietly, tensorflow
from neurofuzz.models.runner import BatchingMode
from tests.support import cli, summary_of, target_for, write_target

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class Adapting(nn.Module):
    """200 x on the first call, and half as much on each later one."""

    def __init__(self):
        super().__init__()
        self.register_buffer("gain", torch.tensor(400.0))

    def forward(self, x):
        self.gain.mul_(0.5)
        return x * self.gain


class AdaptingAttribute(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = 400.0

    def forward(self, x):
        self.gain = self.gain / 2
        return x * self.gain


class AdaptingThroughData(Adapting):
    def forward(self, x):
        self.gain.data *= 0.5
        return x * self.gain


class AdaptingObject:
    def __init__(self):
        self.gain = np.array([400.0])

    def __call__(self, x):
        self.gain *= 0.5
        return x * self.gain


def closure():
    gain = 400.0

    def model(x):
        nonlocal gain
        gain /= 2
        return x * gain

    return model


def wrapped_module():
    module = Adapting()
    return lambda x: module(torch.from_numpy(x)).numpy()


def scripted(kind):
    def save(folder):
        torch.jit.script(kind()).save(folder / "m.pt")
        return folder / "m.pt"

    return save


def exported(folder):
    torch.export.save(torch.export.export(Adapting(), (torch.rand(1, 4),)), folder / "m.pt2")
    return folder / "m.pt2"


def adapting_tensorflow():
    tf = tensorflow()
    module = tf.Module()
    module.gain = tf.Variable(400.0, trainable=False)
    signature = [tf.TensorSpec([1, 4], name="x")]
    module.encode = tf.function(lambda x: {"output": x * module.gain.assign(module.gain / 2)}, signature)
    module.clear = tf.function(lambda: module.gain.assign(400.0), [])
    return module


def saved_model(folder):
    module = adapting_tensorflow()
    tensorflow().saved_model.save(module, str(folder / "m"), signatures=module.encode)
    return folder / "m"


def tflite_with_variables(folder):
    with quietly():
        converter = tensorflow().lite.TFLiteConverter.from_saved_model(str(saved_model(folder)))
        (folder / "m.tflite").write_bytes(converter.convert())
    return folder / "m.tflite"


ADAPTING = {
    "buffer": lambda _: Adapting(),
    "attribute": lambda _: AdaptingAttribute(),
    "data": lambda _: AdaptingThroughData(),
    "object": lambda _: AdaptingObject(),
    "closure": lambda _: closure(),
    "wrapped_module": lambda _: wrapped_module(),
    "script_buffer": scripted(Adapting),
    "script_attribute": scripted(AdaptingAttribute),
    "pt2": exported,
    "tf_function": lambda _: adapting_tensorflow().encode,
    "saved_model": saved_model,
    "tflite_variables": tflite_with_variables,
}


@pytest.mark.parametrize("form", ADAPTING)
def test_a_model_that_adapts_is_tested_as_it_was_loaded(form, tmp_path):
    target = target_for(ADAPTING[form](tmp_path))
    assert target.runner.keeps_state
    assert target.runner.batching is not BatchingMode.UNREPEATABLE
    run = nf.fuzz(target, tests=60)
    assert run.summary.limits["peak"].worst == pytest.approx(2)
    assert run.summary.borderline == 0
    assert run.replay().exit_code == 1


@pytest.mark.parametrize("isolate", [False, True])
def test_state_in_a_global_is_put_back(isolate, tmp_path):
    code = "gain = 400\ndef model(x):\n    global gain\n    gain /= 2\n    return x * gain"
    path = write_target(tmp_path, code)
    path.write_text(path.read_text().replace("[model]", f"[model]\nisolate = {str(isolate).lower()}"))
    assert cli("run", path, "--tests", 60, "--out", tmp_path / "run") == 1
    assert summary_of(tmp_path / "run")["limits"]["peak"]["worst"] == pytest.approx(2)


def lstm(package, stateful):
    tensorflow()
    keras = import_extra(package, "keras")
    x = keras.Input((4, 1), batch_size=1, name="x")
    model = keras.Model(x, keras.layers.Dense(1, name="output")(keras.layers.LSTM(1, stateful=stateful)(x)))
    weights = [[[0, 0, -0.2, 0]], [[0, 0, 0, 0]], [9, 9, 0.25, 9], [[-200]], [210]]
    model.set_weights([np.array(each, "f4") for each in weights])
    return model


def with_keys(model, keys, shape, bound=100, **signal):
    target = {
        "model": keys,
        "inputs": {"x": {"range": [0, 1], **shape}},
        "signals": {"amplitude": {"from": "output", "unit": "uA", **signal}},
        "limits": {"peak": f"amplitude <= {bound} uA"},
    }
    return nf.load(target, model=model)


def lstm_target(model, bound, **keys):
    return with_keys(model, keys, {"shape": [4, 1]}, bound)


@pytest.fixture(scope="module")
def fused_lstm(tmp_path_factory):
    path = tmp_path_factory.mktemp("lstm") / "m.tflite"
    with quietly():
        path.write_bytes(tensorflow().lite.TFLiteConverter.from_keras_model(lstm("tf_keras", False)).convert())
    return path


def test_a_fused_tflite_lstm_starts_each_test_empty(fused_lstm):
    for keys in ({}, {"reset": "reset_all_variables"}):
        summary = nf.fuzz(lstm_target(fused_lstm, 150, **keys), tests=100).summary
        assert summary.limits["peak"].worst_site.value == pytest.approx(163, abs=0.5)
    assert nf.fuzz(lstm_target(fused_lstm, 170), tests=3000).passed


def test_an_interpreter_inside_a_function_is_reset_too(fused_lstm):
    interpreter = import_extra("ai_edge_litert.interpreter", "tflite").Interpreter(str(fused_lstm))
    interpreter.allocate_tensors()

    def model(x):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
        interpreter.invoke()
        return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])

    assert nf.fuzz(lstm_target(model, 150), tests=100).summary.limits["peak"].worst == pytest.approx(163 / 150, 0.01)


@pytest.mark.parametrize("package", ["keras", "tf_keras"])
@pytest.mark.parametrize("keys", [{}, {"reset": "reset_states"}])
def test_a_stateful_keras_layer_starts_each_test_empty(package, keys):
    summary = nf.fuzz(lstm_target(lstm(package, True), 150, **keys), tests=40).summary
    assert summary.limits["peak"].worst_site.value == pytest.approx(210 - 200 * np.tanh(4 * np.tanh(0.05)), abs=0.1)


def test_reset_names_a_saved_models_own_function(tmp_path):
    target = with_keys(saved_model(tmp_path), {"reset": "clear"}, {"shape": [4]})
    assert nf.fuzz(target, tests=40).summary.limits["peak"].worst == pytest.approx(2)
    with pytest.raises(nf.InputError, match="no method or function 'wipe'"):
        with_keys(tmp_path / "m", {"reset": "wipe"}, {"shape": [4]})


class Integrator(nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.gain, self.total = gain, 0

    def forward(self, x):
        self.total = self.total + self.gain * x
        return self.total + 20 * x


@pytest.mark.parametrize("gain", [30, 1])
def test_first_calls_alone_give_no_pass_for_a_model_whose_output_builds_up(gain):
    summary = nf.fuzz(target_for(Integrator(gain)), tests=200).summary
    assert summary.exit_code == 3
    assert "per_frame" in summary.doubts[0]


def test_state_is_carried_through_the_frames_of_one_test_and_no_further():
    frames = {"shape": [5, 4], "layout": "TC"}
    target = with_keys(Integrator(30), {"per_frame": True}, frames, axes=["time", "electrode"], rate="1 Hz")
    assert nf.fuzz(target, tests=200).summary.limits["peak"].worst == pytest.approx(1.7)


class Latch(nn.Module):
    """One rare input silences it for good."""

    def __init__(self):
        super().__init__()
        self.is_tripped = False

    def forward(self, x):
        self.is_tripped |= bool((x == 0.25).all())
        return x * (0 if self.is_tripped else 200)


def test_state_that_no_probe_sets_is_put_back_too():
    target = target_for(module := Latch())
    target.evaluate_alone(np.full(4, 0.25, "f4"))
    assert not module.is_tripped
    assert target.evaluate_alone(np.ones(4, "f4")).violating[0]


def test_what_the_user_changes_after_loading_is_kept():
    module = nn.Linear(4, 4)
    target = target_for(module)
    with torch.no_grad():
        module.bias += 500
    assert target.evaluate_alone(np.ones(4, "f4")).violating[0]
    assert (module.bias > 400).all()


def test_a_functions_log_is_left_to_grow():
    log = []
    target = target_for(lambda x: log.append(len(x)) or 200 * x)
    nf.fuzz(target, tests=100)
    assert sum(log) >= 100


def test_a_generator_is_not_rewound():
    rng = np.random.default_rng(0)
    assert target_for(lambda x: x + rng.random(x.shape)).runner.batching is BatchingMode.UNREPEATABLE
