from types import SimpleNamespace

import numpy as np
import pytest

from neurofuzz.runtimes.agent import Agent
from neurofuzz.runtimes.differential import CaseResult
from neurofuzz.runtimes.generator import draw
from neurofuzz.runtimes.generator.sampling import GenerationStep
from neurofuzz.runtimes.oracle import Expected, RunOutcome, softmax_distance
from neurofuzz.runtimes.policies import Uniform
from neurofuzz.runtimes.rewards import Rewards
from neurofuzz.runtimes.signatures import Signature
from tests.runtimes.specimens import chain

STEPS = [
    GenerationStep(0, "", 0, "input", {"rank": "4"}),
    GenerationStep(1, "input", 4, "Conv", {"rank": "4", "kernel": "3"}),
]


def is_declined(drawn):
    return any(node.op.startswith(("Reduce", "Gather")) for node in drawn.case.nodes)


def test_the_agent_learns_to_avoid_what_a_runtime_declines():
    agent, rng, declined = Agent(["picky"]), np.random.default_rng(0), []
    for _ in range(350):
        drawn = draw(agent.policy(rng), rng)
        declined.append([step.op.startswith(("Reduce", "Gather")) for step in drawn.steps[1:]])
        outcome = RunOutcome.UNSUPPORTED if is_declined(drawn) else RunOutcome.AGREES
        agent.learn(drawn.steps, CaseResult({"picky": outcome}, {"picky": 1e-7}), [])
    by_chance = [
        step.op.startswith(("Reduce", "Gather")) for _ in range(200) for step in draw(Uniform(), rng).steps[1:]
    ]
    assert np.concatenate(declined[-150:]).mean() < np.mean(by_chance) / 2


def test_what_was_seen_before_earns_less_and_distance_earns_more():
    rewards = Rewards({})
    first, second = (rewards.of(STEPS, RunOutcome.AGREES, 1e-7, {})[1] for _ in range(2))
    assert Rewards({}).of(STEPS, RunOutcome.AGREES, 1e-3, {})[1] > first > second > 0
    new, old = (rewards.of(STEPS, RunOutcome.VALUES, 1, {1: is_new}) for is_new in (True, False))
    assert new[1] > first and old[1] < 0 and new[0] is old[0] is None


def test_a_restored_agent_draws_the_same_models():
    agent, rng = Agent(["a", "b"]), np.random.default_rng(0)
    for _ in range(30):
        fault = SimpleNamespace(runtime="b", layer=1)
        examination = CaseResult({"a": RunOutcome.AGREES, "b": RunOutcome.CRASH}, {"a": 1e-6}, [fault])
        agent.learn(draw(agent.policy(rng), rng).steps, examination, [fault])

    def models(each):
        rng = np.random.default_rng(1)
        return [draw(each.policy(rng), rng).case.serialised for _ in range(10)]

    assert models(Agent(["a", "b"], agent.memory)) == models(agent) != models(Agent(["a", "b"]))


def test_the_softmax_distance_is_total_variation():
    expected = Expected(np.log([0.5, 0.5, 9]), np.array([1, 1, np.inf]))
    assert softmax_distance(expected, np.log([0.9, 0.1, 1])) == pytest.approx(0.4)


def test_duplicates_are_merged_and_other_faults_are_not():
    def signature(outcome=RunOutcome.VALUES, engine="e", op="MaxPool", **attributes):
        return Signature.of(engine, outcome, chain((op, {"kernel_shape": [2, 2]} | attributes)))

    dilated = signature(dilations=[2, 2])
    assert dilated.matches(signature(RunOutcome.SHAPE, dilations=[1, 2], strides=[2, 2]))
    others = [signature(ceil_mode=1), signature(RunOutcome.CRASH), signature(engine="f"), signature(op="LpPool")]
    assert not any(map(dilated.matches, others))
