"""Strategies choose the tests. The engine asks for a batch, runs it, and tells the strategy the results."""

from neurofuzz.errors import InputError, OptionError, suggest
from neurofuzz.strategies.auto.strategy import AutoSearch
from neurofuzz.strategies.base import Proposal, Strategy, StrategyContext
from neurofuzz.strategies.custom import CheckedStrategy, Mutator, Mutators, StrategyFactory, checked_mutators
from neurofuzz.strategies.published import CoverageGuidedFuzzer
from neurofuzz.strategies.table import PUBLISHED
from neurofuzz.target.batch_sizes import default_batch
from neurofuzz.target.search_spec import SearchSpec
from neurofuzz.target.target import Target

__all__ = ["NAMES", "Mutator", "Mutators", "Proposal", "Strategy", "StrategyContext", "StrategyFactory", "create"]

NAMES = ("auto", *PUBLISHED)


def batch_size(target: Target, search: SearchSpec, device: str) -> int:
    return search.batch or default_batch(target, device, learns_little=search.strategy in PUBLISHED)


def create(context: StrategyContext, custom: StrategyFactory | None = None, mutators: Mutators = ()) -> Strategy:
    """Build the strategy that `context.search` names, or the user's own.

    Args:
        custom: A `Strategy` subclass, or a function from the context to a `Strategy`. It replaces the named one.
        mutators: Functions `mutate(values, rng) -> values` for the default search to use beside its own. `values`
            is float32, (tests, *shape), of the main input or, given a dict, of the input that its key names.

    Raises:
        InputError: The strategy is unknown or doesn't suit the target, or the user's code can't be used.
    """
    name, space = context.search.strategy, context.target.space
    checked = checked_mutators(mutators, space)
    if checked and (custom or name != "auto"):
        raise OptionError("mutators", "only the strategy 'auto' uses them. Choose that one, or leave them out.")
    if (custom or checked) and space.natural_only:
        problem = "an input with 'natural' allows only the built-in transformations. Use 'within' there instead."
        raise OptionError("strategy" if custom else "mutators", problem)
    if custom:
        return CheckedStrategy(context, custom)
    if name not in NAMES:
        raise InputError(f"unknown strategy '{name}'. {suggest(name, NAMES)}")
    return CoverageGuidedFuzzer(context, PUBLISHED[name]) if name in PUBLISHED else AutoSearch(context, checked)
