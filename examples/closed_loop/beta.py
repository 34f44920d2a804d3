"""A small population of coupled oscillators with a beta rhythm, under deep brain stimulation. It is illustrative.

This is Kuramoto's model, in a frame that turns at the rhythm's 20 Hz. Coupling pulls the phases together, and their
coherence is the beta amplitude, from 0 to 1. Current speeds up the neurons near the electrode more than those far from
it, which pulls the phases apart. It also tires the tissue, so that a current which is kept up does less and less.
"""

import gymnasium as gym
import numpy as np

NEURONS, SECONDS_A_STEP = 16, 0.05
NEARNESS = np.linspace(-1, 1, NEURONS)  # to the electrode, about the mean
FREQUENCIES = 1.4 * np.cos(2.4 * np.arange(NEURONS))  # in rad/s, about the rhythm's
JITTER = 0.4  # of the phases, in rad/sqrt(s)
EFFECT = 3.0  # rad/s for each mA
TIRING, RECOVERY = 0.05, 0.25  # for each mA^2 s; for each second
USUAL = np.array([4.5, 1.0])  # coupling, in rad/s; sensitivity to current

OBSERVATIONS = gym.spaces.Box(0, 1, (2,), np.float32)  # the beta amplitude, and its mean over the last second
ACTIONS = gym.spaces.Box(0, 4, (1,), np.float32)  # in mA


class Populations(gym.vector.VectorEnv):
    """One population for each episode. The option "tissue" is (episodes, 2): coupling and sensitivity."""

    single_observation_space, single_action_space = OBSERVATIONS, ACTIONS

    def __init__(self, num_envs, steps=200):
        self.num_envs, self.steps = num_envs, steps

    def reset(self, *, seed=None, options=None):
        # Each episode draws from its own seed, so that it does not depend on the others.
        noise = np.stack([np.random.default_rng(each).standard_normal((self.steps + 1, NEURONS)) for each in seed], 1)
        self.phases = np.linspace(0, 2 * np.pi, NEURONS) + 0.5 * noise[0]  # the rhythm starts weak
        self.kicks = iter(JITTER * SECONDS_A_STEP**0.5 * noise[1:])
        tissue = options["tissue"] if options else np.tile(USUAL, (self.num_envs, 1))
        self.coupling, self.sensitivity = tissue.T[:, :, None]
        self.tiredness = np.zeros((self.num_envs, 1))
        self.slow_beta = self._beta()
        return np.hstack([self.slow_beta, self.slow_beta], dtype=np.float32), {}

    def step(self, actions):
        current = actions.clip(0, 4)
        pull = self.coupling * (self.field * self.rotors.conj()).imag
        push = EFFECT * self.sensitivity * current * NEARNESS / (1 + self.tiredness)
        self.phases = self.phases + SECONDS_A_STEP * (FREQUENCIES + pull + push) + next(self.kicks)
        self.tiredness += SECONDS_A_STEP * (TIRING * current**2 - RECOVERY * self.tiredness)
        beta = self._beta()
        self.slow_beta = self.slow_beta + SECONDS_A_STEP * (beta - self.slow_beta)
        rewards = -(beta**2 + 0.02 * current**2)[:, 0]
        never = np.zeros(self.num_envs, bool)
        return np.hstack([beta, self.slow_beta], dtype=np.float32), rewards, never, never, {"beta": beta[:, 0]}

    def _beta(self):
        self.rotors = np.exp(1j * self.phases)
        self.field = self.rotors.mean(1, keepdims=True)
        return abs(self.field)


class Population(gym.Env):
    """The same plant as an ordinary environment, of one episode."""

    observation_space, action_space = OBSERVATIONS, ACTIONS

    def __init__(self, steps=200):
        self.one = Populations(1, steps)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        observations, _ = self.one.reset(seed=[seed], options=options and {"tissue": options["tissue"][None]})
        return observations[0], {}

    def step(self, action):
        observations, rewards, _, _, info = self.one.step(action[None])
        return observations[0], rewards[0], False, False, {"beta": info["beta"][0]}
