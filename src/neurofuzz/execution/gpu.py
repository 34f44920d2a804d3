"""Chooses the device, a CPU or a GPU, on which a search screens its tests."""

import shutil

from neurofuzz.arrays import HOST
from neurofuzz.errors import InputError, OptionError, option
from neurofuzz.gradients import surrogate_of
from neurofuzz.models.base import NoNetwork
from neurofuzz.models.runner import BatchingMode
from neurofuzz.target.target import Target

AUTO = "auto"


def chosen_device(target: Target, wanted: str, has_workers: bool = False) -> str:
    """`auto` is a GPU where there is one, and the model can use it."""
    if wanted != AUTO:
        if has_workers and wanted != HOST:
            raise OptionError("device", "workers use their CPUs. Leave out either this or the workers.")
        require_device(target, wanted)
        return wanted
    # Without a driver there is no need to wait for PyTorch to say so.
    return "cuda" if not has_workers and shutil.which("nvidia-smi") and not _obstacle(target, "cuda") else HOST


def require_device(target: Target, device: str) -> None:
    if device != HOST and (obstacle := _obstacle(target, device)):
        raise InputError(f"{option('device')} {device}: {obstacle}. Use {option('device')} cpu.")


def _obstacle(target: Target, device: str) -> str:
    import torch

    try:
        place = torch.device(device)
        count = torch.get_device_module(place.type).device_count()
    except (RuntimeError, AttributeError):
        return "there is no such device; it is written cpu, cuda or cuda:N"
    if (place.index or 0) >= count or place.type == "mps":
        return "PyTorch sees no such device on this machine, or none that has float64"
    if not target.runner.model.follows_device or target.runner.batching is not BatchingMode.STEADY:
        return "only an ONNX model or a PyTorch module that takes batches can be moved there"
    try:
        surrogate_of(target, device)
    except (NoNetwork, RuntimeError) as reason:
        return str(reason)
    return ""
