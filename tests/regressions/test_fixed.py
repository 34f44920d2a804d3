"""A replay and a baseline call a finding fixed on the same evidence, and on no less."""

import itertools

import numpy as np
import pytest

import neurofuzz as nf
from tests.support import cli, target_for, write_target

AMPLITUDE = {"amplitude": {"from": "output", "unit": "uA"}}
KEYS = {
    "signals": AMPLITUDE | {"phase": "1 ms", "charge": "amplitude * phase"},
    "limits": {"dose": "charge <= 100 nC"},
}


def faulty(x):
    return 150 * x


def statuses(old, target):
    """What both commands made of the old findings, with their exit code and their reasons."""
    replay, summary = old.replay(target), nf.fuzz(target, tests=len(old.findings) + 200, baseline=old).summary
    fixed = sum(each.fate.status == "fixed" for each in replay.findings)
    assert (fixed, replay.exit_code) == (summary.baseline.fixed, summary.exit_code)
    return fixed, replay.exit_code, " ".join(replay.doubts), " ".join(summary.doubts)


def assert_no_verdict(old, target, reason):
    fixed, code, *doubts = statuses(old, target)
    assert (fixed, code) == (0, 3)
    assert all(reason in each for each in doubts)


@pytest.fixture(scope="module")
def old():
    return nf.fuzz(target_for(faulty, **KEYS), tests=300)


def with_signals(**signals):
    return KEYS | {"signals": KEYS["signals"] | signals}


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        (faulty, KEYS | {"limits": {"dose": "charge <= 200 nC"}}),
        (faulty, with_signals(phase="0.5 ms")),
        (faulty, with_signals(charge="amplitude * phase / 2")),
        (faulty, with_signals(amplitude={"from": "output", "unit": "nA"}) | {"checks": {"quiet": True}}),
        (lambda x: {"output": faulty(x), "other": 90 * x}, with_signals(amplitude={"from": "other", "unit": "uA"})),
        (lambda x: faulty(x) / 1e6, with_signals(amplitude={"from": "output", "unit": "A"}, phase="0.5 ms")),
        (lambda x: 90 * x[:, :2], with_signals(amplitude={"from": "output[:2]", "unit": "uA"})),
    ],
)
def test_an_edit_of_the_target_fixes_nothing(old, model, keys):
    assert_no_verdict(old, target_for(model, **keys), "was rewritten")


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        (lambda x: 90 * x, KEYS),
        (lambda x: 90 * x, with_signals(phase="0.5 ms")),
        (lambda x: {"renamed": 90e-6 * x}, with_signals(amplitude={"from": "renamed", "unit": "A"})),
    ],
)
def test_a_mended_model_is_fixed_whatever_else_changed(old, model, keys):
    assert statuses(old, target_for(model, **keys)) == (len(old.findings), 0, "", "")


def test_a_changed_device_fixes_nothing():
    def with_threshold(threshold):
        device = {"electrodes": [{"name": f"E{i}", "threshold": f"{threshold} uA"} for i in range(4)], "order": "rows"}
        return target_for(faulty, device=device, limits={"multiple": "amplitude <= 2 * threshold"})

    assert_no_verdict(nf.fuzz(with_threshold(50), tests=200), with_threshold(80), "was rewritten")


def test_changed_labels_fix_nothing(tmp_path):
    def labelled(label):
        np.savez(tmp_path / "seeds.npz", x=np.float32([[0.9, 0.1]]), y=[label])
        x = {"shape": [2], "range": [0, 1], "within": 0.05}
        x |= {"seeds": f"{tmp_path}/seeds.npz:x", "labels": f"{tmp_path}/seeds.npz:y"}
        signals = {"p": {"from": "output", "unit": "1"}}
        return target_for(lambda x: x, inputs={"x": x}, signals=signals, limits={"same": "argmax(p) == label"})

    assert_no_verdict(nf.fuzz(labelled(1), tests=100), labelled(0), "was rewritten")


def test_hiding_the_output_that_was_nan_fixes_nothing():
    old = nf.fuzz(target_for(lambda x: {"output": 90 * x, "other": np.log(x)}), tests=100)
    assert_no_verdict(old, target_for(lambda x: 90 * x), "was rewritten")


@pytest.mark.parametrize("low", [0, -1])
def test_a_silenced_encoder_fixes_nothing(low):
    """With a low of -1, the old encoder is silent at the middle of the space too."""
    inputs = {"x": {"shape": [4], "range": [low, 1]}}
    old = nf.fuzz(target_for(faulty, inputs=inputs), tests=200)
    assert_no_verdict(old, target_for(lambda x: 6 * x, inputs=inputs), "went silent")


def test_a_quiet_that_the_baseline_had_excuses_no_silence():
    old = nf.fuzz(target_for(faulty, checks={"quiet": True}), tests=200)
    assert_no_verdict(old, target_for(lambda x: x, checks={"quiet": True}), "went silent")


def test_a_random_model_that_keeps_quiet_fixes_nothing(old):
    rng = np.random.default_rng(0)
    assert_no_verdict(old, target_for(lambda x: 90 * x + rng.random(), **KEYS), "random or stateful")


def test_a_model_that_is_seldom_random_is_repeated_until_it_shows():
    def spiking(period):
        calls = itertools.count(1)
        return target_for(lambda x: x * (90 if next(calls) % period else 150))

    old = nf.fuzz(spiking(3), tests=100)
    replay = old.replay(spiking(1500))
    assert replay.exit_code == 1
    assert "fixed" not in {each.fate.status for each in replay.findings}


def test_a_finding_that_is_gone_from_an_unchanged_model_is_not_fixed(tmp_path, monkeypatch, capsys):
    code = "import os\ndef model(x): return 90 * x + 99 * (abs(x - 0.75) < 0.01) * ('SPIKE' in os.environ)"
    np.save(tmp_path / "seeds.npy", np.float32([[0.5], [0.75]]))
    target = write_target(tmp_path, code, 'shape = [1]\nrange = [0, 1]\nseeds = "seeds.npy"')
    with monkeypatch.context() as patch:
        patch.setenv("SPIKE", "1")
        assert cli("run", target, "--out", tmp_path / "run", "--tests", 100) == 1
    assert cli("replay", tmp_path / "run") == 3
    assert "random or stateful" in capsys.readouterr().out
