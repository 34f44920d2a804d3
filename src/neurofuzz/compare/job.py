"""The `compare` job: one ordinary run after another, skipping those that are done."""

from collections.abc import Collection
from functools import cached_property
from typing import Any, cast

from neurofuzz.compare import directory, farming, plots, running
from neurofuzz.compare.options import CompareOptions
from neurofuzz.compare.outcome import ConfigurationResults, RunMeasurements
from neurofuzz.compare.plan import ComparisonPlan, make_plan
from neurofuzz.compare.result import CompareRun, CompareSummary
from neurofuzz.compare.spreadsheets import write_spreadsheets
from neurofuzz.engine.events import Message, Progressed
from neurofuzz.jobs import life
from neurofuzz.jobs.options import Location
from neurofuzz.jobs.stepped import SteppedJob
from neurofuzz.models.base import Arrays
from neurofuzz.store.manifest import JobManifest
from neurofuzz.store.summary import JobSummary
from neurofuzz.target.target import Target


def compare(
    target: Target | Location | list[Target | Location], out: Location | None = None, **options: Any
) -> CompareRun:
    """Run each strategy on each target with several seeds. `to_dataframe()` of the result has a row for each run.

    Args:
        target: One target or a list, each from `load` or the path of a target file.
        out: A new folder, or that of an earlier comparison with the same budget, which is carried on.
        **options: `strategy` is a list of names, `seeds` how many runs each gets, and `seed` the first one's seed.
            `tests` and `time` are for each run. `overrides` is a dict of [search] keys. `features` is as on the
            command line. `data`, `black_box`, `workers`, `ray`, `listener` and `report` are as for `neurofuzz.fuzz`.

    Raises:
        InputError: An argument, the target or a file is wrong.
    """
    return cast(CompareRun, life.start("compare", target=target, out=out, **options))


class CompareJob(SteppedJob[CompareOptions, CompareSummary]):
    """Runs a comparison, one run in each step. A run that fails is recorded, and the rest go on."""

    run_type = CompareRun
    fails_on_violation = False

    @cached_property
    def plan(self) -> ComparisonPlan:
        return make_plan(self.options)

    def start(self) -> JobSummary:
        directory.require_usable(self.path)
        _ = self.plan, self.cluster  # All that can be refused is refused before the directory is made.
        with directory.claimed(self.path, self.plan):
            self.directory.write_manifest(self.manifest())
            self.listener(Message(f"Runs to compare: {len(self.plan.seeds) * len(self.plan.configurations):,}"))
            return self.carry_on()

    def resume(self) -> JobSummary:
        return self.start()

    def manifest(self, leave_out: Collection[str] = ()) -> JobManifest:
        """Store the names and the paths as they were resolved, since both depend on the working folder."""
        manifest = super().manifest(leave_out=["features"])
        manifest.options |= {"names": self.plan.names, "overrides": self.plan.shared.resolved_overrides}
        return manifest

    def restore(self, summary: CompareSummary | None, state: Arrays) -> None:
        """Rebuild the summary from the outcomes in the runs' own folders, and list the runs that are left."""
        plan = self.plan
        results = [ConfigurationResults(target=each.label, strategy=each.strategy) for each in plan.configurations]
        self.summary = CompareSummary(
            results=results, seeds=len(plan.seeds), seconds_each=plan.shared.seconds, notes=plan.notes
        )
        self._waiting = []
        for seed in plan.seeds:
            for configuration, own in zip(plan.configurations, results, strict=True):
                folder = self.path / configuration.folder / f"seed-{seed}"
                if outcome := running.stored_outcome(folder, plan.features):
                    own.outcomes[seed] = outcome
                else:
                    self._waiting.append((running.PlannedRun(configuration, seed, folder), own))
        self.summary.add_up()
        self._arrivals = farming.farm(self.cluster, [run for run, _ in self._waiting])

    @property
    def is_done(self) -> bool:
        return not self._waiting

    def advance(self) -> Progressed:
        run, results = self._waiting.pop(0)
        next(self._arrivals)
        ended = running.carry_out(run, self.plan.features)
        if isinstance(ended, RunMeasurements):
            results.outcomes[run.seed], result = ended, f"sites {ended.sites:,}, {ended.seconds:.1f} s"
        elif ended.status == "interrupted":
            raise KeyboardInterrupt
        else:
            results.failures[run.seed], result = " ".join(ended.doubts), "failed"
        self.summary.add_up()
        total = len(self.plan.seeds) * len(self.plan.configurations)
        done = total - len(self._waiting)
        status = f"{done}/{total} {results.target}, {results.strategy}, seed {run.seed}: {result}"
        return Progressed(done / total, status, is_milestone=True)

    def finish(self) -> None:
        results = self.summary.results
        self.summary.doubts = self.summary.runs_without_verdict()
        write_spreadsheets(results, self.path)
        plots.draw_plots(results, self.path, "seconds" if self.plan.shared.seconds else "tests")
