"""Rounds of search and repair, within a number of rounds or until a deadline."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from pydantic import BaseModel

from neurofuzz.engine.site_leaders import site_leaders
from neurofuzz.harden.adversaries import AdversarialPool
from neurofuzz.harden.trainer import Trainer
from neurofuzz.target.target import Target

STEPS = 150
# Enough for the search to climb each site once. Sites that are tied to a seed are left to the adversaries.
_TESTS_PER_SITE, _FEWEST_TESTS, _MOST_TESTS = 50, 3_000, 25_000
# On a slow model, a round's search and its steps each stop at these shares of the time.
_SEARCH_SHARE, _REPAIR_SHARE = 0.1, 0.25
_CLEAN_ROUNDS = 3


class Round(BaseModel):
    """One round of retraining: what its search found, and the cost after its training steps."""

    number: int
    tests: int
    sites: int  # violated, unconfirmed, and only from the seeds that are trained on
    steps: int
    cost: float


@dataclass
class Budget:
    """When retraining must end: after so many rounds, at a deadline, or when `stop` is set."""

    rounds: int
    deadline: float  # on time.monotonic
    stop: threading.Event

    def allows(self, until: float = np.inf) -> bool:
        return time.monotonic() < min(until, self.deadline) and not self.stop.is_set()


def train(trainer: Trainer, budget: Budget, rng: np.random.Generator, heard: Callable[[Round], None]) -> list[Round]:
    student, began = trainer.student, time.monotonic()
    adversaries, span = AdversarialPool(student, rng), budget.deadline - began
    rounds: list[Round] = []
    clean = 0
    while len(rounds) < budget.rounds and budget.allows():
        goes_on = partial(budget.allows, time.monotonic() + _SEARCH_SHARE * span)
        tests, sites = _search(student.snapshot(), adversaries, rng, goes_on)
        # Once several whole searches in a row find nothing, one last round settles the weights.
        clean = clean + 1 if goes_on() and not sites else 0
        is_last = clean >= _CLEAN_ROUNDS and adversaries.are_beaten and trainer.cost <= trainer.drift
        until, first_step = time.monotonic() + _REPAIR_SHARE * span, trainer.steps
        for step in range(STEPS):
            progress = max((len(rounds) + step / STEPS) / budget.rounds, (time.monotonic() - began) / span)
            progress += (1 - progress) * is_last * min(1, 2 * step / STEPS)
            trainer.step(adversaries.advance(trainer.batch, rng), progress, rng)
            if not budget.allows(until):
                break
        steps = trainer.steps - first_step
        rounds.append(Round(number=len(rounds) + 1, tests=tests, sites=sites, steps=steps, cost=trainer.cost))
        heard(rounds[-1])
        if is_last:
            break
    return rounds


def _search(
    target: Target, adversaries: AdversarialPool, rng: np.random.Generator, goes_on: Callable[[], bool]
) -> tuple[int, int]:
    """The default search, whose best input for each site joins the adversaries. Returns its tests and sites."""
    sites = adversaries.sites
    climbed = int((target.limits.seed_of_site[sites] < 0).sum())
    tests = int(np.clip(_TESTS_PER_SITE * climbed, _FEWEST_TESTS + len(target.space.seeds), _MOST_TESTS))
    found = site_leaders(target, sites, tests, rng, goes_on)
    if len(found.sites):
        adversaries.adopt(found.batch, found.sites, found.scores)
    return found.tests, int((found.scores > 1).sum())
