import shutil
from pathlib import Path

import numpy as np

ENGINE = """
from types import SimpleNamespace

import onnxruntime

__version__ = "1"


def compile(model):
    session = onnxruntime.InferenceSession(model)
    return SimpleNamespace(run=lambda inputs: session.run(None, inputs))
"""


def prepare(folder):
    (folder / "my_engine.py").write_text(ENGINE)
    shutil.copy(folder / "encoder.onnx", folder / "deployed.onnx")


def check(variables):
    run = variables["load"](Path("retina.onnx").read_bytes())
    (stimulus,) = run({"image": np.zeros((1, 32, 32, 1), np.float32), "patient": np.ones((1, 2), np.float32)})
    assert stimulus.shape == (1, 100, 3)
