"""Searches for what evades a guard, and teaches it to the guard. The held-out inputs take no part."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from neurofuzz.engine.events import Listener, Message
from neurofuzz.engine.site_leaders import site_leaders
from neurofuzz.guard import latency
from neurofuzz.guard.builder import GuardBuilder
from neurofuzz.guard.cuts import CuttingPlanes
from neurofuzz.guard.data_split import OrdinaryRows
from neurofuzz.guard.detectors.base import FittedScore
from neurofuzz.guard.options import DEFAULT_SECONDS, DEFAULT_TESTS
from neurofuzz.guard.record import FeedbackRound
from neurofuzz.guard.structure import ModelStructure
from neurofuzz.space.batch import NO_SEED, Batch
from neurofuzz.space.mutators.ordinary import main_input
from neurofuzz.space.space import Space
from neurofuzz.target.reseeding import only_seeds, with_space
from neurofuzz.target.target import Target

FEWEST_TESTS = 300
_MOST_STARTS, _MOST_FINDINGS = 64, 1024
_PROGRESS = 0.9  # a round that violates more than this share of the sites of the one before is the last
# The real threshold is not known yet, so the searches meet one that is likely to be higher.
_LENIENCE = 1.25
# A round gets this share of a check's time, and a test with its gradient takes as long as this many runs of the model.
_SHARE_OF_TIME, _RUNS_PER_TEST, _SEARCH_MICROSECONDS = 0.25, 6, 100


@dataclass(frozen=True)
class Learnt:
    """A score after feedback."""

    score: str
    method: str
    rounds: list[FeedbackRound]
    cuts: int


def tests_per_round(structure: ModelStructure, tests: int | None, seconds: float | None) -> int:
    """As many as the check has, or fewer on a slow model. No clock is read, so that a guard can be made again."""
    each = _RUNS_PER_TEST * (_SEARCH_MICROSECONDS + latency.of_model(structure)) / 1e6
    return min(tests or DEFAULT_TESTS, int(_SHARE_OF_TIME * (seconds or DEFAULT_SECONDS) / each))


@dataclass(frozen=True)
class Feedback:
    """What a guard may learn from, besides its searches."""

    graph: GuardBuilder
    ordinary: OrdinaryRows
    tune: np.ndarray
    rate: float
    guarded: Callable[[str, float], Target]  # gives the target whose limits hold where a score is over a threshold

    def teach(
        self, fitted: FittedScore, rounds: int, tests: int, rng: np.random.Generator, listener: Listener
    ) -> Learnt:
        """Search the model, and then each new guard, until a search finds nothing or nothing more is learnt."""
        target, ordinary = self.graph.structure.target, self.ordinary.batch
        space = _starting_from(target, ordinary) if rounds and target.limits.stated else None
        if space is None:
            return Learnt(fitted.score, fitted.method, [], 0)
        own = searched = with_space(target, space)
        stated = np.concatenate([np.r_[own.limits.columns[limit.name]] for limit in own.limits.stated])
        planes, findings, score = CuttingPlanes(self.graph, self.ordinary, self.rate), ordinary.x[:0], fitted.score
        done: list[FeedbackRound] = []
        for number in range(1, rounds + 1):
            listener(Message(f"Round {number}: searching for what the guard {'lets by' if done else 'must catch'}"))
            found = site_leaders(searched, stated, tests, rng)
            over = np.flatnonzero(found.scores > 1)
            done.append(FeedbackRound(tests=found.tests, sites=len(over)))
            if not len(over):
                break
            findings = np.concatenate([found.batch.x[rng.permutation(over)], findings])[:_MOST_FINDINGS]
            fitted = fitted.learn(findings) if fitted.learn else fitted
            # A stronger search would break some of the sites that the first only came near.
            taught = (over if number > 1 else np.argsort(found.scores, kind="stable"))[-_MOST_FINDINGS:]
            planes.learn(own, found.batch[taught], found.sites[taught])
            threshold = self._provisional_threshold(fitted)
            score = planes.add_score(fitted.score, threshold)
            if number == rounds or (number > 1 and done[-1].sites > _PROGRESS * done[-2].sites):
                break
            searched = with_space(self.guarded(score, _LENIENCE * threshold), space)
        return Learnt(score, fitted.method, done, len(planes.kept))

    def _provisional_threshold(self, fitted: FittedScore) -> float:
        """Rather high, as a conformal threshold is when sources are few."""
        scores = self.graph.highest(fitted.score, self.tune) if fitted.unseen is None else fitted.unseen
        return float(max(np.quantile(scores, 1 - self.rate / 4), scores.mean(), 1e-6))


def _starting_from(target: Target, ordinary: Batch) -> Space | None:
    """The target's space with no held-out input among its seeds. None if there is no such space."""
    space, main = target.space, main_input(target.space)
    if main.only_seeds:
        return None
    if main.is_tied_to_seeds or target.limits.seed_tables or space.near_seeds:
        kept = np.unique(ordinary.seed[ordinary.seed != NO_SEED])[:_MOST_STARTS]
        return only_seeds(space, kept) if len(kept) else None
    starts = ordinary.x[:_MOST_STARTS]
    names = tuple(f"#{row}" for row in range(len(starts)))
    return Space(
        [
            replace(each, seeds=starts[:, space.columns[name]], seed_names=names, labels=None, photographs={})
            if name in space.columns and not each.only_seeds
            else each
            for name, each in space.inputs.items()
        ]
    )
