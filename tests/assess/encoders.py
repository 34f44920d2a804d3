"""A tiny encoder whose worst case is known, and ways to alter an assessment's folder."""

import json
import sqlite3

import numpy as np
import onnx
import tomli_w
from onnx import helper, numpy_helper

from neurofuzz.assess import seal
from neurofuzz.assess.folder import AssessmentFolder
from neurofuzz.assess.run import AssessmentRun
from neurofuzz.store.directory import RunDirectory

ELECTRODES, TESTS = 4, 600
LIMITS = {"peak": "amplitude <= 100 uA", "current": "sum(amplitude) <= 1 mA"}


def write_model(path, peak):
    """Each electrode gets `peak` times the mean of its row of a 4 x 4 picture."""
    weights = np.kron(np.eye(ELECTRODES), np.full((4, 1), peak / 4)).astype(np.float32)
    graph = helper.make_graph(
        [helper.make_node("Flatten", ["x"], ["flat"]), helper.make_node("MatMul", ["flat", "weights"], ["output"])],
        "encoder",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", 4, 4])],
        [helper.make_tensor_value_info("output", onnx.TensorProto.FLOAT, ["batch", ELECTRODES])],
        [numpy_helper.from_array(weights, "weights")],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


def write_target(folder, peak=150.0, limits=LIMITS, **tables):
    """The target lies apart from its model and seeds, as it often does."""
    for name in ("models", "targets"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    write_model(folder / "models" / "encoder.onnx", peak)
    np.save(folder / "seeds.npy", 0.2 + 0.4 * np.random.default_rng(0).random((6, 4, 4), np.float32))
    keys = {
        "format": 1,
        "model": {"path": "../models/encoder.onnx"},
        "inputs": {"x": {"shape": [4, 4], "layout": "HW", "range": [0, 1], "seeds": "../seeds.npy"}},
        "signals": {"amplitude": {"from": "output", "unit": "uA"}},
        "limits": limits,
    }
    (folder / "targets" / "encoder.toml").write_text(tomli_w.dumps(keys | tables))
    return folder / "targets" / "encoder.toml"


def replace_in(file, old, new):
    text = file.read_text(encoding="utf-8")
    assert old in text
    file.write_text(text.replace(old, new), encoding="utf-8")


def edit_summary(step, change):
    """Change a step's summary in each place that holds it."""
    keys = json.loads((step / "summary.json").read_text())
    change(keys)
    (step / "summary.json").write_text(json.dumps(keys))
    connection = sqlite3.connect(step / "run.sqlite")
    with connection:
        connection.execute("UPDATE summary SET json = ?", (json.dumps(keys),))
    connection.close()


def cover_tracks(folder):
    """Make the hashes, the summary and the document agree with whatever the steps now say."""
    seal.write(folder)
    summary, directory = AssessmentFolder(folder).summary("finished"), RunDirectory(folder)
    with directory.writing() as database:
        database.set_summary(summary.model_dump_json())
    directory.write_summary(summary)
    AssessmentRun(folder).report()
