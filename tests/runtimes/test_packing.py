"""Models that share one call of a runtime must each get the verdict that they would have had alone."""

import dataclasses

import pytest

from neurofuzz.runtimes import pool
from neurofuzz.runtimes.differential import run_cases
from neurofuzz.runtimes.oracle import RunOutcome
from tests.runtimes.specimens import PLANTED_FAULTS, X, chain, lineup

LINEUP = lineup("planted", seconds=61)
SOUND = [chain("Relu", "Tanh"), chain(("Split", {"axis": 3, "num_outputs": 1})), chain("Abs", x=X[0])]


@pytest.fixture(scope="module", autouse=True)
def workers():
    with pytest.MonkeyPatch.context() as patch, pool.closing_pools():
        patch.setenv("PLANTED", f"{PLANTED_FAULTS} packed")
        yield pool.pool_for(LINEUP)


def outcomes(results):
    return [each.outcomes["planted"] for each in results]


def test_sound_models_share_one_call(workers, monkeypatch):
    calls, run = [], workers.run_warm
    monkeypatch.setattr(workers, "run_warm", lambda *arguments: calls.append(1) or run(*arguments))
    assert outcomes(run_cases(LINEUP, [], False, SOUND * 3)) == [RunOutcome.AGREES] * 9 and len(calls) == 1


def test_no_member_hides_the_fault_of_another():
    alone = {
        "Tan": RunOutcome.UNSUPPORTED,
        "Erf": RunOutcome.CRASH,
        "Relu": RunOutcome.AGREES,
        "Softsign": RunOutcome.NAN,
        "Sin": RunOutcome.ERROR,
        "Neg": RunOutcome.SHAPE,
        "Tanh": RunOutcome.AGREES,
    }
    results = run_cases(LINEUP, [], False, [chain(op) for op in alone])
    assert outcomes(results) == list(alone.values())
    assert [[fault.operator for fault in each.faults] for each in results] == [
        [op] * outcome.is_fault for op, outcome in alone.items()
    ]


@pytest.mark.parametrize(("op", "outcome"), [("Sinh", RunOutcome.VALUES), ("Asinh", RunOutcome.ERROR)])
def test_a_fault_that_needs_two_members_is_found(op, outcome):
    results = run_cases(LINEUP, [], False, [chain("Cosh"), *SOUND, chain("Relu", op), *SOUND])
    (fault,) = [fault for each in results for fault in each.faults]
    assert (fault.verdict.outcome, {node.op for node in fault.case.nodes}) == (outcome, {"Cosh", op})


def test_dynamic_members_keep_their_own_sizes():
    cases = [dataclasses.replace(each, dynamic=(0,)) for each in (*SOUND, chain(("Reshape", [120])))]
    assert outcomes(run_cases(LINEUP, [], False, cases)) == [RunOutcome.AGREES] * 4
