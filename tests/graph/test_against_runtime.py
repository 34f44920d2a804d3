"""Attributes and old opsets that the onnx package's cases leave out."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from neurofuzz.graph.interpreter import Interpreter

IMAGE = {"x": (2, 4, 7, 6)}
CONV = {**IMAGE, "w": (4, 2, 2, 3), "b": (4,)}
LENGTHS = "n = Constant<value = int32[3] {5, 2, 3}>()"


def recurrent(gates):
    return {
        "x": (5, 3, 4),
        "w": (2, 3 * gates, 4),
        "r": (2, 3 * gates, 3),
        "b": (2, 6 * gates),
        "h": (2, 3, 3),
    }


SCALES = "s = Constant<value = float[4] {1, 1, 1.7, 0.6}>()"
PROGRAMS = [
    *[
        (17, CONV, f'y = {op}<group = 2, strides = [2, 2], auto_pad = "{pad}">(x, w, b)')
        for op in ("Conv", "ConvTranspose")
        for pad in ("SAME_UPPER", "SAME_LOWER", "VALID")
    ],
    (17, CONV, 'y = ConvTranspose<group = 2, strides = [3, 4], auto_pad = "SAME_UPPER">(x, w, b)'),
    (17, CONV, "y = ConvTranspose<group = 2, strides = [2, 2], output_shape = [13, 12]>(x, w, b)"),
    (17, CONV, "y = Conv<group = 2, pads = [0, 2, 1, 1], dilations = [2, 1]>(x, w, b)"),
    *[
        (19, IMAGE, f"y = {op} kernel_shape = [2, 4], strides = [2, 3], {padding}>(x)")
        for op in ("MaxPool<", "AveragePool<", "AveragePool<count_include_pad = 1,")
        for padding in ("pads = [1, 0, 0, 1], ceil_mode = 1", 'auto_pad = "SAME_LOWER"')
    ],
    (17, IMAGE, "m, y = MaxPool<kernel_shape = [2, 2], pads = [1, 0, 0, 1]>(x)"),
    (8, IMAGE, "y = Softmax(x)"),
    (11, IMAGE, "y = LogSoftmax<axis = 2>(x)"),
    (8, IMAGE, "y = Clip<min = -0.5>(x)"),
    (8, IMAGE, "y = Slice<starts = [1, -4], ends = [100, -1], axes = [1, 3]>(x)"),
    (8, IMAGE, "y = Pad<pads = [0, 0, 1, -1, 0, 0, 2, 1], value = 2.0>(x)"),
    (8, IMAGE, 'y = Pad<pads = [0, 0, 1, -1, 0, 0, 2, 1], mode = "edge">(x)'),
    (8, IMAGE, "a, y = Split<axis = 2, split = [3, 4]>(x)"),
    (8, IMAGE, "v, y = TopK<k = 2>(x)"),
    (8, IMAGE, 'y = Upsample<scales = [1.0, 1.0, 2.0, 1.5], mode = "linear">(x)'),
    (11, IMAGE, "u = Unsqueeze<axes = [-1, 0]>(x) s = Squeeze<axes = [0]>(u) y = ReduceSum<axes = [2]>(s)"),
    (10, IMAGE, f"{SCALES} y = Resize(x, s)"),
    *[
        (
            19,
            IMAGE,
            f'{SCALES} y = Resize<mode = "{mode}", coordinate_transformation_mode = "{way}">(x, "", s)',
        )
        for mode in ("nearest", "linear", "cubic")
        for way in ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
    ],
    (
        17,
        IMAGE,
        "s = SplitToSequence<axis = 1, keepdims = 0>(x) y = ConcatFromSequence<axis = 3, new_axis = 1>(s)",
    ),
    *[
        (
            17,
            recurrent(gates),
            f'{LENGTHS} {outputs} = {op} hidden_size = 3, direction = "bidirectional">(x, w, r, b, n, h)',
        )
        for op, gates in (("RNN<", 1), ("GRU<", 3), ("GRU<linear_before_reset = 1,", 3), ("LSTM<", 4))
        for outputs in ("y", "all, y")
    ],
    (
        17,
        recurrent(4),
        'y = LSTM<hidden_size = 3, direction = "bidirectional", '
        "activation_alpha = [0.3, 0.1], activation_beta = [0.4, 0.6], "
        'activations = ["HardSigmoid", "Tanh", "Relu", "HardSigmoid", "Softsign", "Tanh"]>(x, w, r, b)',
    ),
]


@pytest.mark.parametrize(("opset", "shapes", "program"), PROGRAMS)
def test_program_agrees_with_onnxruntime(opset, shapes, program):
    inputs = ", ".join(f"float{list(shape)} {name}" for name, shape in shapes.items())
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> g ({inputs}) => (y) {{ {program} }}')
    rng = np.random.default_rng(0)
    feeds = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}

    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    actual = Interpreter(model)({name: torch.from_numpy(array) for name, array in feeds.items()})["y"]

    np.testing.assert_allclose(actual.numpy(), expected, rtol=1e-4, atol=2e-5, strict=True)
