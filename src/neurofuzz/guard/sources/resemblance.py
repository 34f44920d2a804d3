"""Finds inputs that share a source from their values alone: successive frames, and near copies.

A few inputs that happen to be alike do a threshold no harm, and are common among independent ones. So each test links
inputs only where the likeness is widespread. It returns a group's number for each input.
"""

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from neurofuzz.space.inputs import Input

WIDESPREAD = 0.3
_CELLS, _MOST_FEATURES, _MOST_COMPARED, _RANDOM_PAIRS = 16, 1024, 3000, 2000
# Distances, as shares of that between two random inputs.
_NEXT_FRAME, _NEAR_COPY = 0.6, 0.4
_GAP = 2.5  # how many times further from all else than from each other near copies are
_SAME_SCENE = 0.25  # of a picture's own contrast
_FEWEST_FEATURES, _FEWEST_INPUTS = 4, 8


def _descriptors(rows: np.ndarray, into: Input) -> np.ndarray:
    """(rows, features): small versions of pictures, or else the values in units of their spread."""
    if not into.is_picture:
        chosen = rows[:, :: -(-into.size // _MOST_FEATURES)]
        return np.asarray((chosen - chosen.mean(0)) / np.maximum(chosen.std(0), 1e-20))
    return _thumbnails(rows, into).reshape(len(rows), -1)


def _thumbnails(rows: np.ndarray, into: Input) -> np.ndarray:
    """(rows, height, width, channels): the first frames, averaged over a coarse grid."""
    small = into.as_frames(rows)[:, 0]
    for axis in (1, 2):
        starts = np.unique(np.linspace(0, small.shape[axis], _CELLS, endpoint=False).astype(int))
        lengths = np.diff(starts, append=small.shape[axis]).astype(np.float32)
        small = np.add.reduceat(small, starts, axis) / lengths.reshape(-1, *[1] * (3 - axis))
    return np.asarray(small)


def successive(rows: np.ndarray, into: Input) -> np.ndarray:
    """If inputs tend to resemble the one before, each unbroken stretch is a recording."""
    if len(rows) < _FEWEST_INPUTS:
        return np.arange(len(rows))
    points = _descriptors(rows, into)
    apart, steps = _random_distances(points), np.linalg.norm(np.diff(points, axis=0), axis=1)
    if into.is_picture and np.median(apart) < _SAME_SCENE * np.sqrt(np.median(_contrasts(rows, into))):
        return np.zeros(len(rows), int)
    near = _NEXT_FRAME * np.median(apart)
    is_near, by_chance = steps < near, (apart < near).mean()
    # A table that is sorted by one of a few columns is no recording.
    if points.shape[1] < _FEWEST_FEATURES or is_near.mean() < by_chance + WIDESPREAD:
        return np.arange(len(rows))
    # A fast pan is no cut, so only a step as long as that between unrelated inputs ends a stretch.
    is_cut = steps > max(np.quantile(apart, 0.25), near)
    return np.concatenate([[0], is_cut.cumsum()])


def _contrasts(rows: np.ndarray, into: Input) -> np.ndarray:
    small = _thumbnails(rows[:_RANDOM_PAIRS], into)
    return np.asarray(np.square(small - small.mean((1, 2), keepdims=True)).sum((1, 2, 3)))


def _random_distances(points: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng(0)
    first = rng.integers(len(points), size=_RANDOM_PAIRS)
    second = (first + rng.integers(1, len(points), size=_RANDOM_PAIRS)) % len(points)
    return np.asarray(np.linalg.norm(points[first] - points[second], axis=1))


def near_copies(rows: np.ndarray, into: Input) -> np.ndarray:
    """Tight clusters that lie far from all else, in any order."""
    points, alone = _descriptors(rows, into), np.arange(len(rows))
    if len(points) < _FEWEST_INPUTS or points.shape[1] < _FEWEST_FEATURES:
        return alone
    sample = (points - points.mean(0))[spread_over(len(points), _MOST_COMPARED)].astype(np.float64)
    distances = np.sqrt(_squared_distances(sample, sample))
    merges = linkage(squareform(distances, checks=False), "single")
    widest = _NEAR_COPY * np.quantile(_random_distances(points), 0.75)
    members = {index: [index] for index in range(len(sample))}
    heights, groups = np.concatenate([np.zeros(len(sample)), merges[:, 2]]), np.arange(len(sample))
    # A larger cluster comes later, and takes the place of those inside it.
    for number, (*parts, height, _) in enumerate(merges, len(sample)):
        for part in map(int, parts):
            own = members.pop(part)
            if len(own) > 1 and height > _GAP * heights[part] and np.median(distances[own[0], own[1:]]) < widest:
                groups[own] = own[0]
            members.setdefault(number, []).extend(own)
    if share_linked(groups) < WIDESPREAD:
        return alone
    return np.asarray(groups[nearest(points - points.mean(0), sample)])


def spread_over(count: int, most: int) -> np.ndarray:
    """At most `most` of so many indices, in order. They are random, so that they fall in step with no cycle."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def share_linked(groups: np.ndarray) -> float:
    """The share of inputs that are not alone in their group."""
    return float((np.bincount(groups)[groups] > 1).mean())


def nearest(points: np.ndarray, among: np.ndarray) -> np.ndarray:
    """(points,): the index of the nearest of `among`."""
    blocks = np.array_split(points, -(-len(points) // _MOST_FEATURES))
    return np.concatenate([_squared_distances(block.astype(np.float64), among).argmin(1) for block in blocks])


def _squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    squares = np.square(points).sum(1)[:, None] + np.square(others).sum(1) - 2 * points @ others.T
    return np.asarray(squares.clip(0))
