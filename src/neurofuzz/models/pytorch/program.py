"""Programs saved by torch.export (.pt2)."""

import io
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils import _pytree

from neurofuzz.errors import InputError
from neurofuzz.models.base import (
    Arrays,
    Network,
    NoNetwork,
    Port,
    declared_batch,
    name_outputs,
    reading,
    require_known,
    to_array,
    with_exposed,
)
from neurofuzz.models.extras import quietly
from neurofuzz.models.loaded_files import LoadedFiles
from neurofuzz.models.python.function import PythonModel
from neurofuzz.models.python.snapshot import Snapshot
from neurofuzz.models.pytorch.layers import LAYER_FUNCTIONS, LayerTap, function_name
from neurofuzz.models.pytorch.non_finite import TorchNonFiniteTracker
from neurofuzz.models.pytorch.training_mode import switch_to_evaluation

# Runs one node of a graph, by the call that it is given.
_Around = Callable[[fx.Node, Callable[[], Any]], Any]


class ProgramModel(PythonModel):
    """The adapter for a torch.export program."""

    kind = "PyTorch program"

    def __init__(self, path: Path, exposed: Sequence[str] = ()) -> None:
        files = LoadedFiles()
        content = files.read(path)
        with reading(path, "a PyTorch program", "Save it again with torch.export.save."), quietly():
            program = torch.export.load(io.BytesIO(content))
        values = {node.name: node.meta.get("val") for node in program.graph.nodes}
        signature = program.graph_signature
        self.inputs = {str(name): _port(values.get(name), path) for name in signature.user_inputs}
        outputs = [values.get(name) for name in signature.user_outputs]
        self._in_spec, self._out_spec = program.call_spec
        named = name_outputs(_pytree.tree_unflatten(outputs, self._out_spec))
        self.fixed_batch = declared_batch(self.inputs)
        self.module = program.module()
        super().__init__(self.module, files)
        self.mode_doubt = switch_to_evaluation(self.module)
        self._exposed = _nodes_named(self.module.graph, exposed)
        named = with_exposed(named, {name: [node.meta["val"]] for name, node in self._exposed.items()})
        self.outputs = {name: _port(value, path) for name, value in named.items()}

    def run(self, inputs: Arrays) -> Arrays:
        with torch.no_grad():
            outputs, _ = self({name: torch.from_numpy(array) for name, array in inputs.items()})
        return {name: to_array(value) for name, value in outputs.items()}

    def network(self, device: str) -> Network:
        if device != "cpu":
            raise NoNetwork("a .pt2 program runs on the device that it was exported for")
        return self

    def layers(self) -> list[str]:
        calls = [node for node in self.module.graph.nodes if node.op == "call_function"]
        return [node.name for node in calls if function_name(node.target) in LAYER_FUNCTIONS]

    def __call__(
        self, inputs: dict[str, Tensor], layers: Sequence[str] = ()
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        size = self.fixed_batch
        tests = max(len(tensor) for tensor in inputs.values() if tensor.ndim) if size else 0
        if size in (None, tests) or any((port.shape or ())[:1] != (size,) for port in self.outputs.values()):
            return self._call(inputs, layers)
        # The size is written all through the graph, so other batches are padded and cut to it.
        assert size is not None
        chunks = (torch.arange(start, start + size).clamp(max=tests - 1) for start in range(0, tests, size))
        parts = [self._call({n: t[rows] if t.ndim else t for n, t in inputs.items()}, layers) for rows in chunks]
        outputs, inner = (
            {name: torch.cat([part[name] for part in each])[:tests] for name in each[0]}
            for each in zip(*parts, strict=True)
        )
        return outputs, inner

    def _lasting_snapshot(self) -> Snapshot:
        return Snapshot(self.module, follows_code=False)

    def _call(self, inputs: dict[str, Tensor], layers: Sequence[str]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        if not layers and not self._exposed:
            args, kwargs = _pytree.tree_unflatten([inputs[name] for name in self.inputs], self._in_spec)
            return name_outputs(self.module(*args, **kwargs)), {}
        with LayerTap() as tap:
            return self._walk(inputs, partial(_tapped, set(layers), tap)), tap.activations

    def _walk(self, inputs: dict[str, Tensor], around: _Around) -> dict[str, Tensor]:
        """Hooks never fire on an exported module, so its graph is walked instead."""
        walk = _Walk(self.module, around, set(self._exposed.values()))
        flat = walk.run(*(inputs[name] for name in self.inputs), enable_io_processing=False)
        outputs = name_outputs(_pytree.tree_unflatten(flat, self._out_spec))
        return with_exposed(outputs, {name: [walk.kept[node]] for name, node in self._exposed.items()})

    def _trace_non_finite(self, inputs: Arrays) -> str | None:
        trail = TorchNonFiniteTracker(inputs)

        def placed(node: fx.Node, run: Callable[[], Any]) -> Any:
            trail.enter((_submodules(node) or [node.name])[-1])
            return run()

        with torch.no_grad(), trail:
            outputs = self._walk(trail.inputs, placed)
        return trail.origin(outputs)


class _Walk(fx.Interpreter):
    """Interprets an exported graph node by node, so that inner values can be read."""

    def __init__(self, module: fx.GraphModule, around: _Around, keep: set[fx.Node]) -> None:
        super().__init__(module)
        self._around, self._keep = around, keep
        self.kept: dict[fx.Node, Any] = {}

    def run_node(self, n: fx.Node) -> Any:
        value = self._around(n, partial(super().run_node, n))
        if n in self._keep:
            # A later step may work on the value in place.
            self.kept[n] = _pytree.tree_map_only(Tensor, Tensor.clone, value)
        return value


def _tapped(layers: set[str], tap: LayerTap, node: fx.Node, run: Callable[[], Any]) -> Any:
    value = run()
    if node.name in layers:
        tap.hook(node.name, None, None, value)
    return value


def _submodules(node: fx.Node) -> list[str]:
    """Those that the node ran inside, outermost first."""
    return [name for name, _ in node.meta.get("nn_module_stack", {}).values() if name]


def _nodes_named(graph: fx.Graph, names: Sequence[str]) -> dict[str, fx.Node]:
    """A name is that of a submodule, whose value is the one that leaves it, or else of a node."""
    calls = [node for node in graph.nodes if node.op == "call_function" and node.meta.get("val") is not None]
    leaving = defaultdict(list)
    for node in calls:
        for name in _submodules(node):
            if any(name not in _submodules(user) for user in node.users):
                leaving[name].append(node)
    known = {node.name: [node] for node in calls} | leaving
    require_known(names, known, "submodule or node")
    for name in names:
        if len(known[name]) > 1:
            options = ", ".join(node.name for node in known[name])
            raise InputError(f"outputs: '{name}' gives several values. Name one of their nodes: {options}.")
    return {name: known[name][0] for name in names}


def _port(value: Any, path: Path) -> Port:
    if not isinstance(value, Tensor):
        raise InputError(f"{path} takes or returns something that is no tensor. Export it with tensors only.")
    shape = tuple(length if isinstance(length, int) else None for length in value.shape)
    return Port(shape, to_array(torch.empty(0, dtype=value.dtype)).dtype)
