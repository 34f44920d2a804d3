"""Keeps PyTorch in true float32, and repeatable, on a GPU. By default cuDNN rounds convolutions to TF32."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import torch

# How to read a setting, how to write it, and the value that we want.
Switch = tuple[Callable[[], Any], Callable[[Any], object], Any]


@contextmanager
def full_precision(device: torch.device | str, differentiates_rnn: bool = False) -> Iterator[None]:
    """With `differentiates_rnn`, cuDNN is off: its recurrent layers have no gradient in evaluation mode."""
    changes = []
    for read, write, wanted in _switches(differentiates_rnn) if torch.device(device).type == "cuda" else ():
        # PyTorch refuses to read an old switch once the user has set its new form.
        with suppress(RuntimeError):
            changes.append((write, read(), wanted))
    try:
        for write, _, wanted in changes:
            write(wanted)
        yield
    finally:
        for write, before, _ in changes:
            write(before)


def _switches(differentiates_rnn: bool) -> list[Switch]:
    """The old switches come first, and the new ones of PyTorch 2.9 agree with them: a model may read either."""
    backends: Any = torch.backends
    cudnn = backends.cudnn
    settings: list[tuple[Any, str, object]] = [
        (cudnn, "deterministic", True),
        (cudnn, "benchmark", False),
        (cudnn, "allow_tf32", False),
    ]
    if hasattr(cudnn, "conv"):
        owners = (backends.cuda.matmul, backends.mkldnn.matmul, cudnn.conv, cudnn.rnn)
        settings += [(owner, "fp32_precision", "ieee") for owner in owners]
    if differentiates_rnn:
        settings.append((cudnn, "enabled", False))
    matmul = (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "highest")
    return [matmul, *((partial(getattr, *place), partial(setattr, *place), value) for *place, value in settings)]
