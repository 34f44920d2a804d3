"""One input of a model, and the values that it may take."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from neurofuzz.arrays import Array, beside, host, library, permuted
from neurofuzz.space.camera import Camera

END_OF_FILE = -1
_CACHED_ELEMENTS = 2**17


@dataclass(frozen=True, eq=False)
class Input:
    """One input of a model: its shape and type, and the values that it may take.

    Arrays are flat. A fixed input has a `value`; a searched one has `low` and `high`.
    """

    name: str
    shape: tuple[int, ...]
    low: np.ndarray
    high: np.ndarray
    dtype: np.dtype = field(default_factory=lambda: np.dtype(np.float32))
    value: np.ndarray | None = None
    layout: str | None = None
    bgr: bool = False
    names: tuple[str, ...] = ()
    seeds: np.ndarray | None = None  # (seeds, size)
    seed_names: tuple[str, ...] = ()
    only_seeds: bool = False  # the rows of a table, such as real patients
    table: str = ""  # inputs with the same one take the same row of it
    patients: tuple[tuple[str, str], ...] = ()  # on the input that numbers them: each one's id and alias
    levels: int | None = None
    within: float | None = None
    natural: bool = False
    boxes: np.ndarray | None = None  # (boxes, 2, size): it lies in one of these, inside `low` and `high`
    labels: np.ndarray | None = None  # of the seeds
    rate: float | None = None  # samples or frames a second
    non_finite: bool = False  # NaN and infinity are allowed too
    encoded: bool = False  # the bytes of a file, with END_OF_FILE for those that it doesn't use
    camera: Camera = field(default_factory=Camera)
    # By seed: reads the picture that it was scaled down from, as (height, width, 1 or 3) in [0, 1].
    photographs: Mapping[int, Callable[[], np.ndarray]] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_picture(self) -> bool:
        """Whether it is an image or a video. A video is treated as its frames, one below the other."""
        return "H" in self._sizes

    @property
    def is_sound(self) -> bool:
        return "T" in self._sizes and not self.is_picture

    @property
    def is_tied_to_seeds(self) -> bool:
        """Whether the seeds set the space that is tested, and are not just places to start."""
        return self.only_seeds or self.natural or self.within is not None

    @property
    def frames(self) -> int:
        return self._sizes.get("T", 1)

    @property
    def is_whole(self) -> bool:
        return self.dtype.kind in "iub"

    @cached_property
    def span(self) -> np.ndarray:
        return np.asarray(self.high - self.low)

    @cached_property
    def frame_shape(self) -> tuple[int, int, int]:
        """Height, width and channels."""
        return self._sizes.get("H", 1), self._sizes.get("W", 1), self._sizes.get("C", 1)

    @property
    def picture_shape(self) -> tuple[int, int, int]:
        height, width, channels = self.frame_shape
        return self.frames * height, width, channels

    def to_unit(self, rows: Array) -> Array:
        """The range mapped onto [0, 1]."""
        if self._is_unit_range:
            return rows
        return (rows - beside(self.low, rows)) / beside(np.where(self.span > 0, self.span, 1), rows)

    def from_unit(self, rows: Array) -> Array:
        return rows if self._is_unit_range else beside(self.low, rows) + rows * beside(self.span, rows)

    def as_frames(self, rows: Array) -> Array:
        """(n, size) -> (n, frames, height, width, channels), a view where it can be."""
        order = self._axis_order
        shaped = rows.reshape(len(rows), *(self._sizes.get(axis, 1) for axis in order))
        return permuted(shaped, [0, *(order.index(axis) + 1 for axis in "THWC")])

    def from_frames(self, frames: Array) -> Array:
        return permuted(frames, [0, *("THWC".index(axis) + 1 for axis in self._axis_order)]).reshape(-1, self.size)

    def to_pictures(self, rows: Array) -> Array:
        """(n, size) in the input's range and layout -> (n, *picture_shape) in [0, 1]."""
        return self.as_frames(self.to_unit(rows)).reshape(len(rows), *self.picture_shape)

    def from_pictures(self, pictures: Array) -> Array:
        """The inverse of `to_pictures`."""
        return self.from_unit(self.from_frames(pictures.reshape(len(pictures), self.frames, *self.frame_shape)))

    def snap(self, rows: Array) -> Array:
        """The nearest values that this input can take, of rows that are inside its range."""
        if self.only_seeds or self.boxes is not None:
            rows = beside(self._nearest_listed(host(rows)), rows)
        if self.levels:
            steps = self.levels - 1
            rows = self.from_unit(library(rows).round(self.to_unit(rows) * steps) / steps)
            rows = rows.clip(beside(self.low, rows), beside(self.high, rows))
        return library(rows).round(rows) if self.is_whole else rows

    def _nearest_listed(self, rows: np.ndarray) -> np.ndarray:
        if self.boxes is not None:
            nearest = self.boxes[self._nearest_box(rows)]
            return np.asarray(np.clip(rows, nearest[:, 0], nearest[:, 1]))
        assert self.seeds is not None
        return np.asarray(self.seeds[self.nearest_seed(rows)])

    def nearest_seed(self, rows: np.ndarray) -> np.ndarray:
        """(rows,): the index of the closest of this input's own seeds."""
        return np.asarray(self.seed_distances(rows).argmin(1))

    def seed_distances(self, rows: np.ndarray) -> np.ndarray:
        """(rows, seeds): the squared distances, each row's less a constant."""
        table = self.to_unit(self.seeds).astype(np.float64)
        return np.asarray((table**2).sum(1) - 2 * self.to_unit(rows) @ table.T)

    def _nearest_box(self, rows: np.ndarray) -> np.ndarray:
        """The index of each row's nearest box. It takes a few rows at a time, so that the boxes stay in the cache."""
        low, high = self._box_ends
        weights = 1 / np.where(self.span > 0, self.span, 1)
        nearest, step = np.empty(len(rows), int), max(1, _CACHED_ELEMENTS // low.size)
        for start in range(0, len(rows), step):
            part = rows[start : start + step, :, None]
            gaps = np.maximum(part, low)
            np.minimum(gaps, high, out=gaps)
            gaps -= part
            nearest[start : start + step] = (weights @ np.abs(gaps, out=gaps)).argmin(1)
        return nearest

    @cached_property
    def _box_ends(self) -> np.ndarray:
        """The boxes' low and high ends as (2, size, boxes), with the longer of the last two axes contiguous."""
        assert self.boxes is not None
        ends = self.boxes.transpose(1, 2, 0)
        return np.ascontiguousarray(ends) if len(self.boxes) > self.size else ends

    @cached_property
    def reach(self) -> np.ndarray:
        """How far each element may move from its seed, such that rounding can't take it past `within`."""
        if self.within is None:
            return np.full(self.size, np.inf, np.float32)
        if self.levels or self.is_whole:
            step = np.where(self.span > 0, self.span / (self.levels - 1), 1) if self.levels else 1.0
            return np.broadcast_to(np.floor(self.within / step + 1e-4) * step, self.size).astype(np.float32)
        last_bit = np.spacing(np.maximum(abs(self.low), abs(self.high)))
        return np.asarray(np.maximum(self.within - 2 * last_bit, 0), np.float32)

    @property
    def needs_snapping(self) -> bool:
        return bool(self.only_seeds or self.levels or self.is_whole or self.boxes is not None)

    @cached_property
    def _sizes(self) -> dict[str, int]:
        return dict(zip(self.layout, self.shape, strict=True)) if self.layout else {}

    @cached_property
    def _axis_order(self) -> str:
        return "".join(self._sizes) + "".join(axis for axis in "THWC" if axis not in self._sizes)

    @cached_property
    def _is_unit_range(self) -> bool:
        return bool((self.low == 0).all() and (self.high == 1).all())


def inside_in(dtype: np.dtype, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bounds as float32, rounded inwards to values that `dtype` holds exactly."""
    if dtype.kind in "iub":
        low, high = np.ceil(low), np.floor(high)
    kind = np.float16 if dtype == np.float16 else np.float32
    near_low, near_high = low.astype(kind), high.astype(kind)
    inner_low = np.where(near_low < low, np.nextafter(near_low, kind(np.inf)), near_low)
    inner_high = np.where(near_high > high, np.nextafter(near_high, kind(-np.inf)), near_high)
    # A range of one point may hold no such value; the nearest one stands for it.
    empty = inner_low > inner_high
    return (
        np.where(empty, near_low, inner_low).astype(np.float32),
        np.where(empty, near_low, inner_high).astype(np.float32),
    )


def file_bytes(row: np.ndarray) -> bytes:
    """The file that a row of an encoded input stands for."""
    return np.asarray(row[row != END_OF_FILE], np.uint8).tobytes()


def file_row(content: bytes, size: int) -> np.ndarray:
    row = np.full(size, END_OF_FILE, np.float32)
    row[: len(content)] = np.frombuffer(content, np.uint8)[:size]
    return row
