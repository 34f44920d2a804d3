"""Reads the user's model as a test case, for a hunt to vary."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from neurofuzz.errors import InputError, brief, located
from neurofuzz.graph.node import Node, PlainGraph, ancestors, dependents
from neurofuzz.graph.operator_table import Trait
from neurofuzz.graph.reader import opset_of, read_graph
from neurofuzz.jobs.options import Location
from neurofuzz.models.base import Arrays
from neurofuzz.remedy_files.writing import onnx_of
from neurofuzz.runtimes import specification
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
    varying = dependents([node for node in nodes if not node.is_a(Trait.SHAPE_ONLY)], graph.inputs)
    if not varying.intersection(graph.output_names).difference(graph.inputs):
        raise InvalidModel("no output depends on an input")
    # Each value that depends on no input is named as a weight, since it may give the weights away.
    known = {**graph.constants, **runs[0]}
    stems = dict.fromkeys(known, OWN_WEIGHT) | dict.fromkeys(varying, "v") | dict.fromkeys(feeds[0], "x")
    names = {name: f"{stems[name]}{place}" for place, name in enumerate({**feeds[0], **known})}

    def case_of(kept: list[Node]) -> TestCase:
        computed = {name for node in kept for name in node.outputs}
        constants = {name: array for name, array in known.items() if name not in varying and name not in computed}
        case = TestCase((), feeds[0], constants, tuple(graph.output_names), opset_of(proto))
        return case.with_nodes(kept, {}).renamed(names)

    nodes = [node for node in nodes if node.op != "Constant"]
    original = replace(case_of(nodes), runs_alone=True)
    sizes = (each.tensor_type.shape.dim for each in graph.inputs.values())
    axes = sorted({axis for shape in sizes for axis, size in enumerate(shape) if size.dim_value <= 0})
    original = replace(original, dynamic=tuple(axes) * original.may_be_dynamic)
    # In the parts, what is computed from sizes is a constant, so that any node can stand alone.
    integers = (name for name, array in runs[0].items() if array.dtype == np.int64)
    from_sizes = dependents(nodes, graph.inputs).union(integers) - varying
    whole = case_of([node for node in nodes if from_sizes.isdisjoint(node.outputs)])
    values = [{names[name]: array for name, array in run.items()} for run in runs]
    return ModelSource(original, whole, values, _obstacle(original, pool))


def _obstacle(case: TestCase, pool: RuntimePool) -> str:
    """Why some output of this case can't be judged on any runtime, if that is so."""
    try:
        specification.check(case)
        expected = pool.expected(case.serialised, case.inputs, 1)
    except InvalidModel as error:
        return str(error).strip()
    is_judged = all(np.isfinite(expected[name].tolerance).any() for name in case.outputs)
    return "" if is_judged else "an output depends on rounding, or comes after a NaN"


def _random_inputs(graph: PlainGraph, seed: int) -> Arrays:
    """As pictures are: floats from 0 to 1, and bytes over their range. The batch is one."""
    rng, inputs = np.random.default_rng(seed), {}
    for name, declared in graph.inputs.items():
        tensor = declared.tensor_type
        shape = [max(size.dim_value, int(axis == 0)) for axis, size in enumerate(tensor.shape.dim)]
        if not (tensor.HasField("shape") and all(shape)):
            raise InputError(f"it does not state the size of its input '{name}'. Name a target file that does.")
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        if dtype.kind in "iu" and dtype.itemsize > 1:
            raise InputError(f"the range of its integer input '{name}' is unknown. Name a target file that gives it.")
        drawn = rng.integers(2 if dtype.kind == "b" else 256, size=shape) if dtype.kind in "iub" else rng.random(shape)
        inputs[name] = np.asarray(drawn).astype(dtype)
    return inputs
