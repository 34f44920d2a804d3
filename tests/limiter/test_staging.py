"""What limit, harden and guard leave behind when they are stopped, and the targets that they write."""

import os
import signal
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch

import neurofuzz as nf
from neurofuzz import guard
from neurofuzz.errors import InputError, NeurofuzzError
from neurofuzz.harden import harden, rounds
from neurofuzz.limiter import limit
from neurofuzz.remedy_files import staging
from tests.support import cli, export_onnx, target_for

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
OPTIONS = {"limit": [], "harden": ["--rounds", 1], "guard": ["--mutants", 2, "--rounds", 0]}
KILLED_IN_ITS_FIRST_SEARCH = """
import os, sys
from neurofuzz.jobs import remedy
from neurofuzz.cli.app import execute
remedy.fuzz = lambda *arguments, **options: os.kill(os.getpid(), 9)
execute(sys.argv[1:])
"""


@pytest.fixture
def target(tmp_path, monkeypatch):
    """Its limit is on a derived signal, and it mixes tables with plain values."""
    monkeypatch.setattr(rounds, "STEPS", 3)
    monkeypatch.setattr(rounds, "_FEWEST_TESTS", 100)
    layer = torch.nn.Linear(4, 3)
    torch.nn.init.ones_(layer.weight)
    export_onnx(layer, tmp_path / "m.onnx", (4,))
    np.save(tmp_path / "seeds.npy", np.random.default_rng(0).random((20, 4), np.float32) / 2)
    (tmp_path / "t.toml").write_text("""format = 1
        model.path = "m.onnx"
        inputs.x = { shape = [4], range = [0, 1], seeds = "seeds.npy" }
        [signals]
        multiple = { from = "output", unit = "xTh" }
        threshold = { value = [30, 35, 40], unit = "uA" }
        amplitude = "abs(multiple * threshold)"
        [limits]
        peak = { holds = "amplitude <= 100 uA", source = "ours" }
        total = "sum(amplitude) <= 300 uA"
    """)
    return tmp_path / "t.toml"


@pytest.mark.parametrize("command", OPTIONS)
def test_a_kill_leaves_no_model_and_the_same_command_or_resume_then_works(tmp_path, target, command):
    out, temporary = tmp_path / "out", tmp_path / "temporary"
    temporary.mkdir()
    arguments = [command, target, "--out", out, "--tests", 200, *OPTIONS[command]]
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_IN_ITS_FIRST_SEARCH, *map(str, arguments)],
        env=os.environ | {"TMPDIR": str(temporary)},
        check=False,
    )
    assert killed.returncode == -signal.SIGKILL
    assert [each.name for each in out.iterdir()] == [staging.FOLDER]
    assert not list(temporary.rglob("*.onnx"))

    assert cli(*(["resume", out] if command == "guard" else arguments)) == 0
    assert nf.Run(out).summary.job == command
    assert not (out / staging.FOLDER).exists()
    written = nf.load(out / "target.toml")
    assert list(written.spec.signals)[:3] == ["multiple", "threshold", "amplitude"]
    assert list(written.spec.limits) == ["peak", "total"]
    searched = nf.Run(out / ("evading" if command == "guard" else "search-after"))
    assert searched.manifest.change_in(searched.target) is None


def test_an_interrupted_check_writes_nothing(tmp_path, target):
    with pytest.raises(NeurofuzzError, match="Nothing was written"):
        limit(
            target, tmp_path / "new" / "out", listener=lambda event: hasattr(event, "batch") and signal.raise_signal(2)
        )
    assert not (tmp_path / "new").exists()


def test_a_kill_between_two_moves_is_undone(tmp_path):
    hidden = tmp_path / staging.FOLDER
    (hidden / "files").mkdir(parents=True)
    (hidden / "moving").write_text("first\nsecond")
    for file in (tmp_path / "first", hidden / "files" / "second", tmp_path / "mine"):
        file.write_text("old")
    with staging.staged(tmp_path, ["first", "second"]) as staged:
        for name in ("first", "second"):
            (staged.folder / name).write_text("new")
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {
        "first": "new",
        "second": "new",
        "mine": "old",
    }


def test_a_second_writer_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "_LOCK_WAIT_SECONDS", 0)
    with staging.staged(tmp_path, []) as first:
        with pytest.raises(InputError, match="another process"), staging.staged(tmp_path, []):
            pass
        assert first.folder.exists()


class Unbatched(torch.nn.Module):
    """Takes one 6 x 4 stimulus."""

    def __init__(self):
        super().__init__()
        self.dense = torch.nn.Linear(4, 3)
        torch.nn.init.constant_(self.dense.weight, 20)

    def forward(self, x):
        return self.dense(x.reshape(6, 4))


@pytest.mark.parametrize("form", ["onnx", "module"])
def test_a_model_with_no_batch_axis_is_limited_and_hardened_whole(tmp_path, target, form):
    x = {"shape": [6, 4], "range": [0, 1]} | ({"batch_axis": False} if form == "module" else {})
    model = Unbatched() if form == "module" else export_onnx(Unbatched(), tmp_path / "whole.onnx", (4,), batch=6)
    whole = target_for(model, inputs={"x": x}, limits={"total": "sum(amplitude) <= 1 mA"})
    assert limit(whole, tmp_path / "limited", tests=200).passed
    assert harden(whole, tmp_path / "hardened", rounds=1, tests=200).exit_code == 0
    for name, most in (("limited", 1000.001), ("hardened", 1500)):
        session = onnxruntime.InferenceSession(tmp_path / name / "model.onnx")
        (output,) = session.run(None, {"x": np.ones((6, 4), np.float32)})
        assert output.shape == (6, 3) and 990 < output.sum() <= most
    with pytest.raises(InputError, match=r"inputs\.x: it has no batch axis"):
        guard.build(whole, tmp_path / "guarded")
