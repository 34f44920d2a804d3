"""Copies of a model as Ray actors, which share the pieces of each batch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from neurofuzz.errors import InputError, brief
from neurofuzz.execution.cluster.connection import RETRIES, Cluster, go_home
from neurofuzz.execution.cluster.shipment import Shipment
from neurofuzz.target.batch_splitter import Activations, Piece, PieceFunction, joined
from neurofuzz.target.target import Target


class _ModelActor:
    """A Ray actor that holds one copy of the model."""

    def __init__(self, home: str | None) -> None:
        go_home(home)
        self._target: Target | None = None

    def run(self, shipment: list[Any], job: PieceFunction | None, pieces: Sequence[Piece]) -> Activations | None:
        """`shipment` holds a reference, which is fetched only by an actor that is new or was restarted."""
        import ray

        self._target = self._target or ray.get(shipment[0]).unpacked()
        return joined(job(self._target, *piece) for piece in pieces) if job else None


class ModelWorkers:
    """Runs the pieces of a batch in parallel, on Ray actors."""

    def __init__(self, cluster: Cluster, actors: list[Any], shipment: Any) -> None:
        self._cluster, self._actors, self._shipment = cluster, actors, shipment

    def run(self, job: PieceFunction, pieces: Sequence[Piece]) -> Iterator[Activations]:
        """One call to each worker, with an even share: the coordinator's cost is by the call."""
        shares = np.array_split(np.arange(len(pieces)), min(len(pieces), len(self._actors)))
        calls = [
            actor.run.remote([self._shipment], job, pieces[share[0] : share[-1] + 1])
            for actor, share in zip(self._actors, shares, strict=False)
        ]
        for outputs, extras in map(self._cluster.fetch, calls):
            # Ray's arrays are read-only views of its store.
            yield {n: a.copy() for n, a in outputs.items()}, {n: a.copy() for n, a in extras.items()}


@contextmanager
def model_workers(cluster: Cluster | None, target: Target) -> Iterator[ModelWorkers | None]:
    if cluster is None:
        yield None
        return
    ray = cluster.ray
    try:
        shipment = ray.put(Shipment.of(target, shares_disk=cluster.home is not None))
    except TypeError as error:
        raise InputError(f"the model can't be sent to workers ({brief(error)}). Name it in a target file.") from error
    kind = ray.remote(num_cpus=1, max_restarts=-1, max_task_retries=RETRIES)(_ModelActor)
    actors = [kind.remote(cluster.home) for _ in range(cluster.workers)]
    try:
        for loaded in [actor.run.remote([shipment], None, ()) for actor in actors]:
            cluster.fetch(loaded)
        yield ModelWorkers(cluster, actors, shipment)
    finally:
        for actor in actors:
            ray.kill(actor)
