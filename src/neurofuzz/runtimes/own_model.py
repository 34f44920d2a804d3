"""Reads the user's model as a test case, for a hunt to vary."""

from pathlib import Path

import numpy as np
import onnx

from neurofuzz.errors import InputError, brief, located
from neurofuzz.graph.node import PlainGraph, ancestors, dependents
from neurofuzz.graph.operator_table import Trait
from neurofuzz.graph.reader import opset_of, read_graph
from neurofuzz.jobs.options import Location
from neurofuzz.models.base import Arrays
from neurofuzz.remedy_files.writing import onnx_of
from neurofuzz.runtimes.exports import example_feeds
from neurofuzz.runtimes.generator.builder import OWN_WEIGHT
from neurofuzz.runtimes.generator.variations import ModelSource
from neurofuzz.runtimes.pool import RuntimePool
from neurofuzz.runtimes.test_case import InvalidModel, TestCase
from neurofuzz.target.loading import load
from neurofuzz.target.target import Target

_EXAMPLES = 3
_INSTEAD = "To compare runtimes on it as it is, run: neurofuzz runtimes TARGET."


def read(given: Target | Location, pool: RuntimePool) -> ModelSource:
    """`given` is an ONNX file, which gets random inputs, or a target or its file, whose seeds are the inputs."""
    if not isinstance(given, Target):
        given = Path(given).expanduser()
        if not given.is_file():
            raise InputError(f"{given} is not a file. Check the path.")
        if given.suffix.lower() not in (".onnx", ".toml"):
            raise InputError(f"{given} is no .onnx or .toml file. For a model of another kind, name its target file.")
        given = load(given) if given.suffix.lower() == ".toml" else given
    if isinstance(given, Target):
        proto, feeds = onnx_of(given), example_feeds(given)
        feeds = feeds[:: max(len(feeds) // _EXAMPLES, 1)][:_EXAMPLES]
    else:
        try:
            proto, feeds = onnx.load(given), []
        except Exception as error:
            raise InputError(f"{given} can't be read as an ONNX model ({brief(error)}). Export it again.") from error
    with located(given.name):
        graph = read_graph(proto)
        feeds = feeds or [_random_inputs(graph, seed) for seed in range(_EXAMPLES)]
        try:
            return source_of(proto, feeds, pool)
        except InvalidModel as error:
            raise InputError(f"it can't be varied ({str(error)[:300]}). {_INSTEAD}") from error


def source_of(proto: onnx.ModelProto, feeds: list[Arrays], pool: RuntimePool) -> ModelSource:
    """The model at the sizes of these feeds, with none of its own names. Raises InvalidModel if it can't be judged."""
    graph = read_graph(proto)
    nodes = ancestors(graph.nodes, graph.output_names)
    if lacking := sorted({node.qualified_op for node in nodes if node.subgraphs or node.domain}):
        raise InvalidModel(f"a hunt has no control flow and only standard operators, and so lacks {', '.join(lacking)}")
    arrays = (*graph.constants.values(), *feeds[0].values())
    casts = (onnx.helper.tensor_dtype_to_np_dtype(node.attributes["to"]) for node in nodes if node.op == "Cast")
    if others := {each.name for each in (*(a.dtype for a in arrays), *casts) if each.kind not in "iub"} - {"float32"}:
        raise InvalidModel(f"a hunt judges float32 and integers, not {min(others)}")
    model = proto.SerializeToString()
    runs = [feed | {name: each.rounded for name, each in pool.expected(model, feed, 0).items()} for feed in feeds]
    # What depends only on weights and sizes becomes a constant, so that any node can stand alone.
    varying = dependents([node for node in nodes if not node.is_a(Trait.SHAPE_ONLY)], graph.inputs)
    kept = [node for node in nodes if varying.intersection(node.outputs) or node.op == "DequantizeLinear"]
    computed = [name for node in kept for name in node.outputs if name]
    if not kept:
        raise InvalidModel("no output depends on an input")
    constants = {name: array for name, array in {**graph.constants, **runs[0]}.items() if name not in varying}
    constants = {name: array for name, array in constants.items() if name not in computed}
    whole = TestCase((), feeds[0], constants, tuple(graph.output_names), opset_of(proto)).with_nodes(kept, {})
    stems = {"x": whole.inputs, OWN_WEIGHT: whole.constants, "v": computed}
    names = {name: f"{stem}{place}" for stem, held in stems.items() for place, name in enumerate(held)}
    values = [{names[name]: run[name] for name in (*whole.inputs, *computed)} for run in runs]
    return ModelSource(whole.renamed(names), values)


def _random_inputs(graph: PlainGraph, seed: int) -> Arrays:
    """Between 0 and 1, as pictures are, with a batch of one."""
    rng, inputs = np.random.default_rng(seed), {}
    for name, declared in graph.inputs.items():
        tensor = declared.tensor_type
        shape = [size.dim_value or int(axis == 0) for axis, size in enumerate(tensor.shape.dim)]
        if not (tensor.HasField("shape") and all(shape)):
            raise InputError(f"it does not state the size of its input '{name}'. Name a target file that does.")
        inputs[name] = np.asarray(rng.random(shape), onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return inputs
