"""The one loop that drives work in steps: it saves checkpoints, tells the listener, and stops when asked."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from neurofuzz.engine.events import Event, Listener
from neurofuzz.errors import StorageError
from neurofuzz.store.summary import Status

INTERRUPTED: tuple[Status, str] = "interrupted", "The run was interrupted."
_LEAST_SECONDS_APART = 1.0
_MOST_SHARE_OF_TIME = 0.03


class Steps(ABC):
    """Work that can be saved between any two steps."""

    next_checkpoint = 0.0  # on time.monotonic

    @property
    @abstractmethod
    def is_done(self) -> bool:
        """Whether no step is left."""

    @abstractmethod
    def advance(self) -> Event:
        """Do one step, and return the event that tells of it."""

    @abstractmethod
    def checkpoint(self) -> None:
        """Save all that is needed to carry on."""

    def discoveries(self) -> Sequence[Event]:
        """Return what was found since the last call. The loop saves it before any listener hears of it."""
        return ()

    @property
    def is_due(self) -> bool:
        """Whether it is time for a checkpoint."""
        return time.monotonic() >= self.next_checkpoint


def run_steps(work: Steps, listener: Listener, stop: threading.Event) -> tuple[Status, str]:
    """Advance the work until it is done or `stop` is set. Returns the status and, unless it finished, why not."""
    work.next_checkpoint = time.monotonic() + _LEAST_SECONDS_APART
    try:
        while True:
            found = work.discoveries()
            try:
                if found or work.is_due:
                    _checkpoint(work)
            finally:
                for event in found:
                    listener(event)
            if work.is_done:
                return "finished", ""
            if stop.is_set():
                return INTERRUPTED
            listener(work.advance())
    except StorageError as error:
        return out_of_space(error)


def out_of_space(error: StorageError) -> tuple[Status, str]:
    return "failed", f"The run stopped because {error}. Make room, then resume."


def _checkpoint(work: Steps) -> None:
    began = time.monotonic()
    work.checkpoint()
    took = time.monotonic() - began
    work.next_checkpoint = began + took + max(_LEAST_SECONDS_APART, took / _MOST_SHARE_OF_TIME)
