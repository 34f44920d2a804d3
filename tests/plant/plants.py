"""Small plants and policies, and targets made of them."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx.parser
import tomli_w

import neurofuzz as nf

ROOT = Path(__file__).parents[2]
STEPS = 20
NOISE = {"shape": [STEPS, 1], "range": [-0.1, 0.1], "to_plant": "observation"}


class Tank(gym.Env):
    """A level that the inflow raises and the action lowers. `fault(tank, result)` may change what a step returns."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float32)
    action_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float32)

    def __init__(self, fault=None, jitter=0.0):
        self.fault, self.jitter, self.leak, self.calls = fault, jitter, 0.5, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.inflow = float(options["inflow"][0]) if options else 0.5
        self.level, self.time = self.jitter * self.np_random.random(), 0
        return np.array([self.level], np.float32), {}

    def step(self, action):
        self.level += self.inflow - self.leak * float(action[0])
        self.time, self.calls = self.time + 1, self.calls + 1
        result = [np.array([self.level], np.float32), -abs(self.level), False, False, {"level": self.level}]
        if self.fault:
            self.fault(self, result)
        return tuple(result)


class Tanks(gym.vector.VectorEnv):
    """`Tank`, for many episodes at once."""

    single_observation_space, single_action_space = Tank.observation_space, Tank.action_space

    def __init__(self, num_envs, overflow=np.inf):
        self.num_envs, self.overflow = num_envs, overflow

    def reset(self, *, seed=None, options=None):
        self.inflow, self.level = options["inflow"][:, 0].astype(float), np.zeros(self.num_envs)
        return self.level[:, None].astype(np.float32), {}

    def step(self, actions):
        self.level = self.level + (self.inflow - 0.5 * actions[:, 0].astype(float))
        ended = self.level > self.overflow
        return self.level[:, None].astype(np.float32), -abs(self.level), ended, ended & False, {"level": self.level}


def proportional(observation):
    return observation


def keys(make=Tank, limits=None, inputs=None, signals=None, **plant):
    return {
        "plant": {"python": make, "steps": STEPS, "rate": "10 Hz"} | plant,
        "inputs": {"inflow": {"shape": [1], "range": [0, 1], "to_plant": "options"}} | (inputs or {}),
        "signals": {
            "amplitude": {"from": "action[:, 0]", "unit": "mA"},
            "level": {"from": "info.level", "unit": "1"},
        }
        | (signals or {}),
        "limits": limits or {"peak": "amplitude <= 5 mA"},
    }


def loop(policy=proportional, model=None, **given):
    return nf.load(keys(**given) | {"model": model or {}}, model=policy)


def episode(target, **values):
    """The outputs of one episode. Inputs that are not given are zero."""
    inputs = {
        each.name: np.broadcast_to(np.asarray(values.get(each.name, 0), np.float32), (1, *each.shape))
        for each in target.space.searched
    }
    return {name: array[0] for name, array in target.evaluate_alone(target.space.flatten(inputs)[0]).outputs.items()}


def plain_episode(env, policy, seed, options, noise=None):
    """The actions and observations of the loop that anybody would write."""
    observation, _ = env.reset(seed=seed, options=options)
    actions, observations = [], []
    for step in range(STEPS):
        actions.append(policy((observation if noise is None else observation + noise[step])[None])[0])
        observation = env.step(actions[-1])[0]
        observations.append(observation)
    return np.array(actions), np.array(observations)


def write_loop(folder, limits, make="Tank", model=None):
    """A target file for a tank, and for an ONNX policy whose action is the level that it sees."""
    graph = '<ir_version: 8, opset_import: ["" : 17]> policy (float[n, 1] seen) => (float[n, 1] current)'
    onnx.save(onnx.parser.parse_model(graph + "{ current = Relu(seen) }"), folder / "policy.onnx")
    code = "import os, time\nfrom functools import partial\nfrom tests.plant.plants import Tank\n"
    (folder / "plant.py").write_text(f"import sys\nsys.path.append({str(ROOT)!r})\n{code}make = {make}\n")
    written = keys("plant.py:make", limits, {"noise": NOISE}) | {"format": 1, "model": {"path": "policy.onnx"}}
    written["model"] |= model or {}
    (folder / "target.toml").write_text(tomli_w.dumps(written))
    return folder / "target.toml"
