"""Trains the policy by an evolution strategy, on the usual tissue and with perfect sensing. Writes policy.onnx."""

from pathlib import Path

import numpy as np
import onnx
from beta import Populations
from onnx import numpy_helper, parser

HIDDEN, STEPS = 8, 200
CANDIDATES, EPISODES, GENERATIONS, KEPT = 48, 4, 40, 10
GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
policy (float[batch, 2] observation) => (float[batch, 1] current) <float most = {4}> {
    sums = Gemm(observation, first, first_bias)
    hidden = Tanh(sums)
    drive = Gemm(hidden, second, second_bias)
    share = Sigmoid(drive)
    current = Mul(share, most)
}
"""


def layers(weights):
    """Split (policies, numbers) into each layer's weights."""
    first, first_bias, second, second_bias = np.split(weights, np.cumsum([2 * HIDDEN, HIDDEN, HIDDEN]), 1)
    first, second = first.reshape(-1, 2, HIDDEN), second.reshape(-1, HIDDEN, 1)
    return {"first": first, "first_bias": first_bias, "second": second, "second_bias": second_bias}


def returns(weights, seeds):
    """Each policy's mean reward over the same episodes."""
    first, first_bias, second, second_bias = layers(weights.repeat(len(seeds), 0)).values()
    plant = Populations(len(first), STEPS)
    (observations, _), total = plant.reset(seed=seeds * len(weights)), 0
    for _ in range(STEPS):
        hidden = np.tanh(observations[:, None] @ first + first_bias[:, None])
        observations, rewards, *_ = plant.step(4 / (1 + np.exp(-(hidden @ second)[:, 0] - second_bias)))
        total += rewards
    return total.reshape(len(weights), -1).mean(1)


def train(rng):
    mean, spread = np.zeros(4 * HIDDEN + 1), 1.0
    for _ in range(GENERATIONS):
        candidates = mean + spread * rng.standard_normal((CANDIDATES, len(mean)))
        scores = returns(candidates, rng.integers(2**31, size=EPISODES).tolist())
        mean, spread = candidates[np.argsort(scores)[-KEPT:]].mean(0), spread * 0.96
    return mean


if __name__ == "__main__":
    weights, model = train(np.random.default_rng(0))[None], parser.parse_model(GRAPH)
    for name, array in layers(weights).items():
        model.graph.initializer.append(numpy_helper.from_array(array[0].astype(np.float32), name))
    onnx.save(model, Path(__file__).with_name("policy.onnx"))
    off = np.zeros_like(weights)
    off[0, -1] = -30
    trained, untreated = returns(np.vstack([weights, off]), list(range(50)))
    print(f"Mean reward of an episode: {trained:.1f}, against {untreated:.1f} without stimulation.")
