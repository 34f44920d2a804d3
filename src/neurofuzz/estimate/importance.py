"""How near each test is to breaking each limit, as one number for splitting to climb."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from neurofuzz.limits import robustness, tree
from neurofuzz.limits.limit import Limit, Limits
from neurofuzz.limits.tree import Expression
from neurofuzz.target.results import Results

_LARGEST = 1e300
# Under each comparison, the functions whose result keeps a bound only if every element does.
_OF_ALL = {"<=": ("max", "maximum"), "<": ("max", "maximum"), ">=": ("min", "minimum"), ">": ("min", "minimum")}


class ImportanceFunction:
    """The importance function of multilevel splitting: how near a test is to breaking each limit.

    The highest score would favour a site that sits near its bound but hardly moves, and hide a far likelier one. So the
    ways to break a limit are compared by their distance from the bound, over the range that each spans in plain
    samples. Each site is one way, and so is each element under a `max`, an `all` or an `and`.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._parts = [_parts_of(limit) for limit in limits.all]
        self._widths = [sum(part.sites for part in parts) for parts in self._parts]
        self._starts = np.cumsum([0, *self._widths[:-1]])
        self._lowest, self._highest = np.full(sum(self._widths), np.inf), np.full(sum(self._widths), -np.inf)

    def of_samples(self, results: Results) -> np.ndarray:
        """Learn the ranges from plain samples. Return (tests, limits): infinity if violated, or 0."""
        guides = self._guides(results)
        finite = np.where(np.isfinite(guides), guides, np.nan)
        self._lowest = np.fmin(self._lowest, np.fmin.reduce(finite))
        self._highest = np.fmax(self._highest, np.fmax.reduce(finite))
        return np.where(results.violated_limits, np.inf, 0)

    def of_climb(self, results: Results) -> np.ndarray:
        """Return the importance, (tests, limits), which is infinity where violated."""
        guides = self._guides(results)
        with np.errstate(all="ignore"):
            # The widest keeps its own score, with all the digits of one that is near zero.
            ways = np.where(self._stretch == 1, guides, 1 + (guides - 1) * self._stretch)
        scores = np.nan_to_num(np.fmax.reduceat(ways, self._starts, 1), nan=-_LARGEST)
        return np.where(results.violated_limits, np.inf, scores.clip(-_LARGEST, _LARGEST))

    def _guides(self, results: Results) -> np.ndarray:
        """Return the smoothed scores, (tests, ways)."""
        blocks = []
        for limit, parts in zip(self._limits.all, self._parts, strict=True):
            if parts == [limit]:
                blocks.append(results.guide[:, self._limits.columns[limit.name]])
            else:
                blocks += [
                    p.worst_by_site(robustness.score(results.reading, p.tree, smooth=True)) for p in parts if p.tree
                ]
        return np.hstack(blocks)

    @cached_property
    def _stretch(self) -> np.ndarray:
        """The factor on each way's distance. Sites tied to seeds have too few samples for one."""
        stretch, spans = np.ones(len(self._lowest)), self._highest - self._lowest
        for limit, start, width in zip(self._limits.stated, self._starts, self._widths, strict=False):
            own = slice(start, start + width)
            if not limit.seeds and len(moved := spans[own][spans[own] > 0]):
                stretch[own] = moved.max() / np.maximum(spans[own], moved.min())
        return stretch


def _parts_of(limit: Limit) -> list[Limit]:
    if limit.seeds or not limit.tree:
        return [limit]
    return [replace(limit, tree=part) for part in _conjuncts(limit.tree) if part.varies] or [limit]


def _conjuncts(truth: Expression) -> Iterator[Expression]:
    """Split a condition into conditions that all hold, in every element, exactly when it does."""
    if truth.op in ("and", "all"):
        inner = list(truth.args)
    elif truth.op == "not" and truth.args[0].op in ("or", "any"):
        inner = [tree.unary("not", arg) for arg in truth.args[0].args]
    elif _forbids_any(truth):
        inner = [tree.unary("not", truth.args[0].args[0])]
    elif truth.op in _OF_ALL and truth.args[0].op in _OF_ALL[truth.op] and truth.args[1].size == 1:
        inner = [tree.binary(truth.op, arg, truth.args[1]) for arg in truth.args[0].args]
    else:
        yield truth
        return
    for each in inner:
        yield from _conjuncts(each)


def _forbids_any(truth: Expression) -> bool:
    """Tell whether this has the form count(...) == 0."""
    if truth.op not in ("==", "<=", "<") or truth.args[0].op != "count" or truth.args[1].op != "constant":
        return False
    return bool((truth.args[1].detail == (1 if truth.op == "<" else 0)).all())
