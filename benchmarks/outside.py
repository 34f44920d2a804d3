"""Runs models that other people saved, and checks that the three forms of basic_pitch agree.

    python benchmarks/outside.py FOLDER

docs/models.md says where the models in FOLDER come from. Exits 1 if one fails.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import neurofuzz as nf
from neurofuzz.gradients import surrogate_of
from neurofuzz.models import loading
from neurofuzz.models.base import NoNetwork
from neurofuzz.target.template import template

# The range of each model's input, and the tests to spend on it.
MODELS = {
    "keras_lenet1/*.h5": ((-0.5, 0.5), 500),
    "caffe_mtcnn/*.prototxt": ((-1, 1), 500),
    "tflite_micro/hello*.tflite": ((0, 6.2), 500),
    "tflite_micro/micro*.tflite": ((0, 25), 500),
    "basic_pitch/nmp*": ((-1, 1), 32),
    "acasxu/*.onnx": ((-0.5, 0.5), 200),
}
MOST_DIFFERENCE = 1e-3
SAMPLE_RATE = 22050
ONNX_NAMES = {name: f"StatefulPartitionedCall:{i}" for i, name in enumerate(["contour", "note", "onset"])}


def target_of(path: Path, bounds: tuple[float, float]) -> nf.Target:
    model = loading.from_file(path)
    return nf.load(
        {
            "inputs": {n: {"shape": list(port.shape[1:]), "range": list(bounds)} for n, port in model.inputs.items()},
            "signals": {"first": {"from": next(iter(model.outputs)), "unit": "1"}},
            "limits": {"peak": "max(first) <= 0.9"},
        },
        model=model,
    )


def abilities(target: nf.Target) -> str:
    try:
        screen = surrogate_of(target)
    except NoNetwork as error:
        return f"black box: {error}"
    layers = screen.network.layers()
    screen.activations(target.space.flatten(target.runner.probes), layers)
    try:
        return f"{len(layers)} layers, gradients, {screen.hazards} hazards"
    except NoNetwork as error:
        return f"{len(layers)} layers, {error}"


def fuzz(path: Path, bounds: tuple[float, float], tests: int) -> str:
    template(str(path), Path())
    target = target_of(path, bounds)
    run = nf.fuzz(target, tests=tests, seed=1)
    return f"{run.summary.tests} tests, {target.runner.batching.name.lower()}, {abilities(target)}"


def basic_pitch_difference(folder: Path) -> float:
    """The largest difference from the SavedModel, on three notes, their chord and hiss."""
    seconds = np.arange(43844) / SAMPLE_RATE
    notes = [np.sin(2 * np.pi * pitch * seconds) for pitch in (220, 277.2, 329.6)]
    hiss = np.random.default_rng(0).uniform(-0.05, 0.05, (5, len(seconds)))
    audio = (0.5 * np.stack([*notes, np.mean(notes, 0), 0 * seconds]) + hiss).astype(np.float32)[..., None]
    models = [loading.from_file(folder / name) for name in ("nmp", "nmp.tflite", "nmp.onnx")]
    saved, lite, onnx = (model.run({model.input_names()[0]: audio}) for model in models)
    return float(np.max([abs(saved[n] - other).max() for n in saved for other in (lite[n], onnx[ONNX_NAMES[n]])]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for pattern, (bounds, tests) in MODELS.items():
        if not (paths := sorted(folder.glob(pattern))):
            sys.exit(f"{folder} has no {pattern}")
        for path in paths:
            print(f"{path.relative_to(folder)}: {fuzz(path, bounds, tests)}", flush=True)
    difference = basic_pitch_difference(folder / "basic_pitch")
    print(f"The three forms of basic_pitch differ by at most {difference:.1e}")
    return int(not difference <= MOST_DIFFERENCE)


if __name__ == "__main__":
    sys.exit(main())
