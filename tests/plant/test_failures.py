"""A plant that raises, hangs, ends early or returns NaN gives a finding or no verdict, and never a pass."""

import sys
import time
from functools import partial

import numpy as np
import pytest

import neurofuzz as nf
from neurofuzz.errors import ModelError
from tests.plant.plants import STEPS, Tank, Tanks, episode, loop


def setting(index, value):
    return lambda tank, result: result.__setitem__(index, value)


def hang(tank, result):
    while True:
        try:
            time.sleep(1)
        except Exception:
            continue


FAULTS = {
    "raises": (lambda tank, result: 1 / 0, "completes"),
    "exits": (lambda tank, result: sys.exit(0), "completes"),
    "terminates": (setting(2, True), "completes"),
    "truncates": (setting(3, True), "completes"),
    "returns too little": (lambda tank, result: result.pop(), "completes"),
    "no observation": (setting(0, None), "completes"),
    "another shape": (setting(0, np.zeros(3)), "completes"),
    "no reward": (setting(1, None), "completes"),
    "NaN observation": (setting(0, np.array([np.nan], np.float32)), "finite"),
    "infinite reward": (setting(1, np.inf), "finite"),
    "NaN info": (setting(4, {"level": np.nan}), "finite"),
    "missing info": (setting(4, {}), "finite"),
}


def faulty(fault, step=5, inflows=(0.55, 0.6)):
    """A plant with this fault at one step, for some inflows. By default no start-up probe has one of them."""

    def sometimes(tank, result):
        if tank.time == step and inflows[0] <= tank.inflow <= inflows[1]:
            fault(tank, result)

    return partial(Tank, sometimes)


@pytest.mark.parametrize("name", FAULTS)
def test_a_rare_fault_is_a_finding_that_replays(name):
    fault, limit = FAULTS[name]
    run = nf.fuzz(loop(make=faulty(fault)), tests=300, report=False)
    assert run.summary.exit_code == 1
    assert [each for each, result in run.summary.limits.items() if result.verdict == "violated"] == [limit]
    assert all(0.55 <= finding.inputs["inflow"] <= 0.6 for finding in run.findings)
    assert run.replay().exit_code == 1


@pytest.mark.parametrize("step", [1, STEPS])
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_in_every_episode_at_either_end_is_no_pass(name, step):
    fault, limit = FAULTS[name]
    try:
        target = loop(make=faulty(fault, step, (0, 1)))
    except ModelError:
        assert step == 1
        return
    is_on_time = step == STEPS and name in ("terminates", "truncates")
    results = target.evaluate(target.space.uniform(3, np.random.default_rng(0)).x.round())
    assert results.violated_limits[:, list(target.limits.columns).index(limit)].tolist() == [not is_on_time] * 3


def test_a_finding_holds_the_plants_traceback_and_its_steps_are_still_judged():
    target = loop(make=faulty(FAULTS["raises"][0]), limits={"peak": "amplitude <= 0.6 mA"})
    results = target.evaluate_alone(np.array([0.58, 0], np.float32))
    assert b"ZeroDivisionError" in results.outputs["model.trace"][0]
    assert results.violated_limits[0].tolist() == [True, True, False, False]


@pytest.mark.parametrize("inflows", [(0.55, 0.58), (0, 1)])
def test_a_hang_ends_the_run_with_no_verdict(inflows):
    try:
        summary = nf.fuzz(loop(make=faulty(hang, inflows=inflows), timeout="0.3 s"), tests=500, report=False).summary
    except ModelError as error:
        assert "hung" in str(error)
        assert inflows == (0, 1)
    else:
        assert summary.exit_code == 3
        assert "hung" in summary.doubts[0]


def test_the_plant_is_not_given_a_nan_action():
    def refuse(tank, result):
        assert np.isfinite(tank.level)

    target = loop(lambda observation: np.where(observation > 1.5, np.nan, observation), make=partial(Tank, refuse))
    outputs = episode(target, inflow=1)
    assert (outputs["model.failed"], outputs["episode.steps"]) == (0, 4)
    assert np.isnan(outputs["action"][3:]).all()


def test_an_episode_that_has_ended_is_not_stepped_again():
    def end(tank, result):
        assert tank.time <= 5 or tank.inflow < 0.5
        result[2] = tank.time == 5 and tank.inflow >= 0.5

    target = loop(make=partial(Tank, end), may_end=True)
    results = target.evaluate(np.array([[0.1, 0], [0.9, 0], [0.2, 0]], np.float32))
    assert results.outputs["episode.steps"].tolist() == [STEPS, 5, STEPS]
    assert not results.violating.any()


def test_episodes_of_a_vector_environment_end_one_by_one():
    target = loop(make=partial(Tanks, overflow=1.5))
    results = target.evaluate(np.array([[0.1, 0], [1, 0]], np.float32))
    assert results.outputs["episode.steps"].tolist() == [STEPS, 3]
    assert results.violating.tolist() == [False, True]
    assert results.outputs["info.level"][1, 2:].tolist() == [1.75] * (STEPS - 2)
