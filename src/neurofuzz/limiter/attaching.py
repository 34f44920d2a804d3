"""A target's limiter: behind its model in one ONNX graph, or by itself for arrays."""

import itertools
from collections.abc import Callable

import numpy as np
import onnx
import onnx.version_converter
from onnx import helper

from neurofuzz.errors import InputError, brief
from neurofuzz.graph.session import open_session
from neurofuzz.limiter.builder import OPSET, Builder, Wire
from neurofuzz.limiter.circuit import LimiterGraph, Tap
from neurofuzz.limiter.frames import single_frame
from neurofuzz.limiter.stimulus import Stimulus
from neurofuzz.models.base import Arrays
from neurofuzz.target.target import Target

_IR_VERSION, _SAMPLES = 7, 32


def circuit_of(target: Target) -> LimiterGraph:
    """Raises InputError, naming every limit that can't be enforced."""
    space, spec = target.space, target.spec
    if not any(node.sources.intersection(target.limits.outputs) for node in target.limits.measured.values()):
        raise InputError("signals: none reads an output, so there is no stimulus to limit. Add one that has 'from'.")
    rows = [space.low[None], space.high[None], space.uniform(_SAMPLES - 2, np.random.default_rng(0)).x]
    inputs = space.split(np.concatenate(rows))
    for each in space.searched:
        if each.non_finite:
            inputs[each.name][-1] = np.nan
    limits, examples = target.limits, {name: target.runner.fingerprint[name][:1] for name in target.limits.outputs}
    if spec.model.per_frame:
        limits, examples = single_frame(target, examples)
    withheld = {name: space.inputs[name].value for name, each in spec.inputs.items() if not each.to_model}
    constants = {name: inputs[name][0] for name, value in withheld.items() if value is not None}
    return LimiterGraph(Stimulus(limits, examples, inputs), constants, withheld.keys() - constants.keys())


def attach(circuit: LimiterGraph, target: Target, model: onnx.ModelProto) -> onnx.ModelProto:
    """`model` with the limiter behind it, under the same names."""
    model = _with_opset(model)
    body, layouts = model.graph, target.runner.layouts or {}
    taken = {name for node in body.node for name in (node.name, *node.output)} | {each.name for each in body.input}
    prefix = next(p for n in itertools.count(1) if not any(name.startswith(p := f"limiter{n}/") for name in taken))
    graph = Builder(prefix, _opset(model))
    ranks = {each.name: len(each.type.tensor_type.shape.dim) for each in body.output}
    taps = {name: Tap(name, tuple(each.shape), each.batch_axis) for name, each in target.spec.inputs.items()}
    for name, example in circuit.stimulus.examples.items():
        is_flat = ranks[name] == example.ndim == 2 and layouts[name].axis == 0
        taps[name] = Tap(f"{prefix}raw/{name}", example.shape[1:], layouts[name].axis or 0, is_flat)
    limited = circuit.write(graph, taps)
    if passed_through := [name for name in limited if name not in taken - {each.name for each in body.input}]:
        raise InputError(f"model: its output '{passed_through[0]}' is an input or a constant. Export it without.")
    _rename(body, {name: taps[name].name for name in limited})
    _add(body, graph, limited)
    _fix_shapes(body, target)
    return model


def alone(circuit: LimiterGraph) -> Callable[[Arrays], Arrays]:
    """A function from a batch's inputs and outputs, by name, to the same with the outputs limited."""
    arrays = circuit.stimulus.inputs | circuit.stimulus.examples
    taps = {name: Tap(f"raw/{name}", array.shape[1:], is_flat=array.ndim == 2) for name, array in arrays.items()}
    graph = Builder("limiter/", OPSET)
    limited = circuit.write(graph, taps)
    read = {name for node in graph.nodes for name in node.input}
    given = [name for name, tap in taps.items() if tap.name in read]

    def port(name: str, like: str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(arrays[like].dtype), None)

    body = helper.make_graph([], "limiter", [port(taps[n].name, n) for n in given], [port(n, n) for n in limited])
    _add(body, graph, limited)
    model = helper.make_model(body, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=_IR_VERSION)
    session = open_session(model.SerializeToString())

    def run(batch: Arrays) -> Arrays:
        # A limiter of single frames takes a sequence as so many more tests.
        feeds = {taps[name].name: batch[name].reshape(-1, *taps[name].shape) for name in given}
        results = zip(limited, session.run(list(limited), feeds), strict=True)
        return batch | {name: result.reshape(batch[name].shape) for name, result in results}

    return run


def alone_or_nothing(target: Target) -> Callable[[Arrays], Arrays]:
    """`alone` or, if the limits can't be enforced, a function that changes nothing."""
    try:
        return alone(circuit_of(target))
    except InputError:
        return lambda arrays: arrays


def _add(body: onnx.GraphProto, graph: Builder, outputs: dict[str, Wire]) -> None:
    body.node.extend(graph.nodes)
    body.initializer.extend(graph.constants)
    _rename(body, {wire.name: name for name, wire in outputs.items()})


def _rename(body: onnx.GraphProto, names: dict[str, str]) -> None:
    for node in body.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, names)


def _fix_shapes(body: onnx.GraphProto, target: Target) -> None:
    """The limiter is made for the target's shapes, so the file must refuse others."""
    for value in body.input:
        spec, dims = target.spec.inputs[value.name], value.type.tensor_type.shape.dim
        time = (spec.layout or "").find("T") if target.spec.model.per_frame else -1
        shape: list[int | None] = [length for axis, length in enumerate(spec.shape) if axis != time]
        if spec.batch_axis is not False:
            shape.insert(spec.batch_axis, None)
        for dim, length in zip(dims, shape, strict=False):
            if length:
                dim.dim_value = length


def _opset(model: onnx.ModelProto) -> int:
    return max((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), default=0)


def _with_opset(original: onnx.ModelProto) -> onnx.ModelProto:
    model = onnx.ModelProto()
    model.CopyFrom(original)
    # Old files list their weights among the inputs, which from version 4 would let a caller replace them.
    weights = {each.name for each in model.graph.initializer}
    inputs = [each for each in model.graph.input if each.name not in weights]
    model.graph.ClearField("input")
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, _IR_VERSION)
    if not _opset(model):
        model.opset_import.append(helper.make_opsetid("", OPSET))
    if _opset(model) >= OPSET:
        return model
    try:
        return onnx.version_converter.convert_version(model, OPSET)
    except Exception as error:
        raise InputError(
            f"model: a limiter needs opset {OPSET}, and opset {_opset(model)} can't be converted ({brief(error)}). "
            "Export the model again with a later one."
        ) from error
