"""Strategies choose the tests. The engine asks for a batch, runs it, and tells the strategy what it did."""

from neurofuzz.errors import InputError, suggest
from neurofuzz.strategies.auto import Auto
from neurofuzz.strategies.base import Strategy, StrategyContext
from neurofuzz.strategies.published import Published
from neurofuzz.strategies.table import PUBLISHED
from neurofuzz.target.batch_sizes import default_batch
from neurofuzz.target.search_spec import SearchSpec
from neurofuzz.target.target import Target

NAMES = ("auto", *PUBLISHED)


def batch_size(target: Target, search: SearchSpec, device: str) -> int:
    return search.batch or default_batch(target, device, learns_little=search.strategy in PUBLISHED)


def create(setting: StrategyContext) -> Strategy:
    name = setting.search.strategy
    if name not in NAMES:
        raise InputError(f"unknown strategy '{name}'. {suggest(name, NAMES)}")
    return Published(setting, PUBLISHED[name]) if name in PUBLISHED else Auto(setting)
