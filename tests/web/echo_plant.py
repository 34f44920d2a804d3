"""An environment that an administrator has installed. Each observation is half of the action before it."""

import gymnasium
import numpy as np


class Echo(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-100, 100, (3,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(0, 0.5, 3).astype(np.float32), {}

    def step(self, action):
        return np.asarray(action, np.float32) / 2, 0.0, False, False, {}


gymnasium.register("Echo-v0", Echo)
