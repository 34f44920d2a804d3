"""Estimates against probabilities that are known exactly."""

import math

import numpy as np
import pytest

from neurofuzz.estimate import intervals
from neurofuzz.estimate.distribution import DistributionOptions, InputDistribution
from neurofuzz.estimate.job import Sampler
from neurofuzz.estimate.plan import SamplingPlan
from tests.support import target_for

CORNER = 1 / math.factorial(10)  # that ten uniform numbers sum to over 9
SIGNAL = {"y": {"from": "output", "unit": "1"}}


def planned(model, limits, tests, seed=0):
    """The plan alone, without a run directory."""
    target = target_for(model, (10,), limits, SIGNAL)
    distribution = InputDistribution(target.space, DistributionOptions(distribution="uniform"))
    plan, sampler = SamplingPlan(distribution, len(limits) + 2, range(len(limits)), tests, seed), Sampler(target)
    sampler.begin(plan)
    while sampler.told < tests:
        proposal = sampler.ask(4096, None)
        sampler.tell(proposal.batch, target.evaluate(proposal.batch.x), proposal.memo, None)
    assert (sampler.told, plan.left) == (tests, 0)
    return plan


@pytest.mark.parametrize(
    ("model", "limit", "truth"),
    [
        (lambda x: x.sum(1), "y <= 9", CORNER),
        (lambda x: np.floor(4 * x.sum(1)), "y <= 35", CORNER),
        (lambda x: x, "count(y > 0.8) <= 8", 10 * 0.2**9 * 0.8 + 0.2**10),
        (lambda x: abs(x.sum(1) - 5), "y <= 4", 2 * CORNER),
    ],
    ids=["smooth", "stepped", "count", "two summits"],
)
def test_the_splitting_interval_is_honest(model, limit, truth):
    found = [planned(model, {"limit": limit}, 40_000, seed).in_all() for seed in range(20)]
    assert {each.method for each in found} == {"splitting"}
    assert sum(each.low <= truth <= each.high for each in found) >= 17
    assert np.mean([each.estimate for each in found]) == pytest.approx(truth, 0.25)
    assert np.median([each.high / each.low for each in found]) < 8


def test_a_site_that_sits_near_its_bound_does_not_hide_a_likelier_one():
    def model(x):
        return np.stack([0.9 + 0.1 * x[:, :5].sum(1, float) / 4.97, x[:, 5:].sum(1, float) / 4.8], 1)

    truth = (0.03**5 + 0.2**5) / math.factorial(5)
    found = [planned(model, {"limit": "y <= 1"}, 40_000, seed).in_all() for seed in range(10)]
    assert sum(each.low <= truth <= each.high < 5 * truth for each in found) >= 8


def test_a_step_too_high_to_climb_widens_the_interval():
    found = [planned(lambda x: np.floor(x.sum(1)), {"limit": "y <= 8"}, 20_000, seed).in_all() for seed in range(20)]
    assert sum(each.low <= CORNER <= each.high for each in found) >= 17


def test_limits_that_overlap_count_once_in_all():
    limits = {"top": "y <= 9", "again": "2 * y <= 18", "bottom": "y >= 1"}
    plan = planned(lambda x: x.sum(1), limits, 600_000)
    for index in range(3):
        assert plan.of_limit(index).estimate == pytest.approx(CORNER, 0.4)
    assert plan.in_all().estimate == pytest.approx(plan.of_limit(0).estimate + plan.of_limit(2).estimate)


def test_a_common_limit_is_sampled_while_a_rare_one_is_split():
    plan = planned(lambda x: x.sum(1), {"common": "y <= 5", "rare": "y <= 9"}, 100_000)
    common, rare, either = plan.of_limit(0), plan.of_limit(1), plan.in_all()
    assert (common.method, rare.method, either.method) == ("sampling", "splitting", "sampling")
    assert either.estimate == common.estimate == pytest.approx(0.5, 0.02)
    assert rare.estimate == pytest.approx(CORNER, 0.6)


@pytest.mark.parametrize("model", [lambda x: x.sum(1) / 2, lambda x: np.zeros(len(x))], ids=["short", "flat"])
def test_no_hit_gives_the_upper_bound_of_plain_sampling(model):
    found = planned(model, {"limit": "y <= 9"}, 20_000).in_all()
    assert (found.method, found.low) == ("upper bound", 0)
    assert found.estimate == found.high == pytest.approx(3.69 / found.samples, 0.01)
    assert found.samples > 10_000


def test_plain_hits_overrule_a_score_that_leads_elsewhere():
    def trap(x):
        return np.where(abs(x[:, 0] - 0.01) < 1e-3, np.nan, x.sum(1))

    found = planned(trap, {"limit": "y <= 9"}, 40_000).in_all()
    assert found.low <= 2e-3 <= found.high


@pytest.mark.parametrize(
    ("hits", "samples", "low", "high"),
    [(0, 10, 0, 0.30850), (10, 10, 0.69150, 1), (5, 20, 0.086571, 0.49105), (52, 10**6, 3.88363e-5, 6.81905e-5)],
)
def test_the_interval_of_a_count_is_clopper_and_pearsons(hits, samples, low, high):
    found = intervals.of_hits(hits, samples)
    assert (found.low, found.high) == pytest.approx((low, high), 1e-4)
