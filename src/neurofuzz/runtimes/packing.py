"""Many independent models as one, so that a runtime with a slow start pays for it once."""

import re
from collections.abc import Sequence

import onnx

from neurofuzz.models.base import Arrays

_MEMBER = re.compile(r"(?<![A-Za-z])m(\d+)_")


def pack(models: Sequence[bytes], feeds: Sequence[Sequence[Arrays]]) -> tuple[bytes, list[Arrays]]:
    """Return one model that holds these side by side, and its inputs for each run. Its outputs are theirs, in order.

    The models have one opset and no subgraphs. One with fewer runs than the others repeats its first.
    """
    whole = onnx.load_from_string(models[0])
    whole.graph.Clear()
    runs: list[Arrays] = [{} for _ in range(max(map(len, feeds)))]
    for place, (model, own) in enumerate(zip(models, feeds, strict=True)):
        whole.graph.MergeFrom(_prefixed(onnx.load_from_string(model).graph, prefix := f"m{place}_"))
        for run, given in zip(runs, [own[0]] * (len(runs) - len(own)) + list(own), strict=True):
            run |= {prefix + name: array for name, array in given.items()}
    return bytes(whole.SerializeToString()), runs


def members_named(text: str) -> set[int]:
    """The places in a pack of the models whose values a runtime's text mentions."""
    return set(map(int, _MEMBER.findall(text)))


def _prefixed(graph: onnx.GraphProto, prefix: str) -> onnx.GraphProto:
    """Unlike `onnx.compose`, this renames the dynamic sizes too, which would otherwise be taken for equal."""
    for node in graph.node:
        node.input[:] = [name and prefix + name for name in node.input]
        node.output[:] = [name and prefix + name for name in node.output]
    for value in (*graph.input, *graph.output, *graph.initializer):
        value.name = prefix + value.name
    for size in (size for value in graph.input for size in value.type.tensor_type.shape.dim if size.dim_param):
        size.dim_param = prefix + size.dim_param
    return graph
