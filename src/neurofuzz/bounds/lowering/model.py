"""A target's model as nodes, whatever its format."""

from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from neurofuzz.bounds.lowering.tensor import Tensor, Value, moved, stacked
from neurofuzz.bounds.nodes.base import InputNode
from neurofuzz.bounds.precision import Unbounded, precision_of
from neurofuzz.files import MEGABYTE
from neurofuzz.models.base import Model
from neurofuzz.models.runner import BatchingMode
from neurofuzz.space.space import Space
from neurofuzz.target.target import Target
from neurofuzz.target.wrappers.wiring import WiredModel

if TYPE_CHECKING:
    import onnx

_QUICK_BYTES, _QUICK_ELEMENTS = 24 * MEGABYTE, 1_500_000
PYTORCH = ("PyTorch module", "PyTorch program")
TOO_LARGE = "the model is too large for the quick bounds of a search; neurofuzz prove takes it"
BATCH_DEPENDENT = "the model's output depends on the rest of its batch"


Outputs = dict[str, Value | Unbounded]


class ModelLowering(Protocol):
    """Lowers a model's inputs to its outputs. The first call is one test; an axis that grows later is the batch."""

    doubt: str  # why the model may do more than this graph shows, if it may
    is_quantised: bool

    def __call__(self, inputs: Mapping[str, Value]) -> Outputs: ...


def graphs(target: Target, is_quick: bool) -> Iterator[ModelLowering]:
    """Each graph that the model may run as. A proof must hold for all of them."""
    runner = target.runner
    if target.spec.model.isolate:
        raise Unbounded("an isolated model can't be looked into")
    if runner.batching is BatchingMode.UNREPEATABLE or target.spec.model.reset:
        raise Unbounded("the model is random, or keeps state to itself")
    if runner.batching is BatchingMode.BATCH_DEPENDENT:
        raise Unbounded(BATCH_DEPENDENT)
    model = runner.model.inner if isinstance(runner.model, WiredModel) else runner.model
    if model.kind in PYTORCH:
        if is_quick:
            raise Unbounded("a search doesn't wait for a PyTorch model's graph; neurofuzz prove captures it")
        from neurofuzz.bounds.lowering.torch_graph import TorchLowering

        yield TorchLowering(model)
    else:
        yield from _onnx_graphs(model, target.spec.model.outputs or [], is_quick)


def _onnx_graphs(model: Model, exposed: Sequence[str], is_quick: bool) -> Iterator[ModelLowering]:
    written = next(versions := onnx_versions(model, exposed, is_quick))
    from neurofuzz.bounds.lowering.onnx_graph import OnnxLowering

    yield OnnxLowering(written, _QUICK_ELEMENTS if is_quick else np.inf, TOO_LARGE)
    # The optimiser pads channels to whole blocks, so the size of its graph says little.
    yield OnnxLowering(next(versions))
    for without_exposed in versions:
        yield _MergedLowering(OnnxLowering(without_exposed), OnnxLowering(written))


def onnx_versions(model: Model, exposed: Sequence[str], is_quick: bool = False) -> Iterator["onnx.ModelProto"]:
    """The graph as it is written, and as onnxruntime's optimiser rewrites it, with the exposed values and without."""
    if model.kind != "ONNX model":
        raise Unbounded(f"this {model.kind} has no graph that can be bounded; ONNX and PyTorch models do")
    from neurofuzz.graph.reader import read_model
    from neurofuzz.graph.session import optimised
    from neurofuzz.models.onnx.model import OnnxModel

    if type(model) is not OnnxModel:
        raise Unbounded("a model in a worker process has no graph here to bound")
    if is_quick and model.files.size > _QUICK_BYTES:
        raise Unbounded(TOO_LARGE)
    yield (proto := model.proto())
    yield optimised(proto)
    # An inner value that the target reads may prevent a rewrite that the user's own session makes.
    if exposed:
        import onnx_ir as ir

        from neurofuzz.graph import editing

        editing.remove_outputs(own := read_model(proto, inline=False), exposed)
        if own.graph.outputs:
            yield optimised(ir.serde.serialize_model(own))


class _MergedLowering:
    """A graph that lacks some outputs, completed with those of another."""

    doubt, is_quantised = "", False

    def __init__(self, graph: ModelLowering, other: ModelLowering) -> None:
        self.graph, self.other = graph, other

    def __call__(self, inputs: Mapping[str, Value]) -> Outputs:
        return self.other(inputs) | self.graph(inputs)


def input_values(space: Space, source: InputNode, columns: np.ndarray) -> dict[str, Value]:
    """Each input of the model: fixed, or read from `source`. `columns` is (space.size,) or (batch, space.size)."""
    values: dict[str, Value] = {}
    for name, each in space.inputs.items():
        shape = (*columns.shape[:-1], *each.shape)
        if each.value is None:
            values[name] = Tensor(source, columns[..., space.columns[name]].reshape(shape), precision_of(each.dtype))
        else:
            values[name] = np.broadcast_to(each.value.astype(each.dtype).reshape(each.shape), shape).copy()
    return values


def lower(target: Target, graph: ModelLowering, inputs: Mapping[str, Value]) -> Outputs:
    """The outputs of one test run alone, as `Runner.alone` runs it. No value here has a batch axis."""
    copies = target.runner.model.fixed_batch or 1
    batch = {name: moved(value, np.broadcast_to, (copies, *value.shape)) for name, value in inputs.items()}
    return {
        name: found if isinstance(found, Unbounded) else moved(found, np.take, 0, 0)
        for name, found in lower_batch(target, graph, batch, copies).items()
    }


def lower_batch(target: Target, graph: ModelLowering, batch: dict[str, Value], rows: int) -> Outputs:
    """Inputs and outputs have their rows on axis 0."""
    runner = target.runner
    outputs = _driven(target, runner.model, graph, batch) if isinstance(runner.model, WiredModel) else graph(batch)
    assert runner.layouts is not None
    return {
        name: found
        if isinstance(found := outputs.get(name, Unbounded(f"the graph lacks the output {name}")), Unbounded)
        else moved(found, layout.batch_first, rows)
        for name, layout in runner.layouts.items()
    }


def _driven(target: Target, model: WiredModel, graph: ModelLowering, batch: dict[str, Value]) -> Outputs:
    reasons: dict[str, Unbounded] = {}

    def call(given: dict[str, _TorchLike]) -> dict[str, _TorchLike]:
        outputs = graph({name: wire.value for name, wire in given.items()})
        reasons.update({name: each for name, each in outputs.items() if isinstance(each, Unbounded)})
        if lost := reasons.keys() & set(target.spec.model.state.values()):
            raise reasons[min(lost)]
        return {name: _TorchLike(value) for name, value in outputs.items() if not isinstance(value, Unbounded)}

    library = SimpleNamespace(moveaxis=lambda wire, *axes: wire.each(np.moveaxis, *axes), stack=_stack)
    outputs = model.drive(call, {name: _TorchLike(value) for name, value in batch.items()}, library)
    return {**{name: wire.value for name, wire in outputs.items()}, **reasons}


class _TorchLike:
    """A value with the little of PyTorch's interface that `WiredModel.drive` uses."""

    def __init__(self, value: Value) -> None:
        self.value, self.ndim = value, value.ndim

    def each(self, move: Any, *arguments: Any) -> "_TorchLike":
        return _TorchLike(moved(self.value, move, *arguments))

    def contiguous(self) -> "_TorchLike":
        return self

    def __iter__(self) -> Any:
        return (self.each(np.take, frame, 0) for frame in range(self.value.shape[0]))


def _stack(wires: list[_TorchLike], axis: int) -> _TorchLike:
    values: list[Any] = [wire.value for wire in wires]
    return _TorchLike(
        stacked(values, axis) if any(isinstance(each, Tensor) for each in values) else np.stack(values, axis)
    )
