"""Calls a guarded ONNX file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from neurofuzz.errors import InputError, brief
from neurofuzz.guard.record import METADATA_KEY, GuardRecord
from neurofuzz.models.base import Arrays
from neurofuzz.models.onnx.model import OnnxModel
from neurofuzz.remedy_files.writing import MODEL

SCORE, FLAG = "guard_score", "guard_flag"


class Guarded(NamedTuple):
    """The result of calling a `Guard`: the model's outputs, and each input's score and flag."""

    outputs: Arrays  # the model's own, whether flagged or not
    score: np.ndarray  # (batch,), higher for stranger inputs
    flag: np.ndarray  # (batch,), true where the outputs should not be used


class Guard:
    """Runs a guarded model. `path` is its ONNX file, or the folder that holds it; InputError if it has no guard."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path) / MODEL if Path(path).is_dir() else Path(path)
        self._model = OnnxModel(self.path)
        metadata = {each.key: each.value for each in onnx.load(self.path, format="protobuf").metadata_props}
        if METADATA_KEY not in metadata:
            raise InputError(f"{self.path} has no guard. Build one with: neurofuzz guard TARGET --out DIR")
        self.record = GuardRecord.model_validate_json(metadata[METADATA_KEY])

    def __call__(self, inputs: Mapping[str, Any] | None = None, /, **named: Any) -> Guarded:
        """Run the model and its guard on a batch.

        Args:
            inputs: An array for each of the model's inputs, by name, with a batch axis. Keywords do as well.

        Returns:
            The model's outputs, a float32 score of shape (batch,), and a boolean flag of shape (batch,).

        Raises:
            InputError: If the names, types or shapes are not those that the model takes.
        """
        given, ports = {**(inputs or {}), **named}, self._model.inputs
        if given.keys() != ports.keys():
            raise InputError(f"the model takes {', '.join(ports)}, but was given {', '.join(given) or 'nothing'}.")
        try:
            # Not any cast: one to whole numbers would hide a NaN.
            with np.errstate(over="ignore"):
                fed = {n: np.asarray(given[n]).astype(p.dtype, casting="same_kind") for n, p in ports.items()}
            outputs = self._model.run(fed)
        except Exception as error:
            wanted = ", ".join(f"{n} {p.dtype} {[d or 'any' for d in p.shape or ()]}" for n, p in ports.items())
            raise InputError(f"the model can't take these inputs ({brief(error)}). Give it {wanted}.") from error
        score, flag = outputs.pop(SCORE), outputs.pop(FLAG)
        return Guarded(outputs, score, flag)
