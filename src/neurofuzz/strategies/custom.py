"""The user's own strategy or mutators, with checks on whatever they return."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from neurofuzz.arrays import HOST
from neurofuzz.errors import OptionError, brief, suggest
from neurofuzz.space.batch import NO_SEED, Batch, LazyBatch, Origin
from neurofuzz.space.inputs import Input
from neurofuzz.space.mutators.ordinary import main_input
from neurofuzz.space.space import Space
from neurofuzz.strategies.base import Proposal, Strategy, StrategyContext
from neurofuzz.target.results import Results

Mutator = Callable[[np.ndarray, np.random.Generator], Any]
Mutators = Sequence[Mutator] | Mapping[str, Mutator | Sequence[Mutator]]
StrategyFactory = Callable[[StrategyContext], Strategy]


class CheckedMutator:
    """A user's `mutate(values, rng)`, adapted to the flat rows of one input."""

    def __init__(self, function: Any, mutated: Input) -> None:
        if not callable(function):
            raise OptionError("mutators", f"{function!r} is not a function. Give one such as mutate(values, rng).")
        self.function, self.input, self.name = function, mutated, f"mutator {_name_of(function)}"

    def __call__(self, rows: np.ndarray, donors: np.ndarray, each: Input, rng: np.random.Generator) -> np.ndarray:
        with _blamed_on("mutators", self.name):
            values = self.function(rows.reshape(len(rows), *each.shape), rng)
        return _as_rows(values, each, range(len(rows), len(rows) + 1), "mutators", self.name)


def checked_mutators(mutators: Mutators, space: Space) -> list[CheckedMutator]:
    """Pair each function with its input: the one that a mapping names, or else the main one."""
    by_input = mutators if isinstance(mutators, Mapping) else {main_input(space).name: mutators}
    if unknown := [name for name in by_input if name not in space.columns]:
        raise OptionError(
            "mutators", f"no searched input is named '{unknown[0]}'. {suggest(unknown[0], space.columns)}"
        )
    return [
        CheckedMutator(function, space.inputs[name])
        for name, given in by_input.items()
        for function in (given if isinstance(given, Sequence) and not isinstance(given, str) else [given])
    ]


class CheckedStrategy(Strategy):
    """Wraps a user's strategy. Its inputs are checked for shape, and always have the origin `free`."""

    saved = ("inner", "_first_own_test", "_told")

    def __init__(self, context: StrategyContext, factory: StrategyFactory) -> None:
        self.space, name = context.target.space, f"strategy {_name_of(factory)}"
        if not callable(factory):
            raise OptionError("strategy", "give the class, or a function of the context, and not an instance.")
        with _blamed_on("strategy", name):
            self.inner = factory(context)
        if not isinstance(self.inner, Strategy):
            raise OptionError("strategy", f"{name} must be, or return, a subclass of neurofuzz.strategies.Strategy.")
        self.user_code, self._first_own_test, self._told = [name], 0, 0
        self.notes = [f"The tests were chosen by your {name}, and not by the default search.", *self.inner.notes]

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        with _blamed_on("strategy", self.user_code[0]):
            asked = self.inner.ask(most, rng)
        proposal = asked if isinstance(asked, Proposal) else Proposal(asked)
        if proposal.forward:
            raise OptionError(
                "strategy", "its tests must run on the model itself. Leave `forward` out of the Proposal."
            )
        return Proposal(self._as_batch(proposal.batch, range(1, most + 1)), memo=[proposal.memo])

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        self._told += len(batch)
        if memo and not self._first_own_test:
            self._first_own_test = self._told - len(batch) + 1
        with _blamed_on("strategy", self.user_code[0]):
            self.inner.tell(batch, results, memo and memo[0], rng)

    def author_of(self, test: int) -> str:
        return self.user_code[0] if 0 < self._first_own_test <= test else ""

    def _as_batch(self, given: Any, counts: range) -> Batch:
        space, blame = self.space, ("strategy", self.user_code[0])
        if isinstance(given, Batch | LazyBatch):
            given = given[:]
            if given.x.shape[1:] != (space.size,) or len(given) not in counts:
                raise OptionError(
                    "strategy",
                    f"{blame[1]} returned a Batch of shape {tuple(given.x.shape)}. "
                    f"Return 1 to {counts[-1]} rows of {space.size} values.",
                )
            if ((given.seed < NO_SEED) | (given.seed >= len(space.seeds))).any():
                raise OptionError("strategy", f"{blame[1]} names a seed that is not among the {len(space.seeds)}.")
            return Batch.of(given.on(HOST).x, Origin.FREE, given.seed)
        arrays = given if isinstance(given, Mapping) else {space.searched[0].name: given}
        if not space.columns.keys() <= arrays.keys() <= space.inputs.keys():
            raise OptionError("strategy", f"{blame[1]} must return a dict with the keys {', '.join(space.columns)}.")
        parts = []
        for each in space.searched:
            parts.append(_as_rows(arrays[each.name], each, counts, *blame))
            counts = range(len(parts[0]), len(parts[0]) + 1)
        x = np.hstack(parts)
        return Batch.of(x, Origin.FREE, space.nearest_seed(x) if space.near_seeds else NO_SEED)


def _as_rows(values: Any, each: Input, counts: range, option: str, author: str) -> np.ndarray:
    """Flatten a batch of one input. Raises OptionError unless it has the input's shape and an allowed length."""
    with _blamed_on(option, f"reading the result of {author}"):
        array = np.asarray(values, np.float32)
    if not array.ndim or array.shape[1:] != each.shape or len(array) not in counts:
        found = "None" if values is None else f"shape {array.shape}"
        wanted = ", ".join(map(str, (f"1 to {counts[-1]}" if len(counts) > 1 else counts[0], *each.shape)))
        raise OptionError(option, f"{author} returned {found} for '{each.name}'. Return an array of shape ({wanted}).")
    return array.reshape(len(array), -1)


def _name_of(function: Any) -> str:
    function = getattr(function, "func", function)  # of a functools.partial
    return str(getattr(function, "__name__", type(function).__name__))


@contextmanager
def _blamed_on(option: str, author: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise OptionError(option, f"{author} raised {brief(error)}") from error
