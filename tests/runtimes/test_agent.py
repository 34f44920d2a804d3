from types import SimpleNamespace

import numpy as np
import pytest

from neurofuzz.runtimes.agent import Agent
from neurofuzz.runtimes.differential import CaseResult
from neurofuzz.runtimes.generator import GeneratedCase, draw
from neurofuzz.runtimes.generator.sampling import GenerationStep
from neurofuzz.runtimes.oracle import Expected, RunOutcome, RunVerdict, softmax_distance
from neurofuzz.runtimes.policies import Uniform
from neurofuzz.runtimes.rewards import Rewards
from neurofuzz.runtimes.signatures import Signature
from tests.runtimes.specimens import chain

STEPS = [
    GenerationStep(0, "", 0, "input", {"rank": "4"}),
    GenerationStep(1, "input", 4, "Elu", {"rank": "4", "alpha": "2.0"}),
]
ELU = GeneratedCase(chain("Elu"), STEPS)


def result(drawn, distance=1e-7, declines=(), **more):
    judged = {node.outputs[0] for node in drawn.case.nodes if not node.op.startswith(declines)}
    return CaseResult({"a": RunOutcome.AGREES}, {"a": distance}, judged={"a": judged}, **more)


def share(policies, rng, *ops):
    return np.mean([step.op.startswith(ops) for each in policies for step in draw(each, rng, 19).steps[1:]])


def test_the_agent_learns_to_avoid_what_every_runtime_declines():
    agent, rng, declined = Agent(), np.random.default_rng(0), ("Reduce", "Gather")
    for _ in range(500):
        (policy,) = agent.policies(1, rng)
        agent.learn(policy, drawn := draw(policy, rng, 19), result(drawn, declines=declined), [])
    assert share(agent.policies(200, rng), rng, *declined) < share([Uniform()] * 200, rng, *declined) / 2


def test_a_model_that_met_a_new_kernel_is_drawn_again_with_changes():
    shares = []
    for paths in ({}, {"a": {"fused": 1}}):
        agent, rng = Agent(), np.random.default_rng(0)
        agent.learn(Uniform(), ELU, result(ELU, paths=paths), [])
        shares.append(share(agent.policies(150, rng), rng, "Elu"))
    assert 3 * shares[0] < shares[1] < 0.5 and agent.paths == {"a": 1}


def test_what_was_seen_before_earns_less_and_distance_and_new_kernels_earn_more():
    rewards = Rewards({}, {})
    first, second = (rewards.of(ELU, result(ELU), [])[1] for _ in range(2))
    assert Rewards({}, {}).of(ELU, result(ELU, 1e-3), [])[1] > first > second > 0
    assert Rewards({}, {}).of(ELU, result(ELU, paths={"a": {"fused": 1}}), [])[1] > first
    fault = SimpleNamespace(layer=1)
    new, old = (rewards.of(ELU, result(ELU, faults=[fault]), each)[1] for each in ([fault], []))
    assert new > first and old < second / 4


def test_a_restored_agent_draws_the_same_models():
    agent, rng = Agent(), np.random.default_rng(0)
    for number in range(30):
        (policy,) = agent.policies(1, rng)
        drawn = draw(policy, rng, 19)
        faults = [SimpleNamespace(layer=1, case=drawn.case)] * (number % 3 == 0)
        agent.learn(policy, drawn, result(drawn, faults=faults, paths={"a": {str(number // 2): 1}}), faults)

    def models(each):
        rng = np.random.default_rng(1)
        return [draw(policy, rng, 19).case.serialised for policy in each.policies(10, rng)]

    assert models(Agent(agent.memory)) == models(agent) != models(Agent())


def test_the_softmax_distance_is_total_variation():
    expected = Expected(np.log([0.5, 0.5, 9]), np.array([1, 1, np.inf]))
    assert softmax_distance(expected, np.log([0.9, 0.1, 1])) == pytest.approx(0.4)


def signature(*steps, outcome=RunOutcome.VALUES, detail="", engine="e", **changes):
    case = SimpleNamespace(**vars(chain(*steps)) | changes)
    return Signature.of(engine, RunVerdict(outcome, detail), case, case.nodes[-1].op)


def test_duplicates_are_merged_and_other_faults_are_not():
    def pool(op="MaxPool", **attributes):
        return op, {"kernel_shape": [2, 2]} | attributes

    dilated = signature(pool(dilations=[2, 2]))
    assert dilated.matches(signature(pool(dilations=[1, 2], strides=[2, 2]), outcome=RunOutcome.SHAPE))
    others = [signature(pool(ceil_mode=1)), signature(pool(), outcome=RunOutcome.CRASH), signature(pool(), engine="f")]
    assert not any(map(dilated.matches, [*others, signature(pool("LpPool")), signature("Pad", pool())]))
    assert not signature("Conv", "BatchNormalization").matches(signature("ConvTranspose", "BatchNormalization"))
    assert not signature("Exp", "Add", "Log").matches(signature("Sigmoid", "Mul"))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (signature("Relu"), signature("Relu", dynamic=(0,))),
        (signature("Relu", dynamic=(0,)), signature("Tanh", dynamic=(0,))),
        (signature("Div", inputs={"x": np.int32(1)}), signature("Neg", inputs={"x": np.int8(1)})),
        (signature("Unsqueeze", "ReduceMin"), signature("Unsqueeze", "Relu", "ReduceSum")),
        (signature("RNN", "Pow", outcome=RunOutcome.SHAPE), signature("Gather", "Sub", outcome=RunOutcome.SHAPE)),
        (signature("Erf", outcome=RunOutcome.CRASH), signature("Erf", "Clip", outcome=RunOutcome.CRASH)),
        (
            signature("Mul", "Conv", outcome=RunOutcome.ERROR, detail="Conv 'v3' has 4 axes"),
            signature("Pad", "Gemm", outcome=RunOutcome.ERROR, detail="Gemm 'v12' has 2 axes"),
        ),
    ],
)
def test_one_cause_is_not_counted_again_for_another_shape_type_or_neighbour(first, second):
    assert first.matches(second) and second.matches(first)
