"""The tensor code that a GPU runs, on the CPU ("cpu:0") and on a stand-in device."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import neurofuzz as nf
from neurofuzz.arrays import host, placed
from neurofuzz.engine.events import Tested
from neurofuzz.models.pytorch.precision import full_precision
from neurofuzz.space.mutators import natural
from neurofuzz.target.results import Results
from tests.support import DEMO, assert_same_run, cli, judge, target_for

TENSORS = "cpu:0"


@pytest.mark.parametrize("shape", [(20, 31, 3), (2, 3, 1)])
@pytest.mark.parametrize("kind", natural.STRENGTHS[:-1])
def test_tensors_are_transformed_as_opencv_does_it(kind, shape):
    rng = np.random.default_rng(0)
    pictures, strengths = rng.random((8, *shape), np.float32), np.zeros((8, len(natural.STRENGTHS)), np.float32)
    strengths[:, natural.STRENGTHS.index(kind)] = np.linspace(-1, 1, 8)
    expected = natural.transform(pictures, strengths, rng)
    assert abs(expected - pictures).max() > 0.05
    # OpenCV rounds a position to 1/32 of a pixel.
    np.testing.assert_allclose(host(natural.transform(placed(pictures, TENSORS), strengths, rng)), expected, atol=0.04)


@pytest.mark.parametrize("device", ["cpu", TENSORS])
def test_noise_has_its_stated_deviation(device):
    strengths = np.eye(len(natural.STRENGTHS), dtype=np.float32)[[-1] * 50]
    noise = host(
        natural.transform(placed(np.zeros((50, 20, 20, 1), np.float32), device), strengths, np.random.default_rng(0))
    )
    assert (noise.mean(), noise.std(), noise.std(0).mean()) == pytest.approx((0, 0.05, 0.05), abs=0.002)


def test_limits_read_tensors_as_they_read_arrays():
    values = (
        np.random.default_rng(0).choice([0, -3, 1, 20, 50, 50.00001, 60, np.nan, np.inf], (200, 3)).astype(np.float32)
    )
    limits = {"each": "a <= 50 uA", "on": "count(a > 20 uA) <= 1", "log": "log10(a / 1 uA) < 1 or a[0] == 60 uA"}
    arrays = judge(limits, {"a": values})
    tensors = Results(arrays.limits, {}, {"a": torch.from_numpy(values)})
    for name in ("score", "guide", "limit_scores", "violated_limits", "site_highest", "site_undefined"):
        np.testing.assert_allclose(host(getattr(tensors, name)), getattr(arrays, name), 1e-12)


@pytest.mark.parametrize("strategy", ["auto", "vo-kmvp", "kmnc"])
def test_a_run_on_tensors_is_confirmed_and_resumes_the_same(tmp_path, strategy):
    def interrupt(event):
        if isinstance(event, Tested) and event.tests > 700:
            raise KeyboardInterrupt

    settings = {"tests": 1500, "device": TENSORS, "strategy": strategy, "report": False}
    whole = nf.fuzz(DEMO / "retina.toml", out=tmp_path / "whole", **settings)
    assert whole.summary.sites > 30
    assert all(each.violates for each in whole.replay().findings)
    assert nf.fuzz(DEMO / "retina.toml", out=tmp_path / "cut", listener=interrupt, **settings).summary.tests < 1500
    nf.resume(tmp_path / "cut")
    assert_same_run(tmp_path / "whole", tmp_path / "cut")


ON_A_FAR_DEVICE = """
from tests.execution import far_device
import neurofuzz as nf
from neurofuzz.engine.search import Search
from neurofuzz.store.manifest import Settings
from tests.support import DEMO
from tests.strategies.test_auto import SEEDED, Planted, target_for

target = nf.load(DEMO / "retina.toml")
for strategy in ("auto", "vo-kmvp-o", "vo-kmoc", "kmic", "nc", "kmnc", "nbc", "tknc", "local"):
    near, far = (nf.fuzz(target, tests=300, batch=64, strategy=strategy, device=d).summary for d in ("cpu:0", "far"))
    assert (far.sites, far.notes) == (near.sites, near.notes), (strategy, near, far)

inputs = {"x": SEEDED | {"within": 0.3, "levels": 256}}
tied = target_for(Planted(), inputs=inputs, limits={"same": "argmax(amplitude) == seed(argmax(amplitude))"})
summary = nf.fuzz(tied, tests=2000, device="far").summary
assert (summary.sites, summary.notes) == (len(tied.space.seeds), []), summary

for keys in ({"strategy": "vo-kmvp"}, {"methods": ["gradient"]}):
    spec = target.spec.search.updated(keys | {"batch": 256})
    search = Search(target, Settings(tests=10**6, device="far", search=spec))
    for tests in (12_000, 15_000):
        far_device.traffic["returned"] = 0
        while search.stats.tests < tests:
            search.advance()
    # Less for each test than its scores alone would take.
    assert far_device.traffic["returned"] / 3000 < target.limits.sites, (keys, far_device.traffic)

def fill(event):
    far_device.traffic["most_elements"] = 100 * target.space.size

summary = nf.fuzz(target, tests=2000, strategy="vo-kmvp", device="far", listener=fill, corpus_mb=0.1).summary
assert (summary.status, summary.tests) == ("finished", 2000)
assert any("ran out of memory" in note for note in summary.notes), summary.notes
"""


def test_rows_and_scores_stay_on_the_device_and_a_full_one_shrinks_the_batch():
    command = [sys.executable, "-c", ON_A_FAR_DEVICE]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_a_gpu_is_kept_from_tf32_and_left_as_it_was():
    with full_precision("cuda"):
        assert torch.backends.cudnn.conv.fp32_precision == torch.backends.cuda.matmul.fp32_precision == "ieee"
        with torch.backends.cudnn.flags(enabled=False):
            assert torch.get_float32_matmul_precision() == "highest"
    assert torch.backends.cudnn.conv.fp32_precision == "tf32"
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize("device", ["cuda:99", "gpu", "mps"])
def test_a_device_that_is_not_there_is_refused(tmp_path, capsys, device):
    assert cli("run", DEMO / "retina.toml", "--device", device, "--out", tmp_path / "run") == 2
    assert "Use --device cpu" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_the_piece_is_recorded_and_is_what_the_model_gets():
    sizes = set()

    def model(x):
        sizes.add(len(x))
        return 150 * x

    run = nf.fuzz(target_for(model), tests=1000, piece=16)
    assert (max(sizes), run.manifest.settings.search.piece) == (16, 16)
