"""Makes a comparison's runs on Ray workers, and brings their directories home."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from neurofuzz.compare.journal import Journal
from neurofuzz.compare.plan import Entrant
from neurofuzz.engine import session
from neurofuzz.execution.cluster import Cluster, Shipment
from neurofuzz.store.manifest import Settings

Files = dict[str, bytes]


def can_be_farmed(cluster: Cluster, entrant: Entrant, folder: Path) -> bool:
    """A run that has begun is carried on here. So is one that reads a profile or features from this disk."""
    return not folder.exists() and (cluster.home is not None or not entrant.digests)


def farm(cluster: Cluster, runs: Sequence[tuple[Entrant, int, Path]]) -> Iterator[Path]:
    """Each run's folder, in order, once it is in place."""
    targets = {entrant.label: entrant.target for entrant, _, _ in runs}
    shipments = {label: Shipment.of(target, cluster.home is not None) for label, target in targets.items()}
    orders = [(entrant.label, entrant.settings.model_copy(update={"seed": seed})) for entrant, seed, _ in runs]
    for (_, _, folder), files in zip(runs, cluster.map(partial(_run, shipments), orders), strict=True):
        arriving = folder.with_name(f".{folder.name}.partial")
        arriving.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (arriving / name).write_bytes(content)
        yield arriving.rename(folder)


def _run(shipments: dict[str, Shipment], order: tuple[str, Settings]) -> Files:
    label, settings = order
    with tempfile.TemporaryDirectory() as scratch:
        with closing(Journal(Path(scratch))) as journal:
            session.start(shipments[label].unpacked(), settings, Path(scratch), journal)
        return {file.name: file.read_bytes() for file in Path(scratch).iterdir()}
