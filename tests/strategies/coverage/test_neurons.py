import numpy as np
import pytest
import torch
from torch import nn

import neurofuzz as nf
from neurofuzz.errors import InputError
from neurofuzz.gradients import surrogate_of
from neurofuzz.space.batch import Batch
from neurofuzz.strategies.coverage.neurons import NeuronActivations
from tests.support import DEMO, cli, export_onnx, target_for, write_target

NEURON_STRATEGIES = ["nc", "kmnc", "nbc", "snac", "tknc"]


def as_adapter(kind, module, shape, folder):
    if kind == "onnx":
        return export_onnx(module, folder / "model.onnx", shape, names=["x"])
    if kind == "pt2":
        program = torch.export.export(module, (torch.rand(2, *shape),), dynamic_shapes=({0: torch.export.Dim.AUTO},))
        torch.export.save(program, folder / "model.pt2")
        return folder / "model.pt2"
    return module


def neuron_values(model, x):
    target = target_for(model, shape=x.shape[1:])
    neurons, batch = NeuronActivations(surrogate_of(target), None), Batch.of(x.flatten(1).numpy())
    return neurons.read(batch, target.evaluate(batch.x, neurons.forward))


class Convolutional(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.dense = nn.Conv2d(1, 3, 2), nn.Linear(27, 2)

    def forward(self, x):
        return self.dense(self.convolution(x).relu().flatten(1)).sigmoid()


class OverSequence(nn.Module):
    def __init__(self):
        super().__init__()
        self.dense, self.never_called = nn.Linear(2, 3), nn.Linear(2, 2)

    def forward(self, x):
        return self.dense(x).tanh().flatten(1)


@pytest.mark.parametrize("kind", ["module", "onnx", "pt2"])
def test_every_adapter_gives_channel_means_and_dense_units_after_activation(kind, tmp_path):
    torch.manual_seed(0)
    module, x = Convolutional().eval(), torch.rand(5, 1, 4, 4)
    expected = torch.hstack([module.convolution(x).relu().mean((2, 3)), module(x)]).detach()
    np.testing.assert_allclose(neuron_values(as_adapter(kind, module, (1, 4, 4), tmp_path), x), expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["module", "pt2"])
def test_a_dense_layer_over_a_sequence_has_one_neuron_per_unit(kind, tmp_path):
    torch.manual_seed(0)
    module, x = OverSequence().eval(), torch.rand(5, 4, 2)
    expected = module.dense(x).tanh().mean(1).detach()
    np.testing.assert_allclose(neuron_values(as_adapter(kind, module, (4, 2), tmp_path), x), expected, atol=1e-6)


@pytest.mark.parametrize("strategy", NEURON_STRATEGIES)
def test_a_black_box_is_refused_with_the_strategies_that_work(strategy, tmp_path, capsys):
    function = write_target(tmp_path / "target", "def model(x): return x")
    for arguments in ([function], [DEMO / "retina.toml", "--black-box"]):
        assert cli("run", *arguments, "--strategy", strategy, "--out", tmp_path / "run") == 2
        offered = capsys.readouterr().err.partition("These would work:")[2].strip(" .\n").split(", ")
        assert {"auto", "vo-kmvp", "kmic"} <= set(offered)
        assert not set(offered) & set(NEURON_STRATEGIES)
        assert not (tmp_path / "run").exists()


def test_an_unknown_layer_gets_a_suggestion():
    with pytest.raises(InputError, match=r"search\.layers.*Did you mean 'dense'"):
        nf.fuzz(target_for(Convolutional(), shape=(1, 4, 4)), strategy="nc", layers="dnese", tests=10)


def test_a_model_that_raises_while_watched_gives_no_verdict():
    class Brittle(nn.Linear):
        def forward(self, x):
            if ((x > 0.7) & (x < 0.701)).any():
                raise ValueError("unlucky")
            return super().forward(x)

    run = nf.fuzz(target_for(Brittle(4, 2)), strategy="nc", tests=20_000)
    assert (run.summary.status, run.passed) == ("failed", False)
    assert "unlucky" in run.summary.doubts[0]
