"""Models written by hand, and the lineups that the tests share."""

from pathlib import Path

import numpy as np

from neurofuzz.graph.node import Node
from neurofuzz.runtimes.pool import PoolSpec
from neurofuzz.runtimes.test_case import TestCase

PLANTED = Path(__file__).with_name("planted.py")
PLANTED_FAULTS = "crash hang memory error refusal nan shape values fusion"
X = np.random.default_rng(0).standard_normal((2, 3, 4, 5)).astype(np.float32)


def lineup(*names, seconds=60):
    return PoolSpec(tuple((name, str(PLANTED) if name == "planted" else "") for name in names), seconds, 500)


def chain(*steps, x=X, opset=19):
    """Each step is an operator, or a tuple of one with its attributes (a dict) and its further inputs."""
    nodes, constants, last = [], {}, "x"
    for place, step in enumerate(steps):
        op, *rest = (step,) if isinstance(step, str) else step
        inputs = [last]
        for each in (each for each in rest if not isinstance(each, dict)):
            inputs.append(each if isinstance(each, str) else f"c{len(constants)}")
            if not isinstance(each, str):
                array = np.asarray(each)
                constants[inputs[-1]] = array.astype(np.float32) if array.dtype.kind == "f" else array
        last = f"v{place}"
        nodes.append(Node(op, tuple(inputs), (last,), next((e for e in rest if isinstance(e, dict)), {}), opset))
    layers = {f"v{place}": place + 1 for place in range(len(steps))}
    return TestCase(tuple(nodes), {"x": np.asarray(x, np.float32)}, constants, (last,), opset, layers)
