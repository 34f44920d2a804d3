import numpy as np
from pydantic import Field

from neurofuzz.engine.events import Progressed
from neurofuzz.jobs.run import Run
from neurofuzz.jobs.stepped import SteppedJob
from neurofuzz.report import page
from neurofuzz.report.blocks import Headline
from neurofuzz.store.summary import JobSummary
from tests.jobs.toy.options import SweepOptions


class SweepSummary(JobSummary):
    unsafe_levels: list[float] = Field(default=[])

    @property
    def violated(self):
        return bool(self.unsafe_levels)


class SweepRun(Run):
    summary_type = SweepSummary

    def describe(self):
        yield Headline(f"{len(self.summary.unsafe_levels)} unsafe levels", ".", "violated")

    def sections(self):
        view = {"summary": self.summary}
        return [*super().sections(), page.from_template("levels", "Grey levels", view, "tests.jobs.toy")]


class SweepJob(SteppedJob[SweepOptions, SweepSummary]):
    run_type = SweepRun

    def restore(self, summary, state):
        self.summary = summary or SweepSummary(target=self.target.name)

    @property
    def is_done(self):
        return self.summary.tests == self.options.levels

    def advance(self):
        level = self.summary.tests / (self.options.levels - 1)
        if self.target.evaluate_alone(np.full(self.target.space.size, level, np.float32)).violating[0]:
            self.summary.unsafe_levels.append(level)
        self.summary.tests += 1
        return Progressed(level, f"level {level}", is_milestone=True)
