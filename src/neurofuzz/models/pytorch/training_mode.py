"""Finds PyTorch's training mode where tracing or exporting has written it into a graph.

`eval()` changes nothing in such a graph: each dropout and normalisation has its switch as a constant, and
only one side of each `if self.training` is left.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import fx, nn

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
    module.recompile()
    nodes = list(module.graph.nodes) if was_training else []
    files = (file for node in nodes for file in re.findall(r'File "(.+?)"', node.meta.get("stack_trace") or ""))
    return branch_doubt({kind for node in nodes for kind in _classes(node)}, files)


def refuse_training_switches(root: nn.Module) -> None:
    """Raises InputError if a TorchScript or FX graph inside `root` has a switch that is stuck on training."""
    for module in _outermost_graphs(root):
        calls = _script_calls(module.inlined_graph) if isinstance(module, torch.jit.ScriptModule) else _calls(module)
        for _, name, arguments in calls:
            if _switches(name, arguments) and all(arguments.get(rate) != 0 for rate in _RATES):
                raise saved_in_training_mode(name)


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
    kinds = (nn.modules.dropout._DropoutNd, nn.modules.batchnorm._NormBase, nn.RReLU, nn.MultiheadAttention)
    for module in (each for each in modules if isinstance(each, nn.Module) and getattr(each, "training", False)):
        code = getattr(type(module).forward, "__code__", None)
        is_own = not type(module).__module__.startswith("torch.")
        if (is_own and code and "training" in code.co_names) or (isinstance(module, kinds) and _differs(module)):
            return (
                f"The model's code ran a {type(module).__name__} in training mode. "
                "Call eval() on it where the model is built."
            )
    return ""


def _differs(layer: nn.Module) -> bool:
    """Whether one of PyTorch's own layers computes something else in evaluation mode."""
    return all(getattr(layer, setting, True) for setting in (*_RATES, "track_running_stats"))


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
    for node in (node for node in module.graph.nodes if node.op == "call_function"):
        schema = getattr(node.target, "_schema", None)
        names = [argument.name for argument in schema.arguments] if schema else []
        arguments = dict.fromkeys(names) | dict(zip(names, node.args, strict=False)) | node.kwargs
        yield node, getattr(node.target, "__name__", "").partition(".")[0], arguments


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
