"""Markov chain Monte Carlo over the part of the unit cube where a limit's importance is at or above a level."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

Result = TypeVar("Result")
# Yields points to test, and is sent their importance: (points, limits), each a score, or infinity where violated.
Testing = Generator[np.ndarray, np.ndarray, Result]

_WANTED_ACCEPTANCE = 0.35


@dataclass
class MarkovChains:
    """The states of many chains: `points` in the unit cube, and their `importance`, (chains, limits)."""

    points: np.ndarray
    importance: np.ndarray

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: np.ndarray | slice) -> "MarkovChains":
        return MarkovChains(self.points[rows], self.importance[rows])

    def __add__(self, other: "MarkovChains") -> "MarkovChains":
        return MarkovChains(np.vstack([self.points, other.points]), np.vstack([self.importance, other.importance]))

    def take_over(self, other: "MarkovChains", rows: np.ndarray) -> None:
        self.points[rows], self.importance[rows] = other.points[rows], other.importance[rows]


class MetropolisKernel:
    """A random-walk Metropolis step that keeps the uniform distribution above one limit's level.

    Its proposals are symmetric, and reflect off the cube's walls.
    """

    def __init__(self, blocks: Sequence[slice], limit: int, rng: np.random.Generator) -> None:
        self.blocks, self.limit, self.rng = blocks, limit, rng

    def step(self, chains: MarkovChains, level: float, step_sizes: np.ndarray) -> Testing[np.ndarray]:
        """Move each chain within one block, in place. Return step sizes adapted to the acceptance rate."""
        rng, points = self.rng, chains.points.copy()
        choice = rng.integers(len(self.blocks), size=len(chains))
        for number, block in enumerate(self.blocks):
            rows, size = np.flatnonzero(choice == number), block.stop - block.start
            # Few coordinates far, or many a little: which suits depends on the shape of the region.
            share = (size ** -rng.random((len(rows), 1))).astype(np.float32)
            is_moved = rng.random((len(rows), size), np.float32) < share
            is_moved[np.arange(len(rows)), rng.integers(size, size=len(rows))] = True
            length = step_sizes[number] * 10 ** rng.uniform(-0.6, 0.6, share.shape) / np.sqrt(share * size)
            steps = rng.standard_normal(is_moved.shape, np.float32) * np.minimum(length, 1).astype(np.float32)
            moved = abs(points[rows, block] + steps * is_moved) % 2
            points[rows, block] = np.minimum(moved, 2 - moved)
        tried = MarkovChains(points, (yield points))
        is_accepted = tried.importance[:, self.limit] >= level
        chains.take_over(tried, is_accepted)
        surplus = np.bincount(choice, is_accepted - _WANTED_ACCEPTANCE, len(self.blocks))
        longest = np.sqrt([block.stop - block.start for block in self.blocks])
        factors = np.exp(surplus / (np.bincount(choice, minlength=len(step_sizes)) + 8))
        return np.asarray(np.clip(step_sizes * factors, 1e-7, longest))
