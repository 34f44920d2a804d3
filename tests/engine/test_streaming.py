"""Breeding and running a batch a piece at a time."""

import numpy as np
import pytest
import torch

import neurofuzz as nf
from neurofuzz.space.mutators import paper
from neurofuzz.target import batch_splitter
from tests.support import DEMO, assert_same_run, export_onnx, target_for


@pytest.mark.parametrize(
    "inputs",
    [
        {"x": {"shape": [7], "range": [-3, 5]}},
        {"x": {"shape": [3, 9, 8], "layout": "CHW", "range": [0, 255]}, "n": {"shape": [2], "range": [1, 2]}},
        {"x": {"shape": [2, 6, 5, 1], "layout": "THWC", "range": [0, 1], "rate": "30 Hz"}},
    ],
)
def test_children_are_the_same_however_their_batch_is_sliced(inputs):
    space = target_for(lambda x, **_: x.reshape(len(x), -1), inputs=inputs).space
    rng = np.random.default_rng(0)
    pool, parents = space.uniform(5, rng), rng.integers(5, size=100)
    before = pool.x.copy()
    lazy_batch, _ = paper.mutate(
        pool, parents, np.zeros(100, np.int64), paper.usable(paper.MUTATIONS, space), space, rng
    )
    whole = lazy_batch[:].x
    assert (whole != before[parents]).any(1).all()
    for size in (1, 7):
        np.testing.assert_array_equal(np.vstack([lazy_batch[at : at + size].x for at in range(0, 100, size)]), whole)
    np.testing.assert_array_equal(pool.x, before)


@pytest.mark.parametrize("strategy", ["auto", "vo-kmvp"])
def test_a_run_is_the_same_on_any_number_of_threads(tmp_path, monkeypatch, strategy):
    for threads in (1, 5):
        monkeypatch.setattr(batch_splitter, "_cores", lambda threads=threads: threads)
        settings = {"tests": 1500, "piece": 8, "strategy": strategy, "report": False}
        nf.fuzz(DEMO / "retina.toml", out=tmp_path / str(threads), **settings)
    assert_same_run(tmp_path / "1", tmp_path / "5")


def test_the_batch_that_a_model_fails_on_is_kept_whole(tmp_path):
    class Picky(torch.nn.Module):
        def forward(self, x):
            is_odd = (x[:, 0] > 0.61) & (x[:, 0] < 0.612)
            return torch.tensor([50.0, 60.0])[is_odd.long() * 9][:, None] * x

    path = export_onnx(Picky(), tmp_path / "picky.onnx", (4,))
    keys = {"model": {"path": str(path)}, "inputs": {"x": {"shape": [4], "range": [0.5, 1]}}}
    keys |= {"signals": {"amplitude": {"from": "output", "unit": "uA"}}, "limits": {"peak": "amplitude <= 100 uA"}}
    summary = nf.fuzz(nf.load(keys), out=tmp_path / "run", tests=20_000, strategy="random", piece=2).summary
    assert (summary.status, summary.exit_code) == ("failed", 3)
    x = np.load(tmp_path / "run/failing_inputs.npz")["x"]
    assert ((x[:, 0] > 0.61) & (x[:, 0] < 0.612)).any()
    assert x.min() >= 0.5


def test_of_thousands_of_sites_only_the_nearest_misses_are_kept():
    """Site i responds to its own stretch of the input, so each has a worst input of its own."""
    centres, peaks = np.linspace(0, 1, 2000), np.full(2000, 50.0)
    peaks[::100] = 99

    def model(x):
        return peaks / (1 + (1000 * (x - centres)) ** 2)

    run = nf.fuzz(target_for(model, shape=(1,)), tests=40_000, strategy="random")
    assert 200 < len(run.records) < 250
    confirmed = np.max([record.results.score[0] for record in run.records], 0)
    assert (confirmed[:2000:100] > 0.9).all()
    assert run.site_worst[:2000].min() > 0.4
