"""A model as a list of operations, whatever its framework."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from neurofuzz.models.non_finite import NonFiniteTracker


class Operation(NamedTuple):
    """One operation of a graph: its name and kind, and the values that it reads and writes."""

    name: str
    kind: str
    reads: tuple[str, ...]
    writes: tuple[str, ...]


class LayerKinds(NamedTuple):
    """A framework's names for what makes up a layer."""

    linear: Collection[str]
    between: Collection[str]  # biases, normalisations and rearrangements
    activations: Collection[str]


def find_layers(operations: Sequence[Operation], inputs: Iterable[str], kinds: LayerKinds) -> list[str]:
    """The value of each dense or convolutional layer, after its bias, normalisation and activation."""
    varying = set(inputs)
    readers = defaultdict(list)
    for operation in operations:
        if operation.kind.lower() != "shape" and (read := varying.intersection(operation.reads)):
            varying.update(operation.writes)
            for name in read:
                readers[name].append(operation)

    def end_of_layer(last: Operation) -> str:
        while last.kind not in kinds.activations and len(readers[last.writes[0]]) == 1:
            (following,) = readers[last.writes[0]]
            belongs = following.kind in kinds.between or following.kind in kinds.activations
            if not belongs or len(varying.intersection(following.reads)) > 1:
                break
            last = following
        return last.writes[0]

    return [end_of_layer(each) for each in operations if each.kind in kinds.linear and each.writes[0] in varying]


def blame(
    operations: Sequence[Operation],
    inputs: Mapping[str, np.ndarray],
    values: Mapping[str, np.ndarray],
    outputs: Iterable[str],
) -> str | None:
    """The operation that made the outputs non-finite, given the `values` that each one wrote."""
    trail = NonFiniteTracker()
    for name, array in inputs.items():
        trail.record_input(name, name, array)
    for operation in operations:
        written = {name: values[name] for name in operation.writes if name in values}
        trail.record(f"{operation.name} ({operation.kind})", operation.reads, written.items())
    return trail.origin(outputs)
