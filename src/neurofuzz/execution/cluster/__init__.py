"""Ray workers, on this machine or on a cluster. Nothing here imports Ray until it is asked for."""

from neurofuzz.execution.cluster.connection import Cluster, connected
from neurofuzz.execution.cluster.shipment import Shipment
from neurofuzz.execution.cluster.workers import model_workers

__all__ = ["Cluster", "Shipment", "connected", "model_workers"]
