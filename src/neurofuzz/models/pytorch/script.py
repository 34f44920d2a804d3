"""TorchScript files: scripted, traced or frozen."""

import io
import pickle
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from neurofuzz.errors import InputError
from neurofuzz.models.base import LOAD_IT_IN_PYTHON, reading
from neurofuzz.models.extras import quietly
from neurofuzz.models.loaded_files import LoadedFiles
from neurofuzz.models.pytorch.module import ModuleModel


def load_script(path: Path, exposed: Sequence[str]) -> ModuleModel:
    files = LoadedFiles()
    content = files.read(path)
    with reading(path, "TorchScript", f"If it came from torch.save, {LOAD_IT_IN_PYTHON}"), quietly():
        archive = zipfile.ZipFile(io.BytesIO(content))
        if not _members(archive, "/constants.pkl"):
            raise InputError(f"{path} came from torch.save: it holds weights but no code. So {LOAD_IT_IN_PYTHON}")
        module = torch.jit.load(io.BytesIO(content), map_location="cpu")
        model = ModuleModel(module, files, exposed)
        for examples in _members(archive, "/traced_inputs.pkl"):
            model.traced_shapes = _ShapeReader(io.BytesIO(examples)).load().get("forward", [])
    return model


def _members(archive: zipfile.ZipFile, ending: str) -> list[bytes]:
    return [archive.read(name) for name in archive.namelist() if name.endswith(ending)]


class _ShapeReader(pickle.Unpickler):
    """Reads the example inputs of a trace, with each tensor's shape in its place. It runs none of the pickle's code."""

    def find_class(self, module: str, name: str) -> Any:
        return lambda *arguments: tuple(arguments[2]) if name.startswith("_rebuild_tensor") else (*arguments, None)[0]

    def persistent_load(self, pid: Any) -> None:
        return None
