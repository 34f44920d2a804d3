"""Writes the models that examples name."""

import onnx

from tests.support import export_onnx


def export_named(module, path, output, **shapes):
    """Export a module to ONNX, with its one output called `output` and an input for each keyword."""
    model = onnx.load(export_onnx(module, path, *shapes.values(), names=tuple(shapes)))
    model.graph.output[0].name = model.graph.node[-1].output[0] = output
    onnx.save(model, path)
