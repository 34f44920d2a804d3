"""Finds crops of one photograph: pictures whose SIFT keypoints agree on a shift, a turn and a scale."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from neurofuzz.guard.sources.resemblance import nearest, share_linked, spread_over
from neurofuzz.space.inputs import Input

_SMALLEST_SIDE, _LEAST_SIDE, _MOST_SIDE = 24, 96, 160
_KEYPOINTS, _FAINTEST = 64, 0.01
_SCREENED, _MOST_COMPARED, _CANDIDATES = 120, 1000, 6
_ALIKE, _LOWE_RATIO, _AGREEING, _SLACK_PIXELS = 0.93, 0.75, 8, 2.5
_SUSPECT, _MOSTLY_CROPS, _STRAY = 0.1, 0.4, 0.3
_COLOUR_LEVELS = 6


class _Keypoints(NamedTuple):
    places: np.ndarray  # (keypoints, 2)
    descriptors: np.ndarray  # (keypoints, 128), of length 1


def overlapping(rows: np.ndarray, into: Input) -> np.ndarray:
    """A group's number for each picture. Only if a sample holds overlaps are the rest compared."""
    alone = np.arange(len(rows))
    if not into.is_picture or min(into.frame_shape[:2]) < _SMALLEST_SIDE or len(rows) < 2:
        return alone
    found: dict[int, _Keypoints] = {}
    for most in (_SCREENED, _MOST_COMPARED):
        compared = spread_over(len(rows), most)
        if len(found) < len(compared):
            found = {row: found.get(row) or _keypoints(_picture(rows[row], into)) for row in compared.tolist()}
            groups = _joined(list(found.values()))
        if share_linked(groups) < _SUSPECT:
            return alone
    if len(compared) == len(rows):
        return groups
    colours = _histograms(rows, into)
    every: np.ndarray = groups[nearest(colours, colours[compared])]
    every[compared] = groups
    return every


def with_strays(rows: np.ndarray, into: Input, groups: np.ndarray) -> np.ndarray:
    """Among crops, one that matched few others is most likely a plain part of a photograph, such as its sky.

    Each such stray joins the group of the picture that is nearest in colour.
    """
    sizes, groups = np.bincount(groups)[groups], groups.copy()
    if share_linked(groups) >= _MOSTLY_CROPS and (is_stray := sizes < _STRAY * np.median(sizes[sizes > 1])).any():
        colours = _histograms(rows, into)
        groups[is_stray] = groups[~is_stray][nearest(colours[is_stray], colours[~is_stray])]
    return groups


def _picture(row: np.ndarray, into: Input) -> np.ndarray:
    return np.asarray(into.as_frames(into.to_unit(row[None]))[0, 0])


def _keypoints(picture: np.ndarray) -> _Keypoints:
    grey, side = picture.mean(2), max(picture.shape[:2])
    zoom = float(np.clip(side, _LEAST_SIDE, _MOST_SIDE) / side)
    grey = cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC if zoom > 1 else cv2.INTER_AREA)
    grey = (255 * (grey - grey.min()) / max(np.ptp(grey), 1e-6)).astype(np.uint8)
    points, described = cv2.SIFT.create(_KEYPOINTS, 3, _FAINTEST).detectAndCompute(grey, None)
    if not points:
        return _Keypoints(np.zeros((0, 2), np.float32), np.zeros((0, 128), np.float32))
    unit = described / np.linalg.norm(described, axis=1, keepdims=True).clip(1e-6)
    return _Keypoints(np.array([each.pt for each in points], np.float32)[:_KEYPOINTS], unit[:_KEYPOINTS])


def _joined(pictures: list[_Keypoints]) -> np.ndarray:
    """For each picture, the index of one that stands for all that it overlaps, directly or through others."""
    every = np.concatenate([each.descriptors for each in pictures])
    owner = np.repeat(np.arange(len(pictures)), [len(each.places) for each in pictures])
    sets = DisjointSet(range(len(pictures)))
    for index, each in enumerate(pictures):
        if len(each.places) < _AGREEING:
            continue
        votes = np.bincount(owner, (each.descriptors @ every.T).max(0) > _ALIKE, len(pictures))
        likely = [int(other) for other in np.argsort(-votes, kind="stable") if votes[other] >= _AGREEING / 2]
        for other in [other for other in likely if not sets.connected(index, other)][:_CANDIDATES]:
            if _overlap(each, pictures[other]):
                sets.merge(index, other)
    return np.array([sets[index] for index in range(len(pictures))])


def _overlap(one: _Keypoints, other: _Keypoints) -> bool:
    if len(other.places) < _AGREEING:
        return False
    distances = np.sqrt((2 - 2 * one.descriptors @ other.descriptors.T).clip(0))
    best, second = np.partition(distances, 1)[:, :2].T
    is_clear = (best < _LOWE_RATIO * second) & (best**2 < 2 - 2 * _ALIKE)
    here, there = one.places[is_clear], other.places[distances.argmin(1)[is_clear]]
    if len(here) < _AGREEING:
        return False
    _, agrees = cv2.estimateAffinePartial2D(here, there, ransacReprojThreshold=_SLACK_PIXELS, maxIters=200)
    # SIFT gives one place several times, once for each strong direction there.
    return all(len(np.unique(side[agrees.ravel() > 0].round(), axis=0)) >= _AGREEING for side in (here, there))


def _histograms(rows: np.ndarray, into: Input) -> np.ndarray:
    """(rows, bins): the square roots of the colour histograms, so that distances are Hellinger's."""
    shape = (_COLOUR_LEVELS,) * 3 if into.frame_shape[2] >= 3 else (_COLOUR_LEVELS**2,)
    found = np.empty((len(rows), np.prod(shape)))
    for counts, row in zip(found, rows, strict=True):
        levels = (_picture(row, into)[..., : len(shape)].reshape(-1, len(shape)) * shape[0]).astype(int)
        counts[:] = np.bincount(np.ravel_multi_index(tuple(levels.T), shape, "clip"), minlength=len(counts))
    return np.asarray(np.sqrt(found / found.sum(1, keepdims=True)))
