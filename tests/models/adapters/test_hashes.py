"""A run's hashes are those of the bytes that it tested."""

import hashlib
import sys

import numpy as np
import pytest
import torch

import neurofuzz as nf
from tests.models.adapters.forms import FORMS, X, percept
from tests.support import cli, export_onnx, write_target


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize("form", ["onnx_batch_1", "onnx_external", "pt2", "torchscript", "tflite", "caffe", "keras3"])
def test_files_that_are_replaced_after_loading_change_nothing(form, tmp_path):
    path = FORMS[form].save(tmp_path)
    keys = {
        "model": {"path": str(path)},
        "inputs": {"x": {"shape": [4], "range": [0, 1]}},
        "signals": {"amplitude": {"from": FORMS[form].output, "unit": "uA"}},
        "limits": {"peak": "amplitude <= 10 uA"},
    }
    target = nf.load(keys)
    loaded = {file.name: digest(file) for file in target.runner.model.files}
    for file in target.runner.model.files:
        file.write_bytes(b"another model")
    run = nf.fuzz(target, tests=100)
    assert run.passed
    assert loaded.items() <= run.manifest.hashes["model"].items()
    np.testing.assert_allclose(target.runner({"x": X})[FORMS[form].output], percept(X), atol=1e-4)


OPENING = {
    "weights.pth": "import torch\ngain = float(torch.load(HERE / ('weights' + '.pth'))[0])\nmodel = lambda x: gain * x",
    "gain.npy": "model = lambda x: np.load(HERE / 'gain.npy') * x",
    "gain.txt": "gain = float(open(HERE / 'gain.txt').read())\nmodel = lambda x: gain * x",
    "net.onnx": (
        "import onnxruntime\nsession = onnxruntime.InferenceSession(f'{HERE}/net' + '.onnx')\n"
        "model = lambda x: session.run(None, {'x': x})[0]"
    ),
    "lib/elsewhere.py": "import sys\nsys.path.append(str(HERE / 'lib'))\nfrom elsewhere import model",
}


def opening(folder, name):
    (folder / "lib").mkdir()
    torch.save(torch.tensor([200.0]), folder / "weights.pth")
    np.save(folder / "gain.npy", 200.0)
    (folder / "gain.txt").write_text("200")
    (folder / "lib/elsewhere.py").write_text("model = lambda x: 200 * x")
    export_onnx(torch.nn.Linear(4, 4), folder / "net.onnx", (4,))
    return write_target(folder, f"from pathlib import Path\nHERE = Path(__file__).parent\n{OPENING[name]}")


@pytest.mark.parametrize("name", OPENING)
def test_a_file_that_the_code_opens_is_hashed(name, tmp_path):
    path = opening(tmp_path, name)
    for _ in range(2):
        assert nf.load(path).hashes()["model"] == {each: digest(tmp_path / each) for each in ("encoder.py", name)}


def test_a_file_that_changes_between_calls_ends_the_run(tmp_path):
    target = nf.load(opening(tmp_path, "gain.npy"))
    np.save(tmp_path / "gain.npy", 50.0)
    with pytest.raises(nf.NeurofuzzError, match=r"gain\.npy changed"):
        target.runner({"x": X})


def test_a_log_that_the_code_writes_is_no_part_of_the_model(tmp_path):
    code = "def model(x):\n    with open(__file__ + '.log', 'a') as log:\n        log.write('.')\n    return 200 * x"
    assert list(nf.load(write_target(tmp_path, code)).hashes()["model"]) == ["encoder.py"]


def test_a_local_module_is_never_an_older_version_or_another_folders(tmp_path):
    for folder, gain in (("a", 10), ("b", 20), ("a", 30)):
        path = write_target(tmp_path / folder, "from gain_setting import GAIN\nmodel = lambda x: GAIN * x")
        (tmp_path / folder / "gain_setting.py").write_text(f"GAIN = {gain}")
        target = nf.load(path)
        assert target.runner({"x": X})["output"] == pytest.approx(gain * X)
        assert target.hashes()["model"]["gain_setting.py"] == digest(tmp_path / folder / "gain_setting.py")
    del sys.modules["gain_setting"]


def test_resume_refuses_other_weights(tmp_path, capsys):
    assert cli("run", opening(tmp_path, "weights.pth"), "--tests", 50, "--out", tmp_path / "run") == 1
    torch.save(torch.tensor([200.0, 1.0]), tmp_path / "weights.pth")
    assert cli("resume", tmp_path / "run") == 2
    assert "the model changed" in capsys.readouterr().err
