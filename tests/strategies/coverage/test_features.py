import huggingface_hub
import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from neurofuzz.errors import InputError
from neurofuzz.strategies.coverage.features import SIDE, FeatureNetwork
from tests.support import DEMO, cli, export_onnx

PICTURES = np.random.default_rng(0).random((3, SIDE, SIDE, 3), np.float32)
NORMALISED = torch.tensor((PICTURES - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float().permute(0, 3, 1, 2)


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        shortcut = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*(shortcut if stride > 1 else []))

    def forward(self, x):
        return (self.downsample(x) + self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))).relu()


class ResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 4, 7, 2, 3, bias=False), nn.BatchNorm2d(4)
        self.layer1, self.layer2 = nn.Sequential(Block(4, 4, 1)), nn.Sequential(Block(4, 6, 2), Block(6, 6, 1))
        self.fc = nn.Linear(6, 2)

    def forward(self, x):
        return self.layer2(self.layer1(nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)))


class Vgg(nn.Module):
    def __init__(self):
        super().__init__()
        first = [nn.Conv2d(3, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 4, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
        self.features = nn.Sequential(*first, nn.Conv2d(4, 5, 3, padding=1), nn.ReLU())

    def forward(self, x):
        return self.features(x)


@pytest.fixture
def downloads(monkeypatch, tmp_path):
    """What was asked of the hub, which answers with a tiny network."""
    asked = []

    def download(repository, name):
        asked.append(repository)
        save_file(Vgg().state_dict(), tmp_path / name)
        return tmp_path / name

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return asked


@pytest.mark.parametrize("architecture", [ResNet, Vgg])
@pytest.mark.parametrize("name", ["net.safetensors", "net.onnx"])
def test_features_are_those_of_the_network(architecture, name, tmp_path):
    torch.manual_seed(0)
    module = architecture()
    module(NORMALISED)  # moves the running statistics off their defaults
    save_file(module.eval().state_dict(), tmp_path / "net.safetensors")
    export_onnx(module, tmp_path / "net.onnx", (3, SIDE, SIDE), names=["x"], batch=1)
    expected = module(NORMALISED).flatten(1).detach()
    np.testing.assert_allclose(FeatureNetwork(name, tmp_path)(PICTURES), expected, atol=1e-5)


def test_a_network_that_only_looks_like_a_resnet_is_refused(tmp_path):
    save_file(ResNet().state_dict() | {"layer1.0.se.fc1.weight": torch.ones(2)}, tmp_path / "se.safetensors")
    with pytest.raises(InputError, match="not a plain ResNet or VGG"):
        FeatureNetwork("se.safetensors", tmp_path)


def test_only_a_hub_id_downloads(downloads, tmp_path):
    with pytest.raises(InputError, match=r"does not exist.*hf:"):
        FeatureNetwork("someone/network", tmp_path)
    assert downloads == []
    assert FeatureNetwork("hf:someone/network", tmp_path)(PICTURES[..., :1]).shape == (3, 5 * 24 * 24)
    assert downloads == ["someone/network"]


@pytest.mark.parametrize(
    ("name", "message"),
    [(None, "features=hf:"), ("bad.safetensors", "can't be read"), ("bad.onnx", "as ONNX"), ("bad.pt", ".onnx")],
)
def test_div_approx_says_what_to_name(name, message, downloads, tmp_path, capsys):
    if name:
        (tmp_path / name).write_bytes(b"not a network")
    named = ["--set", f"features={tmp_path / name}"] if name else []
    assert cli("run", DEMO / "retina.toml", "--strategy", "div-approx", *named, "--out", tmp_path / "run") == 2
    error = capsys.readouterr().err
    assert "search.features" in error
    assert message in error
    assert not downloads
    assert not (tmp_path / "run").exists()
