"""Models written by hand, and the lineups that the tests share."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np

from neurofuzz.graph.node import Node
from neurofuzz.runtimes import pool
from neurofuzz.runtimes.differential import run_cases
from neurofuzz.runtimes.pool import PoolSpec
from neurofuzz.runtimes.test_case import TestCase

PLANTED = Path(__file__).with_name("planted.py")
PLANTED_FAULTS = "crash hang memory error refusal nan shape values fusion together stale"
X = np.random.default_rng(0).standard_normal((2, 3, 4, 5)).astype(np.float32)


def lineup(*names, seconds=60, memory_mb=500):
    return PoolSpec(tuple((name, str(PLANTED) if name == "planted" else "") for name in names), seconds, memory_mb)


@contextmanager
def shared_workers(*names):
    """Workers that each hunt inside with these runtimes and the default limits will use, to spare their start."""
    with pool.closing_pools():
        yield pool.pool_for(lineup(*names, seconds=10, memory_mb=2048))


def run_case(spec, case, known=(), traces=False):
    return run_cases(spec, known, traces, [case])[0]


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
