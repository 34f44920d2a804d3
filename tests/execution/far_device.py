"""A stand-in for a GPU: tensors that live on the CPU, but refuse to mix with those that say so.

Like CUDA tensors, they can't be read as NumPy arrays, and meet CPU tensors only as scalars or indices.
Registering a device can't be undone, so this is used in a process of its own.
"""

import torch
from torch.utils import _pytree
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("far")
DEVICE = torch.device("far", 0)
aten = torch.ops.aten
traffic = {"returned": 0, "most_elements": None}
_TAKES_CPU_INDICES = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class Far(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, inner):
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset(), "dtype": inner.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, inner.shape, device=DEVICE, **layout)
        tensor.inner = inner
        return tensor

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})


def _run(function, args, kwargs):
    packet, leaves = function.overloadpacket, _pytree.tree_leaves((args, kwargs))
    checked = _pytree.tree_leaves((args[0], args[2:])) if packet in _TAKES_CPU_INDICES else leaves
    strays = [each for each in checked if isinstance(each, torch.Tensor) and not isinstance(each, Far) and each.ndim]
    if strays and packet is not aten.copy_:
        raise RuntimeError(f"{function} met tensors on two devices")
    goes_home = kwargs.get("device") == torch.device("cpu") or (packet is aten.copy_ and not isinstance(args[0], Far))
    kwargs = kwargs | ({"device": torch.device("cpu")} if "device" in kwargs else {})
    plain_args, plain_kwargs = _pytree.tree_map_only(Far, lambda each: each.inner, (args, kwargs))
    result = function(*plain_args, **plain_kwargs)
    if goes_home:
        traffic["returned"] += result.numel()
        return result
    if isinstance(result, torch.Tensor) and result.numel() > (traffic["most_elements"] or result.numel()):
        raise torch.OutOfMemoryError("the device is full")
    given = {id(each.inner): each for each in leaves if isinstance(each, Far)}
    return _pytree.tree_map_only(torch.Tensor, lambda each: given[id(each)] if id(each) in given else Far(each), result)


def _factory(function):
    return lambda *args, **kwargs: _run(function, args, kwargs)


_library = torch.library.Library("aten", "IMPL")
for _name, _function in {
    "empty.memory_format": aten.empty.memory_format,
    "empty_strided": aten.empty_strided.default,
}.items():
    _library.impl(_name, _factory(_function), "PrivateUse1")
_library.impl(
    "_copy_from", lambda source, into, non_blocking=False: _run(aten.copy_.default, (into, source), {}), "PrivateUse1"
)


class _Generator(torch.Generator):
    """The stand-in has none of its own."""

    def __new__(cls, device=None):
        return super().__new__(cls)


torch.Generator = _Generator
