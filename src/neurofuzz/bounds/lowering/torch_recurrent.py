"""PyTorch's recurrent modules, as stacks of ONNX's recurrent layers."""

from typing import Any

import numpy as np

from neurofuzz.bounds.lowering.onnx_recurrent import RECURRENT
from neurofuzz.bounds.lowering.tensor import Tensor, constant, moved, rearranged
from neurofuzz.bounds.precision import Unbounded

# The ONNX operator, PyTorch's gates in its order, and its attributes.
KINDS: dict[str, tuple[str, list[int], dict[str, Any]]] = {
    "lstm": ("LSTM", [0, 3, 1, 2], {}),
    "gru": ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
    "rnn_tanh": ("RNN", [0], {}),
    "rnn_relu": ("RNN", [0], {"activations": ["relu"] * 2}),
}


def recurrent(name: str, given: dict[str, Any]) -> list[Tensor]:
    """The outputs of all frames, and then the last states. `given` has the operator's arguments by name."""
    op, order, attributes = KINDS[name]
    sides, each = 1 + bool(given["bidirectional"]), 4 if given["has_biases"] else 2
    if given["train"] and given["dropout"]:
        raise Unbounded("the model is random")
    if not isinstance(x := given.get("input"), Tensor) or len(given["params"]) != given["num_layers"] * sides * each:
        raise Unbounded(f"there is no sound rule for this kind of {name}")
    params = [constant(param, "a weight of a recurrent layer") for param in given["params"]]
    params = [param.reshape(len(order), -1, *param.shape[1:])[order].reshape(param.shape) for param in params]
    x, lasts = x.moved(np.swapaxes, 0, 1) if given["batch_first"] else x, []
    for layer in range(given["num_layers"]):
        own = params[layer * sides * each :][: sides * each]
        on_input, on_state, *biases = (np.stack(own[place::each]) for place in range(each))
        states = given["hx"] if name == "lstm" else [given["hx"]]
        first = [moved(state, np.take, layer * sides + np.arange(sides), 0) for state in states]
        x, *last = RECURRENT[op](attributes, x, on_input, on_state, np.hstack(biases) if biases else None, None, *first)
        x = x.moved(np.swapaxes, 1, 2).reshape(x.shape[0], x.shape[2], -1)
        lasts.append(last)
    joined = (rearranged(state, lambda *parts: [np.concatenate(parts)])[0] for state in zip(*lasts, strict=True))
    return [x.moved(np.swapaxes, 0, 1) if given["batch_first"] else x, *joined]
