"""Edits to ONNX models. Each changes an `ir.Model` in place, and knows values by name."""

import itertools
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import onnx
import onnx.version_converter
import onnx_ir as ir
from onnx_ir.passes.common import RemoveInitializersFromInputsPass, RemoveUnusedNodesPass

from neurofuzz.errors import InputError, brief
from neurofuzz.graph.builder import add_weight, declare, type_of
from neurofuzz.graph.reader import opset_of, read_model

_LEAST_IR_VERSION = 7


def upgraded(proto: onnx.ModelProto, opset: int = 1) -> ir.Model:
    """An editable model of at least this opset, whose weights no caller can replace.

    Raises InputError if its operators can't be converted.
    """
    model = read_model(proto)
    RemoveInitializersFromInputsPass()(model)
    model.ir_version = max(model.ir_version, _LEAST_IR_VERSION)
    if model.opset_imports.setdefault("", opset) >= opset:
        return model
    old = ir.serde.serialize_model(model)
    try:
        converted = onnx.version_converter.convert_version(old, opset)
    except Exception as error:
        raise InputError(
            f"model: this needs opset {opset}, and opset {opset_of(model)} can't be converted ({brief(error)}). "
            "Export the model again with a later one."
        ) from error
    return read_model(converted)


def values_of(model: ir.Model) -> dict[str, ir.Value]:
    """The values of its main graph, by name."""
    return ir.convenience.create_value_mapping(model.graph, include_subgraphs=False)


def unused_prefix(model: ir.Model, stem: str) -> str:
    """The first of "stem1/", "stem2/" and so on that starts no name in the model."""
    names = [*ir.convenience.create_value_mapping(model.graph), *(node.name or "" for node in model.graph)]
    prefixes = (f"{stem}{number}/" for number in itertools.count(1))
    return next(prefix for prefix in prefixes if not any(name.startswith(prefix) for name in names))


def add_outputs(model: ir.Model, sources: Mapping[str, str], types: Mapping[str, onnx.TypeProto] = {}) -> None:
    """Give each value in `sources` as an output, under its key. `types` are by output, and optional."""
    values = values_of(model)
    for name, source in sources.items():
        value = values[source]
        if name != source:
            value = ir.Value(name=name)
            model.graph.append(ir.node("Identity", [values[source]], outputs=[value]))
        if not value.is_graph_output():
            model.graph.outputs.append(value)
        if name in types:
            declare(value, types[name])


def remove_outputs(model: ir.Model, names: Collection[str]) -> None:
    """Undo `add_outputs`. Other nodes stay, even if nothing reads them."""
    for value in [each for each in model.graph.outputs if each.name in names]:
        model.graph.outputs.remove(value)
        if (node := value.producer()) and node.op_type == "Identity" and not value.uses():
            model.graph.remove(node, safe=True)


def replace_outputs(model: ir.Model, sources: Mapping[str, str], old_prefix: str) -> None:
    """Give each value in `sources` in place of the output named by its key, under that name and type.

    The old value gets `old_prefix` before its name. Nodes that read it still do.
    """
    values = values_of(model)
    for position, old in enumerate(list(model.graph.outputs)):
        if (name := old.name) and name in sources:
            new = model.graph.outputs[position] = values[sources[name]]
            new.type, new.shape = old.type, old.shape
            ir.convenience.rename_values([old, new], [old_prefix + name, name])


def redirect_readers(model: ir.Model, stand_ins: Mapping[str, str], sparing: Collection[str]) -> None:
    """Make nodes read each value's stand-in, except the nodes that the values in `sparing` are computed by."""
    values = values_of(model)
    needed = {values[name] for name in sparing}
    spared = set()
    for node in reversed(model.graph):
        if needed.intersection(node.outputs):
            spared.update(inner := _with_subgraphs(node))
            needed.update(value for each in inner for value in each.inputs if value)
    for name, stand_in in stand_ins.items():
        for reader, position in values[name].uses():
            if reader not in spared:
                reader.replace_input_with(position, values[stand_in])
    model.graph.sort()


def computed_from(model: ir.Model, names: Collection[str]) -> set[str]:
    """These values, and all of the main graph that depend on them."""
    found = set(names)
    for node in model.graph:
        if any(value and value.name in found for each in _with_subgraphs(node) for value in each.inputs):
            found.update(str(value.name) for value in node.outputs)
    return found


def remove_unused(model: ir.Model) -> None:
    RemoveUnusedNodesPass()(model)


def _with_subgraphs(node: ir.Node) -> list[ir.Node]:
    bodies = (each.as_graph() for each in node.attributes.values() if each.type == ir.AttributeType.GRAPH)
    return [node, *(inner for body in bodies for inner in ir.traversal.RecursiveGraphIterator(body))]


def fix_input_shapes(model: ir.Model, shapes: Mapping[str, Sequence[int | None]]) -> None:
    """Make the model refuse inputs of other shapes. None leaves an axis as it is."""
    for value in model.graph.inputs:
        if value.shape is not None:
            lengths = itertools.chain(shapes[str(value.name)], itertools.repeat(None))
            value.shape = ir.Shape([length or dim for dim, length in zip(value.shape, lengths, strict=False)])


def replace_with_constants(model: ir.Model, arrays: Mapping[str, np.ndarray]) -> None:
    """Make these values weights, and remove whatever is then unused. The model must be `upgraded`."""
    values = values_of(model)
    for name, array in arrays.items():
        if values[name].is_initializer():
            values[name].const_value = ir.tensor(array, name=name)
            continue
        values[name].name = f"{name}_replaced"
        weight = declare(add_weight(model.graph, name, array), type_of(array.dtype, array.shape))
        values[name].replace_all_uses_with(weight, replace_graph_outputs=True)
    RemoveUnusedNodesPass()(model)
