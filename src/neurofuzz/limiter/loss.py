"""The user's own loss and percept functions: loading them, and calling them on a model's outputs."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neurofuzz.errors import InputError, OptionError, brief, for_option, suggest
from neurofuzz.models.base import Arrays
from neurofuzz.models.python.user_code import import_file
from neurofuzz.space.batch import Batch
from neurofuzz.space.mutators import ordinary
from neurofuzz.target.target import Target

Tensors = Mapping[str, Tensor]
Loss = Callable[[Tensors, Tensors, Tensor | None], Tensor]  # of the outputs, the inputs and the labels


def load_function(reference: str | os.PathLike[str] | Callable[..., Any], option: str) -> Callable[..., Any]:
    """The value of this option: a function, or the one that "file.py:name" names."""
    if callable(reference):
        return reference
    file, _, name = os.fspath(reference).rpartition(":")
    with for_option(option):
        if not file.endswith(".py") or not name:
            raise InputError(f"'{reference}' must name a Python file and a function in it: losses.py:percept_loss")
        functions = {key: value for key, value in vars(import_file(Path(file))).items() if callable(value)}
        if name not in functions:
            raise InputError(f"{file} defines no function '{name}'. {suggest(name, functions)}")
    function: Callable[..., Any] = functions[name]
    return function


def loss_of(loss: Loss, target: Target, batch: Batch, outputs: Arrays | None = None) -> float:
    """On these outputs, or else on the model's own."""
    inputs = target.space.split(batch.x)
    with torch.no_grad():
        return float(call_loss(loss, target, batch, _tensors(inputs | (outputs or target.runner(inputs)))))


def percepts_of(percept: Callable[..., Any], inputs: Arrays, outputs: Arrays) -> np.ndarray:
    try:
        with torch.no_grad():
            return np.asarray(percept(_tensors(outputs), _tensors(inputs)), np.float64)
    except Exception as error:
        raise OptionError("percept", f"it raised {brief(error)}. It is called as percept(outputs, inputs).") from error


def _tensors(arrays: Arrays) -> Tensors:
    return {name: torch.tensor(array) for name, array in arrays.items()}


def call_loss(loss: Loss, target: Target, batch: Batch, values: Tensors) -> Tensor:
    given = ordinary.main_input(target.space).labels
    labels = None if given is None else given[batch.seed % len(given)]
    if labels is not None and given is not None and (given % 1 == 0).all():
        labels = labels.astype(np.int64)
    outputs, inputs = ({name: values[name] for name in names} for names in (target.limits.outputs, target.space.inputs))
    try:
        result = loss(outputs, inputs, None if labels is None else torch.from_numpy(labels))
    except Exception as error:
        raise OptionError(
            "loss", f"it raised {brief(error)}. It is called as loss(outputs, inputs, labels)."
        ) from error
    if not isinstance(result, Tensor):
        raise OptionError("loss", f"it returned a {type(result).__name__}. Return a tensor.")
    return result.mean()
