"""Keras, SavedModel and TFLite models are converted to ONNX, checked against the original, limited and proved."""

import numpy as np
import pytest

import neurofuzz as nf
from neurofuzz.limiter import limit
from neurofuzz.prove import prove
from neurofuzz.remedy_files.writing import CONVERTED

tf = pytest.importorskip("tensorflow")
keras = pytest.importorskip("keras")
pytest.importorskip("tf2onnx")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    keras.utils.set_random_seed(0)
    image = keras.Input((4,), name="image")
    stims = keras.layers.Rescaling(200.0, name="stims")(keras.layers.Dense(6, "sigmoid")(image))
    model = keras.Model(image, keras.layers.Dense(3, name="percept")(stims))
    model.save(folder / "model.keras")

    module = tf.Module()
    module.weights = tf.Variable(np.random.default_rng(0).normal(size=(4, 6)).astype(np.float32))
    specs = [tf.TensorSpec([None, 4], name="image")]
    module.encode = tf.function(lambda image: {"stims": 200 * tf.sigmoid(image @ module.weights)}, specs)
    tf.saved_model.save(module, folder / "saved", signatures=module.encode)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder / "saved"))
    (folder / "float.tflite").write_bytes(converter.convert())
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([np.float32(x)] for x in np.random.default_rng(0).random((50, 1, 4)))
    converter.inference_input_type = converter.inference_output_type = tf.int8
    (folder / "int8.tflite").write_bytes(converter.convert())
    return folder


def target_of(path, top=100):
    return nf.load(
        {
            "model": {"path": str(path)} | ({"outputs": ["stims"]} if path.suffix == ".keras" else {}),
            "inputs": {"image": {"shape": [4], "range": [0, 1]}},
            "signals": {"amplitude": {"from": "stims", "unit": "uA"}},
            "limits": {"top": f"amplitude <= {top} uA"},
        }
    )


@pytest.mark.parametrize("name", ["model.keras", "saved", "float.tflite", "int8.tflite"])
def test_it_is_limited_and_proved_and_the_user_is_told_of_the_conversion(name, files, tmp_path):
    target = target_of(files / name)
    run = limit(target, tmp_path / "out", tests=100, report=False)
    assert run.summary.proved and run.summary.notes[-1].endswith(CONVERTED)
    assert run.summary.downstream == ["percept"] * name.endswith("keras")
    feed = {"image": np.random.default_rng(1).random((5, 4), np.float32)}
    original, limited = target.runner(feed)["stims"], run.evidence.target.runner(feed)["stims"]
    assert original.max() > 100 and limited == pytest.approx(
        np.minimum(original, 100), abs=4 if "int8" in name else 1e-3
    )


def test_prove_is_about_the_converted_file(files, tmp_path):
    run = prove(target_of(files / "model.keras", top=201), tmp_path / "out", report=False)
    assert run.passed and any(CONVERTED in note for note in run.summary.notes)
    assert nf.load(tmp_path / "out" / "converted" / "target.toml").runner.model.kind == "ONNX model"
