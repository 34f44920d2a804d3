"""RNN, GRU and LSTM: one loop over time, and a cell for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from neurofuzz.graph.node import Node
from neurofuzz.graph.operator_table import OPERATORS
from neurofuzz.graph.operators.indexing import reverse_within
from neurofuzz.graph.operators.registry import Kernel, operator

State = tuple[Tensor, ...]

_DEFAULT_ACTIVATIONS = {"RNN": ("Tanh",), "GRU": ("Sigmoid", "Tanh"), "LSTM": ("Sigmoid", "Tanh", "Tanh")}
_ACTIVATION_PARAMETERS = {
    **dict.fromkeys(("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"), ()),
    "Elu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "LeakyRelu": ("alpha",),
}
_REVERSED = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}


@dataclass(frozen=True)
class _Cell:
    """One direction of a layer. A step takes the input's share of the gates, and the state."""

    activations: Sequence[Kernel]
    weight: Tensor
    bias: Tensor
    peepholes: Tensor | None

    def rnn(self, driven: Tensor, hidden: Tensor) -> State:
        return (self.activations[0](driven + F.linear(hidden, self.weight, self.bias)),)

    def gru(self, driven: Tensor, hidden: Tensor, linear_before_reset: int) -> State:
        gate, squash = self.activations
        gates = 2 * hidden.shape[-1]
        recurrent = F.linear(hidden, self.weight[:gates], self.bias[:gates])
        update, reset = gate(driven[:, :gates] + recurrent).chunk(2, -1)
        if linear_before_reset:
            recalled = reset * F.linear(hidden, self.weight[gates:], self.bias[gates:])
        else:
            recalled = F.linear(reset * hidden, self.weight[gates:], self.bias[gates:])
        return ((1 - update) * squash(driven[:, gates:] + recalled) + update * hidden,)

    def lstm(self, driven: Tensor, hidden: Tensor, memory: Tensor) -> State:
        gate, squash_in, squash_out = self.activations
        write, read, retain, candidate = (driven + F.linear(hidden, self.weight, self.bias)).chunk(4, -1)
        if self.peepholes is not None:
            peep_write, peep_read, peep_retain = self.peepholes.chunk(3)
            write, retain = write + peep_write * memory, retain + peep_retain * memory
        memory = gate(retain) * memory + gate(write) * squash_in(candidate)
        if self.peepholes is not None:
            read = read + peep_read * memory
        return gate(read) * squash_out(memory), memory


def _build_activations(node: Node, names: Sequence[str], alpha: Sequence[float], beta: Sequence[float]) -> list[Kernel]:
    """The functions, each taking its parameters from the front of the shared lists."""
    remaining = {"alpha": list(alpha), "beta": list(beta)}
    functions = []
    for name in names:
        node.require_one_of("activations", name, *_ACTIVATION_PARAMETERS)
        given = {key: remaining[key].pop(0) for key in _ACTIVATION_PARAMETERS[name] if remaining[key]}
        functions.append(OPERATORS[name].interpret.build(node, **given))
    return functions


def _unroll(step: Kernel, driven: Tensor, state: State, lengths: Tensor | None, backwards: bool) -> State:
    """The hidden values [time, batch, size], followed by the last state."""

    def oriented(x: Tensor) -> Tensor:
        if not backwards:
            return x
        return x.flip(0) if lengths is None else reverse_within(x, lengths)

    outputs = []
    for time, now in enumerate(oriented(driven)):
        following = step(now, *state)
        if lengths is None:
            state = following
            outputs.append(state[0])
        else:
            running = (time < lengths)[:, None]
            state = tuple(torch.where(running, new, old) for new, old in zip(following, state, strict=True))
            outputs.append(torch.where(running, state[0], 0))
    return oriented(torch.stack(outputs)), *state


# The size comes from the weights, which `hidden_size` only repeats.
@operator(*_DEFAULT_ACTIVATIONS)
def recurrent_layer(
    node: Node,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    direction: str = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> Kernel:
    node.require_one_of("direction", direction, *_REVERSED)
    node.require_one_of("input_forget", input_forget, 0)
    defaults = _DEFAULT_ACTIVATIONS[node.op]
    names = activations or defaults * len(_REVERSED[direction])
    functions = _build_activations(node, names, activation_alpha, activation_beta)
    cell_steps: dict[str, Kernel] = {
        "RNN": _Cell.rnn,
        "GRU": partial(_Cell.gru, linear_before_reset=linear_before_reset),
        "LSTM": _Cell.lstm,
    }

    def run(
        x: Tensor,
        weight: Tensor,
        recurrence: Tensor,
        bias: Tensor | None = None,
        lengths: Tensor | None = None,
        hidden: Tensor | None = None,
        memory: Tensor | None = None,
        peepholes: Tensor | None = None,
    ) -> State:
        x = x.transpose(0, 1) if layout else x
        zeros = x.new_zeros(x.shape[1], recurrence.shape[-1])
        initial = (hidden, memory) if node.op == "LSTM" else (hidden,)
        bias = x.new_zeros(len(weight), 2 * weight.shape[1]) if bias is None else bias
        passes = []
        for way, backwards in enumerate(_REVERSED[direction]):
            input_bias, recurrent_bias = bias[way].chunk(2)
            own = functions[way * len(defaults) : (way + 1) * len(defaults)]
            cell = _Cell(own, recurrence[way], recurrent_bias, None if peepholes is None else peepholes[way])
            state = tuple(zeros if part is None else part.select(layout, way) for part in initial)
            driven = F.linear(x, weight[way], input_bias)
            passes.append(_unroll(partial(cell_steps[node.op], cell), driven, state, lengths, backwards))
        outputs, *states = zip(*passes, strict=True)
        history = torch.stack(outputs, 1)
        return history.movedim(2, 0) if layout else history, *(torch.stack(part, layout) for part in states)

    return run
