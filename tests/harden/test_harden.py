import json
import signal

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import neurofuzz as nf
from neurofuzz.engine.events import Progressed
from neurofuzz.errors import InputError
from neurofuzz.harden import adversaries, harden, rounds, student
from neurofuzz.harden import job as package
from neurofuzz.harden.student import Student
from tests.support import cli, export_onnx, target_for

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
INPUTS, USED = 12, 4
SIGNALS = {"amplitude": {"from": "output", "unit": "uA"}}


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr(rounds, "STEPS", 50)
    monkeypatch.setattr(adversaries, "_STEPS", 1)
    monkeypatch.setattr(student, "_LARGEST_BATCH", 48)
    monkeypatch.setattr(rounds, "_FEWEST_TESTS", 400)


class Encoder(nn.Module):
    """Ordinary inputs use only the first few elements. The others can drive it far over, and can be unlearned."""

    def __init__(self, after=lambda amplitude, x: amplitude):
        super().__init__()
        torch.manual_seed(0)
        self.dense, self.after = nn.Linear(INPUTS, 6), after
        with torch.no_grad():
            self.dense.weight.uniform_(0.1, 0.3)
            self.dense.weight[:, USED:] *= 0.5
            self.dense.bias.fill_(0.1)
        self.register_buffer("blur", torch.eye(INPUTS))

    def forward(self, x):
        return self.after(80 * self.dense(x @ self.blur), x)


def ordinary_rows(count, seed=0):
    rows = np.zeros((count, INPUTS), np.float32)
    rows[:, :USED] = np.random.default_rng(seed).random((count, USED))
    return rows


def encoder_target(folder, model=None, limits=None, seeds=40):
    np.save(folder / "seeds.npy", ordinary_rows(seeds))
    inputs = {"x": {"shape": [INPUTS], "range": [0, 1], "seeds": str(folder / "seeds.npy")}}
    return target_for(model or Encoder(), inputs=inputs, limits=limits)


def amplitudes(target, x):
    return target.evaluate(x).signal("amplitude")


def weights_of(out):
    return {each.name: onnx.numpy_helper.to_array(each) for each in onnx.load(out / "model.onnx").graph.initializer}


@pytest.mark.parametrize("text", ["amplitude <= 110 uA", "sum(amplitude) <= 650 uA", "count(amplitude > 105 uA) <= 2"])
def test_violations_go_and_ordinary_behaviour_stays(tmp_path, text):
    model = Encoder()
    target = encoder_target(tmp_path, model, {"limit": text, "loose": "amplitude <= 1 mA"})
    result = harden(target, tmp_path / "out", rounds=3, tests=600)
    assert result.before.sites > 0
    assert result.outcome == "none_found"

    hardened = nf.load(tmp_path / "out" / "target.toml")
    # It is linear with positive weights on what it uses, so its worst input is known.
    corners = (weights_of(tmp_path / "out")["model.dense.weight"] > 0).astype(np.float32)
    assert not hardened.evaluate(corners).violating.any()
    old, new = (amplitudes(each, ordinary_rows(200, seed=9)) for each in (target, hardened))
    moved = np.linalg.norm(new - old) / np.linalg.norm(old)
    assert moved < 0.05
    cost = result.costs["held-out seeds"]
    assert cost.inputs == 8
    assert cost.signals["amplitude"].relative_rms == pytest.approx(moved, abs=0.015)
    assert torch.equal(model.dense.weight, Encoder().dense.weight)
    np.testing.assert_array_equal(weights_of(tmp_path / "out")["model.blur"], np.eye(INPUTS))


def test_held_out_seeds_never_reach_the_training(tmp_path, monkeypatch):
    seen, call = [], Student.__call__
    monkeypatch.setattr(Student, "__call__", lambda self, x: seen.append(x.copy()) or call(self, x))
    target = encoder_target(tmp_path)
    harden(target, tmp_path / "out", rounds=1, tests=300)
    rows = {row.tobytes() for row in np.concatenate(seen)}
    assert sum(seed.tobytes() not in rows for seed in target.space.seeds.x) == 8


def test_rounds_alone_repeat_exactly_and_frozen_weights_stay(tmp_path):
    for name in "ab":
        harden(encoder_target(tmp_path), tmp_path / name, rounds=1, tests=300, freeze=["*.bias"])
    assert (tmp_path / "a" / "model.onnx").read_bytes() == (tmp_path / "b" / "model.onnx").read_bytes()
    weights = weights_of(tmp_path / "a")
    assert (weights["model.dense.bias"] == np.float32(0.1)).all()
    assert not np.allclose(weights["model.dense.weight"], Encoder().dense.weight.detach())
    seeds = [nf.Run(tmp_path / "a" / name).manifest.settings.seed for name in ("search-before", "search-after")]
    assert seeds[0] != seeds[1]


def test_it_learns_through_rounding_and_around_nan(tmp_path):
    model = Encoder(lambda amplitude, x: torch.round(amplitude) * (x.sum(1, keepdim=True) / x.sum(1, keepdim=True)))
    result = harden(
        encoder_target(tmp_path, model, {"peak": "amplitude <= 110 uA"}), tmp_path / "out", rounds=3, tests=600
    )
    assert result.before.limits["peak"].worst > 1.2
    assert result.after.limits["peak"].worst <= 1
    assert result.after.limits["finite"].verdict == "violated"
    assert result.outcome != "none_found"


@pytest.mark.parametrize("dtype", ["uint8", "float16"])
def test_whole_number_inputs_and_half_precision(tmp_path, dtype):
    class Converting(Encoder):
        def forward(self, x):
            return super().forward(x.float() / 255 if dtype == "uint8" else x)

    top = 255 if dtype == "uint8" else 1
    np.save(tmp_path / "seeds.npy", (ordinary_rows(40) * top).astype(dtype))
    inputs = {"x": {"shape": [INPUTS], "range": [0, top], "dtype": dtype, "seeds": str(tmp_path / "seeds.npy")}}
    model = Converting() if dtype == "uint8" else Converting().half()
    result = harden(target_for(model, inputs=inputs), tmp_path / "out", rounds=2, tests=400)
    assert result.after.limits["peak"].worst < 0.85 * result.before.limits["peak"].worst
    assert result.costs["held-out seeds"].signals["amplitude"].relative_rms < 0.06


def onnx_file(folder, batch=None):
    np.save(folder / "seeds.npy", ordinary_rows(40))
    export_onnx(Encoder(), folder / "m.onnx", (INPUTS,), batch=batch)
    (folder / "t.toml").write_text(f"""format = 1
        model.path = "m.onnx"
        inputs.x = {{ shape = [{INPUTS}], range = [0, 1], seeds = "seeds.npy" }}
        signals.amplitude = {{ from = "output", unit = "uA" }}
        limits.peak = "amplitude <= 110 uA"
    """)
    return folder / "t.toml"


def test_the_command_keeps_a_fixed_batch_and_says_what_remains(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(rounds, "STEPS", 3)
    assert cli("harden", onnx_file(tmp_path, batch=1), "--out", tmp_path / "out", "--rounds", 1, "--tests", 300) == 0
    printed = capsys.readouterr().out
    assert "No better" in printed and "It still violates peak" in printed and "held-out seeds" in printed
    assert nf.load(tmp_path / "out" / "target.toml").runner.model.fixed_batch == 1
    assert cli("run", tmp_path / "out" / "target.toml", "--out", tmp_path / "run", "--tests", 200) == 1


def test_a_model_that_went_silent_is_not_called_fixed(tmp_path, capsys, monkeypatch):
    def mute(trainer, *_):
        trainer.steps = 1
        for weight in trainer.student.weights.values():
            weight *= 0.3
        return []

    monkeypatch.setattr(package, "train", mute)
    assert cli("harden", onnx_file(tmp_path), "--out", tmp_path / "out", "--rounds", 1, "--tests", 300, "--json") == 3
    printed = capsys.readouterr()
    result = json.loads(printed.out)
    assert (result["outcome"], result["after"]["sites"]) == ("silent", 0)
    assert "went silent" in printed.err


def test_the_deadline_covers_everything(tmp_path, monkeypatch):
    """On a clock that moves only when work is done: a second for each step, and for each 100 tests."""
    now, step, evaluate = [1.0], package.Trainer.step, nf.Target.evaluate

    def slow_step(*arguments):
        now[0] += 1
        step(*arguments)

    def slow_evaluate(target, x, *arguments, **options):
        now[0] += len(x) / 100
        return evaluate(target, x, *arguments, **options)

    for name in ("time.monotonic", "time.perf_counter"):
        monkeypatch.setattr(name, lambda: now[0])
    monkeypatch.setattr(package.Trainer, "step", slow_step)
    monkeypatch.setattr(nf.Target, "evaluate", slow_evaluate)
    result = harden(encoder_target(tmp_path), tmp_path / "out", time="100s")
    assert 85 < now[0] - 1 <= 100
    assert result.after.tests == result.before.tests > 500
    assert sum(each.steps for each in result.rounds) > 40


def test_an_interruption_keeps_the_training_so_far_but_is_no_verdict(tmp_path):
    def stop(event):
        if isinstance(event, Progressed):
            signal.raise_signal(signal.SIGINT)

    result = harden(encoder_target(tmp_path), tmp_path / "out", rounds=5, tests=300, listener=stop)
    assert (len(result.rounds), result.outcome, result.exit_code) == (1, "no_verdict", 3)
    assert (tmp_path / "out" / "model.onnx").exists()


def test_the_users_data_and_loss_are_held_in_place_of_the_outputs(tmp_path):
    np.savez(tmp_path / "data.npz", x=(rows := ordinary_rows(100, seed=3)), y=30.5 + 10 * rows[:, 0])
    (tmp_path / "losses.py").write_text(
        "def error(outputs, inputs, labels):\n    return (outputs['output'] - labels[:, None]).square().mean()\n"
    )
    data = {"data": f"{tmp_path}/data.npz:x", "labels": f"{tmp_path}/data.npz:y", "loss": f"{tmp_path}/losses.py:error"}
    cost = harden(encoder_target(tmp_path), tmp_path / "out", rounds=2, tests=300, **data).costs["held-out data"]
    assert cost.inputs == 20
    assert cost.loss.after < cost.loss.before / 2


class Classifier(nn.Module):
    """The first element tells the class. It leans on the others, which are faint, and easily outweighed."""

    def __init__(self):
        super().__init__()
        self.dense = nn.Linear(16, 2)
        with torch.no_grad():
            self.dense.weight[1], self.dense.weight[0] = 1, -1
            self.dense.bias[:] = torch.tensor([8.0, -8.0])

    def forward(self, x):
        return self.dense(x.flatten(1) - 0.5).add(torch.tensor([-8.0, 8.0])).softmax(1)


@pytest.mark.parametrize("text", ["argmax(p) == label", "argmax(p) == seed(argmax(p))"])
def test_a_classifier_becomes_robust_on_seeds_that_it_did_not_train_on(tmp_path, text):
    labels = np.arange(30) % 2
    x = 0.5 + (labels[:, None] - 0.5) * np.r_[0.9, [0.04] * 15] + np.random.default_rng(0).normal(0, 0.01, (30, 16))
    np.savez(tmp_path / "seeds.npz", x=x, y=labels)
    table = {"shape": [16], "range": [0, 1], "within": 0.07, "seeds": f"{tmp_path}/seeds.npz:x"}
    table |= {"labels": f"{tmp_path}/seeds.npz:y"} if "label" in text else {}
    signals = {"p": {"from": "output", "unit": "1"}}
    target = target_for(Classifier(), inputs={"x": table}, signals=signals, limits={"same": text})
    result = harden(target, tmp_path / "out", rounds=2, tests=1200)
    assert (result.held_out_sites.before, result.held_out_sites.after) == (6, 0)
    assert result.costs["held-out seeds"].accuracy.after == 1


def test_natural_pictures_and_too_few_seeds(tmp_path):
    np.save(tmp_path / "seeds.npy", np.random.default_rng(0).random((3, 6, 6), np.float32) * 0.6)
    model = nn.Sequential(nn.Flatten(), nn.Linear(36, 2))
    nn.init.constant_(model[1].weight, 7.5)
    inputs = {
        "x": {"shape": [6, 6], "layout": "HW", "range": [0, 1], "seeds": f"{tmp_path}/seeds.npy", "natural": True}
    }
    result = harden(target_for(model, inputs=inputs), tmp_path / "out", rounds=2, tests=400, drift=0.2)
    assert result.after.limits["peak"].worst < 0.95 * result.before.limits["peak"].worst
    assert list(result.costs) == ["new variations of the training seeds"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"drift": 3}, "^drift"),
        ({"time": "soon"}, "^time"),
        ({"time": 1e-9}, "^time: it ran out"),
        ({"freeze": ["model.dense.wieght"]}, "Did you mean 'model.dense.weight'"),
        ({"freeze": ["*"]}, "no floating-point weights left"),
        ({"labels": "y.npy"}, "belong to data"),
        ({"data": "nowhere.npy"}, "^data: .* does not exist"),
        ({"loss": "percept"}, "must name a Python file"),
        ({"loss": lambda outputs: 0}, r"loss\(outputs, inputs, labels\)"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(tmp_path, options, words):
    with pytest.raises(InputError, match=words):
        harden(encoder_target(tmp_path), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_search_after_gets_the_same_tests_however_late_it_is(tmp_path, monkeypatch):
    now = [1.0]

    def overrun(trainer, *_):
        trainer.steps, now[0] = 1, now[0] + 1000
        return []

    def tick():
        now[0] += 0.05
        return now[0]

    for name in ("time.perf_counter", "time.monotonic"):
        monkeypatch.setattr(name, tick)
    monkeypatch.setattr(package, "train", overrun)
    result = harden(encoder_target(tmp_path), tmp_path / "out", time="30s")
    assert 100 < result.after.tests == result.before.tests < 100_000
    assert result.outcome == "no_better"


def test_an_old_finding_that_the_search_after_misses_is_not_gone(tmp_path, monkeypatch):
    def idle(trainer, *_):
        trainer.steps = 1
        return []

    monkeypatch.setattr(package, "train", idle)
    search = package.CheckSearch.of

    def blind(target, bound, *rest):
        return search(target if bound.keywords["name"] == package.BEFORE else safe, bound, *rest)

    safe = encoder_target(tmp_path, Encoder(lambda amplitude, x: amplitude.clamp(max=99)))
    monkeypatch.setattr(package.CheckSearch, "of", blind)
    result = harden(encoder_target(tmp_path), tmp_path / "out", rounds=1, tests=300)
    assert result.after.sites == 0 < result.comparison.remaining
    assert result.outcome == "no_better"
