"""Times each job, and each form of the model, on encoders of the published sizes.

usage: python benchmarks/full_size_jobs.py BENCH [--only retina] [--jobs check,scan] [--keep FOLDER]

BENCH is as for full_size.py. The PyTorch and Keras forms are built from the ONNX file's weights. `bare` is the CPU time
that onnxruntime alone needs for the same number of tests, at its best batch, with no gradient.
"""

import argparse
import json
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from electrodes import measure
from scan import write_video
from search import model_of

import neurofuzz as nf

TESTS = {"retina_full": 10_000, "cortex_full": 1_500}
AS_MODULE = """import sys, onnx, torch
sys.path.insert(0, {bench!r})
from pgd import OPERATORS

class Encoder(torch.nn.Module):
    def __init__(self, graph):
        super().__init__()
        self.names = [each.name for each in graph.initializer]
        arrays = [torch.tensor(onnx.numpy_helper.to_array(each)) for each in graph.initializer]
        self.weights = torch.nn.ParameterList(torch.nn.Parameter(each, each.is_floating_point()) for each in arrays)
        self.steps = [
            (n.op_type, [*n.input], n.output[0], {{a.name: onnx.helper.get_attribute_value(a) for a in n.attribute}})
            for n in graph.node
        ]

    def forward(self, {names}):
        values = dict(zip(self.names, self.weights), {given})
        for operator, reads, writes, attributes in self.steps:
            values[writes] = OPERATORS[operator](*(values[name] for name in reads), **attributes)
        return {{"stimulus": values["stimulus"]}}

model = Encoder(onnx.load({path!r}).graph)
"""


def write_keras(source: Path, destination: Path) -> None:
    """Rebuild the ONNX file from Keras's own layers, with channels last."""
    import keras
    import onnx
    from keras import layers, ops

    def with_weights(layer: Any, x: Any, weights: np.ndarray, bias: np.ndarray) -> Any:
        y = layer(x)
        layer.set_weights([weights, bias])
        return y

    def first(x: Any) -> Any:
        return ops.transpose(x, (0, 3, 1, 2)) if has_convolutions else x

    operators = {
        "Add": ops.add,
        "Sub": ops.subtract,
        "Mul": ops.multiply,
        "Div": ops.divide,
        "Sigmoid": ops.sigmoid,
        "Softplus": ops.softplus,
        "Cast": lambda x, to: x,
        "Concat": lambda *xs, axis: ops.concatenate(xs, axis),
        "Constant": lambda value: onnx.numpy_helper.to_array(value),
        "Flatten": lambda x, axis=1: layers.Flatten()(first(x)),
        "Gemm": lambda x, w, b, **_: with_weights(layers.Dense(len(w)), x, w.T, b),
        "Conv": lambda x, w, b=None, **_: with_weights(
            layers.Conv2D(len(w), 3, padding="same"), x, w.transpose(2, 3, 1, 0), np.zeros(len(w)) if b is None else b
        ),
        "LeakyRelu": lambda x, alpha: layers.LeakyReLU(alpha)(x),
        "MaxPool": lambda x, **_: layers.MaxPool2D()(x),
        "Unsqueeze": lambda x, axes: ops.expand_dims(x, int(axes.item())),
    }
    graph = onnx.load(source).graph
    has_convolutions = any(node.op_type == "Conv" for node in graph.node)
    shapes = {each.name: [axis.dim_value for axis in each.type.tensor_type.shape.dim[1:]] for each in graph.input}
    inputs = {name: keras.Input(shape, name=name) for name, shape in shapes.items()}
    values = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer} | inputs
    if has_convolutions:
        values["image"] = ops.transpose(inputs["image"], (0, 2, 3, 1))
    for node in graph.node:
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        values[node.output[0]] = operators[node.op_type](*(values[name] for name in node.input), **attributes)
    keras.Model(inputs, {"stimulus": values["stimulus"]}).save(destination)


def other_forms(target: Path, folder: Path) -> dict[str, Path]:
    """Write the target again for a PyTorch module and for a Keras file."""
    source, names = model_of(target).resolve(), [*nf.load(target).space.inputs]
    given = ", ".join(f"{name}={name}" for name in names)
    code = AS_MODULE.format(bench=str(target.parents[1]), names=", ".join(names), given=given, path=str(source))
    (folder / "encoder.py").write_text(code)
    if not (folder / "encoder.keras").exists():
        # In a process of its own, or TensorFlow's memory would count towards every later command's.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(write_keras, source, folder / "encoder.keras").result()
    text = target.read_text().replace('"../', f'"{target.parents[1]}/')
    for form, key in {"pytorch": 'python = "encoder.py:model"', "keras": 'path = "encoder.keras"'}.items():
        (folder / f"{form}.toml").write_text(re.sub(r"path = .*", key, text))
    return {form: folder / f"{form}.toml" for form in ("pytorch", "keras")}


def bare_seconds_a_test(target: Path) -> float:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, space, costs = onnxruntime.InferenceSession(model_of(target), options), nf.load(target).space, []
    for batch in (4, 4, 16, 128):
        inputs, began = space.split(space.uniform(batch, np.random.default_rng(0)).x, copy=True), time.process_time()
        session.run(None, inputs)
        costs.append((time.process_time() - began) / batch)
    return min(costs)


def commands(target: Path, folder: Path, tests: int, wanted: list[str] | None) -> dict[str, list[object]]:
    write_video(folder / "walk.avi", tests, (320, 240), "MJPG")
    forms = other_forms(target, folder) if not wanted or {"pytorch", "keras"} & {*wanted} else {}
    jobs: dict[str, list[object]] = {
        "check": ["check", target],
        "run": ["run", target, "--tests", tests],
        "report": ["report", folder / "run"],
        "scan": ["scan", target, folder / "walk.avi"],
        "estimate": ["estimate", target, "--tests", tests],
        "limit": ["limit", target],
        "harden": ["harden", target, "--time", "30s"],
        **{form: ["run", path, "--tests", tests] for form, path in forms.items()},
    }
    return {
        name: [*arguments, *["--out", folder / name] * (name not in ("check", "report"))]
        for name, arguments in jobs.items()
        if not wanted or name in wanted
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bench", type=Path)
    parser.add_argument("--only", default="", help="only encoders with this in their name")
    parser.add_argument("--jobs", type=lambda text: text.split(","), help="only these rows")
    parser.add_argument("--keep", type=Path, help="a folder for the models and the results")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in (each for each in TESTS if given.only in each):
            target, folder = given.bench.resolve() / "targets" / f"{name}.toml", (given.keep or Path(scratch)) / name
            folder.mkdir(parents=True, exist_ok=True)
            print(name, flush=True)
            seconds_a_test = bare_seconds_a_test(target)
            for job, arguments in commands(target, folder, TESTS[name], given.jobs).items():
                cost, summary = measure(*arguments).partition(": ")[2], folder / job / "summary.json"
                found = json.loads(summary.read_text()) if summary.exists() else {}
                if tests := found.get("tests"):
                    cost += f"; {tests:,} tests, {found.get('sites')} sites, bare {tests * seconds_a_test:.1f} s"
                print(f"  {job}: {cost}", flush=True)


if __name__ == "__main__":
    main()
