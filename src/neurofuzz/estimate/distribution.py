"""The distribution that a probability refers to, as a map from points that are uniform in a unit cube."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from neurofuzz.errors import InputError, OptionError
from neurofuzz.files.validation import Section
from neurofuzz.space.batch import NO_SEED, Batch, Origin
from neurofuzz.space.cohort import PATIENTS
from neurofuzz.space.inputs import Input
from neurofuzz.space.mutators import natural
from neurofuzz.space.space import Space

USUAL_NOISE, MOST_NATURAL_NOISE = 0.02, 0.05
_MOST_OVERLAP, _OVERLAP_SAMPLES, _COMPARED_AT_ONCE = 0.98, 1000, 2**20
_GEOMETRY_AND_LIGHT = len(natural.STRENGTHS) - 1  # all but the noise, which is drawn here


class DistributionOptions(Section):
    """The user's choice of input distribution, and the frame rate for figures per hour."""

    distribution: Literal["uniform", "natural"]
    strength: Annotated[float, Field(ge=0, le=1)] = 1.0
    noise: Annotated[float, Field(ge=0, le=1)] = USUAL_NOISE
    rate: Annotated[float, Field(gt=0)] | None = None  # frames a second


def has_seeds(each: Input) -> bool:
    return each.seeds is not None and not each.only_seeds


class InputDistribution:
    """Maps uniform points of a unit cube to inputs that have the chosen distribution.

    `blocks` are the groups of a point's coordinates that mean the same kind of thing.
    """

    def __init__(self, space: Space, options: DistributionOptions) -> None:
        self.space, self.options, self.size = space, options, 0
        self.blocks: list[slice] = []
        self._is_natural = options.distribution == "natural"
        self._require_suited()
        self._seeded = [each for each in space.searched if has_seeds(each) and self._is_natural]
        drawn = [each for each in space.searched if each not in self._seeded]
        # Not the space's own count, in which seeds repeat to match the rows of a table.
        paired = self._seeded or [each for each in space.searched if each.within]
        self._seeds = max((len(each.seed_names) for each in paired), default=0)
        self._seed = self._block(int(bool(self._seeds)))
        self._strengths = self._block(_GEOMETRY_AND_LIGHT * any(each.is_picture for each in self._seeded))
        self._noise = {each: self._block(bool(options.noise) * (each.size + each.size % 2)) for each in self._seeded}
        followers = [each for tie in space.ties for each in tie[1:]]
        chosen = [each for each in drawn if (each.only_seeds or each.boxes is not None) and each not in followers]
        self._choices = {each: self._block(int(each in chosen)) for each in drawn}
        self._choices |= {each: self._choices[tie[0]] for tie in space.ties for each in tie}
        self._places = {each: self._block(0 if each.only_seeds else each.size) for each in drawn}

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.random((count, self.size), np.float32)

    def batch(self, points: np.ndarray) -> Batch:
        space = self.space
        seed = _index(points[:, self._seed.start], self._seeds) if self._seeds else np.full(len(points), NO_SEED)
        x = np.empty((len(points), space.size), np.float32)
        for each in self._seeded:
            x[:, space.columns[each.name]] = self._varied(each, space.seeds.x[seed, space.columns[each.name]], points)
        low, high = space.box(seed)
        for each in self._places:
            columns = space.columns[each.name]
            x[:, columns] = self._drawn(each, low[..., columns], high[..., columns], points)
        is_plausible = self._is_natural and all(each in self._seeded for each in space.pictures)
        return Batch.of(x, Origin.NATURAL if is_plausible else Origin.FREE, seed)

    def patients_of(self, points: np.ndarray) -> np.ndarray:
        """(points,): each one's patient; 0 for a target that has none."""
        if not (cohort := self.space.cohort):
            return np.zeros(len(points), np.int64)
        return _index(points[:, self._choices[cohort.inputs[0]].start], len(cohort))

    def __str__(self) -> str:
        options, parts = self.options, []
        for each in self.space.inputs.values():
            if each.table == PATIENTS:
                parts += ["the patient is any of the table's alike"] * bool(each.patients)
                continue
            if each.value is not None:
                words = "fixed"
            elif each in self._seeded:
                words = f"any of its {len(each.seed_names):,} seeds"
                words += f", repeated to fill {self._seeds:,}" if self._seeds % len(each.seed_names) else " alike"
                if each.is_picture and options.strength:
                    words += ", shifted, scaled, sheared, turned, relit and blurred"
                    words += f" at up to {100 * options.strength:g}% strength"
                words += f", with Gaussian noise of {100 * options.noise:g}% of its range" * bool(options.noise)
                words += f", held within {each.within:g} of the seed" if each.within else ""
            elif each.only_seeds:
                words = "any of its rows alike"
            elif each.boxes is not None:
                words = "uniform over the union of its boxes"
            else:
                words = f"uniform within {each.within:g} of a seed" if each.within else "uniform over its range"
            parts.append(f"{each.name} is {words}")
        return "; ".join(parts)

    def _block(self, size: int) -> slice:
        self.size += size
        block = slice(self.size - size, self.size)
        self.blocks += [block] * bool(size)
        return block

    def _require_suited(self) -> None:
        space = self.space
        if encoded := [each.name for each in space.searched if each.encoded]:
            raise InputError(f"inputs.{encoded[0]}: files have no distribution to draw from. Use neurofuzz run.")
        if self._is_natural and not any(map(has_seeds, space.searched)):
            raise OptionError("distribution", "natural needs seeds. Give an input 'seeds', or choose uniform.")
        if space.natural_only and not self._is_natural:
            raise OptionError("distribution", "the target allows only natural transformations. Choose natural.")
        if space.natural_only and self.options.noise > MOST_NATURAL_NOISE:
            raise OptionError("noise", f"the target allows only natural noise. Give {MOST_NATURAL_NOISE} or less.")
        for each in (each for each in space.searched if each.boxes is not None and not each.only_seeds):
            points = np.random.default_rng(0).random((_OVERLAP_SAMPLES, 1 + each.size), np.float32)
            if _in_chosen_box(each, points)[1].mean() > _MOST_OVERLAP:
                raise InputError(f"inputs.{each.name}.boxes: they overlap too much to draw from evenly. Merge them.")

    def _varied(self, each: Input, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        if each.is_picture and self.options.strength:
            strengths = np.zeros((len(rows), len(natural.STRENGTHS)), np.float32)
            strengths[:, :-1] = (2 * points[:, self._strengths] - 1) * self.options.strength
            # Half the pictures are sharp.
            strengths[:, -2] = np.maximum(strengths[:, -2], 0)
            unused = np.random.default_rng(0)
            rows = each.from_pictures(natural.transform(each.to_pictures(rows), strengths, unused, each.frames))
        if not self.options.noise:
            return rows
        return np.asarray(rows + self.options.noise * each.span * _normal(points[:, self._noise[each]])[:, : each.size])

    def _drawn(self, each: Input, low: np.ndarray, high: np.ndarray, points: np.ndarray) -> np.ndarray:
        choice, place = points[:, self._choices[each]], points[:, self._places[each]]
        if each.only_seeds and each.seeds is not None:
            return np.asarray(each.seeds[_index(choice[:, 0], len(each.seeds))])
        if each.boxes is not None:
            return _in_union(each, np.hstack([choice, place]))
        return _between(each, low, high, place)


def _between(each: Input, low: np.ndarray, high: np.ndarray, place: np.ndarray) -> np.ndarray:
    if not (each.levels or each.is_whole):
        return np.asarray(low + place * (high - low))
    step = np.where(each.span > 0, each.span / (each.levels - 1), 1) if each.levels else 1.0
    return np.asarray(low + step * _index(place, np.rint((high - low) / step) + 1))


def _in_union(each: Input, points: np.ndarray) -> np.ndarray:
    """A row that an earlier box also holds is drawn again, so that an overlap counts once.

    The new draws are seeded by the point, since a chain needs each point to give the same row every time.
    """
    rows, is_repeat = _in_chosen_box(each, points)
    sources = {row: np.random.default_rng(points[row].view(np.uint32)) for row in np.flatnonzero(is_repeat)}
    while len(again := np.flatnonzero(is_repeat)):
        fresh = np.stack([sources[row].random(points.shape[1], np.float32) for row in again])
        rows[again], is_repeat[again] = _in_chosen_box(each, fresh)
    return rows


def _in_chosen_box(each: Input, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows, and which of them lie in an earlier box too. A point's first coordinate chooses its box."""
    assert each.boxes is not None
    low, high = each.boxes[:, 0], each.boxes[:, 1]
    chosen = np.searchsorted(np.cumsum(_shares_of_volume(each))[:-1], points[:, 0], "right")
    rows, is_repeat = _between(each, low[chosen], high[chosen], points[:, 1:]), np.zeros(len(points), bool)
    for part in np.array_split(np.arange(len(rows)), 1 + len(rows) * low.size // _COMPARED_AT_ONCE):
        is_inside = ((rows[part, None] >= low) & (rows[part, None] <= high)).all(2)
        is_repeat[part] = (is_inside & (np.arange(len(low)) < chosen[part, None])).any(1)
    return rows, is_repeat


def _index(share: np.ndarray, count: np.ndarray | int) -> np.ndarray:
    return np.minimum(share.astype(np.float64) * count, count - 1).astype(np.int64)


def _normal(points: np.ndarray) -> np.ndarray:
    """Turn uniform numbers into standard normal ones, by the Box-Muller transform."""
    size, turn = np.split(points, 2, 1)
    radius, angle = np.sqrt(-2 * np.log(np.maximum(size, 2.0**-25))), np.float32(2 * np.pi) * turn
    return np.hstack([radius * np.cos(angle), radius * np.sin(angle)])


def _shares_of_volume(each: Input) -> np.ndarray:
    """Give each box's share of the volume, ignoring axes along which every box is flat."""
    assert each.boxes is not None
    widths = (each.boxes[:, 1] - each.boxes[:, 0]).astype(np.float64) + each.is_whole
    logs = np.log(np.maximum(widths[:, widths.any(0)], 1e-300)).sum(1)
    volumes = np.exp(logs - logs.max())
    return np.asarray(volumes / volumes.sum())
