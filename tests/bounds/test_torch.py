"""PyTorch's operators, through the graph that torch.export captures."""

import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as f

from neurofuzz.bounds import Proofs
from neurofuzz.bounds.lowering import torch_graph
from neurofuzz.bounds.lowering.tensor import Tensor, rearranged
from neurofuzz.bounds.nodes.base import Interval
from neurofuzz.models.pytorch.module import ModuleModel
from tests.bounds.graphs import assert_contained, assert_tight_on_a_point, random_boxes, variable
from tests.support import target_for

SHAPE = (1, 2, 4, 4)


class Everything(nn.Module):
    """One capture serves every operator, as it takes a second."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.gain = nn.Parameter(torch.randn(4))
        layers = [nn.Linear(4, 3), nn.Conv2d(2, 4, 2, padding="same", groups=2), nn.Conv2d(2, 2, 3, 2, 1, bias=False)]
        layers += [nn.Conv2d(2, 2, 3, padding=1, padding_mode="reflect"), nn.ConvTranspose2d(2, 3, 3, 2, 1, 1)]
        layers += [nn.MaxPool2d(3, 2, 1, ceil_mode=True), nn.AvgPool2d(3, 2, 1), nn.AdaptiveAvgPool2d((2, 1))]
        layers += [nn.BatchNorm2d(2), nn.LayerNorm(4), nn.PReLU(2, -0.5), nn.Dropout(), nn.Upsample(scale_factor=2)]
        layers += [nn.ReLU6(), nn.LeakyReLU(0.2), nn.ELU(0.5), nn.SELU(), nn.CELU(2.0), nn.Hardtanh(-0.3, 0.1)]
        layers += [nn.Hardsigmoid(), nn.Hardswish(), nn.SiLU(), nn.Mish(), nn.GELU(), nn.GELU("tanh"), nn.Softplus()]
        layers += [nn.Softplus(3), nn.Softmax(1), nn.LogSoftmax(-1), nn.Flatten(), nn.ConstantPad2d((1, 0, 0, 2), 3.0)]
        self.layers = nn.ModuleList(layers)
        self.layers[8].running_mean.normal_()

    def forward(self, x):
        y, positive = x.flip(-1) * f.softplus(self.gain), x.abs() + 0.1
        changed = x.clone()
        changed[:, 0] += 1
        changed.view(-1, 4)[2:4].relu_()
        results = {f"{type(layer).__name__}{i}": layer(x) for i, layer in enumerate(self.layers)}
        names = [
            "exp",
            "sigmoid",
            "tanh",
            "erf",
            "atan",
            "neg",
            "sign",
            "floor",
            "ceil",
            "round",
            "sin",
            "cos",
            "square",
        ]
        results |= {name: getattr(torch, name)(y) for name in names}
        results |= {name: getattr(torch, name)(positive) for name in ("log", "log10", "sqrt", "rsqrt", "reciprocal")}
        results |= {name: getattr(torch, name)(x, y) for name in ("add", "sub", "mul", "maximum", "min", "matmul")}
        results |= {name: getattr(torch, name)(y, (1, 3)) for name in ("sum", "mean", "amax", "amin")}
        return results | {
            "changed": changed,
            "quotient": 1 - y / positive + 2 / positive**1.5 - x / 3,
            "clamp": y.clamp(0.1, 0.7) + y.clamp(min=0.3) + torch.clamp(x, max=self.gain),
            "largest": y.max(2).values + y.max(),
            "where": torch.where(x > 0.1, y, 0.5) + (x <= y).float() + (x >= 1) * y + torch.where(y < 0, x, -x),
            "moves": torch.cat([x[:, :, ::2, [3, 0]].permute(0, 3, 1, 2), *y.chunk(2, 3)[0].split(2, 2)], 1),
            "shaped": torch.stack([x, torch.ones_like(x)]).roll(1, -1),
            "cleaned": torch.nan_to_num(y, 1.0),
            "double": x.double().exp(),
        }


@pytest.fixture(scope="module")
def everything():
    model = ModuleModel(Everything())
    return model, torch_graph.TorchLowering(model)({"x": variable(SHAPE)})


def test_nothing_escapes_and_a_point_is_bounded_tightly(everything):
    (model, outputs), rng = everything, np.random.default_rng(0)
    assert {name: str(each) for name, each in outputs.items() if not isinstance(each, Tensor)} == {}
    flat = [each.reshape(-1) for each in outputs.values()]
    joined = rearranged(flat, lambda *parts: [np.concatenate(parts)])[0]

    def run(row):
        found = model.run({"x": row.astype(np.float32).reshape(SHAPE)})
        return np.concatenate([found[name].ravel() for name in outputs])

    boxes = random_boxes(rng, 32, -3, 3)
    boxes = Interval(boxes.low[::3], boxes.high[::3])
    assert_tight_on_a_point(*assert_contained(joined, run, boxes, rng, samples=10), 2e-2)


@pytest.mark.parametrize("shape", [(1, 1, 45), (1, 1, 1, 45)])
def test_nearest_upsampling_may_round_either_way(shape):
    model, rng = ModuleModel(nn.Upsample((*shape[2:-1], 129))), np.random.default_rng(0)
    output = torch_graph.TorchLowering(model)({"input": variable(shape)})["output"]
    point = np.arange(45.0)[None]
    assert_contained(
        output, lambda row: model.run({"input": np.float32(row).reshape(shape)})["output"], Interval(point, point), rng
    )


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.lstm, self.gru = nn.LSTM(2, 3, 2, batch_first=True, bidirectional=True), nn.GRU(6, 2)
        self.rnn = nn.RNN(2, 2, nonlinearity="relu", bias=False)

    def forward(self, x):
        frames, (_, memory) = self.lstm(x)
        frames, last = self.gru(frames.transpose(0, 1))
        return torch.cat([each.reshape(1, -1) for each in (self.rnn(frames)[0], last, memory)], 1)


def test_recurrent_modules():
    model, rng = ModuleModel(Recurrent().eval()), np.random.default_rng(0)
    output = torch_graph.TorchLowering(model)({"x": variable((1, 3, 2))})["output"]

    def run(row):
        return model.run({"x": np.float32(row).reshape(1, 3, 2)})["output"]

    assert_tight_on_a_point(*assert_contained(output, run, random_boxes(rng, 6, -3, 3), rng))


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.count = function, 0
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        return self.function(self, x)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda _, x: x * 500 if abs(x[0, 0] - 0.123) < 1e-6 else x, "can't capture"),
        (lambda _, x: x * (1 + 500 * (abs(x.detach().numpy()[0, 0].item() - 0.123) < 1e-6)), "can't capture"),
        (lambda _, x: x + 500 * (torch.rand(x.shape) < 1e-9), "random"),
        (lambda self, x: x + 500 * (self.calls.add_(1) > 1e6), "changes its own state"),
        (lambda self, x: x + 500 * (setattr(self, "count", self.count + 1) or self.count > 1e6), "changes its own"),
        (lambda _, x: x + 500 * (random.random() < 1e-9), "random numbers"),
        (lambda _, x: x.tan().clamp(0, 1), "no sound rule for tan"),
    ],
)
def test_a_module_whose_graph_is_not_all_of_it_is_left_open(function, reason):
    proofs = Proofs(target_for(Calls(function)), is_quick=False)
    assert not proofs.is_proved(0)
    assert reason in proofs.obstacle(0)


def test_a_saved_program_is_proved(tmp_path):
    module = nn.Sequential(nn.Linear(4, 3), nn.Dropout(), nn.Hardtanh(0, 100))
    torch.export.save(torch.export.export(module, (torch.zeros(2, 4),)), tmp_path / "model.pt2")
    inputs = {"input": {"shape": [4], "range": [-1e3, 1e3]}}
    limits = {"at": "amplitude <= 100 uA", "under": "amplitude <= 99 uA"}
    proofs = Proofs(target_for(tmp_path / "model.pt2", inputs=inputs, limits=limits), is_quick=False)
    assert [proofs.is_proved(index) for index in range(3)] == [True, False, True], proofs.obstacle(0)
