"""Finds PyTorch's training mode where tracing or exporting has written it into a graph.

`eval()` changes nothing in such a graph: each dropout and normalisation has its switch as a constant, and
only one side of each `if self.training` is left.
"""

import io
import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import fx, nn

from neurofuzz.errors import InputError
from neurofuzz.models.base import RESAVE_IN_EVALUATION_MODE, saved_in_training_mode

_SWITCHES = ("train", "training", "use_input_stats")
_RATES = ("p", "dropout")
_UNKNOWN = object()


def switch_to_evaluation(module: fx.GraphModule) -> str:
    """Turns off each switch in an exported graph. Returns why it may still differ from evaluation mode, or ""."""
    was_training = False
    for node, name, arguments in _calls(module):
        if "bernoulli" in name and any(kind.startswith("torch.nn.") for kind in _classes(node)[-1:]):
            raise saved_in_training_mode("dropout")
        for key, value in _switches(name, arguments).items():
            was_training, position = True, list(arguments).index(key)
            node.update_arg(position, value) if position < len(node.args) else node.update_kwarg(key, value)
    for graph in _fx_graphs(module):
        graph.recompile()
    nodes = [node for graph in _fx_graphs(module) for node in graph.graph.nodes] if was_training else []
    files = (file for node in nodes for file in re.findall(r'File "(.+?)"', node.meta.get("stack_trace") or ""))
    return branch_doubt({kind for node in nodes for kind in _classes(node)}, files)


def refuse_training_switches(root: nn.Module) -> None:
    """Raises InputError if a TorchScript or FX graph inside `root` has a switch that is stuck on training."""
    for module in _outermost_graphs(root):
        calls = _script_calls(module.inlined_graph) if isinstance(module, torch.jit.ScriptModule) else _calls(module)
        for _, name, arguments in calls:
            if _switches(name, arguments) and all(arguments.get(rate) != 0 for rate in _RATES):
                raise saved_in_training_mode(name)


def trace_doubt(root: nn.Module) -> str:
    """A doubt if a TorchScript module inside `root` was traced in training mode, from code that asks for the mode."""
    for module in (each for each in _outermost_graphs(root) if isinstance(each, torch.jit.ScriptModule)):
        # A scripted module still reads its flag. In a traced one, the flag only says how it was traced.
        if not getattr(module, "training", False) or re.search(r'name="training"|prim::If', str(module.inlined_graph)):
            continue
        try:
            torch.jit.save(module, saved := io.BytesIO())
        except RuntimeError:  # it calls Python, which only a scripted module can
            continue
        archive = zipfile.ZipFile(saved)
        stacks = b"".join(archive.read(name) for name in archive.namelist() if name.endswith(".debug_pkl"))
        if b"_trace.py(" in stacks or any(name.endswith("/traced_inputs.pkl") for name in archive.namelist()):
            sources = map(os.fsdecode, re.findall(rb"((?:[A-Z]:)?[/\\][^\n\0]+?\.py)\(\d+\): forward", stacks))
            parts: list[Any] = list(module.modules())
            classes = (part._c._type().qualified_name().removeprefix("__torch__.") for part in parts)
            if doubt := branch_doubt(classes, sources):
                return doubt
    return ""


def branch_doubt(classes: Iterable[str], source_files: Iterable[str]) -> str:
    """For a graph captured in training mode: a doubt, unless its classes' sources never ask for the mode."""
    library = Path(torch.__file__).parent
    paths = (path for path in map(Path, set(source_files)) if path.suffix == ".py" and path.is_file())
    source = b"\n".join(path.read_bytes() for path in paths if not path.is_relative_to(library))
    names = sorted({kind.rpartition(".")[2] for kind in classes if not kind.startswith("torch.")})
    if not names or (b".training" not in source and all(f"class {name}".encode() in source for name in names)):
        return ""
    return (
        f"The model was traced or exported in training mode, so whatever {', '.join(names[:3])} does only in "
        f"evaluation mode is not in the file, and was not tested. {RESAVE_IN_EVALUATION_MODE}"
    )


def left_in_training(modules: Iterable[Any]) -> str:
    """A doubt if any of these modules, which we can't switch, has just run in training mode."""
    for module in (each for each in modules if isinstance(each, nn.Module)):
        if isinstance(module, torch.jit.ScriptModule | fx.GraphModule):
            try:
                refuse_training_switches(module)
            except InputError:
                return f"The model's code ran a graph that was saved in training mode. {RESAVE_IN_EVALUATION_MODE}"
            if doubt := trace_doubt(module):
                return doubt
        if getattr(module, "training", False) and _reads_mode(module):
            return (
                f"The model's code ran a {type(module).__name__} in training mode. "
                "Call eval() on it where the model is built."
            )
    return ""


def _reads_mode(module: nn.Module) -> bool:
    """Whether it computes something else in evaluation mode."""
    if isinstance(module, torch.jit.ScriptModule):
        return hasattr(module, "forward") and 'name="training"' in str(module.inlined_graph)
    if isinstance(
        module, nn.modules.dropout._DropoutNd | nn.modules.batchnorm._NormBase | nn.RReLU | nn.MultiheadAttention
    ):
        return all(getattr(module, setting, True) for setting in (*_RATES, "track_running_stats"))
    code = getattr(type(module).forward, "__code__", None)
    return not type(module).__module__.startswith("torch.") and bool(code and "training" in code.co_names)


def _switches(operator: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that are set for training, each with its value for evaluation."""
    # A normalisation without running statistics uses those of its input in either mode.
    if "norm" in operator and arguments.get("running_mean") is None:
        return {}
    rate = arguments.get("dropout_p")
    return {key: False for key in _SWITCHES if arguments.get(key) is True} | (
        {"dropout_p": 0.0} if isinstance(rate, float) and rate > 0 else {}
    )


def _calls(module: Any) -> Iterator[tuple[fx.Node, str, dict[str, Any]]]:
    """Each function call of an FX graph: its node, its operator's name, and its arguments by name."""
    for node in (node for graph in _fx_graphs(module) for node in graph.graph.nodes if node.op == "call_function"):
        schema = getattr(node.target, "_schema", None)
        names = [argument.name for argument in schema.arguments] if schema else []
        arguments = dict.fromkeys(names) | dict(zip(names, node.args, strict=False)) | node.kwargs
        yield node, getattr(node.target, "__name__", "").partition(".")[0], arguments


def _fx_graphs(module: nn.Module) -> list[fx.GraphModule]:
    """It, and the graphs inside it: a block under no_grad, autocast or cond is exported as a graph of its own."""
    return [each for each in module.modules() if isinstance(each, fx.GraphModule)]


def _script_calls(block: Any) -> Iterator[tuple[Any, str, dict[str, Any]]]:
    """As `_calls`, for TorchScript. Branches are passed over, since scripted code picks them as it runs."""
    for node in (node for node in block.nodes() if node.kind().startswith("aten::") and "(" in node.schema()[1:]):
        names = [argument.name for argument in torch._C.parse_schema(node.schema()).arguments]
        values = (each.toIValue() if each.node().kind() == "prim::Constant" else _UNKNOWN for each in node.inputs())
        yield node, node.kind().removeprefix("aten::"), dict(zip(names, values, strict=False))


def _outermost_graphs(module: nn.Module) -> Iterator[Any]:
    if isinstance(module, torch.jit.ScriptModule) and hasattr(module, "forward"):
        yield module
        return
    if isinstance(module, fx.GraphModule):
        yield module
    for child in module.children():
        yield from _outermost_graphs(child)


def _classes(node: fx.Node) -> list[str]:
    """Of the modules that the node ran inside, outermost first."""
    return [str(kind) for _, kind in node.meta.get("nn_module_stack", {}).values()]
