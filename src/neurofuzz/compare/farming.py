"""Makes a comparison's runs on Ray workers, and brings their directories home."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from neurofuzz.compare.journal import ViolationLog
from neurofuzz.compare.running import PlannedRun
from neurofuzz.engine import session
from neurofuzz.execution.cluster import Cluster, Shipment
from neurofuzz.store.manifest import Settings

Files = dict[str, bytes]


def farm(cluster: Cluster | None, runs: Sequence[PlannedRun]) -> Iterator[None]:
    """Yield once for each run, in order: at once if it is to be made here, and otherwise when its folder has come."""
    farmed = [run for run in runs if cluster and _can_be_farmed(cluster, run)]
    arrivals, awaited = _arrivals(cluster, farmed) if cluster else iter(()), {run.folder for run in farmed}
    for run in runs:
        if run.folder in awaited:
            arriving = run.folder.with_name(f".{run.folder.name}.partial")
            arriving.mkdir(parents=True, exist_ok=True)
            for name, content in next(arrivals).items():
                (arriving / name).write_bytes(content)
            arriving.rename(run.folder)
        yield


def _can_be_farmed(cluster: Cluster, run: PlannedRun) -> bool:
    """A run that has begun is carried on here. So is one that reads a profile or features from this disk."""
    return not run.folder.exists() and (cluster.home is not None or not run.configuration.digests)


def _arrivals(cluster: Cluster, runs: Sequence[PlannedRun]) -> Iterator[Files]:
    targets = {run.configuration.label: run.configuration.target for run in runs}
    shipments = {label: Shipment.of(target, cluster.home is not None) for label, target in targets.items()}
    yield from cluster.map(partial(_run, shipments), [(run.configuration.label, run.settings) for run in runs])


def _run(shipments: dict[str, Shipment], order: tuple[str, Settings]) -> Files:
    label, settings = order
    with tempfile.TemporaryDirectory() as scratch:
        with closing(ViolationLog(Path(scratch))) as journal:
            session.start(shipments[label].unpacked(), settings, Path(scratch), journal)
        return {file.name: file.read_bytes() for file in Path(scratch).iterdir()}
