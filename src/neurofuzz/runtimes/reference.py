"""What a model should give, and by how much rounding may move that. This runs in a worker.

The model is run in float64, then again with every step that rounds disturbed by about a hundred times float32's
rounding error. How far the outputs move is the model's own sensitivity: cancellation, steep functions and near
ties all show in it. Steps that only move or select values are not disturbed, so exact ties are still judged.
"""

from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor

from neurofuzz.graph import steps
from neurofuzz.graph.node import Node, PlainGraph, UnsupportedGraph
from neurofuzz.graph.operator_table import Trait
from neurofuzz.graph.reader import read_graph
from neurofuzz.graph.tensors import Placement, to_torch
from neurofuzz.models.base import Arrays
from neurofuzz.runtimes.integer_operators import written_out
from neurofuzz.runtimes.oracle import Expected

_RELATIVE, _ABSOLUTE = 1e-5, 1e-6
_MARGIN, _LEAST_TOLERANCE, _UNSTABLE = 8, 1e-5, 0.02
_LARGEST, _SMALLEST = 1e9, 1e-18  # so that a cube, and a square, still fit float32
_SUBNORMAL = float(np.finfo(np.float32).smallest_normal)
_RECURRENT = ("RNN", "GRU", "LSTM")
_STEEP_AT_ZERO = ("Div", "Log", "LpNormalization", "Mod", "Pow", "Reciprocal", "ReduceLogSum")


class Float64Reference:
    """Computes the expected values of a model, and their tolerances."""

    def expected(self, model: bytes, inputs: Arrays, pairs: int) -> dict[str, Expected]:
        """For every computed value, from this many pairs of opposite disturbances."""
        graph = read_graph(onnx.load_from_string(model))
        program = _PerturbedModel(written_out(graph), inputs)
        exact = program.run()
        moved = {name: np.zeros(value.shape) for name, value in exact.items()}
        with np.errstate(all="ignore"):
            for seed, sign in ((seed, sign) for seed in range(pairs * program.rounds) for sign in (1, -1)):
                for name, value in program.run(np.random.default_rng(seed), sign).items():
                    both_nan = np.isnan(value) & np.isnan(exact[name])
                    distance = abs(value.astype(np.float64) - exact[name])
                    moved[name] = np.maximum(moved[name], np.where(both_nan, 0, distance))
            expected = program.with_tolerances(exact, moved)
        return {name: expected[name] for node in graph.nodes for name in node.outputs if name}


class _PerturbedModel:
    """A model in float64 that can be run with noise in place of float32's rounding."""

    def __init__(self, graph: PlainGraph, inputs: Arrays) -> None:
        if lacking := sorted({node.qualified_op for node in graph.nodes if not node.operator.interpret}):
            raise UnsupportedGraph(f"it lacks {', '.join(lacking)}")
        self.constants = {name: _widened(array) for name, array in graph.constants.items()}
        self.inputs, self.nodes = inputs, graph.nodes
        self.given = self.constants | {name: _widened(array) for name, array in inputs.items()}
        placement = Placement().double()
        self.steps = [steps.bind(node, self.constants, placement, {}) for node in self.nodes]
        self._gaps: dict[str, Tensor] = {}  # from the first run, which is undisturbed
        self.rounds = any(not node.is_a(Trait.EXACT) for node in self.nodes)

    def run(self, rng: np.random.Generator | None = None, sign: int = 0) -> Arrays:
        def disturbed(value: Tensor, floor: Any) -> Tensor:
            if rng is None or not value.is_floating_point():
                return value
            noise = rng.uniform(-0.5, 0.5, value.shape)
            noise = sign * (noise + np.copysign(0.5, noise))
            return torch.as_tensor(value.numpy() + noise * (_RELATIVE * abs(value.numpy()) + floor))

        values = dict(self.given)
        for node, step in zip(self.nodes, self.steps, strict=True):
            if rng is None or node.is_a(Trait.EXACT):
                steps.run([step], values)
                if node.op == "Equal" or node.attributes.get("to") == onnx.TensorProto.BOOL:
                    self._note_crossing(node, values)
                continue
            # Disturbing the operands too shows cancellation within the step.
            local = {n: values[n] if n in self.constants else disturbed(values[n], 0) for n in step.inputs if n}
            steps.run([step], local)
            for name in filter(None, node.outputs):
                values[name] = disturbed(local[name], _least_error(node, values, local[name]))
        return {name: values[name].numpy() for node in self.nodes for name in node.outputs if name}

    def _note_crossing(self, node: Node, values: dict[str, Tensor]) -> None:
        """No disturbance lands exactly on equality, so one that crosses it counts as having done so."""
        first, *rest = (values[name].double() for name in node.inputs)
        gap, name = first - sum(rest), node.outputs[0]
        crossed = gap * self._gaps.setdefault(name, gap) < 0
        values[name] = values[name] ^ crossed

    def with_tolerances(self, exact: Arrays, moved: Arrays) -> dict[str, Expected]:
        """The specification says little about NaN and overflow, so nothing computed from either is judged."""
        known = self.inputs | exact
        undefined = {name for name, array in self.inputs.items() if not (abs(array.astype(float)) < _LARGEST).all()}
        expected: dict[str, Expected] = {}
        tied: set[str] = set()
        levels = _Requantisation(self.given, exact)
        for node in self.nodes:
            is_lost = bool(undefined.intersection(node.inputs)) or _may_overflow(node, known)
            is_lost |= _may_underflow(node, known)
            # A few disturbances can't try every way in which several near ties may fall together.
            after_tie = bool(tied.intersection(node.inputs))
            is_lost |= after_tie and (node.is_a(Trait.COMBINES) or len(tied.intersection(node.inputs)) > 1)
            slack = levels.slack_of(node)
            is_lost |= slack == np.inf
            # A computed zero point that is near a tie shifts every level, and so changes which of them saturate.
            if node.op == "QuantizeLinear" and node.has_input(2):
                is_lost |= bool(np.any(moved.get(node.inputs[2], 0)))
            least = slack + _SUBNORMAL  # A runtime may flush such numbers to zero.
            for name in filter(None, node.outputs):
                is_open = is_lost or (name == node.outputs[0] and self._is_padded(node, exact))
                size = abs(exact[name].astype(np.float64))
                is_tame = size + moved[name] < _LARGEST
                is_stable = moved[name] <= _UNSTABLE * np.maximum(size, np.median(np.where(is_tame, size, 0)) + 1e-3)
                tolerance = np.where(
                    is_tame & is_stable, _MARGIN * moved[name] + _LEAST_TOLERANCE * size + least, np.inf
                )
                if node.op == "Sqrt":  # the one operator whose NaN is specified
                    tolerance = np.where(np.isnan(size) & (moved[name] == 0), 0, tolerance)
                tied.update([name] if not is_stable.all() and (after_tie or node.is_a(Trait.DISCONTINUOUS)) else [])
                undefined.update([name] if is_open or not is_tame.all() else [])
                expected[name] = Expected(exact[name], np.full(size.shape, np.inf) if is_open else tolerance)
        return expected

    def _is_padded(self, node: Node, exact: Arrays) -> bool:
        """Whether a recurrent layer has steps after a sequence's end, whose outputs the specification does not give."""
        if node.op not in _RECURRENT or not node.has_input(4):
            return False
        lengths = exact[name] if (name := node.inputs[4]) in exact else self.given[name].numpy()
        return bool(lengths.min() < exact[node.outputs[0]].shape[node.attributes.get("layout", 0)])


def _least_error(node: Node, values: dict[str, Tensor], result: Tensor) -> float | np.ndarray:
    """The rounding error that even the smallest elements of a step's result may have."""
    if node.op == "Softplus":  # As x + log(1 + exp(-x)), it is off by a rounding of x.
        return np.asarray(_ABSOLUTE * np.maximum(1, abs(values[node.inputs[0]].numpy()) / 4))
    if node.op == "LRN":  # A running sum of squares keeps a rounding of the largest.
        largest = node.attributes.get("alpha", 1e-4) * float(values[node.inputs[0]].square().max())
        return np.asarray(_ABSOLUTE + np.finfo(np.float32).eps * largest * abs(result.numpy()))
    if node.op in _RECURRENT:  # The error of each gate scales a state, in every step.
        return _RELATIVE * max(1, float(result.abs().max()))
    return _ABSOLUTE * max(1, float(result.abs().max()) if node.is_a(Trait.SPREADS_ERROR) else 0)


class _Requantisation:
    """Integer kernels round their sums in their own ways, so a value that is quantised again may be one level off."""

    def __init__(self, given: dict[str, Tensor], exact: Arrays) -> None:
        self._given, self._exact = given, exact
        self._dequantised: set[str] = set()  # and all that is computed from such values
        self._slacks: dict[str, float] = {}
        self._steps: dict[str, float] = {}  # the scale of each value that may still be on a grid

    def slack_of(self, node: Node) -> float:
        """How far its results may be off for that reason. Each node is asked once, in order."""
        if node.op == "DequantizeLinear" or self._dequantised.intersection(node.inputs):
            self._dequantised.update(node.outputs)
        slack = max((self._slacks.get(name, 0) for name in node.inputs), default=0)
        step = max((self._steps.get(name, 0) for name in node.inputs), default=0)
        if node.op == "DequantizeLinear":
            step = self._steps[node.outputs[0]] = self._scales(node).max()
            slack *= step * (1 + _RELATIVE)
        elif slack and not node.is_a(Trait.RESHAPE):
            slack = np.inf
        elif node.op == "QuantizeLinear" and node.inputs[0] in self._dequantised:
            # Optimisers merge two quantisations in a row into one, which may move a value by a level of either.
            slack = max(1, np.ceil(step / self._scales(node).min()))
        elif node.is_a(Trait.EXACT | Trait.ARITHMETIC):
            self._steps |= dict.fromkeys(node.outputs, step)
        self._slacks |= dict.fromkeys(node.outputs, slack)
        return float(slack)

    def _scales(self, node: Node) -> np.ndarray:
        name = node.inputs[1]
        return self._exact[name] if name in self._exact else self._given[name].numpy()


def _may_overflow(node: Node, known: Arrays) -> bool:
    """Whether a product leaves float32's range in some order of its factors."""
    operand = known.get(node.inputs[0]) if node.op == "ReduceProd" else None
    return operand is not None and np.log(abs(operand).clip(1)).sum() > np.log(1e30)


def _may_underflow(node: Node, known: Arrays) -> bool:
    """Whether it matters here that float32, or a runtime that flushes tiny numbers, may hold zero for an operand."""
    if node.op not in _STEEP_AT_ZERO and not node.is_a(Trait.DISCONTINUOUS):
        return False
    least = _SMALLEST if node.op in _STEEP_AT_ZERO else _SUBNORMAL
    sizes = (abs(known[name]) for name in node.inputs if name in known and known[name].dtype.kind == "f")
    return any(((size > 0) & (size < least)).any() for size in sizes)


def _widened(array: np.ndarray) -> Tensor:
    return to_torch(array.astype(np.float64) if array.dtype.kind == "f" else array)


def host() -> tuple[Float64Reference, Any]:
    torch.set_num_threads(1)
    return Float64Reference(), str(torch.__version__)
