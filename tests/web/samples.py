"""A tiny encoder, and the files around it."""

import io
import zipfile

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

TARGET = """\
# Four electrodes.
format = 1

[model]
path = "tiny.onnx"

[inputs.x]
shape = [4]
range = [0, 1]

[signals]
amplitude = { from = "y", unit = "uA" }

[limits]
peak = "amplitude <= 100 uA"
total = "sum(amplitude) <= 1 mA"
"""
LOOP = """\
format = 1
model.path = "policy.onnx"
signals.amplitude = {{ from = "action[:, 2]", unit = "uA" }}
limits.peak = "amplitude <= 2 uA"

[plant]
{}
steps = 5
rate = "10 Hz"
"""
# Without gradients, which would load PyTorch.
QUICK = {"tests": 600, "black_box": True}
ENDLESS = {"tests": 10**11, "black_box": True}


def tiny_model(gains=(50, 80, 120, 150), name="x", shape=(4,)):
    """y = gains * x, so electrodes 2 and 3 can pass 100 uA."""
    x, y = (helper.make_tensor_value_info(each, TensorProto.FLOAT, ["batch", *shape]) for each in (name, "y"))
    weights = numpy_helper.from_array(np.array(gains, np.float32).reshape(shape), "gains")
    graph = helper.make_graph([helper.make_node("Mul", [name, "gains"], ["y"])], "tiny", [x], [y], [weights])
    return _model(graph)


def two_layers():
    """The tiny encoder on pictures of two by two pixels, with weights to retrain and a hidden layer to watch."""
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, ["batch", *s]) for n, s in (("x", [2, 2]), ("y", [4])))
    weights = {"first": np.eye(4), "second": np.diag([50, 80, 120, 150])}
    nodes = [
        helper.make_node("Flatten", ["x"], ["flat"]),
        helper.make_node("MatMul", ["flat", "first"], ["sum"]),
        helper.make_node("Relu", ["sum"], ["hidden"]),
        helper.make_node("MatMul", ["hidden", "second"], ["y"]),
    ]
    stored = [numpy_helper.from_array(each.astype(np.float32), name) for name, each in weights.items()]
    return _model(helper.make_graph(nodes, "tiny", [x], [y], stored))


def _model(graph):
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def tiny_files():
    return {"tiny.onnx": tiny_model().SerializeToString(), "tiny.toml": TARGET.encode()}


def picture_files(folder="seeds"):
    """The tiny encoder, with a picture of two by two pixels as its input, and one seed."""
    text = TARGET.replace("shape = [4]", f'shape = [2, 2]\nlayout = "HW"\nseeds = "{folder}"')
    return {"tiny.onnx": tiny_model(shape=(2, 2)).SerializeToString(), "tiny.toml": text, "grey.png": picture()}


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def picture(kind="PNG"):
    buffer = io.BytesIO()
    Image.new("L", (2, 2), 128).save(buffer, kind)
    return buffer.getvalue()


def noise(kind="PNG", seed=0, side=48):
    buffer = io.BytesIO()
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (side, side), np.uint8)).save(buffer, kind)
    return buffer.getvalue()


def workbook(rows):
    """The least that an OpenDocument sheet can be."""

    def cell(value):
        kind = (
            'office:value-type="string"'
            if isinstance(value, str)
            else f'office:value-type="float" office:value="{value}"'
        )
        return f"<table:table-cell {kind}><text:p>{value}</text:p></table:table-cell>"

    table = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    content = (
        f'<office:document-content><table:table table:name="Cohort">{table}</table:table></office:document-content>'
    )
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped({"mimetype": kind, "content.xml": content, "META-INF/manifest.xml": "<manifest:manifest/>"})


def array(values, save=np.save):
    buffer = io.BytesIO()
    save(buffer, values)
    return buffer.getvalue()
