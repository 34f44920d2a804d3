import sys

import numpy as np
import pytest
import torch

import neurofuzz as nf
from neurofuzz.models import loading
from neurofuzz.models.extras import quietly, tensorflow
from neurofuzz.target.template import template
from tests.models.adapters import forms
from tests.models.adapters.forms import X
from tests.support import target_for


@pytest.fixture
def tf():
    return tensorflow()


def slope_of(model, name="output"):
    x = torch.tensor(X, requires_grad=True)
    outputs, _ = model.network("cpu")({"x": x})
    return outputs[name].detach().numpy(), torch.autograd.grad(outputs[name].sum(), x)[0].numpy()


def test_a_function_without_a_signature_has_gradients_through_rounding(tf):
    target = target_for(tf.function(lambda x: tf.round(10 * x), autograph=False))
    values, slope = slope_of(target.runner.model)
    np.testing.assert_array_equal(values, np.round(10 * X))
    np.testing.assert_array_equal(slope, 10)


def test_a_keras_quantiser_has_a_gradient(tf):
    x = tf.keras.Input((4,), name="x")
    model = tf.keras.Model(x, tf.keras.layers.Activation(lambda x: tf.floor(10 * x), name="output")(x))
    np.testing.assert_array_equal(slope_of(loading.from_object(model))[1], 10)


def test_arguments_are_matched_by_name(tf):
    specs = [tf.TensorSpec([None, 4], name=name) for name in ("first", "second")]
    function = tf.function(lambda z, a: (z - a, z), input_signature=specs, autograph=False)
    model = loading.from_object(function)
    assert model.input_names() == ["z", "a"]
    np.testing.assert_allclose(model.run({"a": X, "z": 3 * X})["output0"], 2 * X, rtol=1e-6)


def test_a_model_exported_by_keras_shows_its_layers(tmp_path):
    with quietly():
        forms.keras_encoder().export(str(tmp_path), verbose=False)
    with pytest.raises(nf.InputError, match=r"hold that name: .*stims/BiasAdd"):
        loading.from_file(tmp_path, outputs=["stims"])
    network = loading.from_file(tmp_path / "saved_model.pb").network("cpu")
    _, inner = network({"x": torch.tensor(X)}, layers := network.layers())
    np.testing.assert_allclose(inner[layers[1]], forms.stims(X), atol=1e-5)


def test_a_saved_model_from_tensorflow_1_runs(tf, tmp_path):
    v1 = tf.compat.v1
    with quietly(), tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder("float32", [None, 4])
        y = tf.nn.relu(x @ v1.Variable(forms.W1, use_resource=False) + forms.B1)
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(tmp_path / "old"), {"x": x}, {"output": y})
    model = loading.from_file(tmp_path / "old")
    values, slope = slope_of(model)
    np.testing.assert_allclose(values, forms.hidden(X), atol=1e-5)
    np.testing.assert_allclose(slope, (values > 0) @ forms.W1.T, atol=1e-5)
    assert model.network("cpu").layers() == ["Relu"]


def test_a_saved_model_without_a_signature_asks_for_a_function(tf, tmp_path):
    tf.saved_model.save(tf.Module(), str(tmp_path))
    with pytest.raises(nf.InputError, match=r"no signature.*python = "):
        loading.from_file(tmp_path)


def test_outputs_cut_training_off_a_frozen_graph(tf, tmp_path):
    weights = np.random.default_rng(0).normal(size=(4, 600)).astype("f4")
    with tf.Graph().as_default() as graph:
        x, label, gain = (
            tf.compat.v1.placeholder("float32", s, n) for n, s in [("x", [None, 4]), ("y", None), ("g", [])]
        )
        halves = tf.split(x @ weights * gain, 2, 1, name="halves")
        tf.reduce_sum(halves[0] - label, name="loss")
    (path := tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    assert list(loading.from_file(path).inputs) == ["x", "y", "g"]
    model = loading.from_file(path, outputs=["halves:1"])
    outputs = model.run({"x": X, "g": np.array(2, "f4")})
    np.testing.assert_allclose(outputs["halves:1"], 2 * (X @ weights)[:, 300:], atol=1e-5)
    with pytest.raises(nf.InputError, match="no tensor 'halves:2'"):
        loading.from_file(path, outputs=["halves:2"])


def test_a_graph_with_variables_is_not_frozen(tf, tmp_path):
    with tf.Graph().as_default() as graph:
        tf.multiply(tf.compat.v1.placeholder("float32", [None, 4]), tf.Variable(2.0))
    (path := tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    with pytest.raises(nf.InputError, match="is not frozen"):
        loading.from_file(path)


def test_int8_inputs_saturate_and_init_gives_their_span(tmp_path):
    model = loading.from_file(path := forms.save_tflite(tmp_path, int8=True))
    assert model.inputs["x"].dtype == np.float32
    outputs = model.run({"x": np.repeat(np.array([[1], [1.6], [0], [-3]], "f4"), 4, 1)})["percept"]
    np.testing.assert_array_equal(outputs[[0, 2]], outputs[[1, 3]])
    assert "it holds 0 to 1." in template(str(path), tmp_path)


@pytest.mark.parametrize(
    ("form", "module", "extra"),
    [
        ("tflite", "ai_edge_litert.interpreter", "tflite"),
        ("frozen", "tensorflow", "tensorflow"),
        ("keras2_h5", "tf_keras", "tensorflow"),
        ("keras3", "keras", "keras"),
    ],
)
def test_a_missing_extra_gives_its_install_command(form, module, extra, tmp_path, monkeypatch):
    path = forms.FORMS[form].save(tmp_path)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(nf.InputError, match=rf"pip install '\.\[{extra}\]'"):
        loading.from_file(path)
