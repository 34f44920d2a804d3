"""A torch.nn.Module. It is run in evaluation mode, and left as it was found."""

import copy
import hashlib
import inspect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree

from neurofuzz.errors import InputError
from neurofuzz.models.base import Arrays, Network, are_dense, name_outputs, require_known, to_array, with_exposed
from neurofuzz.models.loaded_files import LoadedFiles
from neurofuzz.models.python.function import PythonModel, required_arguments
from neurofuzz.models.python.snapshot import Snapshot
from neurofuzz.models.pytorch.layers import LayerTap, is_layer
from neurofuzz.models.pytorch.non_finite import TorchNonFiniteTracker
from neurofuzz.models.pytorch.precision import full_precision
from neurofuzz.models.pytorch.training_mode import refuse_training_switches, trace_doubt

_NUMBERS = (Tensor, np.ndarray, np.number, int, float, list, tuple)


class ModuleModel(PythonModel):
    """The adapter for a torch.nn.Module, scripted or not."""

    kind = "PyTorch module"
    follows_device = True

    def __init__(self, module: nn.Module, files: LoadedFiles | None = None, exposed: Sequence[str] = ()) -> None:
        # A train() of its own may merge weights or switch scales, so only eval() will do, and on a copy.
        self._has_own_modes = any(not type(m).train.__module__.startswith("torch.") for m in module.modules())
        if self._has_own_modes and _is_training(module):
            module = copy.deepcopy(module).eval()
        refuse_training_switches(module)
        super().__init__(module, files)
        self.module, self._exposed, self.mode_doubt = module, exposed, trace_doubt(module)
        weights = [t for t in itertools.chain(module.parameters(), module.buffers()) if t.is_floating_point()]
        self._device = weights[0].device if weights else torch.device("cpu")
        self._dtype = weights[0].dtype if weights else None
        # TorchScript does not say which of its parts are recurrent, but their weights do.
        self._has_rnn = any("weight_hh_l" in name for name, _ in module.named_parameters())
        is_flat = max((each.ndim for each in weights), default=0) == 2 and not self._has_rnn
        self.is_dense = is_flat and are_dense(type(each).__name__ for each in module.modules())
        self._takes_any_name = False
        if isinstance(module, torch.jit.ScriptModule):
            arguments = module.forward.schema.arguments[1:]  # type: ignore[attr-defined]
            self._arguments = [argument.name for argument in arguments]
            self._required = [argument.name for argument in arguments if not argument.has_default_value()]
        else:
            parameters = inspect.signature(module.forward).parameters.values()
            self._arguments = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
            self._takes_any_name = any(p.kind is p.VAR_KEYWORD for p in parameters)
            self._required = required_arguments(module.forward)
        # TorchScript refuses hooks.
        submodules = {name or "model": each for name, each in module.named_modules()}
        self._hookable = {name: m for name, m in submodules.items() if not isinstance(m, torch.jit.ScriptModule)}
        if scripted := [name for name in exposed if name in submodules and name not in self._hookable]:
            raise InputError(f"outputs: TorchScript hides '{scripted[0]}'. Return it from forward(), or save as .pt2.")
        require_known(exposed, list(submodules)[1:], "submodule")

    def run(self, inputs: Arrays) -> Arrays:
        with torch.no_grad():
            outputs, _ = self({name: torch.from_numpy(array) for name, array in inputs.items()})
        return {name: to_array(value) for name, value in outputs.items()}

    def input_names(self) -> list[str]:
        return self._required or ["input"]

    def network(self, device: str) -> Network:
        if torch.device(device).type in ("cpu", self._device.type):
            return self
        moved = ModuleModel(copy.deepcopy(self.module).to(device), exposed=self._exposed)
        moved.end_probing(self.writes_state)
        return moved

    def hashes(self) -> dict[str, str]:
        """Parameters and buffers too, since the code may load them from anywhere."""
        digest = hashlib.sha256()
        for tensor in itertools.chain(self.module.parameters(), self.module.buffers()):
            digest.update(to_array(tensor.to_dense()).tobytes())
        return super().hashes() | {"parameters": digest.hexdigest()}

    def layers(self) -> list[str]:
        return [name for name, module in self._hookable.items() if is_layer(module)]

    def __call__(
        self, inputs: dict[str, Tensor], layers: Sequence[str] = ()
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        home = next(iter(inputs.values())).device
        tensors = {n: t.to(self._device, self._dtype if t.is_floating_point() else None) for n, t in inputs.items()}
        tap = LayerTap()
        calls: dict[str, list[Any]] = {name: [] for name in self._exposed}
        precision = full_precision(self._device, differentiates_rnn=self._has_rnn and torch.is_grad_enabled())
        with _evaluating(self.module, self._has_own_modes), precision, ExitStack() as stack:
            for name, results in calls.items():
                stack.enter_context(self._hookable[name].register_forward_hook(partial(_keep_copy, results)))
            for name in layers:
                stack.enter_context(self._hookable[name].register_forward_hook(partial(tap.hook, name)))
            if layers:
                stack.enter_context(tap)
            outputs = with_exposed(name_outputs(self._call(tensors)), calls)
        numbers = {name: value for name, value in outputs.items() if isinstance(value, _NUMBERS)}
        return {name: torch.as_tensor(value).to(home) for name, value in numbers.items()}, tap.activations

    def _lasting_snapshot(self) -> Snapshot:
        return Snapshot(self.module, follows_code=False)

    def _beyond_control(self, objects: Iterable[Any]) -> Iterable[Any]:
        # Modules in a plain list or a global are not reached by eval().
        registered = {id(each) for each in self.module.modules()}
        return [each for each in objects if id(each) not in registered]

    def _trace_non_finite(self, inputs: Arrays) -> str | None:
        trail = TorchNonFiniteTracker(inputs)
        with torch.no_grad(), ExitStack() as stack:
            for name, module in self._hookable.items():
                stack.enter_context(module.register_forward_pre_hook(partial(trail.enter, name)))
                stack.enter_context(module.register_forward_hook(trail.leave))
            with trail:
                outputs, _ = self(trail.inputs)
        return trail.origin(outputs)

    def _call(self, tensors: dict[str, Tensor]) -> Any:
        """By name where forward() has the name; the rest fill its other arguments in order, and then its **kwargs."""
        unmatched = [tensor for name, tensor in tensors.items() if name not in self._arguments]
        if not unmatched:
            return self.module(**tensors)
        if len(unmatched) == len(tensors):
            return self.module(*unmatched)
        spare = [name for name in (self._required if self._takes_any_name else self._arguments) if name not in tensors]
        strangers = [name for name in tensors if name not in self._arguments]
        renamed = dict(zip(strangers, spare, strict=False))
        return self.module(**{renamed.get(name, name): tensor for name, tensor in tensors.items()})


def _is_training(module: nn.Module) -> bool:
    """A frozen TorchScript module has no such flag."""
    return bool(getattr(module, "training", False))


def _keep_copy(results: list[Any], _module: object, _inputs: object, result: Any) -> None:
    # A later step may work on the result in place.
    results.append(_pytree.tree_map_only(Tensor, Tensor.clone, result))


@contextmanager
def _evaluating(root: nn.Module, has_own_modes: bool) -> Iterator[None]:
    # The flags are set directly, since train() would then set all children alike.
    training = [] if has_own_modes and not _is_training(root) else list(filter(_is_training, root.modules()))
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True
