"""Watches a real call of a PyTorch module, to see whether an exported graph is all that it does.

torch.export runs the code on stand-ins for tensors, with flags set, so the code may take another course there.
"""

import dis
import gc
import hashlib
import itertools
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import torch
import torch._dynamo  # A dispatch mode would import it in the middle of the first call.
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode

from neurofuzz import errors
from neurofuzz.bounds.lowering.torch_rules import MOVES, RULES

Tensors = dict[str, torch.Tensor]
CodePath = set[tuple[CodeType, int]]

_READ_VALUES = {"numpy", "tolist", "data_ptr", "untyped_storage", "storage", "__array__", "__dlpack__"}
_READ_VALUES |= {"__reduce_ex__", "__repr__", "__format__"}
_READ_SIZES = {"__get__", "size", "numel", "nelement", "stride", "__len__", "__iter__", "unbind", "split", "chunk"}
# Compiled functions of these packages give the same result in every call, except those named below.
_PURE_PACKAGES = {"torch", "numpy", "math", "builtins", "collections", "itertools", "operator", "functools", "abc"}
_PURE_PACKAGES |= {"re", "warnings"}
_IMPURE_NAMES = {"input", "id", "hash", "setattr", "fromfile", "from_file", "seed", "_has_torch_function"}
_IMPURE_NAMES |= {"is_inference", "is_inference_mode_enabled"}
_BUILDERS = ("__init__", "__post_init__", "__new__")
_OWN_FOLDERS = tuple(str(Path(package.__file__).parent / "_")[:-1] for package in (torch, errors) if package.__file__)


class ObservedCall:
    """One call on real tensors. `results` says how each output was computed from the inputs."""

    def __init__(self, function: Callable[[Tensors], Tensors], inputs: Mapping[str, torch.Tensor]) -> None:
        self.path: CodePath = set()
        self.globals: dict[CodeType, list[object]] = {}  # those that each function names
        self._impure_call = ""
        given = {name: tensor.clone() for name, tensor in inputs.items()}
        self._operations = _OperationRecorder(given)
        self._reads = _ReadDetector(self._operations)
        profiler = sys.getprofile()
        with self._operations, self._reads, following(self.path):
            sys.setprofile(self._note_call)
            try:
                outputs = function(given)
            finally:
                sys.setprofile(profiler)
        self.results = {name: self._operations.describe(tensor) for name, tensor in outputs.items()}
        self.reads_sizes, self.writes_state = self._reads.of_sizes, self._operations.writes_state
        self.follows_from_inputs = self._operations.varies

    @property
    def doubt(self) -> str:
        """Why another call, on other values, might run other operations. It completes "The module ..."."""
        operations = self._operations
        if operations.reads_values or self._reads.of_values:
            return "reads a tensor's values into Python"
        if operations.is_random:
            return "draws random numbers"
        if self._impure_call:
            return f"calls {self._impure_call}, whose result may change"
        # torch.compile stands aside while a call is watched, and sets other flags than torch.export does.
        names = {name for code, _ in self.path for name in code.co_names}
        if "is_dynamo_compiling" in names or {"is_compiling", "is_exporting"} <= names:
            return "may run other operations under torch.compile"
        if operations.may_raise and any(_catches(code) for code in {code for code, _ in self.path}):
            return f"catches exceptions, which {operations.may_raise} may raise on some inputs"
        return ""

    @property
    def assigned(self) -> str:
        """An attribute or a global that it set, other than on a new object or on autograd's `ctx`."""
        for code in {code for code, _ in self.path if code.co_name not in _BUILDERS}:
            for owner, step in itertools.pairwise(dis.get_instructions(code)):
                is_store = step.opname in ("STORE_ATTR", "STORE_GLOBAL") and "ctx" not in owner.argrepr
                if is_store and (code, step.offset) in self.path:
                    return str(step.argval)
        return ""

    def _note_call(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "call" and _is_users(frame.f_code.co_filename):
            self.globals[frame.f_code] = [frame.f_globals.get(name) for name in frame.f_code.co_names]
        if event != "c_call":
            return
        owner = function.__self__
        home = function.__module__ or (owner if isinstance(owner, type) else type(owner)).__module__
        is_pure = home.split(".")[0].lstrip("_") in _PURE_PACKAGES and "random" not in home
        if is_pure and function.__name__ not in _IMPURE_NAMES:
            return
        caller: FrameType | None = frame
        while caller and _is_standard(caller.f_code.co_filename):
            if caller.f_globals.get("__name__") == "logging":
                return
            caller = caller.f_back
        if caller and _is_users(caller.f_code.co_filename):
            self._impure_call = self._impure_call or f"{function.__qualname__}()"


@contextmanager
def following(path: CodePath) -> Iterator[None]:
    """Adds each instruction that runs outside PyTorch and the standard library."""

    def on_instruction(frame: FrameType, event: str, _: object) -> Any:
        if event == "opcode":
            path.add((frame.f_code, frame.f_lasti))
        return on_instruction

    def on_call(frame: FrameType, *_: object) -> Any:
        if not _is_users(frame.f_code.co_filename):
            return None
        frame.f_trace, frame.f_trace_opcodes = on_instruction, True
        return on_instruction

    # A collection would run finalisers and callbacks that are no part of the model.
    tracer, was_collecting = sys.gettrace(), gc.isenabled()
    gc.disable()
    # Python 3.12 reports instructions only if some frame asked for them before tracing began.
    sys._getframe().f_trace_opcodes = True
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(tracer)
        if was_collecting:
            gc.enable()


@cache
def _is_standard(file: str) -> bool:
    is_installed = "site-packages" in file or "dist-packages" in file
    return file.startswith("<frozen") or (file.startswith(sysconfig.get_path("stdlib")) and not is_installed)


@cache
def _is_users(file: str) -> bool:
    return not file.startswith(_OWN_FOLDERS) and not _is_standard(file)


def _catches(code: CodeType) -> bool:
    names = [each.opname for each in dis.get_instructions(code)]
    has_handler = names.count("PUSH_EXC_INFO") > names.count("WITH_EXCEPT_START")
    return has_handler or "suppress" in code.co_names


class _OperationRecorder(TorchDispatchMode):
    """Keeps a hash of how each storage was computed from the inputs. Views and unused results leave no trace in it."""

    def __init__(self, inputs: Tensors) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.reads_values = self.is_random = self.writes_state = False
        self.may_raise = ""
        self._history = {_storage(tensor): name for name, tensor in inputs.items()}
        self._made = {_storage(tensor): tensor for tensor in inputs.values()}  # kept, so that no address is reused

    def varies(self, value: object) -> bool:
        return isinstance(value, torch.Tensor) and _storage(value) in self._history

    def describe(self, value: object) -> object:
        if not isinstance(value, torch.Tensor):
            return value
        if not self.varies(value):
            return _digest(value), value.shape, value.dtype
        strides = [stride for stride, length in zip(value.stride(), value.shape, strict=True) if length > 1]
        return self._history[_storage(value)], value.shape, value.dtype, strides, value.storage_offset()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunction():
            leaves = _pytree.tree_leaves((args, kwargs))
            varying = list(filter(self.varies, leaves))
            named = dict(zip((each.name for each in func._schema.arguments), args, strict=False)) | kwargs
            targets = [named.get(a.name) for a in func._schema.arguments if a.alias_info and a.alias_info.is_write]
            written = [each for each in _pytree.tree_leaves(targets) if isinstance(each, torch.Tensor)]
            step = repr((func, [*map(self.describe, leaves), *map(self._around, written)])) if varying else ""
            self._judge(func, args, varying)
            result = func(*args, **kwargs)
            old = {_storage(each) for each in leaves if isinstance(each, torch.Tensor)}
            made = [x for x in _pytree.tree_leaves(result) if isinstance(x, torch.Tensor) and _storage(x) not in old]
            self._made |= {_storage(x): x for x in ([result] if func is torch.ops.aten.lift_fresh.default else made)}
            self.writes_state |= any(_storage(each) not in self._made for each in written)
            for place, each in enumerate([*written, *made] if varying else []):
                self._history[_storage(each)] = hashlib.sha256(f"{step} {place}".encode()).hexdigest()
            return result

    def _around(self, view: torch.Tensor) -> object:
        """A write leaves the rest of a constant's storage as it was."""
        if self.varies(view):
            return None
        return _digest(view.new_empty(0).set_(view.untyped_storage())), view.stride(), view.storage_offset()

    def _judge(self, func: Any, args: Any, varying: list[Any]) -> None:
        self.is_random |= torch.Tag.nondeterministic_seeded in func.tags
        if not varying:
            return
        name = func.overloadpacket.__name__.strip("_")
        is_masking = name != "index" or any(map(self.varies, _pytree.tree_leaves(args[1:])))
        self.reads_values |= torch.Tag.data_dependent_output in func.tags
        self.reads_values |= torch.Tag.dynamic_output_shape in func.tags and is_masking
        is_total = torch.Tag.pointwise in func.tags or func.is_view or name in MOVES or name in RULES
        if not is_total or not all(each.is_floating_point() or each.dtype == torch.bool for each in varying):
            self.may_raise = name


class _ReadDetector(TorchFunctionMode):
    """Sees the methods that hand a tensor's values or sizes to Python without running an operator."""

    def __init__(self, operations: _OperationRecorder) -> None:
        super().__init__()
        self._operations, self.of_values, self.of_sizes = operations, False, False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in _READ_VALUES | _READ_SIZES and args and self._operations.varies(args[0]):
            self.of_values |= name in _READ_VALUES
            self.of_sizes |= name != "__get__" or func.__self__.__name__ in ("shape", "nbytes")
        return func(*args, **(kwargs or {}))


def _storage(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _digest(tensor: torch.Tensor) -> str:
    packed = tensor.detach().cpu().clone(memory_format=torch.contiguous_format).as_strided([tensor.numel()], [1])
    return hashlib.sha256(packed.view(torch.uint8).numpy().data).hexdigest()
