"""Exports a PyTorch model, and finds out whether the export is what runs when the model is called."""

import builtins
import copy
import pickle
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch import fx, nn
from torch.export import Dim, ExportedProgram
from torch.utils import _pytree

from neurofuzz.bounds.lowering.torch_calls import CodePath, ObservedCall, Tensors, following
from neurofuzz.bounds.precision import READS_BATCH_SIZE, Unbounded
from neurofuzz.errors import brief
from neurofuzz.models.extras import quietly
from neurofuzz.models.python.snapshot import Snapshot

STATEFUL = "the model changes its own state or its input, or draws random numbers"
_OTHER_SIZES = "may do something else at another batch size"
_SHAPE_ARGUMENTS = ("size", "sizes", "shape", "repeats")


class _AdapterModule(nn.Module):
    """The adapter as a module, so that the graph ends in the outputs as they are named."""

    def __init__(self, adapter: Any) -> None:
        super().__init__()
        self.adapter, self.module = adapter, adapter.module

    def forward(self, inputs: Tensors) -> Tensors:
        outputs: Tensors = self.adapter(inputs)[0]
        return outputs


def capture(adapter: Any, inputs: Tensors, batch_axes: Mapping[str, int]) -> tuple[ExportedProgram, str]:
    """The graph for inputs of these shapes; and why the model may do otherwise, at any length of `batch_axes`."""
    is_program = adapter.kind == "PyTorch program"
    with quietly(), _state_of(adapter.module).restoring(lambda: None):
        with _running_the_model():
            # A loaded program's constants are views, which can't be exported again until they are copied.
            whole = _AdapterModule(copy.deepcopy(adapter) if is_program else adapter)
        # A saved program is its own graph.
        calls = [] if is_program else _real_calls(whole, inputs)
        with _state_of(adapter.module).restoring(lambda: None), torch.no_grad(), _running_the_model():
            program = torch.export.export(whole, (inputs,), strict=False)
        doubt = _difference(calls, program, inputs) if calls else ""
        if batch_axes and calls:
            doubt = doubt or _difference_by_size(whole, calls, inputs, batch_axes)
        with torch.no_grad(), _running_the_model():
            program = program.run_decompositions({})
    if len(program.graph_signature.user_outputs) < len(program.graph_signature.output_specs):
        raise Unbounded(STATEFUL)
    if is_program and batch_axes and _computes_with_sizes(adapter.module.graph):
        raise Unbounded(READS_BATCH_SIZE)
    return program, doubt


@contextmanager
def _running_the_model() -> Iterator[None]:
    """The user's code and torch.export may raise anything. That costs the proof, and is no bug of ours."""
    try:
        yield
    except Exception as error:
        raise Unbounded(f"torch.export can't capture the model ({brief(error)[:160]})") from error


def _state_of(module: nn.Module, *more: object) -> Snapshot:
    hooks = [[*each._forward_pre_hooks.values(), *each._forward_hooks.values()] for each in module.modules()]
    shared = [*nn.modules.module._global_forward_pre_hooks.values(), *nn.modules.module._global_forward_hooks.values()]
    return Snapshot((module, hooks, shared, more), follows_code=True)


def _real_calls(whole: _AdapterModule, inputs: Tensors) -> list[tuple[bool, ObservedCall]]:
    """Each with whether gradients were on. The first may fill a cache, but no later one may change anything."""
    calls = [(False, _call(whole, inputs, False))]
    state, changes = _state_of(whole.module, *calls[0][1].globals.values()), list[bool]()
    generators = _generators(state)
    with state.restoring(lambda: changes.append(True)):
        calls.append((False, _call(whole, inputs, False)))
    remembers = any(isinstance(each, Iterator) or calls[0][1].follows_from_inputs(each) for each in state.objects)
    if changes or remembers or calls[-1][1].writes_state or _generators(state) != generators:
        raise Unbounded(STATEFUL)
    # A module that fails with gradients on gives no output there.
    with suppress(Unbounded), state.restoring(lambda: None):
        calls.append((True, _call(whole, inputs, True)))
    return calls


def _generators(state: Snapshot) -> bytes:
    """The state of the random generators in reach. The system's has none, and shows as an impure call instead."""
    kinds = random.Random, np.random.RandomState, np.random.Generator
    own = [each for each in state.objects if isinstance(each, kinds) and not isinstance(each, random.SystemRandom)]
    return pickle.dumps([own, random.getstate(), np.random.get_state()])  # noqa: NPY002


def _call(module: nn.Module, inputs: Tensors, with_gradients: bool) -> ObservedCall:
    given = {name: x.clone().requires_grad_(with_gradients and x.is_floating_point()) for name, x in inputs.items()}
    with torch.set_grad_enabled(with_gradients), _running_the_model():
        return ObservedCall(module, given)


def _difference(calls: list[tuple[bool, ObservedCall]], program: ExportedProgram, inputs: Tensors) -> str:
    if doubt := next((call.doubt for _, call in calls if call.doubt), ""):
        return doubt
    if assigned := calls[1][1].assigned:
        return f"sets '{assigned}' in every call"
    with _running_the_model():
        module = program.module()
    exported = {mode: _call(module, inputs, mode).results for mode in {mode for mode, _ in calls}}
    for with_gradients, call in calls:
        if call.results != exported[with_gradients]:
            return "runs other operations" + " while gradients are on" * with_gradients
    return ""


def _difference_by_size(
    whole: _AdapterModule, calls: list[tuple[bool, ObservedCall]], inputs: Tensors, axes: Mapping[str, int]
) -> str:
    """With a symbol for the batch size, export fails unless the code takes one course for all sizes from two."""
    batch, path = Dim("batch", min=2), CodePath()
    shapes = {name: {axes[name]: batch} if name in axes else None for name in inputs}
    try:
        with _state_of(whole.module).restoring(lambda: None), torch.no_grad():
            program = torch.export.export(_PathRecorder(whole, path), (inputs,), dynamic_shapes=(shapes,), strict=False)
    except Exception:
        return _OTHER_SIZES
    if _computes_with_sizes(program.graph) or _difference(calls, program, inputs):
        return _OTHER_SIZES
    # Code that the export passed over could have read the size unseen.
    return _OTHER_SIZES if any(call.reads_sizes and not call.path <= path for _, call in calls[1:]) else ""


class _PathRecorder(nn.Module):
    """Wraps a module for export, and records which of its Python instructions run."""

    def __init__(self, whole: _AdapterModule, path: CodePath) -> None:
        super().__init__()
        self.whole = whole
        self._follow: Callable[[], AbstractContextManager[None]] = lambda: following(path)

    def forward(self, inputs: Tensors) -> Tensors:
        with _symbolic_len(), self._follow():
            outputs: Tensors = self.whole(inputs)
        return outputs


@contextmanager
def _symbolic_len() -> Iterator[None]:
    """Python's own len() must return an int, so `x.view(len(x), -1)` would fix the batch size."""
    plain = builtins.len
    builtins.len = lambda x: x.shape[0] if isinstance(x, torch.Tensor) and x.ndim else plain(x)
    try:
        yield
    finally:
        builtins.len = plain


def _computes_with_sizes(graph: fx.Graph) -> bool:
    """Whether a symbolic size is used for anything but the shape of a tensor."""

    def is_symbol(value: object) -> bool:
        return isinstance(value, fx.Node) and isinstance(
            value.meta.get("val"), torch.SymInt | torch.SymFloat | torch.SymBool
        )

    for node in graph.nodes:
        if (schema := getattr(node.target, "_schema", None)) and not schema.name.startswith(
            ("aten::sym_", "aten::_assert")
        ):
            named = dict(zip((each.name for each in schema.arguments), node.args, strict=False)) | dict(node.kwargs)
            if any(
                map(is_symbol, _pytree.tree_leaves([x for name, x in named.items() if name not in _SHAPE_ARGUMENTS]))
            ):
                return True
    return False
