"""TorchScript files: scripted, traced or frozen."""

import io
import os
import pickle
import re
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
from neurofuzz.models.pytorch.training_mode import branch_doubt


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
    # A scripted module still reads its flag. In a traced one, the flag only says how it was traced.
    if getattr(module, "training", False) and not re.search(r'name="training"|prim::If', str(module.inlined_graph)):
        stacks = b"".join(_members(archive, ".debug_pkl"))
        sources = map(os.fsdecode, re.findall(rb"((?:[A-Z]:)?[/\\][^\n\0]+?\.py)\(\d+\): forward", stacks))
        classes = (part._c._type().qualified_name().removeprefix("__torch__.") for part in module.modules())
        model.mode_doubt = branch_doubt(classes, sources) if _is_traced(archive, stacks) else ""
    return model


def _is_traced(archive: zipfile.ZipFile, stacks: bytes) -> bool:
    return bool(_members(archive, "/traced_inputs.pkl")) or b"_trace.py(" in stacks


def _members(archive: zipfile.ZipFile, ending: str) -> list[bytes]:
    return [archive.read(name) for name in archive.namelist() if name.endswith(ending)]


class _ShapeReader(pickle.Unpickler):
    """Reads the example inputs of a trace, with each tensor's shape in its place. It runs none of the pickle's code."""

    def find_class(self, module: str, name: str) -> Any:
        return lambda *arguments: tuple(arguments[2]) if name.startswith("_rebuild_tensor") else (*arguments, None)[0]

    def persistent_load(self, pid: Any) -> None:
        return None
