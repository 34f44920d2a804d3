"""The commands on a closed loop: run, replay, export, minimise, report and limit, and those that must refuse."""

import json
import pickle

import numpy as np
import onnxruntime
import pytest

import neurofuzz as nf
from neurofuzz.execution.cluster.shipment import Shipment
from neurofuzz.limiter import limit, open_loop
from neurofuzz.target import traces
from tests.plant.plants import NOISE, ROOT, STEPS, Tank, loop, plain_episode, write_loop
from tests.support import assert_same_run, cli, summary_of

SUSTAINED = "longest(amplitude > 1.9 mA) <= 0.5 s"


def policy_in(path):
    """A plain function of the observation, which carries the file's state if it has one."""
    session = onnxruntime.InferenceSession(path)
    seen, *states = session.get_inputs()
    feeds = {each.name: np.zeros((1, each.shape[1]), np.float32) for each in states}

    def policy(observation):
        action, *after = session.run(None, {seen.name: observation, **feeds})
        feeds.update(zip(feeds, after, strict=True))
        return action

    return policy


def test_exported_findings_violate_in_a_plain_loop(tmp_path):
    target = write_loop(tmp_path, {"peak": "amplitude <= 2.15 mA"})
    assert cli("run", target, "--out", tmp_path / "run", "--tests", 200) == 1
    assert cli("replay", tmp_path / "run") == 1
    assert cli("export", tmp_path / "run", tmp_path / "found.npz") == 0
    found = np.load(tmp_path / "found.npz")
    assert len(found["noise"])
    for inflow, noise, seed in zip(found["inflow"], found["noise"], found["episode_seed"], strict=True):
        actions, _ = plain_episode(Tank(), policy_in(tmp_path / "policy.onnx"), seed.item(), {"inflow": inflow}, noise)
        assert actions.max() > 2.15
    page = (tmp_path / "run" / "report.html").read_text()
    assert "The episode as found: it breaks the limit after" in page
    assert 'class="moment"' in page
    assert len(nf.Run(tmp_path / "run").findings[0].plot().axes) == 2


def test_a_safe_loop_passes(tmp_path):
    assert (
        cli("run", write_loop(tmp_path, {"peak": "amplitude <= 9 mA"}), "--out", tmp_path / "run", "--tests", 1500) == 0
    )


def test_a_short_search_that_nearly_holds_a_level_for_too_long_is_no_pass():
    summary = nf.fuzz(
        loop(limits={"held": "longest(amplitude > 2.3 mA) <= 0.5 s"}, inputs={"noise": NOISE}), tests=60
    ).summary
    assert (summary.limits["held"].worst, summary.exit_code) == (0, 3)


def test_a_worker_elsewhere_gets_the_plant_too(tmp_path):
    target = nf.load(write_loop(tmp_path, {"peak": "amplitude <= 9 mA"}))
    shipment = pickle.loads(pickle.dumps(Shipment.of(target, shares_disk=False)))
    (tmp_path / "plant.py").unlink()
    x = target.space.project(target.space.uniform(4, np.random.default_rng(0))).x
    np.testing.assert_array_equal(shipment.unpacked().evaluate(x).score, target.evaluate(x).score)


def test_a_resumed_search_is_the_unbroken_one(tmp_path):
    target = write_loop(tmp_path, {"peak": "amplitude <= 2.15 mA"})

    def interrupt(event):
        if getattr(event, "tests", 0) > 60:
            raise KeyboardInterrupt

    nf.fuzz(target, tmp_path / "whole", tests=150, report=False)
    assert (
        nf.fuzz(target, tmp_path / "cut", tests=150, listener=interrupt, report=False).summary.status == "interrupted"
    )
    nf.resume(tmp_path / "cut")
    assert_same_run(tmp_path / "whole", tmp_path / "cut")


def test_an_isolated_plant_that_hangs_gives_a_finding(tmp_path):
    make = "partial(Tank, lambda tank, result: tank.inflow == 1 and tank.level > 2.09 and time.sleep(60))"
    target = nf.load(write_loop(tmp_path, {"peak": "amplitude <= 9 mA"}, make, {"isolate": True, "timeout": "1.5 s"}))
    x = np.array([[0.3, *[0] * STEPS, 0], [1, *[-0.1] * STEPS, 0]], np.float32)
    assert target.evaluate(x[:1].repeat(2, 0)).violating.tolist() == [False, False]
    assert str(target.evaluate_alone(x[1]).worst(0)) == "completes: a hang"


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("amplitude <= 1.6 mA", 4),  # the actions are 0, 1, 1.5, 1.75, ...
        ("max(amplitude) <= 1.6 mA", 4),
        ("longest(amplitude > 1.6 mA) <= 0.3 s", 7),
        ("eventually(amplitude <= 1.6 mA, 0.3 s)", 7),
        ("sum(amplitude) <= 4 mA", 4),
        ("window_mean(amplitude, 0.5 s) >= 1.5 mA", 5),
        ("mean(amplitude) <= 1 mA", STEPS),
        ("eventually(amplitude >= 3 mA)", STEPS),
        ("amplitude >= mean(amplitude)", STEPS),
    ],
)
def test_the_moment_of_violation_is_the_first_that_no_later_step_can_undo(text, steps):
    target = loop(limits={"limit": text})
    results = target.evaluate_alone(np.array([1, 0], np.float32))
    assert traces.steps_to_violation(results, target.limits.all[0]) == steps
    assert traces.traces_of(results, target.limits.all[0], 0.1)[0].seconds[-1] == pytest.approx(2)


def test_a_finding_shrinks_to_the_shortest_episode_and_the_least_disturbance():
    # The level stays 0. Only three high readings in a row break this, so the shortest episode has three steps.
    inputs = {"inflow": {"shape": [1], "value": 0, "to_plant": "options"}, "noise": NOISE}
    signals = {"amplitude": {"from": "action[:, 0]", "unit": "mA", "signed": True}}
    limits = {"held": "longest(amplitude > 0.01 mA) <= 0.2 s"}
    target = loop(inputs=inputs, signals=signals, limits=limits, sensing={"dropout": "0.5 s"})
    (form, *_) = nf.fuzz(target, tests=100, report=False).minimise(calls=400)
    noise = form.smallest.inputs["noise"][:, 0]
    assert traces.steps_to_violation(form.smallest.results(target.limits), target.limits.all[0]) == 3
    assert not noise[3:].any()
    assert form.smallest.inputs["sensing_dropout"][0, 1] == 0
    assert np.linalg.norm(noise) < 1.5 * np.linalg.norm([0.01, 0.015, 0.02])


def test_the_plant_gets_the_limited_action_and_the_cost_is_in_the_report(tmp_path):
    limits = {"both": f"max(amplitude) <= 2 mA and {SUSTAINED}", "overflow": "level <= 9"}
    run = limit(write_loop(tmp_path, limits), tmp_path / "out", tests=300)
    summary = run.summary
    assert summary.exit_code == 0
    assert {name: each.proved for name, each in summary.proof.items()} == {
        "both": True,
        "overflow": False,
        "completes": False,
    }
    assert not summary.proved
    cost = summary.effects["violating episodes"]
    assert cost.reward_after < cost.reward_before
    page = (tmp_path / "out" / "report.html").read_text()
    assert f"mean reward of an episode goes from {cost.reward_before:.5g}" in page
    assert "can neither enforce nor prove a limit on the plant" in page

    options = {"inflow": np.ones(1)}
    actions, levels = plain_episode(Tank(), policy_in(tmp_path / "out" / "model.onnx"), 0, options)
    assert levels.max() > 2.01  # which it never passes without a limiter
    assert actions.max() <= 2
    assert np.lib.stride_tricks.sliding_window_view(actions[:, 0], 6).min(1).max() <= 1.9
    assert cli("run", tmp_path / "out" / "target.toml", "--out", tmp_path / "again", "--tests", 60) in (0, 3)


def test_a_limit_that_the_plant_still_breaks_is_not_fixed(tmp_path, capsys):
    target = write_loop(tmp_path, {"peak": "amplitude <= 1.5 mA", "overflow": "level <= 3"})
    assert cli("limit", target, "--out", tmp_path / "out", "--tests", 100) == 3
    assert "the plant still breaks a limit" in " ".join(capsys.readouterr().out.split())
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["unenforced"] == ["overflow"]


@pytest.mark.parametrize(
    "text",
    [
        SUSTAINED,
        "longest(amplitude > 1 mA) < 0.3 s and always(amplitude <= 2.5 mA)",
        "longest(amplitude > 2.5 mA) <= 0.05 s",
        "always(eventually(amplitude <= 1 mA, 0.4 s))",
        "sum(amplitude) <= 30 mA",
        "count(amplitude > 1 mA) <= 12",
        "max(amplitude) <= 2.9 mA",
        "max(amplitude) <= 2.9 mA or amplitude <= 1 mA and amplitude >= 0.1 mA",
    ],
)
def test_the_form_that_a_limiter_is_given_means_the_same(text):
    target = loop(limits={"limit": text})
    causal = loop(limits={name: each.holds for name, each in open_loop.causal_parts(target, "limit").items()})
    x, rng = np.zeros((400, 2), np.float32), np.random.default_rng(0)
    outputs = target.evaluate(x).outputs | {"action": 3 * rng.random((400, STEPS, 1)) ** rng.uniform(0, 4, (400, 1, 1))}
    expected = target.judge(x, outputs).violating
    assert 0 < expected.mean() < 1
    np.testing.assert_array_equal(causal.judge(x, outputs).violating, expected)


@pytest.mark.parametrize("job", ["limit", "harden", "guard"])
def test_a_remedy_that_cannot_help_says_so(tmp_path, capsys, job):
    assert cli(job, write_loop(tmp_path, {"overflow": "level <= 1"}), "--out", tmp_path / "out") == 2
    assert "plant" in capsys.readouterr().err.replace(str(tmp_path), "")


def test_a_closed_loop_can_be_estimated_but_not_proved(tmp_path):
    target = write_loop(tmp_path, {"peak": "amplitude <= 9 mA"})
    assert cli("prove", target, "--out", tmp_path / "proof", "--time", "1s") == 3
    assert summary_of(tmp_path / "proof")["limits"]["peak"]["verdict"] != "proved"
    target = write_loop(tmp_path, {"peak": "level <= 1"})
    assert cli("estimate", target, "--out", tmp_path / "estimate", "--tests", 400) == 0
    probability = summary_of(tmp_path / "estimate")["probability"]
    assert probability["low"] < 0.53 < probability["high"]


def test_the_examples_violation_appears_only_in_the_loop():
    target, count = nf.load(ROOT / "examples" / "closed_loop" / "beta.toml"), 100
    inputs = {name: np.zeros((count, *each.shape)) for name, each in target.space.inputs.items()}
    inputs["tissue"][:], inputs["episode_seed"][:, 0] = (4.5, 1), range(count)
    recorded = target.evaluate(target.space.flatten(inputs))
    assert not recorded.violating.any()
    inputs["sensing_noise"][:], inputs["sensing_artefact"][:], inputs["sensing_delay"][:] = 0.02, 0.04, 4
    assert target.evaluate(target.space.flatten(inputs)).violated_limits[:, 1].any()

    # The same faults on recordings of the undisturbed episodes, which can't answer to the current.
    seen, steps = recorded.outputs["sensed"].copy(), np.arange(200)
    artefact = 0.04 * recorded.outputs["action"][:, steps - 1, 0] * (steps > 0)
    seen[..., 0] = seen[:, (steps - 4).clip(0), 0] + 0.02 + artefact
    actions = policy_in(target.folder / "policy.onnx")(seen.reshape(-1, 2)).reshape(count, -1, 1)
    assert not target.judge(target.space.flatten(inputs), recorded.outputs | {"action": actions}).violating.any()
