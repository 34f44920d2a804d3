import numpy as np
import pytest
import torch
from torch import nn

import neurofuzz as nf
from neurofuzz.gradients import surrogate_of
from neurofuzz.models import loading
from neurofuzz.models.runner import BatchingMode
from tests.models.adapters.forms import Encoder, X
from tests.support import export_onnx, target_for


class Calls(nn.Module):
    def __init__(self, forward, **submodules):
        super().__init__()
        self.parts, self.function = nn.ModuleDict(submodules), forward

    def forward(self, x):
        return self.function(x, **self.parts)


def as_program(module, folder, outputs=()):
    torch.export.save(torch.export.export(module, (torch.rand(2, 4),)), folder / "model.pt2")
    return loading.from_file(folder / "model.pt2", outputs=outputs)


def half_trained():
    module = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 4))
    module(torch.rand(16, 4) * 9)
    module[3].eval()
    return module


def test_a_module_in_training_mode_is_tested_in_evaluation_mode_and_left_as_it_was():
    module = half_trained()
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    target = target_for(module)
    nf.fuzz(target, tests=200)
    surrogate_of(target).activations(X, surrogate_of(target).network.layers())
    target.runner.model.first_non_finite({"x": X[:1]})
    found = target.runner({"x": X})["output"]
    assert [each.training for each in module.modules()] == [True, True, True, True, False]
    assert all(torch.equal(before[name], tensor) for name, tensor in module.state_dict().items())
    assert all(parameter.grad is None and parameter.requires_grad for parameter in module.parameters())
    assert not any(each._forward_hooks or each._forward_pre_hooks for each in module.modules())
    np.testing.assert_allclose(found, module.eval()(torch.tensor(X)).detach(), atol=1e-5)


def test_a_program_exported_while_training_is_tested_in_evaluation_mode(tmp_path):
    module = half_trained()
    model = as_program(module, tmp_path)
    before = model.run({"input": X})["output"]
    np.testing.assert_allclose(before, module.eval()(torch.tensor(X)).detach(), atol=1e-5)


def test_the_hash_covers_running_statistics():
    module = half_trained()
    before = loading.from_object(module).hashes()
    module[1].running_mean += 1
    assert loading.from_object(module).hashes() != before


def times_200_in_place(x):
    x *= 200
    return x


@pytest.mark.parametrize("model", [times_200_in_place, Calls(times_200_in_place)], ids=["function", "module"])
def test_work_on_the_input_in_place_spoils_no_finding(model):
    target = target_for(model)
    assert target.runner.batching is BatchingMode.STEADY
    records = nf.fuzz(target, tests=200).records
    assert records
    assert all(0.5 < record.inputs["x"].max() <= 1 for record in records)


@pytest.mark.parametrize("wrap", [lambda function: function, Calls], ids=["function", "module"])
@pytest.mark.parametrize(
    ("function", "names"),
    [
        (lambda x: x, ["output"]),
        (lambda x: (x, 2 * x), ["output0", "output1"]),
        (lambda x: {"amplitude": x, "state": (x, x)}, ["amplitude", "state_0", "state_1"]),
    ],
)
def test_outputs_are_named(wrap, function, names):
    assert list(loading.from_object(wrap(function)).run({"x": X})) == names


def test_a_submodule_that_runs_twice_is_no_output(tmp_path):
    module = Calls(lambda x, relu: relu(relu(x) - 1), relu=nn.ReLU())
    with pytest.raises(nf.InputError, match="runs 2 times"):
        loading.from_object(module, outputs=["parts.relu"]).run({"x": X})
    with pytest.raises(nf.InputError, match="several values"):
        as_program(module, tmp_path, ["parts.relu"])


def masked_then_logged(x, softmax):
    weights = softmax(x.masked_fill(torch.tensor([False, False, True, True]), -torch.inf))
    return (weights - 0.1).log()


@pytest.mark.parametrize("form", ["module", "pt2", "onnx"])
def test_a_masks_infinity_is_not_blamed(form, tmp_path):
    model = module = Calls(masked_then_logged, softmax=nn.Softmax(1))
    if form == "pt2":
        model = as_program(module, tmp_path)
    elif form == "onnx":
        model = export_onnx(module, tmp_path / "model.onnx", (4,), names=["x"])
    assert loading.from_object(model).first_non_finite({"x": X[:1]}).lower().endswith("(log)")


def test_a_nan_is_followed_through_views_and_writes_in_place():
    def forward(x):
        y = x.clone()
        y[:, 1] = x[:, 1] / 0 * 0
        return y.reshape(-1, 2, 2).exp()

    assert loading.from_object(Calls(forward)).first_non_finite({"x": X[:1]}) == "model (div)"


def test_a_nan_weight_or_input_is_named():
    module = Encoder()
    model = loading.from_object(module)
    assert model.first_non_finite({"x": X[:1] * np.nan}) == "the input x"
    module.stims.weight.data[0, 0] = torch.nan
    assert model.first_non_finite({"x": X[:1]}) == "stims (addmm)"


def test_weights_alone_ask_for_the_code(tmp_path):
    torch.save(Encoder().state_dict(), tmp_path / "weights.pth")
    with pytest.raises(nf.InputError, match=r'weights but no code.*python = "encoder.py:model"'):
        loading.from_file(tmp_path / "weights.pth")


def test_local_imports_are_hashed(tmp_path):
    (tmp_path / "hashed_parts").mkdir()
    (tmp_path / "hashed_parts/__init__.py").write_text("from .gain import GAIN")
    (tmp_path / "hashed_parts/gain.py").write_text("GAIN = 2")
    (tmp_path / "unused.py").write_text("")
    (tmp_path / "encoder.py").write_text("import numpy\nfrom hashed_parts import GAIN\nmodel = lambda x: GAIN * x")
    hashes = loading.from_python("encoder.py:model", tmp_path).hashes()
    assert list(hashes) == ["encoder.py", "hashed_parts/__init__.py", "hashed_parts/gain.py"]
