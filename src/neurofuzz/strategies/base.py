"""The interface between the engine and a strategy."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from neurofuzz.arrays import HOST
from neurofuzz.errors import InputError
from neurofuzz.gradients import surrogate_of
from neurofuzz.models.base import NoNetwork
from neurofuzz.space.batch import Batch, LazyBatch
from neurofuzz.state import State, Stateful
from neurofuzz.target.batch_sizes import default_batch
from neurofuzz.target.results import Results
from neurofuzz.target.search_spec import SearchSpec
from neurofuzz.target.target import Forward, Target

if TYPE_CHECKING:
    from neurofuzz.gradients.torch_surrogate import TorchSurrogate

# A checkpoint names the revision of the search that made it, so that a run goes on as it began. Format 1's is 1.
REVISION = 3


@dataclass(frozen=True)
class StrategyContext:
    """The target and settings that a strategy is built from.

    The budget is left out, so a longer run begins as a shorter one does. `batch` is the most tests in one step.
    """

    target: Target
    search: SearchSpec
    batch: int
    black_box: bool = False
    device: str = HOST
    restarts: bool = False  # whether to check a search that finds nothing with a second, independent one
    revision: int = REVISION

    @property
    def host_batch(self) -> int:
        """The batch size for inputs that are made on the CPU."""
        return self.batch if self.device == HOST else min(self.batch, default_batch(self.target))

    def surrogate(self) -> "TorchSurrogate":
        """Return the model's differentiable copy, or the similar model that stands in. Raises NoNetwork without."""
        if (name := self.search.surrogate) and self.search.strategy == "auto":
            if name not in self.target.surrogates:
                from neurofuzz.gradients.transfer import TransferSurrogate

                self.target.surrogates[name] = TransferSurrogate(self.target, name)
            similar: TorchSurrogate = self.target.surrogates[name]
            return similar
        if self.black_box:
            raise NoNetwork("a black-box search was asked for")
        return surrogate_of(self.target, self.device)


@dataclass(frozen=True)
class Proposal:
    """The tests that a strategy asks for, and how to run them if not on the model's own runtime."""

    batch: Batch | LazyBatch
    forward: Forward | None = None
    memo: Any = None  # whatever `tell` needs to know of how the batch was made; None if not by `ask`
    is_restart: bool = False  # made by a search that knows nothing of the main one's results


class Strategy(Stateful, ABC):
    """Chooses the tests, by ask and tell. To write your own, subclass it and define `ask`.

    Name in `saved` the attributes (arrays or numbers) that a resumed run needs back.
    """

    notes: Sequence[str] = ()  # for the run's summary
    opening_forward: Forward | None = None  # how it needs the seeds and extremes to be run
    user_code: Sequence[str] = ()  # the names of the user's strategy or mutators that it calls

    def __init__(self, context: StrategyContext) -> None:
        self.context = context

    @abstractmethod
    def ask(self, most: int, rng: np.random.Generator) -> Any:
        """Propose 1 to `most` tests, without changing any state, so that a failed step can be repeated.

        Return a `Proposal`. A user's strategy may instead return a dict with an array (tests, *shape) for each
        searched input, or just that array where there is only one. The engine projects them into the input space.
        """

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        """Learn from a batch as it was run, after projection. The seeds and extremes come first, with no memo.

        Args:
            batch: `batch.x` is (tests, space.size), and `space.split(batch.x)` gives the inputs by name.
            results: `results.score` is (tests, sites). A score over 1, or NaN, is a violation.
            memo: The `memo` of the `Proposal` that `ask` returned, if any.
            rng: The only source of randomness that keeps a run repeatable.
        """

    def author_of(self, test: int) -> str:
        """Name the user's strategy or mutator that made this test, counting from 1; "" for any other test."""
        return ""

    def snapshot(self) -> State:
        """Return the state for a checkpoint, as named NumPy arrays. Extend it only for what `saved` can't hold."""
        return super().snapshot() | ({"user_code": np.array(self.user_code)} if self.user_code else {})

    def restore(self, state: State) -> None:
        """Take back what `snapshot` returned. Raises InputError if the run began with other code of the user's."""
        if (began := [*map(str, state.get("user_code", ()))]) != [*self.user_code]:
            before, now = (", ".join(names) or "no code of your own" for names in (began, self.user_code))
            raise InputError(f"this run began with {before}, and now has {now}. Resume it from Python with the same.")
        super().restore(state)

    @property
    def coverage(self) -> float | None:
        """The share of its coverage cells that tests have touched, or None if it measures no coverage."""
        return None
