"""A PyTorch model as nodes, through the graph that torch.export captures.

Constants and the movement of elements are left to PyTorch itself.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import fx
from torch.export import ExportedProgram
from torch.utils import _pytree

from neurofuzz.bounds.lowering import torch_recurrent
from neurofuzz.bounds.lowering.tensor import Tensor, Value, rearranged
from neurofuzz.bounds.lowering.torch_capture import capture
from neurofuzz.bounds.lowering.torch_rules import MOVES, RULES, SHAPED
from neurofuzz.bounds.nodes.affine import WeightedSum
from neurofuzz.bounds.nodes.base import BoundNode, ancestry
from neurofuzz.bounds.precision import READS_BATCH_SIZE, Unbounded, precision_of

_CHECKS = ("_assert_tensor_metadata", "_assert_scalar", "_assert_async", "sym_constrain_range_for_size")
_PRODUCTS = ("linear", "addmm", "mm", "bmm", "matmul")
# How many roundings of float32 it amounts to, to cut both factors of a product short.
_CUT_SHORT = {"tf32": 2**15, "bf16": 2**18}


class TorchLowering:
    """Lowers a PyTorch model to bound nodes, exporting it once for each shape of input."""

    is_quantised = False

    def __init__(self, adapter: Any) -> None:
        self._adapter, self.doubt = adapter, ""
        self._programs: dict[tuple[tuple[int, ...], ...], ExportedProgram] = {}
        self._constants: set[int] = set()  # those that are computed for a single test

    def __call__(self, inputs: Mapping[str, Value]) -> dict[str, Value | Unbounded]:
        *_, flat = self.values(inputs).values()
        outputs: dict[str, Any] = _pytree.tree_unflatten(list(flat), self.program(inputs).call_spec.out_spec)
        return outputs

    def values(self, inputs: Mapping[str, Value]) -> dict[fx.Node, Any]:
        """The value of every node of the export, in order. The last is the list of its outputs."""
        program = self.program(inputs)
        lowering = _FxLowering(program.graph_module)
        with torch.no_grad():
            flat = lowering.run(*map(_as_torch, program_arguments(program, inputs)), enable_io_processing=False)
        if program is next(iter(self._programs.values())):
            self._constants |= lowering.constants
        elif lowering.constants - self._constants:
            # Such as `torch.ones_like(x).sum(0)`.
            raise Unbounded(READS_BATCH_SIZE)
        return lowering.env | {list(lowering.env)[-1]: list(map(_as_numpy, flat))}

    def program(self, inputs: Mapping[str, Value]) -> ExportedProgram:
        """The export for inputs of these shapes."""
        shapes = tuple(each.shape for each in inputs.values())
        if shapes not in self._programs:
            grown = zip(inputs, next(iter(self._programs), shapes), shapes, strict=True)
            axes = {name: int(np.argmax(np.not_equal(first, now))) for name, first, now in grown if first != now}
            example = {
                name: torch.tensor(np.zeros(each.shape, each.precision.dtype) if isinstance(each, Tensor) else each)
                for name, each in inputs.items()
            }
            self._programs[shapes], doubt = capture(self._adapter, example, axes)
            self.doubt = self.doubt or doubt
        return self._programs[shapes]


def program_arguments(program: ExportedProgram, inputs: Mapping[str, Any]) -> list[Any]:
    """The export's weights and these inputs, in the order that its graph takes them."""
    stored, fed = {**program.state_dict, **program.constants}, iter(inputs.values())
    return [next(fed) if spec.target is None else stored[spec.target] for spec in program.graph_signature.input_specs]


class _FxLowering(fx.Interpreter):
    """Walks an exported FX graph with symbolic tensors."""

    def __init__(self, module: fx.GraphModule) -> None:
        super().__init__(module, garbage_collect_values=False)
        self.constants: set[int] = set()  # for each constant that it computes, a hash of its distinct values

    def run_node(self, n: fx.Node) -> Any:
        if n.op != "call_function":
            return super().run_node(n)
        args, kwargs = self.fetch_args_kwargs_from_env(n)
        try:
            result = _lower(n, args, kwargs)
        except Unbounded as reason:
            return reason
        if (
            isinstance(result, torch.Tensor)
            and not getattr(n.target, "is_view", False)
            and n.target is not torch.ops.aten.clone.default
        ):
            self.constants.add(hash(np.unique(result.detach().cpu().double().numpy()).tobytes()))
        return result


def _lower(node: fx.Node, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    leaves = _pytree.tree_leaves((args, kwargs))
    function: Any = node.target
    if function is operator.getitem and isinstance(args[0], list | tuple):
        return args[0][args[1]]
    if reason := next((each for each in leaves if isinstance(each, Unbounded)), None):
        raise reason
    if not isinstance(function, torch._ops.OpOverload) or function.namespace != "aten":
        raise Unbounded(f"there is no sound rule for {getattr(function, '__name__', function)}")
    name = function.overloadpacket.__name__
    if name in torch_recurrent.KINDS:
        if _fewer_digits("rnn"):
            raise Unbounded(f"there is no sound rule for {name} in reduced precision")
        return torch_recurrent.recurrent(name, _arguments(function, args, kwargs))
    if torch.Tag.nondeterministic_seeded in function.tags:
        raise Unbounded("the model is random")
    if "empty" in name:
        raise Unbounded(f"there is no sound rule for {name}")
    if name in _CHECKS:
        return None
    if name in SHAPED and isinstance(args[0], Tensor):
        args = (_as_torch(np.zeros(args[0].shape, args[0].precision.dtype)), *args[1:])
    if not any(isinstance(each, Tensor) for each in _pytree.tree_leaves((args, kwargs))):
        return function(*args, **kwargs)
    if name not in RULES and name not in MOVES:
        raise Unbounded(f"there is no sound rule for {name}")
    declared = _pytree.tree_leaves(node.meta["val"])[0]
    if declared.device.type != "cpu" or not (declared.is_floating_point() or declared.dtype in _WHOLE):
        raise Unbounded("the model does not compute with real numbers on the CPU")
    dtype = _dtype(declared.dtype)
    if name in MOVES:
        return _moved(function, MOVES[name], args, kwargs, dtype)
    result = RULES[name](_arguments(function, args, kwargs) | {"dtype": dtype})
    if not isinstance(result, Tensor) or (result.shape, result.precision) != (declared.shape, precision_of(dtype)):
        raise Unbounded(f"there is no sound rule for this kind of {name}")
    if name in _PRODUCTS or name.startswith("conv"):
        operands = {each.node for each in leaves if isinstance(each, Tensor)}
        _allow_fewer_digits(result.node, operands, "matmul" if name in _PRODUCTS else "conv")
    if isinstance(node.meta["val"], torch.Tensor):
        return result
    return [result, *[Unbounded(f"there is no sound rule for the further outputs of {name}")] * len(node.meta["val"])]


def _arguments(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    named = {each.name: each.default_value for each in function._schema.arguments if each.has_default_value()}
    named |= dict(zip((each.name for each in function._schema.arguments), args, strict=False)) | kwargs
    return dict(_pytree.tree_map_only(torch.Tensor, _as_numpy, named, is_leaf=lambda each: isinstance(each, Tensor)))


def _fewer_digits(kind: str) -> list[str]:
    """The user may have let the CPU multiply in TF32 or bfloat16. Settings for CUDA don't reach it."""
    switches = [getattr(torch.backends.mkldnn, each, None) for each in ("matmul", kind)]
    settings = [each.fp32_precision for each in switches if each is not None]
    # Before PyTorch 2.9 there is one setting. Later versions refuse to read it once the new ones are set.
    settings = settings or [{"high": "tf32", "medium": "bf16"}.get(torch.get_float32_matmul_precision(), "")]
    return [each for each in settings if each in _CUT_SHORT]


def _allow_fewer_digits(node: BoundNode, operands: set[BoundNode], kind: str) -> None:
    settings = _fewer_digits(kind)
    newest = max(each.number for each in operands)
    for each in ancestry(node):
        if each.number > newest and isinstance(each, WeightedSum) and each.precision.dtype == np.float32:
            each.roundings += max((_CUT_SHORT[setting] for setting in settings), default=0)


def _moved(
    function: Callable[..., Any], copied: int, args: tuple[Any, ...], kwargs: dict[str, Any], dtype: np.dtype
) -> Any:
    """The first `copied` arguments are what it copies from."""
    sources, structure = _pytree.tree_flatten(list(args[:copied]))
    values = [_as_numpy(each) for each in sources]
    varies_otherwise = any(isinstance(each, Tensor) for each in _pytree.tree_leaves((args[copied:], kwargs)))
    dtypes = {each.precision.dtype if isinstance(each, Tensor) else each.dtype for each in values}
    if varies_otherwise or dtypes != {dtype}:
        raise Unbounded(f"there is no sound rule for this kind of {function}")
    is_list = []

    def move(*indices: np.ndarray) -> Sequence[np.ndarray]:
        given = _pytree.tree_unflatten([torch.tensor(each, dtype=torch.float64) for each in indices], structure)
        try:
            result = function(*given, *args[copied:], **kwargs)
        except RuntimeError as error:
            raise Unbounded(f"there is no sound rule for this kind of {function}") from error
        is_list.append(not isinstance(result, torch.Tensor))
        return [each.numpy() for each in _pytree.tree_leaves(result)]

    results = rearranged(values, move)
    if not all(each.index.size for each in results):
        raise Unbounded(f"{function} gives an empty tensor, which may not be empty in a larger batch")
    return results if is_list[0] else results[0]


_WHOLE = (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)


def _dtype(dtype: torch.dtype) -> np.dtype:
    if dtype not in (*_WHOLE, torch.float16, torch.float32, torch.float64):
        raise Unbounded(f"the model computes in {dtype}")
    return torch.empty(0, dtype=dtype).numpy().dtype


def _as_torch(value: Any) -> Any:
    return torch.tensor(value) if isinstance(value, np.ndarray) else value


def _as_numpy(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    _dtype(value.dtype)
    return value.detach().cpu().numpy()
