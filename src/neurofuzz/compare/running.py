"""Carries out a plan, one ordinary run after another, and skips what is done."""

import itertools
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from neurofuzz import files
from neurofuzz.compare import directory, farming
from neurofuzz.compare.journal import Journal
from neurofuzz.compare.outcome import Outcome, measure
from neurofuzz.compare.plan import Entrant, Plan
from neurofuzz.engine import session
from neurofuzz.execution.cluster import Cluster
from neurofuzz.store.database import MEASUREMENTS
from neurofuzz.store.directory import MANIFEST, RunDirectory
from neurofuzz.store.summary import Summary
from neurofuzz.strategies.coverage.features import FeatureNetwork

OUTCOME, RECOUNT = "outcome.json", "recount"


@dataclass
class Standing:
    """One entrant's runs, by seed."""

    target: str
    strategy: str
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)


# Told of each run as it ends.
Progress = Callable[[Standing, int], None]


def carry_out(plan: Plan, path: Path, progress: Progress, cluster: Cluster | None = None) -> list[Standing]:
    """Raises KeyboardInterrupt if a run is interrupted. One that fails is recorded, and the rest go on."""
    standings = [Standing(each.label, each.strategy) for each in plan.entrants]
    runs = [(each, seed, path / each.folder / f"seed-{seed}") for seed in range(plan.seeds) for each in plan.entrants]
    with directory.claimed(path, plan):
        farmed = [run for run in runs if cluster and farming.can_be_farmed(cluster, run[0], run[2])]
        arrivals, awaited = farming.farm(cluster, farmed) if cluster else iter(()), {run[2] for run in farmed}
        for (entrant, seed, folder), standing in zip(runs, itertools.cycle(standings)):
            if folder in awaited:
                next(arrivals)
            ended = _stored(folder, plan.features) or _run(entrant, seed, folder, plan.features)
            if isinstance(ended, Outcome):
                standing.outcomes[seed] = ended
            elif ended.status == "interrupted":
                raise KeyboardInterrupt
            else:
                standing.failures[seed] = " ".join(ended.doubts)
            progress(standing, seed)
    return standings


def _stored(folder: Path, features: FeatureNetwork | None) -> Outcome | None:
    with suppress(FileNotFoundError, ValidationError):
        outcome = Outcome.model_validate_json((folder / OUTCOME).read_bytes())
        if outcome.features == (features.sha256 if features else None):
            return outcome
    return None


def _run(entrant: Entrant, seed: int, folder: Path, features: FeatureNetwork | None) -> Outcome | Summary:
    """The outcome, or the summary of a run that did not finish."""
    with closing(Journal(folder)) as journal:
        if (folder / MANIFEST).exists():
            summary = session.resume(folder, entrant.target, journal)
        else:
            summary = session.start(entrant.target, entrant.settings.model_copy(update={"seed": seed}), folder, journal)
        if summary.status != "finished":
            return summary
        ended: Outcome | Summary
        if journal.tests == summary.tests:
            with RunDirectory(folder).reading() as database:
                measurements = database.arrays(MEASUREMENTS)
            ended = measure(entrant.target, summary, measurements, journal, features)
        else:
            # The journal missed some tests, as when `neurofuzz resume` finished this run, so its counts would be
            # short. The run stays as it is, and the counts come from a repeat.
            ended = _run(entrant, seed, folder / RECOUNT, features)
    if isinstance(ended, Outcome):
        files.write_text(folder / OUTCOME, ended.model_dump_json() + "\n")
    return ended
