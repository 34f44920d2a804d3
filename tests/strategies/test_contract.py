"""What every strategy must do."""

import shutil
import signal

import numpy as np
import pytest
import torch
from torch import nn

import neurofuzz as nf
from neurofuzz import strategies
from neurofuzz.engine import checkpoints, events
from neurofuzz.engine.search import Search
from neurofuzz.store.manifest import Settings
from tests.support import assert_same_run, export_onnx, target_for

TESTS = 613
pytestmark = pytest.mark.parametrize("strategy", strategies.NAMES)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.dense = nn.Conv2d(1, 3, 3), nn.Linear(48, 5)

    def forward(self, image, gain):
        return 130 * gain * self.dense(4 * self.convolution(image).relu().flatten(1)).sigmoid()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contract")
    torch.manual_seed(0)
    export_onnx(nn.Conv2d(1, 2, 3), folder / "features.onnx", (1, 6, 6), names=["x"])
    np.save(folder / "seeds.npy", np.random.default_rng(0).uniform(-0.5, 0.5, (3, 1, 6, 6)))
    return folder


def make_target(files, **picture):
    torch.manual_seed(0)
    image = {"shape": [1, 6, 6], "layout": "CHW", "range": [-1, 2], "seeds": str(files / "seeds.npy"), **picture}
    inputs = {"image": image, "gain": {"shape": [1], "range": [1, 2]}}
    # A corpus so small that it wraps round.
    search = {"features": str(files / "features.onnx"), "batch": 32, "corpus_mb": 0.005}
    return target_for(Encoder(), inputs=inputs, search=search)


@pytest.fixture(scope="module")
def target(files):
    return make_target(files)


@pytest.fixture
def unbroken(target, strategy, files):
    path = files / strategy
    return path if path.exists() else nf.fuzz(target, strategy=strategy, tests=TESTS, seed=1, out=path).path


@pytest.mark.parametrize("within", [None, 0.25])
def test_the_model_sees_only_the_space_and_the_budget_is_kept(files, strategy, within):
    target, seen, sizes = make_target(files, within=within), [], []
    target.runner.model.module.register_forward_pre_hook(
        lambda _module, _args, inputs: seen.append({name: x.detach().clone() for name, x in inputs.items()}),
        with_kwargs=True,
    )

    def count(event):
        sizes.extend([len(event.batch)] if isinstance(event, events.Tested) else [])

    run = nf.fuzz(target, strategy=strategy, tests=TESTS, listener=count)
    assert run.summary.tests == sum(sizes) == TESTS
    image, gain = (torch.cat([inputs[name] for inputs in seen]).flatten(1).numpy() for name in ("image", "gain"))
    assert len(image) >= TESTS
    assert ((image >= -1) & (image <= 2) & (gain >= 1) & (gain <= 2)).all()
    seeds = np.load(files / "seeds.npy").reshape(3, 1, -1)
    assert abs(image - seeds).max(2).min(0).max() <= (within or 3) + 1e-6


def test_findings_violate_on_the_model_itself(target, unbroken):
    run = nf.Run(unbroken)
    inputs = {name: torch.from_numpy(array) for name, array in run.stacked(run.findings).items()}
    assert run.findings
    assert (target.runner.model.module(**inputs).amax(1) > 100).all()


def test_the_same_seed_gives_the_same_findings(target, strategy, unbroken):
    again, other = (nf.fuzz(target, strategy=strategy, tests=TESTS, seed=seed) for seed in (1, 2))
    assert_same_run(unbroken, again.path)
    assert not np.array_equal(*(run.stacked(run.findings)["image"] for run in (again, other)))


def test_an_interrupted_or_killed_run_resumes_as_if_unbroken(target, strategy, unbroken, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints.Checkpoints, "is_due", property(lambda self: 200 < self.search.stats.tests < 250))
    interrupted, killed = tmp_path / "interrupted", tmp_path / "killed"

    def stop(event):
        if isinstance(event, events.Tested) and event.tests > 400 and not killed.exists():
            # What a kill would leave: the last checkpoint, some steps behind.
            shutil.copytree(interrupted, killed)
            signal.raise_signal(signal.SIGINT)

    nf.fuzz(target, strategy=strategy, tests=TESTS, seed=1, out=interrupted, listener=stop)
    for path in (interrupted, killed):
        assert 200 < nf.Run(path).summary.tests < TESTS
        assert_same_run(unbroken, nf.resume(path, target).path)


def test_asking_changes_nothing(target, strategy):
    search = Search(target, Settings(tests=TESTS, search=target.spec.search.updated({"strategy": strategy})))
    while search.stats.tests < 300:
        search.advance()
    before = {name: array.copy() for name, array in search.strategy.snapshot().items()}
    first, second = (search.strategy.ask(7, np.random.default_rng(0)).batch[:] for _ in range(2))
    assert 1 <= len(first) <= 7
    np.testing.assert_array_equal(first.x, second.x)
    np.testing.assert_equal(search.strategy.snapshot(), before)
