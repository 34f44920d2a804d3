"""A closed loop gives the episodes that a plain Gymnasium loop gives, in a batch as alone."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch

import neurofuzz as nf
from neurofuzz.errors import InputError
from neurofuzz.models.runner import BatchingMode
from neurofuzz.plant.spec import PlantSpec
from tests.plant.plants import NOISE, STEPS, Tank, Tanks, episode, keys, loop, plain_episode, proportional
from tests.support import export_onnx

NOISY = {"noise": NOISE}


def random_episodes(target, count=12):
    x = target.space.project(target.space.uniform(count, np.random.default_rng(1))).x
    return target.space.split(x), target.evaluate(x).outputs


def assert_plain(target, make, policy):
    inputs, outputs = random_episodes(target)
    for row, seed in enumerate(inputs["episode_seed"][:, 0]):
        noise = inputs["noise"][row] if "noise" in inputs else None
        actions, observations = plain_episode(make(), policy(), int(seed), {"inflow": inputs["inflow"][row]}, noise)
        np.testing.assert_allclose(outputs["action"][row], actions, 1e-5, 1e-6)
        np.testing.assert_allclose(outputs["observation"][row], observations, 1e-5, 1e-6)


def test_a_batch_is_the_plain_loop_with_one_call_of_the_policy_a_step(capsys):
    def policy(observation):
        print(len(observation))
        return observation

    make = partial(Tank, jitter=1.0)
    target = loop(policy, make=make, inputs=NOISY)
    assert not target.notes
    capsys.readouterr()
    assert_plain(target, make, lambda: proportional)
    assert capsys.readouterr().out.split() == ["12"] * STEPS


def test_a_vector_environment_gives_the_same_episodes():
    target = loop(make=Tanks, inputs=NOISY)
    assert target.runner.batching is BatchingMode.STEADY
    assert_plain(target, Tank, lambda: proportional)


@pytest.mark.parametrize("batch", [None, 1, 3])
def test_an_onnx_policy_of_any_batch_size(tmp_path, batch):
    layer = torch.nn.Linear(1, 1)
    target = loop(export_onnx(layer, tmp_path / "policy.onnx", (1,), batch=batch))
    assert target.runner.batching is BatchingMode.STEADY
    assert_plain(target, Tank, lambda: lambda seen: layer(torch.from_numpy(seen)).detach().numpy())


def integrator():
    total = 0

    def policy(observation):
        nonlocal total
        total = total + 0.1 * observation
        return observation + total

    return policy


class Recurrent(torch.nn.Module):
    def forward(self, observation, total):
        total = total + 0.1 * observation
        return {"next": total, "current": observation + total[0]}


def test_state_that_a_policy_passes_on_is_carried_within_an_episode():
    total = {"total": {"shape": [1, 1], "value": 0, "batch_axis": 1}}
    target = loop(Recurrent(), model={"state": {"total": "next"}}, inputs=total)
    assert target.runner.batching is BatchingMode.STEADY
    assert_plain(target, Tank, integrator)


def test_state_that_a_policy_keeps_to_itself_starts_afresh_in_each_episode():
    target = loop(integrator())
    assert target.runner.batching is BatchingMode.STEADY
    assert_plain(target, Tank, integrator)


def test_a_policy_of_one_observation_is_run_alone():
    target = loop(lambda observation: np.array([observation.item()]))
    assert target.runner.batching is BatchingMode.UNBATCHABLE
    assert "first axis" not in str(nf.fuzz(target, tests=60).summary.doubts)
    assert_plain(target, Tank, lambda: proportional)


class Leaky(Tank):
    def step(self, action):
        self.leak *= 0.99
        return super().step(action)


class Global(Tank):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed, options={"inflow": options["inflow"] * np.random.random()})  # noqa: NPY002


class Resetting(Tank):
    def reset(self, *, seed=None, options=None):
        self.leak = 0.5
        return super().reset(seed=seed, options=options)


SHARED = Tank()


@pytest.mark.parametrize(
    ("make", "note"), [(Leaky, "new environment"), (Global, "global random"), (lambda: SHARED, "same object")]
)
def test_episodes_of_an_untidy_plant_still_replay_exactly(make, note):
    target = loop(make=make)
    assert note in " ".join(target.notes)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    inputs, outputs = random_episodes(target, 5)
    for row in range(5):
        alone = episode(target, **{name: array[row] for name, array in inputs.items()})
        np.testing.assert_array_equal(alone["action"], outputs["action"][row])
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_the_seed_reaches_a_plant_whose_constructor_sets_a_global_one():
    target = loop(make=lambda: np.random.seed(10) or Global())  # noqa: NPY002
    assert len({episode(target, inflow=1, episode_seed=seed)["reward"][0] for seed in (1, 2, 2, 3)}) == 3


def registered(name, **given):
    signals = {"angle": {"from": "observation[:, 2]", "unit": "1"}}
    return {
        "plant": {"id": name, "steps": 250, "rate": "20 Hz"},
        "signals": signals,
        "limits": {"a": "angle <= 9"},
    } | given


def test_a_registered_plant_runs_past_its_own_time_limit_with_its_parameters_searched():
    inputs = {"g": {"shape": [1], "range": [5, 15], "to_plant": "attribute"}}
    target = nf.load(registered("Pendulum-v1", inputs=inputs), model=lambda observation: -observation[:, 2:])
    env = gym.make("Pendulum-v1", g=7.0)
    _, observations = plain_episode(env, lambda observation: -observation[:, 2:], 3, None)
    outputs = episode(target, g=7, episode_seed=3)
    assert outputs["episode.steps"] == 250
    np.testing.assert_allclose(outputs["observation"][:STEPS], observations, 1e-6)


def test_scores_choose_a_discrete_action():
    target = nf.load(registered("CartPole-v1"), model=lambda observation: observation[:, 2:3] * [-1, 1])
    outputs = episode(target)
    steps = outputs["episode.steps"]
    np.testing.assert_array_equal(outputs["action"][:steps], outputs["sensed"][:steps, 2] > 0)


def test_an_id_imports_nothing():
    with pytest.raises(InputError, match=r"plant.id: give a registered name"):
        nf.load(registered("this:Pendulum-v1"), model=proportional)
    plant = {"id": "Pendulum-v1", "steps": 1, "rate": "1 Hz"}
    assert PlantSpec(**plant).keys_that_reach_code == []
    assert PlantSpec(**plant, module="m", arguments={"g": 1}).keys_that_reach_code == ["module", "arguments"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"signals": {"level": {"from": "info.levl", "unit": "1"}}}, "no 'levl'.*Did you mean 'level'"),
        ({"inputs": {"noise": NOISE | {"shape": [7, 1]}}}, r"inputs.noise.shape.*Write \[20, 1\]"),
        ({"inputs": {"lek": {"shape": [1], "range": [0, 1], "to_plant": "attribute"}}}, "Did you mean 'leak'"),
        (
            {"make": Resetting, "inputs": {"leak": {"shape": [1], "range": [0.6, 1], "to_plant": "attribute"}}},
            r"inputs.leak: reset\(\) overwrites",
        ),
        ({"make": lambda: 3}, "plant: it gave a int"),
        ({"make": lambda num_envs: gym.vector.SyncVectorEnv([Tank] * num_envs)}, "same options"),
        ({"rate": "10 ms"}, "plant.rate"),
        ({"policy": lambda observation: observation.repeat(3, 1)}, "Return the action first"),
        ({"policy": lambda observation, gain: observation}, "inputs.gain"),
        ({"sensing": {"delay": "1 ms"}}, "plant.sensing.delay.*less than one step"),
        ({"sensing": {"noise": [1, 2]}}, "plant.sensing.noise"),
        (
            {"signals": {"a": {"from": "action", "unit": "mA"}}, "limits": {"total": "sum(a) <= 1 A"}},
            "covers just one value",
        ),
    ],
)
def test_a_wrong_target_is_told_what_to_change(given, message):
    with pytest.raises(InputError, match=message):
        loop(**given)


def test_to_plant_needs_a_plant():
    with pytest.raises(InputError, match="there is no plant"):
        nf.load({key: table for key, table in keys().items() if key != "plant"}, model=lambda inflow: inflow)
