"""A pretrained network that turns pictures into features, from a local file or the Hugging Face hub."""

import os
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from neurofuzz import files
from neurofuzz.errors import InputError, brief
from neurofuzz.models.base import MOST_MODEL_BYTES
from neurofuzz.models.runner import Runner
from neurofuzz.target.search_spec import HUB_PREFIX

EXAMPLE = f"{HUB_PREFIX}timm/resnet18.a1_in1k"
SIDE = 48  # as in the paper
_WEIGHTS = "model.safetensors"
_PICTURES_AT_ONCE = 64
_IMAGENET_MEAN, _IMAGENET_SPREAD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)

Extractor = Callable[[np.ndarray], np.ndarray]  # of (n, height, width, channels)


class FeatureNetwork:
    """A pretrained image network, used as a feature extractor.

    `name` is a .onnx or .safetensors file, relative to `folder`, or a hub id after "hf:". Only a hub id downloads.
    """

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        path = _download(name.removeprefix(HUB_PREFIX)) if name.startswith(HUB_PREFIX) else _local(name, folder)
        files.require_file(path, MOST_MODEL_BYTES)
        self._extract, self._shape, used = (_from_onnx if path.suffix.lower() == ".onnx" else _from_weights)(path)
        self.sha256 = "+".join(map(files.sha256, used))

    def __call__(self, pictures: np.ndarray) -> np.ndarray:
        """(n, height, width, channels) in [0, 1] -> (n, features)."""
        parts = np.array_split(pictures, range(_PICTURES_AT_ONCE, len(pictures), _PICTURES_AT_ONCE))
        return np.vstack([self._extract(self._fitted(part)).reshape(len(part), -1) for part in parts])

    def _fitted(self, pictures: np.ndarray) -> np.ndarray:
        height, width, channels = self._shape
        if pictures.shape[3] != channels:
            pictures = pictures.mean(3, keepdims=True)
        resized = [cv2.resize(np.ascontiguousarray(p), (width, height), interpolation=cv2.INTER_AREA) for p in pictures]
        stack = np.reshape(resized, (len(pictures), height, width, -1))
        return (stack - _IMAGENET_MEAN) / _IMAGENET_SPREAD if channels == 3 else stack


def _local(name: str, folder: Path) -> Path:
    path = folder / Path(name).expanduser()
    path = path / _WEIGHTS if path.is_dir() else path
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path, or for a hub id write it as in {EXAMPLE}")
    if path.suffix.lower() not in (".onnx", ".safetensors"):
        raise InputError(f"{path} is not a .onnx or .safetensors file. Export the network as ONNX.")
    return path


def _require_extra(module: str) -> None:
    if find_spec(module) is None:
        raise InputError(f"this needs {module}. Install it with: pip install 'neurofuzz[features]'")


def _download(repository: str) -> Path:
    _require_extra("huggingface_hub")
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, _WEIGHTS))
    except Exception as error:
        raise InputError(
            f"{_WEIGHTS} of '{repository}' can't be downloaded ({brief(error)}). Check the id, or name a local file."
        ) from error


def _from_weights(path: Path) -> tuple[Extractor, tuple[int, int, int], list[Path]]:
    _require_extra("safetensors")
    from neurofuzz.strategies.coverage.backbones import load_backbone

    return load_backbone(path, SIDE), (SIDE, SIDE, 3), [path]


def _from_onnx(path: Path) -> tuple[Extractor, tuple[int, int, int], list[Path]]:
    from neurofuzz.models.onnx.model import OnnxModel

    model = OnnxModel(path)
    ports = list(model.inputs.items())
    shape = ports[0][1].shape if len(ports) == 1 else None
    if not shape or len(shape) != 4 or not {shape[1], shape[3]} & {1, 3} or ports[0][1].dtype.kind != "f":
        raise InputError(f"{path} must take one batch of pictures, as floats with 1 or 3 channels. Export it so.")
    name, port = ports[0]
    channels_first = shape[1] in (1, 3)
    height, width, channels = (shape[axis] or SIDE for axis in ((2, 3, 1) if channels_first else (1, 2, 3)))

    def feed(pictures: np.ndarray) -> dict[str, np.ndarray]:
        return {name: np.ascontiguousarray(pictures.transpose(0, 3, 1, 2) if channels_first else pictures, port.dtype)}

    runner = Runner(model, feed(np.random.default_rng(0).random((5, height, width, channels))))
    return lambda pictures: next(iter(runner(feed(pictures)).values())), (height, width, channels), [*model.files]
