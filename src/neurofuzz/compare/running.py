"""Makes one run of a comparison, and measures it."""

from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from neurofuzz import files
from neurofuzz.compare.journal import ViolationLog
from neurofuzz.compare.outcome import RunMeasurements, measure
from neurofuzz.compare.plan import Configuration
from neurofuzz.engine import session
from neurofuzz.store.database import MEASUREMENTS
from neurofuzz.store.directory import MANIFEST, RunDirectory
from neurofuzz.store.manifest import Settings
from neurofuzz.store.summary import Summary
from neurofuzz.strategies.coverage.features import FeatureNetwork

OUTCOME, RECOUNT = "outcome.json", "recount"


class PlannedRun(NamedTuple):
    """One configuration with one seed, and the folder for its run."""

    configuration: Configuration
    seed: int
    folder: Path

    @property
    def settings(self) -> Settings:
        return self.configuration.settings.model_copy(update={"seed": self.seed})


def read_outcome(folder: Path) -> RunMeasurements | None:
    with suppress(FileNotFoundError, ValidationError):
        return RunMeasurements.model_validate_json((folder / OUTCOME).read_bytes())
    return None


def stored_outcome(folder: Path, features: FeatureNetwork | None) -> RunMeasurements | None:
    """Return a run's outcome, if it has been measured with this feature network."""
    outcome = read_outcome(folder)
    return outcome if outcome and outcome.features == (features.sha256 if features else None) else None


def carry_out(run: PlannedRun, features: FeatureNetwork | None) -> RunMeasurements | Summary:
    """Start or resume a run. Returns its outcome or, if it did not finish, its summary."""
    configuration, folder = run.configuration, run.folder
    with closing(ViolationLog(folder)) as journal:
        if (folder / MANIFEST).exists():
            summary = session.resume(folder, configuration.target, journal)
        else:
            summary = session.start(configuration.target, run.settings, folder, journal)
        if summary.status != "finished":
            return summary
        ended: RunMeasurements | Summary
        if journal.tests == summary.tests:
            with RunDirectory(folder).reading() as database:
                measurements = database.arrays(MEASUREMENTS)
            ended = measure(configuration.target, summary, measurements, journal, features)
        else:
            # The journal missed some tests, as when `neurofuzz resume` finished this run, so its counts would be
            # short. The run stays as it is, and the counts come from a repeat.
            ended = carry_out(run._replace(folder=folder / RECOUNT), features)
    if isinstance(ended, RunMeasurements):
        files.write_text(folder / OUTCOME, ended.model_dump_json() + "\n")
    return ended
