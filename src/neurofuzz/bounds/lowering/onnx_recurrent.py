"""Rules for RNN, GRU and LSTM, which are unrolled over their frames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from neurofuzz.bounds.lowering import layers, reductions
from neurofuzz.bounds.lowering.arithmetic import add, curve, multiply, number, subtract
from neurofuzz.bounds.lowering.onnx_rules import Attributes
from neurofuzz.bounds.lowering.tensor import Tensor, Value, constant, lifted, moved, rearranged, stacked
from neurofuzz.bounds.nodes import binary, smooth
from neurofuzz.bounds.precision import Unbounded
from neurofuzz.graph.operator_table import extend

# The recurrent kernels have approximations of their own, which may leave the range at either end.
_SIGMOID = replace(smooth.SIGMOID, absolute=4e-6, least=-(2.0**-20), most=1 + 2.0**-20)
_TANH = replace(smooth.TANH, absolute=4e-6, least=-1 - 2.0**-20, most=1 + 2.0**-20)
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "sigmoid": lambda x: curve(x, _SIGMOID),
    "tanh": lambda x: curve(x, _TANH),
    "relu": layers.relu,
}


@dataclass(frozen=True)
class _CellBounds:
    """The weights of one direction, with the gates on axis 0."""

    given: Attributes
    on_input: np.ndarray  # (gates, hidden, inputs)
    on_state: np.ndarray  # (gates, hidden, hidden)
    biases: np.ndarray  # (gates, hidden, 2): the input's and the state's
    peepholes: np.ndarray | None  # (3, hidden)
    activations: Sequence[Callable[[Tensor], Tensor]]

    def gate(self, gate: int, x: Tensor | None, state: Tensor | None) -> Tensor:
        """The products and biases of these operands as one sum, since a kernel may add them in any order."""
        sides = [(x, self.on_input, 0), (state, self.on_state, 1)]
        operands = [each for each, _, _ in sides if each is not None]
        weights = [np.c_[each[gate], self.biases[gate, :, at]] for operand, each, at in sides if operand is not None]

        def with_ones(one: np.ndarray, *parts: np.ndarray) -> list[np.ndarray]:
            return [np.hstack([np.c_[part, np.broadcast_to(one, len(part))] for part in parts])]

        return reductions.matmul(rearranged([number(1), *operands], with_ones)[0], np.hstack(weights).T)

    def rnn(self, x: Tensor, state: Tensor) -> list[Tensor]:
        return [self.activations[0](self.gate(0, x, state))]

    def gru(self, x: Tensor, state: Tensor) -> list[Tensor]:
        update, reset = (self.activations[0](self.gate(gate, x, state)) for gate in (0, 1))
        if self.given.get("linear_before_reset"):
            # A kernel may add the input's bias last, so it joins the other terms in one sum.
            operands = rearranged([x, multiply(reset, self.gate(2, None, state))], lambda *parts: [np.hstack(parts)])
            widened = np.concatenate([self.on_input[2], np.eye(state.shape[1])], 1)
            total = replace(self, on_input=np.stack([widened] * 3)).gate(2, operands[0], None)
        else:
            total = self.gate(2, x, multiply(reset, state))
        fresh = self.activations[1](total)
        mixed = add(multiply(subtract(number(1), update), fresh), multiply(update, state))
        # A kernel may compute it as fresh + update * (state - fresh).
        for end in (fresh, state):
            mixed = mixed.then(binary.ErrorMargin(mixed.flat, end.flat, 4 * x.precision.unit))
        return [mixed.then(binary.Interpolation(mixed.flat, fresh.flat, state.flat, update.flat, x.precision))]

    def lstm(self, x: Tensor, state: Tensor, memory: Tensor) -> list[Tensor]:
        def gate(number: int, seen: Tensor) -> Tensor:
            total = self.gate(number, x, state)
            if self.peepholes is not None:
                total = add(total, multiply(seen, self.peepholes[number]))
            return self.activations[0](total)

        fresh = self.activations[1](self.gate(3, x, state))
        memory = add(multiply(gate(2, memory), memory), multiply(gate(0, memory), fresh))
        return [multiply(gate(1, memory), self.activations[2](memory)), memory]


def _unrolled(step: Callable[..., list[Tensor]], states: int, usual: list[str]) -> Callable[..., list[Tensor]]:
    def rule(given: Attributes, x: Value, *rest: Value | None) -> list[Tensor]:
        on_input, on_state, biases, lengths, *first, peepholes = (*rest, *[None] * 7)[: 5 + states]
        precision = next(each.precision for each in (x, *rest) if isinstance(each, Tensor))
        frames, (steps, batch, _) = lifted(x, precision), x.shape
        on_input, on_state, biases, peepholes, lengths = (
            None if each is None else constant(each, "a weight or a length of a recurrent layer")
            for each in (on_input, on_state, biases, peepholes, lengths)
        )
        assert isinstance(on_input, np.ndarray)
        assert isinstance(on_state, np.ndarray)
        directions, hidden = len(on_state), on_state.shape[2]
        names = [name.lower() for name in given.get("activations", usual * directions)]
        is_unusual = any(given.get(key) for key in ("layout", "input_forget")) or "clip" in given
        is_ragged = isinstance(lengths, np.ndarray) and (lengths != steps).any()
        if is_unusual or is_ragged or precision.dtype != np.float32 or not set(names) <= set(_ACTIVATIONS):
            raise Unbounded("there is no sound rule for this kind of recurrent layer")
        sequences, lasts = [], []
        for side in range(directions):
            both = np.zeros(2 * on_state.shape[1]) if biases is None else np.asarray(biases)[side]
            cell = _CellBounds(
                given,
                on_input[side].reshape(-1, hidden, on_input.shape[2]),
                on_state[side].reshape(-1, hidden, hidden),
                np.moveaxis(both.reshape(2, -1, hidden), 0, -1),
                None if peepholes is None else np.asarray(peepholes)[side].reshape(3, hidden),
                [_ACTIVATIONS[name] for name in names[side * len(usual) :]],
            )
            starts = (np.zeros((batch, hidden)) if each is None else moved(each, np.take, side, 0) for each in first)
            carried, sequence = [lifted(each, precision) for each in starts], {}
            for frame in range(steps)[:: -1 if side or given.get("direction") == "reverse" else 1]:
                carried = step(cell, frames.moved(np.take, frame, 0), *carried)
                sequence[frame] = carried[0]
            sequences.append(stacked([sequence[frame] for frame in range(steps)], 0))
            lasts.append(carried)
        return [stacked(sequences, 1), *(stacked(each, 0) for each in zip(*lasts, strict=True))]

    return rule


RECURRENT = {
    "RNN": _unrolled(_CellBounds.rnn, 1, ["tanh"]),
    "GRU": _unrolled(_CellBounds.gru, 1, ["sigmoid", "tanh"]),
    "LSTM": _unrolled(_CellBounds.lstm, 2, ["sigmoid", "tanh", "tanh"]),
}
extend("bound", RECURRENT)
