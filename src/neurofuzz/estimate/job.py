"""An estimate as a search whose tests come from the plan, so that its violations are confirmed and kept."""

from dataclasses import replace
from typing import Any

import numpy as np

from neurofuzz.engine.events import Tested
from neurofuzz.engine.search import Search
from neurofuzz.estimate.distribution import Distribution, Options
from neurofuzz.estimate.importance import ImportanceFunction
from neurofuzz.estimate.plan import Plan
from neurofuzz.space.batch import Batch
from neurofuzz.store.archive import FindingArchive
from neurofuzz.store.baseline import Baseline
from neurofuzz.store.manifest import Settings
from neurofuzz.store.summary import Probability, Range, Status, Summary
from neurofuzz.strategies.base import Proposal, Strategy, StrategyContext
from neurofuzz.target.target import Results, Target

_MOST_OPENING_SHARE = 0.02


class Sampler(Strategy):
    """Serves the plan's points a batch at a time."""

    plan: Plan

    def __init__(self, target: Target) -> None:
        self._measure = ImportanceFunction(target.limits)
        self._heights: list[np.ndarray] = []
        self._served = self.told = 0

    def begin(self, plan: Plan) -> None:
        self.plan, self._testing = plan, plan.run()
        self._points = next(self._testing)

    def ask(self, most: int, rng: np.random.Generator | None) -> Proposal:
        return Proposal(self.plan.distribution.batch(self._points[self._served : self._served + most]), memo=self)

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator | None) -> None:
        if memo is None:
            return
        measure = self._measure.of_samples if self.plan.climbing is None else self._measure.of_climb
        self._heights.append(measure(results))
        self._served, self.told = self._served + len(batch), self.told + len(batch)
        if self._served == len(self._points):
            heights, self._heights, self._served = np.vstack(self._heights), [], 0
            try:
                self._points = self._testing.send(heights)
            except StopIteration:
                self._points = self._points[:0]


class Estimating(Search):
    job = "estimate"

    def __init__(self, target: Target, settings: Settings, baseline: Baseline | None = None) -> None:
        super().__init__(target, settings, baseline)
        self.options, tests, limits = Options(**settings.options), settings.tests or 0, target.limits
        # The extremes and the seeds may show a violation that is too rare to draw. They count for no probability.
        if self.opening > _MOST_OPENING_SHARE * tests:
            self._faults = self._seeds = self._seeds[:0]
        has_slope = np.logical_or.reduceat(limits.movable & ~self.proofs.proved, limits.starts)[: len(limits.stated)]
        distribution = Distribution(target.space, self.options)
        plan = Plan(
            distribution, len(limits.all), np.flatnonzero(has_slope).tolist(), tests - self.opening, settings.seed
        )
        self.sampler.begin(plan)

    def advance(self) -> Tested:
        self._catch_up()
        tested, limit = super().advance(), self.sampler.plan.climbing
        return replace(
            tested, remark="sampling" if limit is None else f"splitting on {self.target.limits.all[limit].name}"
        )

    def summary(self, archive: FindingArchive, status: Status, problem: str = "") -> Summary:
        if status == "finished":
            self._catch_up()
        summary, plan = super().summary(archive, status, problem), self.sampler.plan
        summary.strategy = self.options.distribution
        summary.assumptions = [f"Inputs are drawn independently: {plan.distribution}."]
        if status == "finished" and summary.violated:
            summary.notes.append("This is no pass: the exit code of an estimate says only that it is complete.")
        if not plan.samples:
            return summary
        summary.probability = self._with_rate(plan.in_all())
        for index, limit in enumerate(summary.limits.values()):
            limit.probability = self._with_rate(plan.of_limit(index))
        if self.options.rate:
            per = "frame" if self._frames == 1 else f"stretch of {self._frames:,} frames"
            summary.assumptions.append(
                f"Per hour: {self.options.rate:g} frames a second, each {per} a draw from that distribution. "
                "Real frames resemble their neighbours, so violations would come in bursts."
            )
        if summary.probability.method == "splitting":
            summary.assumptions.append(
                "Splitting follows each limit's score upwards. A violation that the climb does not lead to, such as a "
                f"sudden NaN or jump, is bounded only by the {plan.samples:,} plain samples."
            )
        return summary

    def _strategy(self, setting: StrategyContext) -> Strategy:
        self.sampler = Sampler(self.target)
        return self.sampler

    def _catch_up(self) -> None:
        """A checkpoint holds the findings and the counts but not the chains, which the seed brings back."""
        while (done := self.opening + self.sampler.told) < self.stats.tests:
            proposal = self.sampler.ask(min(self._most_after(done), self.stats.tests - done), None)
            batch = self.target.space.project(proposal.batch[:])
            self.sampler.tell(batch, self.target.evaluate(batch.x, None, batch.seed), proposal.memo, None)

    @property
    def _frames(self) -> int:
        return max(each.frames for each in self.target.space.inputs.values())

    def _with_rate(self, probability: Probability) -> Probability:
        if self.options.rate:
            draws = 3600 * self.options.rate / self._frames
            probability.per_hour = Range(**{key: getattr(probability, key) * draws for key in Range.model_fields})
        return probability
