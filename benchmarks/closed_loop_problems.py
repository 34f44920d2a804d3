"""The plants, policies and requirements that benchmarks/closed_loop.py compares falsifiers on.

Each bound is the worst value that 1,000 uniform samples gave (`closed_loop.py bounds`), so that no tool chose it.
"""

import math
import runpy
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import numpy_helper, parser

EXAMPLE = Path(__file__).parents[1] / "examples" / "closed_loop"
BETA = runpy.run_path(str(EXAMPLE / "beta.py"))
STEPS = 100


@dataclass(frozen=True)
class Problem:
    """`measure` gives, from an episode's actions and observations, the number that `holds` keeps under `bound`."""

    make: Callable[[], gym.Env]
    policy: onnx.ModelProto
    rate: int
    signal: str
    holds: str
    measure: Callable[[np.ndarray, np.ndarray], float]
    bound: float
    parameters: dict[str, tuple[float, float]] = field(default_factory=dict)  # attributes of the plant
    noise: list[float] | None = None  # the largest on each number of the observation
    drive: tuple[float, float] | None = None  # the range of the option "drive", which has a value at each step


def linear(gains, low=-1e9, high=1e9, bias=0.0):
    """Return a policy that is linear between two limits. Rows of `gains` are the numbers of the observation."""
    gains = np.array(gains, np.float32).reshape(len(gains), -1)
    model = parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 17]>
        policy (float[batch, {len(gains)}] observation) => (float[batch, {gains.shape[1]}] action) {{
            sums = Gemm(observation, gains, bias)
            action = Clip(sums, low, high)
        }}"""
    )
    for name, value in {"gains": gains, "bias": [bias], "low": low, "high": high}.items():
        model.graph.initializer.append(numpy_helper.from_array(np.array(value, np.float32), name))
    return model


class Equations(gym.Env):
    """A plant of two numbers, which `advance` moves on by one step."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        self.drive = options["drive"].ravel().tolist() if options else [0.0] * 1000
        self.time, (self.x, self.y) = 0, self.start()
        return np.array((self.x, self.y), np.float32), {}

    def step(self, action):
        self.advance(action.item(), self.drive[self.time])
        self.time += 1
        return np.array((self.x, self.y), np.float32), -abs(self.x), False, False, {}


class Tremor(Equations):
    """A limb as a lightly damped spring, with a load on it. The stimulation damps it."""

    stiffness = 30.0

    def start(self):
        return 0.0, 0.0

    def advance(self, action, load):
        self.y += 0.05 * (action + load - self.stiffness * self.x - 0.3 * self.y)
        self.x += 0.05 * self.y


class Following(Equations):
    """Cruise control: the gap to the car ahead, and how fast it grows. That car's speed stays within 0 and 30 m/s."""

    def start(self):
        self.ahead, self.own, self.acceleration = 15.0, 15.0, 0.0
        return 20.0, 0.0

    def advance(self, action, ahead):
        self.acceleration += 0.25 * (action - self.acceleration)
        self.ahead = min(max(self.ahead + 0.3 * ahead, 0), 30)
        self.own = max(self.own + 0.3 * self.acceleration, 0)
        self.y = self.ahead - self.own
        self.x += 0.3 * self.y


class Glucose(Equations):
    """Bergman's minimal model with two meals: glucose in mmol/l, and its change in a step of five minutes."""

    first_meal = second_meal = 4.0
    apart, absorption, sensitivity = 30.0, 8.0, 1.0

    def start(self):
        self.depot = self.insulin = 0.0
        return 6.0, 0.0

    def advance(self, action, _):
        meals = ((self.first_meal, self.time), (self.second_meal, max(self.time - self.apart, 0)))
        intake = sum(size * since / self.absorption**2 * math.exp(-since / self.absorption) for size, since in meals)
        self.depot += 0.12 * (action - self.depot)
        self.insulin += 0.12 * (self.depot - self.insulin)
        self.y = intake + 0.02 * (6 - self.x) - 0.03 * self.sensitivity * self.insulin * self.x
        self.x += self.y


class Pacing(Equations):
    """A FitzHugh-Nagumo neuron under feedback and a periodic input, to which it answers only in narrow bands."""

    period, strength, recovery, rest, kick = 20.0, 0.1, 0.08, 0.8, 0.0

    def start(self):
        return -1.2 + self.kick, -0.6

    def advance(self, action, _):
        current = action + self.strength * math.sin(2 * math.pi * self.time / self.period)
        self.x += 0.5 * (self.x - self.x**3 / 3 - self.y + current)
        self.y += 0.5 * self.recovery * (self.x + self.rest - 0.8 * self.y)


class Tissue(BETA["Population"]):
    """The example's plant, with its tissue as attributes."""

    coupling, sensitivity = 4.5, 1.0

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed, options={"tissue": np.array([self.coupling, self.sensitivity])})


class Upright(gym.Wrapper):
    """Starts Gymnasium's pendulum near the top."""

    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=seed, options={"x_init": 0.05, "y_init": 0.05})


def _highest_for(values, steps):
    """The highest level that the values stay above for this many steps in a row."""
    return sliding_window_view(values, steps).min(1).max()


PROBLEMS = {
    "beta, recovery": Problem(
        partial(Tissue, STEPS),
        onnx.load(EXAMPLE / "policy.onnx"),
        20,
        "observation[:, 0]",
        "eventually(x <= {}, 1.5 s)",
        lambda actions, seen: _highest_for(seen[:, 0], 31),
        0.3714,
        {"coupling": (4, 5), "sensitivity": (0.9, 1.1)},
        [0.1, 0],
    ),
    "Pendulum-v1": Problem(
        lambda: Upright(gym.make("Pendulum-v1").unwrapped),
        linear([0, -9, -0.8], -2, 2),
        20,
        "observation[:, 1]",
        "abs(x) <= {}",
        lambda actions, seen: abs(seen[:, 1]).max(),
        0.2352,
        {"m": (0.8, 1.2), "l": (0.8, 1.2)},
        [0, 0.04, 0.2],
    ),
    "tremor": Problem(
        Tremor,
        linear([0, -1], -0.6, 0.6),
        20,
        "observation[:, 0]",
        "abs(x) <= {}",
        lambda actions, seen: abs(seen[:, 0]).max(),
        0.1567,
        {"stiffness": (15, 45)},
        drive=(-1, 1),
    ),
    "cruise control": Problem(
        Following,
        linear([0.25, 0.9], -4, 2, -5),
        3,
        "observation[:, 0]",
        "20 - x <= {}",
        lambda actions, seen: (20 - seen[:, 0]).max(),
        28.41,
        drive=(-3, 2),
    ),
    "glucose": Problem(
        Glucose,
        linear([0.25, 4], 0, 3, -1.5),
        1,
        "observation[:, 0]",
        "6 - x <= {}",
        lambda actions, seen: (6 - seen[:, 0]).max(),
        1.028,
        {
            "first_meal": (0, 8),
            "second_meal": (0, 8),
            "apart": (0, 60),
            "absorption": (3, 15),
            "sensitivity": (0.6, 1.6),
        },
    ),
    "neuron": Problem(
        Pacing,
        linear([-0.1, 0], bias=-0.12),
        1,
        "action[:, 0]",
        "sum(abs(x)) <= {}",
        lambda actions, seen: abs(actions).sum(),
        11.89,
        {"period": (6, 90), "strength": (0, 0.35), "recovery": (0.04, 0.3), "rest": (0.6, 0.9), "kick": (-0.5, 1)},
    ),
}
