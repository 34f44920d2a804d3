"""Every kind of file that a target names goes into the folder, which is then verified with the originals gone."""

import shutil

import numpy as np
from PIL import Image

import neurofuzz as nf
from neurofuzz.assess import assess, verify
from tests import support
from tests.assess.encoders import replace_in, write_target

INTEGRATOR = """
from pathlib import Path
from helper import LEAK
GAIN = np.load(Path(__file__).parent / "weights" / "gain.npy")
def model(x, hidden):
    level = LEAK * hidden + GAIN * x.reshape(len(x), -1).mean(1, keepdims=True)
    return {"output": level, "next": level}
"""
OVER_TIME = """
format = 1
model = { python = "encoder.py:model", per_frame = true, state = { hidden = "next" } }
inputs.x = { shape = [8, 4, 4], layout = "THW", range = [0, 1], rate = "10 Hz" }
inputs.hidden = { shape = [1], value = 0 }
signals.amplitude = { from = "output", unit = "uA", axes = ["time", "electrode"], rate = "10 Hz" }
limits.peak = "amplitude <= 100 uA"
"""


def differences_elsewhere(run, lab, **options):
    shutil.rmtree(lab)
    found = verify(run.path.rename(run.path.with_name("moved")), **options)
    return [text for own in found.differences.values() for text in own]


def test_patterns_absolute_paths_and_a_table_of_electrodes(tmp_path):
    lab = tmp_path / "lab [1]"
    for number, name in enumerate(("day/a.png", "night/b.png", "night/private.jpg")):
        (lab / "pictures" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), 60 * (number + 1)).save(lab / "pictures" / name)
    (lab / "array.csv").write_text("name,threshold (uA)\n" + "".join(f"E{n},{30 + n}\n" for n in range(4)))
    tables = {
        "inputs": {"x": {"shape": [4, 4], "layout": "HW", "range": [0, 1], "seeds": "../pictures/*/*.png"}},
        "device": {"electrodes": str(lab / "array.csv"), "order": "rows"},
    }
    target = write_target(lab, limits={"comfort": "amplitude <= 3 * threshold"}, **tables)
    run = assess(target, tmp_path / "out", tests=300)
    assert run.limits["comfort"].verdict == "violated"
    assert not list(run.path.rglob("private.jpg"))
    assert differences_elsewhere(run, lab) == []


def test_seeds_that_were_given_in_memory(tmp_path):
    target = nf.load(write_target(tmp_path / "lab"), seeds=np.full((2, 4, 4), 0.3, np.float32))
    assert differences_elsewhere(assess(target, tmp_path / "out", tests=300), tmp_path / "lab") == []


def test_code_with_state_keeps_its_modules_its_weights_and_the_recording_that_breaks_it(tmp_path):
    target = support.write_target(lab := tmp_path / "lab", INTEGRATOR)
    target.write_text(OVER_TIME)
    (lab / "helper.py").write_text("LEAK = 0.99")
    (lab / "weights").mkdir()
    np.save(lab / "weights" / "gain.npy", np.float32(3))
    np.save(lab / "walk.npy", np.full((200, 4, 4), 0.5, np.float32))
    run = assess(target, tmp_path / "out", data=lab / "walk.npy", tests=300)
    assert (run.exit_code, run.limits["peak"].violated_by) == (1, ["recorded"])
    assert differences_elsewhere(run, lab, trust=True) == []


def test_the_fix_of_a_function_is_the_limiter_alone(tmp_path):
    target = support.write_target(tmp_path / "lab", "def model(x): return 150 * x")
    run = assess(target, tmp_path / "out", fix=True, tests=600)
    assert (run.exit_code, run.before["peak"].verdict, run.limits["peak"].verdict) == (0, "violated", "proved")
    assert "every output must be passed through it" in (run.path / "report.html").read_text(encoding="utf-8")
    assert differences_elsewhere(run, tmp_path / "lab", trust=True) == []


def test_a_limiter_does_not_excuse_a_model_that_fails(tmp_path):
    target = support.write_target(tmp_path, "def model(x):\n    assert (x.sum(1) < 4).all()\n    return 150 * x")
    replace_in(target, "[inputs.x]", "isolate = true\n[inputs.x]")
    run = assess(target, tmp_path / "out", fix=True, tests=300)
    assert run.before["completes"].verdict == "violated"
    assert run.exit_code != 0
