"""A file that was saved in training mode is tested in evaluation mode, or gives no pass."""

import numpy as np
import pytest
import torch
from torch import nn

import neurofuzz as nf
from neurofuzz.models import loading
from neurofuzz.models.extras import import_extra, quietly, tensorflow
from tests.models.adapters.forms import PROTOTXT, save_caffe
from tests.models.adapters.mode_free import Plain
from tests.support import target_for

pytestmark = pytest.mark.filterwarnings("ignore")
X = torch.rand(2, 4, 4, generator=torch.Generator().manual_seed(0))
LAYERS = {
    "batch_norm": lambda: nn.BatchNorm1d(4),
    "instance_norm": lambda: nn.InstanceNorm1d(4, track_running_stats=True),
    "dropout": nn.Dropout,
    "channel_dropout": nn.Dropout1d,
    "rrelu": nn.RReLU,
    "transformer": lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=True),
}


def traced(module, folder, name="m.pt"):
    torch.jit.trace(module, X, check_trace=False).save(folder / name)
    return folder / name


def exported(module, folder, decomposed=False):
    program = torch.export.export(module, (X,))
    torch.export.save(program.run_decompositions() if decomposed else program, folder / "m.pt2")
    return folder / "m.pt2"


def outputs_of(path):
    model = loading.from_file(path)
    return model.run_fresh([{model.input_names()[0]: X.numpy()}])[0]["output"]


@pytest.mark.parametrize("layer", LAYERS)
def test_each_layer_is_evaluated_or_refused(layer, tmp_path):
    module = nn.Sequential(nn.Conv1d(4, 4, 1), LAYERS[layer]())
    with pytest.raises(nf.InputError, match="saved in training mode"):
        loading.from_file(traced(module, tmp_path))
    found = outputs_of(exported(module, tmp_path))
    expected = module.eval()(X).detach()
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(outputs_of(traced(module, tmp_path)), expected, atol=1e-5)


def test_a_decomposed_program_is_evaluated_or_refused(tmp_path):
    module = nn.Sequential(*(LAYERS[name]() for name in ("batch_norm", "instance_norm", "dropout")))
    np.testing.assert_allclose(outputs_of(exported(module, tmp_path, True)), module.eval()(X).detach(), atol=1e-5)
    with pytest.raises(nf.InputError, match="saved in training mode"):
        outputs_of(exported(nn.Sequential(nn.Dropout1d()), tmp_path, True))


def test_calling_eval_after_tracing_or_exporting_does_not_help():
    module = nn.Sequential(nn.BatchNorm1d(4))
    for captured in (torch.jit.trace(module, X).eval(), torch.export.export(module, (X,)).module()):
        with pytest.raises(nf.InputError, match="saved in training mode"):
            loading.from_object(captured)


def test_layers_that_are_the_same_in_both_modes_are_accepted(tmp_path):
    module = nn.Sequential(nn.InstanceNorm1d(4), nn.BatchNorm1d(4, track_running_stats=False), nn.Dropout(0))
    np.testing.assert_allclose(outputs_of(traced(module, tmp_path)), module.eval()(X).detach(), atol=1e-5)


class LouderInUse(nn.Module):
    def __init__(self):
        super().__init__()
        self.dropout = nn.Dropout(0.0)

    def forward(self, x):
        return self.dropout(x) * (50 if self.training else 200)


@pytest.mark.parametrize("save", [traced, exported])
def test_a_branch_on_the_mode_gives_no_pass_and_code_without_one_does(save, tmp_path):
    def summary(module):
        return nf.fuzz(target_for(save(module, tmp_path), (4, 4)), tests=100).summary

    assert "training mode" in summary(LouderInUse()).doubts[0]
    assert summary(LouderInUse().eval()).exit_code == 1
    assert summary(Plain()).exit_code == 0


def test_a_scripted_file_is_switched_to_evaluation_mode(tmp_path):
    torch.jit.script(LouderInUse()).save(tmp_path / "m.pt")
    assert nf.fuzz(target_for(tmp_path / "m.pt"), tests=100).summary.limits["peak"].worst == pytest.approx(2)


def test_a_module_that_a_function_runs_in_training_mode_gives_no_pass():
    module = LouderInUse()
    summary = nf.fuzz(target_for(lambda x: module(torch.from_numpy(x))), tests=100).summary
    assert "LouderInUse in training mode" in summary.doubts[0]


@pytest.mark.parametrize("layer", ["batch_norm", "dropout"])
def test_an_onnx_file_in_training_mode_is_refused(layer, tmp_path):
    module = nn.Sequential(LAYERS[layer]())
    torch.onnx.export(module, X, tmp_path / "m.onnx", dynamo=False, training=torch.onnx.TrainingMode.TRAINING)
    with pytest.raises(nf.InputError, match="saved in training mode"):
        loading.from_file(tmp_path / "m.onnx")


@pytest.mark.parametrize("package", ["keras", "tf_keras"])
def test_a_tensorflow_graph_in_training_mode_is_refused(package):
    tf = tensorflow()
    layer = import_extra(package, "keras").layers.BatchNormalization()
    layer.build((None, 4))
    for training in (False, True):
        function = tf.function(lambda x, mode=training: layer(x, training=mode)).get_concrete_function(
            tf.TensorSpec([None, 4], name="x")
        )
        if not training:
            assert loading.from_object(function).input_names() == ["x"]
    with pytest.raises(nf.InputError, match="saved in training mode"), quietly():
        loading.from_object(function)


def test_a_caffe_network_in_training_mode_is_refused(tmp_path):
    norm = 'layer { name: "n" type: "BatchNorm" bottom: "x" top: "y" batch_norm_param { use_global_stats: false } }'
    save_caffe(tmp_path).write_text(PROTOTXT + norm)
    with pytest.raises(nf.InputError, match="saved in training mode"):
        loading.from_file(tmp_path / "encoder.prototxt")


@pytest.mark.parametrize("suffix", [".jit", ".pt"])
def test_frozen_torchscript_runs(suffix, tmp_path):
    module = nn.Sequential(nn.Conv1d(4, 4, 1), nn.BatchNorm1d(4)).eval()
    torch.jit.freeze(torch.jit.script(module)).save(path := tmp_path / f"m{suffix}")
    np.testing.assert_allclose(outputs_of(path), module(X).detach(), atol=1e-5)
    assert nf.fuzz(target_for(path, (4, 4), {"peak": "amplitude <= 0.01 uA"}), tests=50).summary.exit_code == 1
