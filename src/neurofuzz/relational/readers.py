"""What the prover asks of a model's graph, and which graphs a proof must hold for."""

from collections.abc import Iterator, Mapping
from typing import Protocol

from neurofuzz.bounds.lowering import model as lowering
from neurofuzz.bounds.lowering.tensor import Value
from neurofuzz.bounds.precision import Unbounded
from neurofuzz.models.base import Arrays, Model
from neurofuzz.relational.tape import Tape, Traced
from neurofuzz.target.target import Target
from neurofuzz.target.wrappers.wiring import WiredModel

_TELLING = ("TopK", "IsNaN", "IsInf", "Reciprocal", "ReduceSum", "ReduceL1", "Abs")
_LAYERS = ("Gemm", "MatMul", "Conv", "ConvTranspose", "Einsum", "LSTM", "GRU", "RNN")


class GraphReader(Protocol):
    """It is given a single test first, and then a larger batch if the model takes one."""

    @property
    def doubt(self) -> str:
        """Why the model may do more than this graph shows, if it may."""

    def shallower(self) -> "GraphReader | None":
        """A reader that cuts just before the graph's last choice, if that leaves out many steps."""

    def trace(self, tape: Tape, feed: Arrays, inputs: Mapping[str, Traced]) -> tuple[dict[str, Traced], Arrays]:
        """Write the steps of one call. Returns the outputs, and the real value of each name in `tape.named`."""

    def check_batch(self, feed: Arrays) -> None:
        """Raise Unbounded if a constant of the traced calls has another value in this larger batch."""

    def bounded(self, inputs: Mapping[str, Value]) -> Mapping[str, Value | Unbounded]:
        """The graph's inner values, lowered for the interval bounds."""

    def rerun(self, leaves: Arrays) -> Arrays:
        """The values from the cut on, in the real runtime, had the first call's leaves been these."""

    def has_no_negative_zero(self, leaf: str) -> bool: ...


def may_hold_limiter(target: Target, is_quick: bool) -> bool | None:
    """Whether an ONNX graph ends in operators that intervals handle badly. None for PyTorch, which is slow to ask."""
    if (model := _adapter(target)).kind in lowering.PYTORCH:
        return None
    try:
        graph = next(lowering.onnx_versions(model, [], is_quick)).graph
    except Unbounded:
        return False
    needed, weights = {each.name for each in graph.output}, {each.name for each in graph.initializer}
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            if node.op_type in _TELLING or (node.op_type == "Div" and node.input[1] not in weights):
                return True
            needed.update(() if node.op_type in _LAYERS else node.input)
    return False


def _adapter(target: Target) -> Model:
    model = target.runner.model
    return model.inner if isinstance(model, WiredModel) else model


def readers(target: Target) -> Iterator[GraphReader]:
    """Raises Unbounded if the model has no graph."""
    if target.spec.model.isolate or target.spec.model.reset:
        raise Unbounded("the model is isolated, or keeps state to itself")
    model = _adapter(target)
    if model.kind in lowering.PYTORCH:
        from neurofuzz.relational.torch_reader import TorchReader

        yield TorchReader(model)
        return
    from neurofuzz.relational.onnx_reader import OnnxReader

    for proto in lowering.onnx_versions(model, target.spec.model.outputs or []):
        yield OnnxReader(proto)
