"""A runtime with planted faults, for benchmarks/runtimes.py: our interpreter, spoilt where a node meets a condition.

The conditions are of the kinds that real faults have: a rare hyper-parameter, two that don't go together, an odd
shape, or a fusion of two operators. The agent was not tuned on them.
"""

from dataclasses import dataclass

import onnx
import torch
from onnx import helper

from neurofuzz.graph.interpreter import Interpreter

VERSION = "1"


@dataclass
class Site:
    op: str
    given: dict  # attributes and constant inputs, by name
    shapes: list  # of the inputs
    after: str  # the operator that computes its first input

    def __getattr__(self, name):
        return self.given.get(name)

    @property
    def rank(self):
        return len(self.shapes[0])

    def over(self, name, usual=1):
        return any(number > usual for number in self.given.get(name, ()))

    @property
    def uneven(self):
        return bool(self.pads) and self.pads[: len(self.pads) // 2] != self.pads[len(self.pads) // 2 :]


FAULTS = {
    # One hyper-parameter.
    "negative slope": ("LeakyRelu", lambda n: (n.alpha or 0) < 0),
    "only an upper bound": ("Clip", lambda n: n.min is None and n.max == 0.5),
    "wrapping": ("Pad", lambda n: n.mode == b"wrap"),
    "last index": ("ArgMin", lambda n: n.select_last_index),
    "column-row-depth": ("DepthToSpace", lambda n: n.mode == b"CRD"),
    "tanh form": ("Gelu", lambda n: n.approximate == b"tanh"),
    "cubic norm": ("LpPool", lambda n: n.p == 3),
    "scatter by product": ("ScatterElements", lambda n: n.reduction == b"mul"),
    # Two or three together.
    "dilated groups": ("Conv", lambda n: n.over("dilations") and n.group and n.B is not None),
    "strided lower padding": ("Conv", lambda n: n.auto_pad == b"SAME_LOWER" and n.over("strides") and n.rank == 4),
    "uneven depthwise": ("Conv", lambda n: n.uneven and n.group == n.shapes[0][1] and n.over("strides")),
    "grouped output padding": ("ConvTranspose", lambda n: n.over("output_padding", 0) and n.group),
    "dilated uneven transpose": ("ConvTranspose", lambda n: n.over("dilations") and n.uneven),
    "dilated ceiling": ("MaxPool", lambda n: n.ceil_mode and n.over("dilations")),
    "counted uneven padding": ("AveragePool", lambda n: n.count_include_pad and n.uneven),
    "strided ceiling in 3-D": ("AveragePool", lambda n: n.ceil_mode and n.over("strides") and n.rank == 5),
    "cubic corners": ("Resize", lambda n: n.mode == b"cubic" and n.coordinate_transformation_mode == b"align_corners"),
    "cubic without edges": ("Resize", lambda n: n.exclude_outside and n.cubic_coeff_a and n.rank == 4),
    "asymmetric ceiling": (
        "Resize",
        lambda n: n.nearest_mode == b"ceil" and n.coordinate_transformation_mode == b"asymmetric",
    ),
    "both transposed and scaled": ("Gemm", lambda n: n.transA and n.transB and n.alpha),
    "zero beta": ("Gemm", lambda n: n.beta == 0 and n.C is not None and n.transB),
    "backwards past the start": ("Slice", lambda n: n.steps == [-2] and n.ends[0] < -(2**31)),
    "exclusive reverse": ("CumSum", lambda n: n.exclusive and n.reverse and n.axis < 0),
    "reset before, both ways": ("GRU", lambda n: n.linear_before_reset and n.direction == b"bidirectional"),
    "reversed from a state": ("LSTM", lambda n: n.direction == b"reverse" and n.initial_h is not None),
    "even window": ("LRN", lambda n: n.size == 2 and n.beta == 0.5),
    # A shape.
    "vector times batch": ("MatMul", lambda n: n.rank == 1 and len(n.shapes[1]) > 2),
    "first broadcasts to second": ("Sub", lambda n: 0 < n.rank < len(n.shapes[1])),
    "scalar index from the end": ("Gather", lambda n: not n.shapes[1] and n.indices < 0),
    "inner axis of five": ("Softmax", lambda n: n.rank == 5 and n.axis in (2, 3, -2, -3)),
    "unsorted axes dropped": ("ReduceMean", lambda n: n.axes and n.axes != sorted(n.axes) and n.keepdims == 0),
    "three parts from the end": ("Concat", lambda n: len(n.shapes) == 3 and n.axis < 0 and n.rank > 3),
    # A fusion.
    "normalised convolution": ("BatchNormalization", lambda n: n.after == "Conv"),
    "normalised transpose": ("BatchNormalization", lambda n: n.after == "ConvTranspose"),
    "padded pool": ("MaxPool", lambda n: n.after == "Pad"),
    "padded convolution": ("Conv", lambda n: n.after == "Pad"),
    "transposed product": ("MatMul", lambda n: n.after == "Transpose"),
    "product and bias": ("Add", lambda n: n.after == "MatMul"),
    "clipped rectifier": ("Clip", lambda n: n.after == "Relu"),
    "two transposes": ("Transpose", lambda n: n.after == "Transpose"),
}


def triggered(model):
    """(name of the fault, node) for each that this model meets."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    constants = {each.name: onnx.numpy_helper.to_array(each).tolist() for each in graph.initializer}
    shapes = {each.name: list(each.dims) for each in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        shapes[value.name] = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
    writers = {name: node.op_type for node in graph.node for name in node.output}
    for node in model.graph.node:
        formal = onnx.defs.get_schema(node.op_type, model.opset_import[0].version).inputs
        given = {
            each.name: constants[name] for each, name in zip(formal, node.input, strict=False) if name in constants
        }
        given |= {each.name: helper.get_attribute_value(each) for each in node.attribute}
        site = Site(node.op_type, given, [shapes.get(name) for name in node.input], writers.get(node.input[0], ""))
        yield from ((name, node) for name, (op, meets) in FAULTS.items() if op == site.op and meets(site))


def load(serialised):
    model = onnx.load_from_string(serialised)
    for node in {node.output[0]: node for _, node in triggered(model)}.values():
        name, node.output[0] = node.output[0], f"{node.output[0]}_right"
        model.graph.node.append(helper.make_node("Constant", [], [f"{name}_one"], value_float=1.0))
        model.graph.node.append(helper.make_node("CastLike", [f"{name}_one", node.output[0]], [f"{name}_error"]))
        model.graph.node.append(helper.make_node("Add", [node.output[0], f"{name}_error"], [name]))
    graph = Interpreter(model)

    def run(inputs):
        outputs = graph({name: torch.tensor(array) for name, array in inputs.items()})
        return [outputs[name].numpy() for name in graph.output_names]

    return run
