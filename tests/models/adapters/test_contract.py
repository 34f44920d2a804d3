"""What every adapter must do, on one network whose values are known."""

import shutil
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

import neurofuzz as nf
from neurofuzz.gradients import surrogate_of
from neurofuzz.models import loading
from neurofuzz.models.base import NoNetwork
from neurofuzz.models.runner import BatchingMode
from tests.models.adapters import forms
from tests.models.adapters.forms import FORMS, X
from tests.support import cli, summary_of


@dataclass
class Saved:
    form: forms.Form
    path: Path

    @property
    def reference(self):
        return f"{self.path}:model" if self.path.suffix == ".py" else str(self.path)

    def keys(self, outputs=None, limit="amplitude <= 100 uA"):
        model = {"python" if self.path.suffix == ".py" else "path": self.reference}
        return {
            "model": model | ({"outputs": outputs} if outputs else {}),
            "inputs": {"x": {"shape": [4], "range": [0, 1]}},
            "signals": {"amplitude": {"from": outputs[0] if outputs else self.form.output, "unit": "uA"}},
            "limits": {"peak": limit},
        }

    def assert_close(self, found, expected):
        np.testing.assert_allclose(found, expected, atol=self.form.tolerance)


@pytest.fixture(scope="module", params=FORMS)
def saved(request, tmp_path_factory):
    form = FORMS[request.param]
    return Saved(form, form.save(tmp_path_factory.mktemp(request.param)))


@pytest.fixture(scope="module")
def target(saved):
    return nf.load(saved.keys())


def test_batches_and_single_inputs_give_the_true_values_in_inference_mode(saved, target):
    assert target.runner.batching in (BatchingMode.STEADY, BatchingMode.UNBATCHABLE)
    for outputs, x in ((target.runner({"x": X}), X), (target.runner.alone({"x": X[:1]}), X[:1])):
        assert list(outputs) == [saved.form.output]
        saved.assert_close(outputs[saved.form.output], forms.percept(x))


def test_results_outlive_the_next_call(saved, target):
    first = target.runner({"x": X})
    target.runner({"x": 1 - X})
    saved.assert_close(first[saved.form.output], forms.percept(X))


def test_gradients_are_true_or_said_to_be_missing(saved, target):
    if not saved.form.gradients:
        with pytest.raises(NoNetwork):
            _ = surrogate_of(target).hazards
        return
    assert surrogate_of(target).hazards <= 1
    x = torch.tensor(X, requires_grad=True)
    outputs, _ = surrogate_of(target).network({"x": x})
    (slope,) = torch.autograd.grad(outputs[saved.form.output].sum(), x)
    saved.assert_close(slope, forms.slope_of_stims(X, forms.stims(X) ** -0.5))


def test_activations_are_read_after_the_activation_function(saved, target):
    if not saved.form.activations:
        assert saved.form.inner is None
        return
    screen = surrogate_of(target)
    layers = screen.network.layers()
    _, inner = screen.activations(X, layers)
    assert len(layers) == 2
    saved.assert_close(inner[layers[0]], forms.hidden(X))
    saved.assert_close(inner[layers[1]], forms.stims(X))


def test_an_inner_layer_becomes_an_output_with_a_gradient(saved):
    if (name := saved.form.inner) is None:
        with pytest.raises(nf.InputError, match="outputs: "):
            nf.load(saved.keys(["stims"]))
        return
    target = nf.load(saved.keys([name]))
    saved.assert_close(target.runner({"x": X})[name], forms.stims(X))
    if saved.form.gradients:
        x = torch.tensor(X, requires_grad=True)
        outputs, _ = surrogate_of(target).network({"x": x})
        (slope,) = torch.autograd.grad(outputs[name].sum(), x)
        saved.assert_close(slope, forms.slope_of_stims(X, np.ones((len(X), 3))))
    with pytest.raises(nf.InputError, match=f"outputs: .* Did you mean '{name}'"):
        nf.load(saved.keys([name + "z"]))


def test_the_first_nan_is_named(saved, target):
    model = target.runner.model
    assert model.first_non_finite({"x": X[:1]}) is None
    found = model.first_non_finite({"x": forms.MAKES_NAN})
    assert "sqrt" in found.lower() if saved.form.finds_nan else found is None


def test_a_search_finds_a_violation_and_no_false_one(saved, target, tmp_path):
    bound = float(np.median(forms.percept(X)[:, 0]))
    keys = saved.keys(limit=f"amplitude[0] <= {bound} uA")
    run = nf.fuzz(nf.load(keys, model=target.runner.model), tests=100, out=tmp_path / "run", report=False)
    assert summary_of(tmp_path / "run")["limits"]["peak"]["verdict"] == "violated"
    for record in run.records:
        assert forms.percept(record.inputs["x"].reshape(1, 4))[0, 0] > bound - saved.form.tolerance


def test_init_names_the_input_and_the_model(saved, tmp_path, capfd):
    assert cli("init", saved.reference, "--out", tmp_path / "target.toml") == 0
    assert capfd.readouterr().err == ""
    written = tomllib.loads((tmp_path / "target.toml").read_text())
    assert list(written["inputs"]) == ["x"]
    # A first axis of fixed length may be no batch, so it is kept.
    batch = loading.from_file(saved.path).fixed_batch if saved.path.suffix != ".py" else None
    assert written["inputs"]["x"].get("shape", [4]) == ([4] if batch in (None, 1) else [batch, 4])
    (reference,) = written["model"].values()
    assert (tmp_path / reference.removesuffix(":model")).resolve() == saved.path


def test_every_file_is_hashed_and_refused_when_truncated(saved, target, tmp_path):
    model = target.runner.model
    own = saved.path.rglob("*") if saved.path.is_dir() else saved.path.parent.glob("encoder.*")
    assert {file for file in own if file.is_file() and file.name != "fingerprint.pb"} == set(model.files)
    assert len(model.hashes().keys() - {"parameters"}) == len(model.files)
    for number, file in enumerate(model.files):
        folder = shutil.copytree(saved.path.parent, tmp_path / str(number))
        (folder / file.relative_to(saved.path.parent)).write_bytes(file.read_bytes()[: file.stat().st_size // 2 + 3])
        with pytest.raises(nf.InputError, match="encoder"):
            nf.load(Saved(saved.form, folder / saved.path.name).keys())


def test_a_key_that_is_of_no_use_is_refused(saved):
    if saved.path.suffix != ".prototxt":
        with pytest.raises(nf.InputError, match="weights: "):
            loading.from_file(saved.path, weights=saved.path)
    if saved.path.suffix not in (".prototxt", ".keras", ".h5"):
        with pytest.raises(nf.InputError, match="code: "):
            loading.from_file(saved.path, code=saved.path)
