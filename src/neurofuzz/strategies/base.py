"""What the engine needs of a strategy."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from neurofuzz.arrays import HOST
from neurofuzz.gradients import surrogate_of
from neurofuzz.models.base import NoNetwork
from neurofuzz.space.batch import Batch, LazyBatch
from neurofuzz.state import Stateful
from neurofuzz.target.batch_sizes import default_batch
from neurofuzz.target.search_spec import SearchSpec
from neurofuzz.target.target import Forward, Results, Target

if TYPE_CHECKING:
    from neurofuzz.gradients.torch_surrogate import TorchSurrogate


@dataclass(frozen=True)
class StrategyContext:
    """What a strategy may know. The budget is left out, so a longer run begins as a shorter one does."""

    target: Target
    search: SearchSpec
    batch: int
    black_box: bool = False
    device: str = HOST

    @property
    def host_batch(self) -> int:
        """For inputs that are bred on the CPU."""
        return self.batch if self.device == HOST else min(self.batch, default_batch(self.target))

    def screen(self) -> "TorchSurrogate":
        if self.black_box:
            raise NoNetwork("a black-box search was asked for")
        return surrogate_of(self.target, self.device)


@dataclass(frozen=True)
class Proposal:
    batch: Batch | LazyBatch
    forward: Forward | None = None
    memo: Any = None  # whatever `tell` needs to know of how the batch was made; None if not by `ask`


class Strategy(Stateful, ABC):
    notes: Sequence[str] = ()
    opening_forward: Forward | None = None  # how it needs the seeds and extremes to be run

    @abstractmethod
    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        """From 1 to `most` inputs. It changes no state, so a step that fails can be taken again."""

    @abstractmethod
    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        """`batch` is as it was run, after projection. The seeds and extremes come with no memo."""

    @property
    def coverage(self) -> float | None:
        """The share of its cells that the strategy has touched, if it has any."""
        return None
