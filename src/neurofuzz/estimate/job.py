"""The `estimate` job: a search whose tests are random samples, so that its violations are confirmed and kept."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from neurofuzz.engine.events import Tested
from neurofuzz.engine.search import Search
from neurofuzz.errors import OptionError, for_option
from neurofuzz.estimate.distribution import DistributionOptions, InputDistribution, has_seeds
from neurofuzz.estimate.importance import ImportanceFunction
from neurofuzz.estimate.options import EstimateOptions
from neurofuzz.estimate.plan import SamplingPlan
from neurofuzz.files.validation import validate
from neurofuzz.jobs import life
from neurofuzz.jobs.options import Location
from neurofuzz.jobs.search.base import SearchJob
from neurofuzz.jobs.search.run import SearchRun
from neurofuzz.limits import parser, units
from neurofuzz.report.likelihood import one_draw
from neurofuzz.space.batch import Batch
from neurofuzz.store.archive import FindingArchive
from neurofuzz.store.baseline import Baseline
from neurofuzz.store.manifest import Settings
from neurofuzz.store.summary import Probability, Range, Status, Summary
from neurofuzz.strategies.base import Proposal, Strategy, StrategyContext
from neurofuzz.target.results import Results
from neurofuzz.target.target import Target

_MOST_OPENING_SHARE, _FEWEST_SAMPLES_A_PATIENT = 0.02, 10
_BATCH_ELEMENTS, _LARGEST_BATCH = 2**20, 4096


def estimate(target: Target | Location, out: Location | None = None, **options: Any) -> SearchRun:
    """Estimate how likely a violation is. `run.summary.probability` has the estimate and its 95% interval.

    Args:
        target: A target from `load`, or the path of a target file.
        out: A new folder for the run.
        **options: Those below, and `tests`, `time`, `seed`, `data`, `property`, `listener` and `report` as for
            `neurofuzz.fuzz`. `distribution` is "natural" where the target has seeds, and otherwise "uniform".
            `strength` scales the natural transformations, and `noise` is the sensor's, as a share of the input's
            range. `rate`, such as 30 or "30 Hz", adds the violations per hour.

    Raises:
        InputError: An argument, the target or a file is wrong.
    """
    return cast(SearchRun, life.start("estimate", target=target, out=out, **options))


class Sampler(Strategy):
    """A strategy that proposes the points of a sampling plan, a batch at a time."""

    plan: SamplingPlan

    def __init__(self, target: Target) -> None:
        self._measure = ImportanceFunction(target.limits)
        self._heights: list[np.ndarray] = []
        self._served = self.told = 0

    def begin(self, plan: SamplingPlan) -> None:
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


class SamplingSearch(Search):
    """Tests the points of a sampling plan, and adds probabilities to the summary."""

    job = "estimate"

    def __init__(self, target: Target, settings: Settings, baseline: Baseline | None = None) -> None:
        super().__init__(target, settings, baseline)
        self.options, tests, limits = DistributionOptions(**settings.options), settings.tests or 0, target.limits
        # The extremes and the seeds may show a violation that is too rare to draw. They count for no probability.
        if self.opening > _MOST_OPENING_SHARE * tests:
            self._faults = self._seeds = self._seeds[:0]
        has_slope = np.logical_or.reduceat(limits.movable & ~self.proofs.proved, limits.starts)[limits.stated_limits]
        distribution = InputDistribution(target.space, self.options)
        plan = SamplingPlan(
            distribution, len(limits.all), np.flatnonzero(has_slope).tolist(), tests - self.opening, settings.seed
        )
        self.sampler.begin(plan)

    @property
    def activity(self) -> str:
        return f"Sampling {self.target.name}"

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
        summary.strategy, summary.expects_violations = self.options.distribution, True
        summary.assumptions = [f"Inputs are drawn independently: {plan.distribution}."]
        if status == "finished" and summary.violated:
            summary.notes.append("This is no pass: the exit code of an estimate says only that it is complete.")
        if status == "finished" and self.stats.tests < (planned := self.settings.tests or 0):
            ran_out = f"The time ran out after {self.stats.tests:,} of {planned:,} tests"
            summary.notes.append(f"{ran_out}, so the interval is wider than it could be.")
            summary.doubts += [f"{ran_out}, before any sample was counted. Give it more."] * (not plan.samples)
        if not plan.samples:
            return summary
        summary.probability = self._with_rate(plan.in_all())
        for index, limit in enumerate(summary.limits.values()):
            limit.probability = self._with_rate(plan.of_limit(index))
        for index, patient in enumerate((summary.patients or {}).values()):
            if status != "running" and plan.patient_samples[index]:
                patient.probability = self._with_rate(plan.of_patient(index))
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

    def _strategy(self, context: StrategyContext) -> Strategy:
        self.sampler = Sampler(self.target)
        return self.sampler

    def _checked_patients(self) -> np.ndarray:
        return (self.sampler.plan.patient_samples >= _FEWEST_SAMPLES_A_PATIENT)[:, None]

    def _tests_for_all_patients(self) -> int:
        # Splitting may leave plain sampling a tenth of the tests.
        return 20 * _FEWEST_SAMPLES_A_PATIENT * len(self.sampler.plan.patient_samples)

    def _catch_up(self) -> None:
        """After a resume, repeat the tests that were spent: a checkpoint does not hold the Markov chains."""
        while (done := self.opening + self.sampler.told) < self.stats.tests:
            proposal = self.sampler.ask(min(self._most_after(done), self.stats.tests - done), None)
            batch = self.target.space.project(proposal.batch[:])
            self.sampler.tell(batch, self.target.evaluate(batch.x, None, batch.seed), proposal.memo, None)

    @property
    def _frames(self) -> int:
        return max(each.frames for each in self.target.space.inputs.values())

    def _with_rate(self, probability: Probability) -> Probability:
        probability.per = one_draw(self.target.spec)
        if self.options.rate:
            draws = 3600 * self.options.rate / self._frames
            probability.per_hour = Range(**{key: getattr(probability, key) * draws for key in Range.model_fields})
        return probability


class EstimateJob(SearchJob[EstimateOptions]):
    """The `estimate` job: checks the distribution's options, and runs a SamplingSearch."""

    search_type = SamplingSearch
    fails_on_violation = False

    def settings(self) -> dict[str, Any]:
        target, options = self.target, self.options
        distribution = options.distribution or ("natural" if any(map(has_seeds, target.space.searched)) else "uniform")
        shape = options.model_dump(include={"strength", "noise"}, exclude_none=True)
        if shape and distribution == "uniform":
            raise OptionError(min(shape), "this shapes the natural distribution, and this one is uniform. Remove it.")
        stated = validate(DistributionOptions, {"distribution": distribution, "rate": self._frame_rate(), **shape})
        batch = int(np.clip(_BATCH_ELEMENTS // max(target.space.size, target.limits.sites), 4, _LARGEST_BATCH))
        search = target.spec.search.updated({"batch": target.spec.search.batch or batch})
        return {"black_box": True, "search": search, "options": stated.model_dump()}

    def _frame_rate(self) -> float | None:
        if (given := self.options.rate) is None:
            return max(self.target.space.inputs.values(), key=lambda each: each.frames).rate
        try:
            return float(given)
        except ValueError:
            with for_option("rate"):
                return parser.quantity(str(given), units.FREQUENCY)
