"""Traces the end of a PyTorch model, in the graph that torch.export captures."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import fx
from torch.export import ExportedProgram
from torch.utils import _pytree

from neurofuzz.bounds.lowering.tensor import Value
from neurofuzz.bounds.lowering.torch_graph import TorchLowering, program_arguments
from neurofuzz.bounds.lowering.torch_rules import MOVES, SHAPED
from neurofuzz.bounds.precision import READS_BATCH_SIZE, Unbounded
from neurofuzz.models.base import Arrays
from neurofuzz.relational.tape import NoRule, Operand, Tape, Traced
from neurofuzz.relational.torch_rules import RULES, Arguments

_NEVER_NEGATIVE_ZERO = ("sigmoid", "softplus", "exp", "softmax", "_softmax")


class TorchReader:
    """A `GraphReader` for a PyTorch module or program."""

    def __init__(self, adapter: Any) -> None:
        self._lowering = TorchLowering(adapter)
        self._first: tuple[ExportedProgram, Arrays] | None = None
        self._constants: dict[str, bytes] = {}  # the distinct values of each that is computed for a single test
        self._ops: dict[str, str] = {}

    @property
    def doubt(self) -> str:
        return self._lowering.doubt

    def shallower(self) -> None:
        return None

    def trace(self, tape: Tape, feed: Arrays, inputs: Mapping[str, Traced]) -> tuple[dict[str, Traced], Arrays]:
        program = self._lowering.program(feed)
        self._first = self._first or (program, feed)
        real = _run(program, feed, {})
        placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
        values: dict[fx.Node, Any] = dict(zip(placeholders, program_arguments(program, inputs), strict=True))
        fixed = _fixed_nodes(program, {node for node in placeholders if not isinstance(values[node], Traced)})
        sums: dict[str, fx.Node] = {}
        for node in _tail(program, fixed):
            self._ops[node.name], tape.label = _op(node), f"{_op(node)} '{node.name}'"
            if node in fixed:
                self._require_same_at_any_size(node, real[node])
                values[node] = real[node]
            elif node.op != "placeholder":
                # The same sum of the very same tensor is added in the same order.
                first = (
                    sums.setdefault(repr((node.target, node.args, node.kwargs)), node) if _op(node) == "sum" else node
                )
                values[node] = _traced(tape, node, values, real[node]) if first is node else values[first]
                tape.named |= {name: x for name, x in _by_name(node, values[node]).items() if isinstance(x, Traced)}
        ends = [tape.traced(_operand(values[each])) for each in _ends(program)]
        arrays = _arrays(real) | feed
        return _pytree.tree_unflatten(ends, program.call_spec.out_spec), arrays

    def check_batch(self, feed: Arrays) -> None:
        program = self._lowering.program(feed)
        real, placeholders = _run(program, feed, {}), program.graph.find_nodes(op="placeholder")
        given = zip(placeholders, program_arguments(program, dict.fromkeys(feed)), strict=True)
        fixed = _fixed_nodes(program, {node for node, weight in given if weight is not None})
        for node in fixed.intersection(_tail(program, fixed)):
            self._require_same_at_any_size(node, real[node])

    def bounded(self, inputs: Mapping[str, Value]) -> Mapping[str, Value | Unbounded]:
        return {
            name: x for node, each in self._lowering.values(inputs).items() for name, x in _by_name(node, each).items()
        }

    def rerun(self, leaves: Arrays) -> Arrays:
        assert self._first is not None
        program, feed = self._first
        return _arrays(_run(program, {name: leaves.get(name, each) for name, each in feed.items()}, leaves)) | leaves

    def has_no_negative_zero(self, leaf: str) -> bool:
        return self._ops.get(leaf) in _NEVER_NEGATIVE_ZERO

    def _require_same_at_any_size(self, node: fx.Node, value: Any) -> None:
        if isinstance(value, torch.Tensor) and node.op == "call_function":
            distinct = np.unique(value.detach().double().numpy()).tobytes()
            if self._constants.setdefault(node.name, distinct) != distinct:
                raise Unbounded(READS_BATCH_SIZE)


class _Runner(fx.Interpreter):
    """Runs an export with some values replaced, and keeps every value."""

    def __init__(self, module: fx.GraphModule, replaced: Arrays) -> None:
        super().__init__(module, garbage_collect_values=False)
        self._replaced = replaced

    def run_node(self, n: fx.Node) -> Any:
        is_replaced = n.op == "call_function" and n.name in self._replaced
        return torch.tensor(self._replaced[n.name]) if is_replaced else super().run_node(n)


def _run(program: ExportedProgram, feed: Arrays, replaced: Arrays) -> dict[fx.Node, Any]:
    runner = _Runner(program.graph_module, replaced)
    with torch.no_grad():
        given = program_arguments(program, {name: torch.tensor(each) for name, each in feed.items()})
        runner.run(*given, enable_io_processing=False)
    return dict(runner.env)


def _op(node: fx.Node) -> str:
    is_aten = isinstance(node.target, torch._ops.OpOverload) and node.target.namespace == "aten"
    return node.target.overloadpacket.__name__ if is_aten else ""  # type: ignore[union-attr]


def _ends(program: ExportedProgram) -> list[fx.Node]:
    return list(next(node for node in program.graph.nodes if node.op == "output").args[0])


def _fixed_nodes(program: ExportedProgram, weights: set[fx.Node]) -> set[fx.Node]:
    """Those that follow from weights and shapes alone."""
    fixed = set(weights)
    for node in (each for each in program.graph.nodes if each.op == "call_function"):
        tags = getattr(node.target, "tags", ())
        if any(
            isinstance(length, torch.SymInt)
            for x in _pytree.tree_leaves(node.meta.get("val"))
            for length in getattr(x, "shape", (x,))
        ):
            raise Unbounded("a shape in the model may depend on the input's values")
        is_plain = (_op(node) or node.target is operator.getitem) and "empty" not in _op(node)
        read = [
            each
            for each in node.all_input_nodes
            if _op(node) not in SHAPED or [each] != list(node.args[:1]) or each in node.args[1:]
        ]
        if is_plain and torch.Tag.nondeterministic_seeded not in tags and fixed.issuperset(read):
            fixed.add(node)
    return fixed


def _tail(program: ExportedProgram, fixed: set[fx.Node]) -> list[fx.Node]:
    needed = set(_ends(program))
    for node in reversed(program.graph.nodes):
        if node in needed and node in fixed:
            needed.update(fixed.intersection(node.all_input_nodes))
        elif node in needed and (_op(node) in RULES or _op(node) in MOVES or node.target is operator.getitem):
            needed.update(node.all_input_nodes)
    return [node for node in program.graph.nodes if node in needed]


def _traced(tape: Tape, node: fx.Node, values: dict[fx.Node, Any], real: Any) -> Any:
    name = _op(node)
    try:
        if name not in RULES and name not in MOVES and node.target is not operator.getitem:
            raise NoRule
        given: Any = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
        args, kwargs = given
        if node.target is operator.getitem:
            return args[0][args[1]]
        expected = [_operand(each) for each in _pytree.tree_leaves(real)]
        found = _applied(tape, node.target, name, args, dict(kwargs), expected[0].dtype)
        if [(x.shape, x.dtype) for x in _pytree.tree_leaves(found)] != [(x.shape, x.dtype) for x in expected]:
            raise NoRule
    except NoRule:
        leaves = [tape.leaf(key, tuple(x.shape), _operand(x).dtype) for key, x in _by_name(node, real).items()]
        return leaves[0] if isinstance(real, torch.Tensor) else leaves
    return found


def _applied(tape: Tape, function: Any, name: str, args: Any, kwargs: dict[str, Any], dtype: np.dtype) -> Any:
    if name in MOVES and not any(isinstance(x, Traced) for x in _pytree.tree_leaves((args[MOVES[name] :], kwargs))):
        return _moved(tape, function, MOVES[name], args, kwargs, dtype)
    if name not in RULES:
        raise NoRule
    formals = function._schema.arguments
    named = {each.name: each.default_value for each in formals if each.has_default_value()}
    named |= dict(zip((each.name for each in formals), args, strict=False)) | kwargs
    return RULES[name](tape, Arguments(tape, _pytree.tree_map_only(torch.Tensor, _operand, named), dtype))


def _moved(tape: Tape, function: Callable[..., Any], copied: int, args: Any, kwargs: Any, dtype: np.dtype) -> Any:
    """PyTorch itself moves the addresses."""

    def addresses(value: Any) -> torch.Tensor:
        if _operand(value).dtype != dtype:
            raise NoRule
        return torch.tensor(tape.traced(_operand(value)).addresses)

    result = function(*_pytree.tree_map(addresses, list(args[:copied])), *args[copied:], **kwargs)
    # What is empty for this batch might not be for a larger one.
    if not all(each.numel() for each in _pytree.tree_leaves(result)):
        raise NoRule
    return _pytree.tree_map(lambda each: Traced(each.numpy(), dtype), result)


def _operand(value: Any) -> Operand:
    if isinstance(value, Traced):
        return value
    if not isinstance(value, torch.Tensor) or value.dtype == torch.bfloat16 or value.device.type != "cpu":
        raise NoRule
    return np.asarray(value.detach().numpy())


def _by_name(node: fx.Node, value: Any) -> dict[str, Any]:
    if isinstance(value, list | tuple):
        return {f"{node.name}[{place}]": each for place, each in enumerate(value)}
    return {node.name: value}


def _arrays(values: Mapping[fx.Node, Any]) -> Arrays:
    named = {name: x for node, each in values.items() for name, x in _by_name(node, each).items()}
    return {
        name: x.detach().numpy()
        for name, x in named.items()
        if isinstance(x, torch.Tensor) and x.dtype != torch.bfloat16
    }
