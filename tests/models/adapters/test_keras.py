import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import torch

import neurofuzz as nf
from neurofuzz.gradients import surrogate_of
from neurofuzz.models import loading
from neurofuzz.models.extras import import_extra, quietly
from neurofuzz.models.python.user_code import import_file
from tests.models.adapters import forms
from tests.models.adapters.forms import X
from tests.support import cli, target_for

CUSTOM = """
import {package} as keras

class Gain(keras.layers.Layer):
    def call(self, x):
        return 3 * x
"""


@pytest.fixture(params=["keras", "tf_keras"])
def keras(request):
    return import_extra(request.param, "keras")


def saved(model, path):
    with quietly():
        model.save(str(path))
    return path


def test_weights_alone_ask_for_the_code(keras, tmp_path, capsys):
    forms.keras_encoder(keras.__name__).save_weights(str(tmp_path / "only.weights.h5"))
    assert cli("init", tmp_path / "only.weights.h5", "--out", tmp_path / "target.toml") == 2
    message = " ".join(capsys.readouterr().err.split())
    assert "weights only" in message
    assert 'python = "encoder.py:model"' in message


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_a_custom_layer_asks_for_its_code_and_runs_with_it(keras, suffix, tmp_path):
    (code := tmp_path / "layers.py").write_text(CUSTOM.format(package=keras.__name__))
    x = keras.Input((4,), name="x")
    path = saved(keras.Model(x, import_file(code).Gain(name="gain")(x)), tmp_path / f"model{suffix}")
    with pytest.raises(nf.InputError, match=r"uses 'Gain'.*code = \"layers.py\""):
        loading.from_file(path)
    model = loading.from_file(path, code=code)
    np.testing.assert_allclose(model.run({"x": X})["gain"], 3 * X)
    assert "layers.py" in model.hashes()


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_a_lambda_runs_only_once_code_is_named(keras, suffix, tmp_path):
    x = keras.Input((4,), name="x")
    path = saved(keras.Model(x, keras.layers.Lambda(lambda x: x + 1, name="y")(x)), tmp_path / f"model{suffix}")
    with pytest.raises(nf.InputError, match="Lambda layer"):
        loading.from_file(path)
    (tmp_path / "empty.py").touch()
    np.testing.assert_allclose(loading.from_file(path, code=tmp_path / "empty.py").run({"x": X})["y"], X + 1)


@pytest.mark.parametrize("keyed", [False, True])
def test_several_inputs_and_outputs_keep_their_names(keras, keyed):
    z, a = keras.Input((4,), name="z"), keras.Input((4,), name="a")
    less, more = keras.layers.Subtract(name="less")([z, a]), keras.layers.Add(name="add")([z, a])
    model = keras.Model({"z": z, "a": a}, {"less": less, "add": more}) if keyed else keras.Model([z, a], [less, more])
    outputs = loading.from_object(model).run({"a": X, "z": 3 * X})
    np.testing.assert_allclose(outputs["less"], 2 * X, rtol=1e-6)
    np.testing.assert_allclose(outputs["add"], 4 * X, rtol=1e-6)


def test_a_layer_of_a_nested_model_can_be_an_output(keras):
    encoder = forms.keras_encoder(keras.__name__)
    model = keras.Sequential([keras.Input((4,), name="x"), encoder, keras.layers.Dense(2, name="last")])
    adapter = loading.from_object(model, outputs=[name := f"{encoder.name}/stims"])
    outputs = adapter.run({"x": X})
    assert set(outputs) == {"last", name}
    np.testing.assert_allclose(outputs[name], forms.stims(X), atol=1e-5)
    assert "sqrt" in adapter.first_non_finite({"x": forms.MAKES_NAN})
    assert "call" not in vars(encoder.get_layer("stims"))


def test_a_subclassed_model_runs_and_is_blamed_for_its_own_arithmetic(keras):
    class Subclassed(keras.Model):
        def __init__(self):
            super().__init__(name="own")
            self.dense = keras.layers.Dense(3)

        def call(self, x, training=None):
            return self.dense(1 / x)

    target = target_for(Subclassed(), inputs={"x": {"shape": [4], "range": [1, 2]}})
    assert target.runner({"x": X + 1})["output"].shape == (5, 3)
    assert surrogate_of(target).hazards == 0
    assert target.runner.model.first_non_finite({"x": 0 * X[:1]}) == "own (Subclassed)"


def test_a_recurrent_model_has_gradients_and_activations(keras):
    layers = keras.layers
    model = keras.Sequential([keras.Input((5, 2), name="x"), layers.LSTM(3), layers.Dense(2, name="output")])
    network = loading.from_object(model).network("cpu")
    x = torch.rand(3, 5, 2, requires_grad=True)
    outputs, inner = network({"x": x}, network.layers())
    assert list(inner) == ["output"]
    assert torch.autograd.grad(outputs["output"].sum(), x)[0].abs().sum() > 0


def run_script(script, *arguments, **environment):
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, check=False)


def test_keras_on_torch_lives_beside_tensorflow_and_keras_2_without_noise(tmp_path):
    paths = []
    for name in ("keras3", "keras2_h5", "saved_model", "tflite", "caffe"):
        (tmp_path / name).mkdir()
        paths.append(forms.FORMS[name].save(tmp_path / name))
    script = """
        import sys, numpy as np, torch
        from pathlib import Path
        from neurofuzz.models import loading
        from tests.models.adapters import forms

        models = [loading.from_file(Path(path)) for path in sys.argv[1:]]
        for model in models:
            np.testing.assert_allclose(model.run({"x": forms.X})["percept"], forms.percept(forms.X), atol=1e-4)
            assert "sqrt" in model.first_non_finite({"x": forms.MAKES_NAN}).lower()
        assert sys.modules["keras"].backend.backend() == "torch"
        network = loading.from_object(models[0].model, outputs=["stims"]).network("cpu")
        x = torch.tensor(forms.X, requires_grad=True)
        outputs, inner = network({"x": x}, network.layers())
        np.testing.assert_allclose(inner["hidden"].detach(), forms.hidden(forms.X), atol=1e-4)
        (slope,) = torch.autograd.grad(outputs["stims"].sum(), x)
        np.testing.assert_allclose(slope, forms.slope_of_stims(forms.X, np.ones((5, 3))), atol=1e-4)
    """
    done = run_script(script, *paths, KERAS_BACKEND="torch")
    assert (done.returncode, done.stderr) == (0, "")


def test_tf_keras_in_the_code_of_a_keras_2_file_is_keras_2_and_keras_3_still_loads(tmp_path):
    keras = import_extra("tf_keras", "tensorflow")
    (code := tmp_path / "layers.py").write_text(CUSTOM.format(package="tf_keras"))
    x = keras.Input((4,), name="x")
    old = saved(keras.Model(x, import_file(code).Gain(name="gain")(x * 2)), tmp_path / "old.h5")
    code.write_text(CUSTOM.replace("import {package} as keras", "import tensorflow as tf\nkeras = tf.keras"))
    script = """
        import sys, numpy as np
        from pathlib import Path
        from neurofuzz.models import loading

        old, code, new = map(Path, sys.argv[1:])
        x = np.ones((1, 4), "f4")
        print(loading.from_file(old, code=code).run({"x": x})["gain"].max(), *loading.from_file(new).run({"x": x}))
    """
    done = run_script(script, old, code, forms.FORMS["keras3"].save(tmp_path))
    assert (done.stdout, done.stderr) == ("6.0 percept\n", "")
