"""Markov chains that wander over the part of the unit cube where a limit's score is at or above a level."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

Result = TypeVar("Result")
# Yields points to test, and is sent their heights: (points, limits), each a score, or infinity where violated.
Testing = Generator[np.ndarray, np.ndarray, Result]

_WANTED_ACCEPTANCE = 0.35


@dataclass
class MarkovChains:
    points: np.ndarray
    heights: np.ndarray

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: np.ndarray | slice) -> "MarkovChains":
        return MarkovChains(self.points[rows], self.heights[rows])

    def __add__(self, other: "MarkovChains") -> "MarkovChains":
        return MarkovChains(np.vstack([self.points, other.points]), np.vstack([self.heights, other.heights]))

    def take_over(self, other: "MarkovChains", rows: np.ndarray) -> None:
        self.points[rows], self.heights[rows] = other.points[rows], other.heights[rows]


class MetropolisKernel:
    """Its steps are symmetric and bounce off the cube's walls, so they keep the uniform distribution."""

    def __init__(self, blocks: Sequence[slice], limit: int, rng: np.random.Generator) -> None:
        self.blocks, self.limit, self.rng = blocks, limit, rng

    def step(self, chains: MarkovChains, level: float, strides: np.ndarray) -> Testing[np.ndarray]:
        """Moves each chain within one block, in place. Returns the strides that would have suited better."""
        rng, points = self.rng, chains.points.copy()
        choice = rng.integers(len(self.blocks), size=len(chains))
        for number, block in enumerate(self.blocks):
            rows, size = np.flatnonzero(choice == number), block.stop - block.start
            # Few coordinates far, or many a little: which suits depends on the shape of the region.
            share = (size ** -rng.random((len(rows), 1))).astype(np.float32)
            is_moved = rng.random((len(rows), size), np.float32) < share
            is_moved[np.arange(len(rows)), rng.integers(size, size=len(rows))] = True
            length = strides[number] * 10 ** rng.uniform(-0.6, 0.6, share.shape) / np.sqrt(share * size)
            steps = rng.standard_normal(is_moved.shape, np.float32) * np.minimum(length, 1).astype(np.float32)
            moved = abs(points[rows, block] + steps * is_moved) % 2
            points[rows, block] = np.minimum(moved, 2 - moved)
        tried = MarkovChains(points, (yield points))
        is_accepted = tried.heights[:, self.limit] >= level
        chains.take_over(tried, is_accepted)
        surplus = np.bincount(choice, is_accepted - _WANTED_ACCEPTANCE, len(self.blocks))
        longest = np.sqrt([block.stop - block.start for block in self.blocks])
        return np.clip(strides * np.exp(surplus / (np.bincount(choice, minlength=len(strides)) + 8)), 1e-7, longest)
