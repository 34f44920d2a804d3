"""Models from both PyTorch exporters, at another batch size than the export's."""

import io
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from neurofuzz.graph.interpreter import Interpreter


def mlp():
    return nn.Sequential(nn.Linear(6, 8), nn.GELU(), nn.Linear(8, 8), nn.SiLU(), nn.Linear(8, 3), nn.Softmax(-1))


def cnn():
    return nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1, padding_mode="reflect"),
        nn.LeakyReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(4, 4, 3, padding=2, dilation=2, groups=2),
        nn.PReLU(4),
        nn.AvgPool2d(3, 1, 1),
        nn.Flatten(),
        nn.Linear(64, 3),
        nn.Softplus(),
    )


class ResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = nn.Sequential(nn.Conv2d(2, 2, 3, padding=1), nn.BatchNorm2d(2), nn.ReLU())
        self.norm = nn.BatchNorm2d(2)
        self.norm.running_mean.normal_()
        self.head = nn.Linear(2, 3)

    def forward(self, x):
        x = self.norm(F.relu6(x + self.block(x)))
        return self.head(F.adaptive_avg_pool2d(x, 1).view(x.size(0), -1))


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(2, 4, 3, 2, 1), nn.GroupNorm(2, 4), nn.Mish())
        self.up = nn.ConvTranspose2d(4, 2, 3, 2, 1, output_padding=1)

    def forward(self, x):
        low = self.down(x)
        resized = [F.interpolate(low, scale_factor=2.0, mode=mode) for mode in ("nearest", "bilinear", "bicubic")]
        return torch.cat([x, self.up(low), *resized], 1)


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.layer = kind(4, 3, num_layers=2, batch_first=True, bidirectional=True)

    def forward(self, x):
        return self.layer(x)[0][:, -2:]


def transformer():
    return nn.Sequential(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True))


# The builder, the shape of one input, and how many dense or convolutional layers there are.
MODELS = {
    "mlp": (mlp, (6,), 3),
    "cnn": (cnn, (2, 8, 8), 3),
    "resnet": (ResNet, (2, 8, 8), 2),
    "unet": (UNet, (2, 8, 8), 2),
    "rnn": (lambda: Recurrent(nn.RNN), (5, 4), 0),
    "gru": (lambda: Recurrent(nn.GRU), (5, 4), 0),
    "lstm": (lambda: Recurrent(nn.LSTM), (5, 4), 0),
    "transformer": (transformer, (5, 8), 4),
}
EXPORTS = [
    *[(name, "legacy", 9) for name in ("mlp", "cnn", "resnet", "lstm")],
    *[(name, "legacy", 14) for name in MODELS],
    *[(name, "dynamo", 18) for name in ("mlp", "resnet", "gru", "lstm", "transformer")],
    *[(name, "dynamo", 23) for name in ("cnn", "unet", "transformer")],
]


def export(module, example, exporter, opset):
    names = {"input_names": ["x"], "output_names": ["y"], "opset_version": opset}
    with warnings.catch_warnings(action="ignore"):
        if exporter == "dynamo":
            shapes = ({0: torch.export.Dim.DYNAMIC},)
            return torch.onnx.export(module, (example,), dynamic_shapes=shapes, verbose=False, **names).model_proto
        buffer = io.BytesIO()
        torch.onnx.export(module, (example,), buffer, dynamo=False, dynamic_axes={"x": {0: "batch"}}, **names)
        return onnx.load_from_string(buffer.getvalue())


@pytest.mark.parametrize(("name", "exporter", "opset"), EXPORTS)
def test_values_match_the_runtime_and_gradients_match_the_module(name, exporter, opset):
    torch.manual_seed(0)
    build, shape, layer_count = MODELS[name]
    module = build().eval()
    model = export(module, torch.randn(2, *shape), exporter, opset)
    graph = Interpreter(model)
    x = torch.randn(7, *shape, requires_grad=True)

    y = graph({"x": x})["y"]
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x.detach().numpy()})
    np.testing.assert_allclose(y.detach().numpy(), expected, rtol=1e-4, atol=1e-5, strict=True)

    direction = torch.randn_like(y)
    gradients = [torch.autograd.grad(result, x, direction)[0] for result in (y, module(x))]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-5)

    assert len(graph.layers()) == layer_count
    torch.testing.assert_close(graph.double()({"x": x.double()})["y"], y.double(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("opset", [9, 20])
def test_layers_end_after_activations_even_where_those_are_spelled_out(opset):
    module, x = mlp().eval(), torch.randn(4, 6)
    graph = Interpreter(export(module, x, "legacy", opset))
    values = graph({"x": x}, keep=graph.layers())
    torch.testing.assert_close([values[name] for name in graph.layers()], [module[:end](x) for end in (2, 4, 6)])
