"""Compiles a TensorFlow computation and its gradient, for NumPy arrays."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from neurofuzz.models.base import Arrays, Port
from neurofuzz.models.extras import tensorflow

Values = dict[str, Any]  # TensorFlow's tensors, by name
# From inputs and the names of layers to the outputs and those layers' activations.
Compute = Callable[[Values, tuple[str, ...]], tuple[Values, Values]]

# Each passes its gradient straight through, as in PyTorch: the true one is zero everywhere.
ROUNDING = dict.fromkeys(["Round", "Rint", "Floor", "Ceil", "Sign"], "Identity")
_WRITES_VARIABLE = re.compile("Assign|ResourceScatter|ResourceApply")


class CompiledFunction:
    """A TensorFlow computation, traced once, with its backward pass.

    `differentiable` gives the same values as `compute`, where another form has better gradients.
    """

    def __init__(self, compute: Compute, differentiable: Compute | None = None) -> None:
        self._tf = tf = tensorflow()
        # It warns of each new batch size.
        logging.getLogger("tensorflow").setLevel(logging.ERROR)
        self._differentiable = differentiable or compute
        self._state: list[Any] | None = None
        self._first_values: list[Any] = []
        self._forward = tf.function(compute, reduce_retracing=True)
        self._backward = tf.function(self._gradients, reduce_retracing=True)

    @property
    def writes_state(self) -> bool:
        return bool(self._state)

    @contextmanager
    def fresh_state(self) -> Iterator[None]:
        """Puts back, on leaving, the variables of a computation that writes to any."""
        saved = self._values()
        try:
            yield
        finally:
            for variable, value in zip(self._state or (), saved or self._first_values, strict=True):
                variable.assign(value)

    def _values(self) -> list[Any]:
        return [variable.read_value() for variable in self._state or ()]

    def forward(self, inputs: Arrays, layers: Sequence[str] = ()) -> tuple[Arrays, Arrays]:
        if self._state is None:
            # Tracing makes the variables, and runs nothing.
            self._state = _written_variables(self._forward.get_concrete_function(self._tensors(inputs), ()))
            self._first_values = self._values()
        outputs, inner = self._forward(self._tensors(inputs), tuple(layers))
        return arrays_of(outputs), arrays_of(inner)

    def backward(self, inputs: Arrays, output_gradients: Arrays) -> Arrays:
        """The gradient of the sum of `output_gradients` times the outputs, for those inputs that it reaches."""
        return arrays_of(self._backward(self._tensors(inputs), self._tensors(output_gradients)))

    def _gradients(self, inputs: Values, output_gradients: Values) -> Values:
        # Symbolic, since a tape doesn't see inside an imported graph. The forward pass is repeated.
        tf = self._tf
        with tf.compat.v1.get_default_graph().gradient_override_map(ROUNDING):
            outputs, _ = self._differentiable(inputs, ())
        weights = [tf.cast(pull, outputs[name].dtype) for name, pull in output_gradients.items()]
        slopes = zip(
            inputs, tf.gradients([outputs[name] for name in output_gradients], [*inputs.values()], weights), strict=True
        )
        return {name: tf.convert_to_tensor(slope) for name, slope in slopes if slope is not None}

    def _tensors(self, arrays: Arrays) -> Values:
        return {name: self._tf.constant(array) for name, array in arrays.items()}


def nodes_of(graph_def: Any) -> list[Any]:
    """Those of a graph, and of the functions that it calls."""
    return [*graph_def.node, *(node for function in graph_def.library.function for node in function.node_def)]


def _written_variables(function: Any) -> list[Any]:
    """All variables of a concrete function that writes to one, but for the integers that seed its random numbers."""
    kinds = {node.op for node in nodes_of(function.graph.as_graph_def())}
    if not any(_WRITES_VARIABLE.match(kind) for kind in kinds):
        return []
    is_random = any("Random" in kind for kind in kinds)
    return [each for each in function.variables if not (is_random and each.dtype.is_integer)]


def arrays_of(values: Values) -> Arrays:
    arrays = {name: np.array(value) for name, value in values.items()}
    return {name: a.astype(np.float32) if a.dtype.name == "bfloat16" else a for name, a in arrays.items()}


def port_of(spec: Any) -> Port:
    shape = None if spec.shape.rank is None else tuple(spec.shape.as_list())
    return Port(shape, np.dtype(spec.dtype.as_numpy_dtype))
