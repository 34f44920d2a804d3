"""All of a model's inputs as one box of flat rows, and the projection that keeps tests inside it."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neurofuzz.arrays import HOST, Array, beside, cast, device_of, host, laid_out, library, on_host, placed
from neurofuzz.errors import InputError
from neurofuzz.space.batch import NO_SEED, Batch, Origin
from neurofuzz.space.cohort import PATIENTS, Cohort
from neurofuzz.space.inputs import Input


class Space:
    """The inputs that a model may meet. A test is one flat row, with all searched inputs side by side."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        self.inputs = {each.name: each for each in inputs}
        self.searched = [each for each in inputs if each.value is None]
        if not any(each.span.any() for each in self.searched):
            raise InputError("every input is fixed, so there is nothing to search. Give one a range.")
        ends = np.cumsum([each.size for each in self.searched]).tolist()
        self.columns = {e.name: slice(end - e.size, end) for e, end in zip(self.searched, ends, strict=True)}
        self.size: int = ends[-1]
        self.low = np.concatenate([each.low for each in self.searched])
        self.high = np.concatenate([each.high for each in self.searched])
        self.span = self.high - self.low
        is_even = (self.low == self.low[0]).all() and (self.high == self.high[0]).all()
        self._one_range = (self.low[0], self.high[0]) if is_even else None
        self.reach = np.concatenate([each.reach for each in self.searched])
        self.pictures = [each for each in self.searched if each.is_picture]
        self.numbers = [each for each in self.searched if not each.is_picture and (each.span.any() or not each.table)]
        self.natural_only = any(each.natural for each in self.searched)
        self.near_seeds = any(each.within is not None for each in self.searched)
        if self.natural_only and not all(each.natural for each in self.pictures):
            raise InputError("'natural' is set on one picture but not on another. Set it on all or none.")
        tied = {e.name: len(e.seed_names) for e in self.searched if (e.within or e.natural) and len(e.seed_names) > 1}
        self.paired = list(tied)
        if len(set(tied.values())) > 1:
            counts = " and ".join(f"{name} has {count:,} seeds" for name, count in tied.items())
            raise InputError(
                f"{counts}. Inputs that stay near their seeds are tested in pairs, first with first, so most "
                "pairs would never be tried. Give each as many, or give one a range or 'rows' instead."
            )
        self._only_listed = all(each.only_seeds for each in self.pictures or self.searched)
        self._snapped = [each for each in self.searched if each.needs_snapping and not each.table]
        tables = dict.fromkeys(each.table for each in self.searched if each.table)
        self.ties = [[each for each in self.searched if each.table == table] for table in tables]
        self.cohort = next((Cohort(tie, self.columns) for tie in self.ties if tie[0].table == PATIENTS), None)
        self._tied_rows = [tie for tie in self.ties if tie[0].table != PATIENTS]
        self.is_pixel = np.concatenate([np.full(each.size, each.is_picture) for each in self.searched])
        self.seeds, self.seed_names = self._paired_seeds()
        self._copies: dict[str, list[Array]] = {}

    def _paired_seeds(self) -> tuple[Batch, list[str]]:
        """Seed i takes the i-th seed of each input; shorter lists repeat, and none means mid-range."""
        count = max(len(each.seed_names) for each in self.searched)
        x = np.tile(self.low + self.span / 2, (count, 1))
        for each in self.searched:
            if each.seeds is not None:
                x[:, self.columns[each.name]] = each.seeds[np.arange(count) % len(each.seeds)]
        seeded = [each.seed_names for each in self._named if each.seed_names]
        names = [", ".join(names[i % len(names)] for names in seeded) for i in range(count)]
        real = all(each.seeds is not None for each in self.pictures)
        return Batch.of(self._snap(x), Origin.SEED if real else Origin.FREE, np.arange(count)), names

    @property
    def _named(self) -> list[Input]:
        """The inputs whose seeds name a test. One stands for those tied to it, and a patient's id is kept out."""
        firsts = [tie[0] for tie in self._tied_rows]
        return [each for each in self.searched if not each.table or each in firsts]

    def for_patient(self, patient: int) -> "Space":
        """Return this space with one patient only. Its rows are laid out as before."""
        assert self.cohort
        own = copy.copy(self)
        rows = {each.name: each.seeds[[patient]] for each in self.cohort.inputs if each.seeds is not None}
        fixed = {name: replace(self.inputs[name], seeds=row, low=row[0], high=row[0]) for name, row in rows.items()}
        own.inputs, own._copies, own._one_range = self.inputs | fixed, {}, None
        own.searched = [own.inputs[each.name] for each in self.searched]
        own.numbers = [each for each in self.numbers if each.name not in fixed]
        own.ties = [[own.inputs[each.name] for each in tie] for tie in self.ties]
        own.low, own.high = (np.concatenate([getattr(each, end) for each in own.searched]) for end in ("low", "high"))
        own.span, own.seeds = own.high - own.low, self.cohort.assigned(self.seeds, patient)
        return own

    def source_of(self, x: np.ndarray, seed: int) -> str:
        """The names of what one test was made from: its seed, and the row that it took of each table of `rows`."""
        names = []
        for each in self._named:
            if each.only_seeds:
                tie = next((tie for tie in self._tied_rows if each in tie), [each])
                names.append(each.seed_names[self._nearest_row(tie, x[None])[0]])
            elif each.seed_names and seed != NO_SEED:
                names.append(each.seed_names[seed % len(each.seed_names)])
        return ", ".join(names)

    def starts(self) -> Batch:
        """The seeds or, without any, the middle of the space."""
        return self.seeds if len(self.seeds) else Batch.of(self._snap((self.low + self.span / 2)[None]))

    def uniform(self, count: int, rng: np.random.Generator, near: np.ndarray | None = None) -> Batch:
        """Uniformly random rows. Where inputs must stay near seeds, `near` picks each row's seed, or NO_SEED any."""
        seed = rng.integers(len(self.seeds), size=count) if self.near_seeds else np.full(count, NO_SEED)
        seed = seed if near is None else np.where(near == NO_SEED, seed, near)
        low, high = self.box(seed)
        x = low + rng.random((count, self.size), np.float32) * (high - low)
        for each in self.searched:
            if each.only_seeds and each.seeds is not None and not each.table:
                x[:, self.columns[each.name]] = rng.choice(each.seeds, count)
            elif each.boxes is not None:
                lows, highs = rng.choice(each.boxes, count).transpose(1, 0, 2)
                x[:, self.columns[each.name]] = rng.uniform(lows, highs)
        for tie in self.ties:
            assert tie[0].seeds is not None
            self._put_row(tie, x, rng.integers(len(tie[0].seeds), size=count))
        return Batch.of(x, Origin.FREE, seed)

    def box(self, seed: np.ndarray, device: Any = HOST) -> tuple[Array, Array]:
        """The bounds on rows that descend from these seeds; each broadcasts to (rows, size)."""
        low, high, reach, centres = self._bounds(device)
        if not self.near_seeds:
            return low, high
        xp, centre = library(low), centres[seed]
        return xp.maximum(low, centre - reach), xp.minimum(high, centre + reach)

    def _bounds(self, device: Any) -> list[Array]:
        if repr(device) not in self._copies:
            bounds = (self.low, self.high, self.reach, self.seeds.x if self.near_seeds else self.low)
            self._copies[repr(device)] = [placed(array, device) for array in bounds]
        return self._copies[repr(device)]

    def project(self, batch: Batch, out: Array = None) -> Batch:
        """The nearest inputs that lie inside the space, in `out` if given. No test reaches a model by another way."""
        if self.natural_only and not np.isin(batch.origin, (Origin.SEED, Origin.NATURAL)).all():
            raise AssertionError("a search left the natural transformations")
        xp, device = library(batch.x), device_of(batch.x)
        x = self._within_range(batch.x, out)
        origin, seed = batch.origin, batch.seed
        if self.near_seeds:
            seed = np.where(seed == NO_SEED, np.arange(len(x)) % len(self.seeds), seed).astype(np.int32)
            held = x.clip(*self.box(seed, device))
            if not self.natural_only:
                origin = np.where(host((held != x).any(1)), Origin.FREE, origin).astype(np.int8)
            x[:] = held
        x = self._snap(x)
        if self._only_listed:
            # Whatever was proposed has just been replaced by one of the user's own rows.
            origin = np.full(len(x), Origin.SEED, np.int8)
        for columns in (self.columns[each.name] for each in self.searched if each.non_finite):
            x[:, columns] = xp.where(xp.isfinite(batch.x[:, columns]), x[:, columns], batch.x[:, columns])
        return Batch(x, origin, seed, batch.source)

    def _within_range(self, x: Array, out: Array) -> Array:
        """A copy, with the lowest value in place of NaN."""
        # Clipping to two numbers is twice as fast as to two rows.
        if self._one_range and on_host(x) and not np.isnan(x.max(initial=0)):
            return x.clip(*self._one_range, out=out)
        xp, (low, high) = library(x), self._bounds(device_of(x))[:2]
        held = xp.fmax(x, low, out=out)
        return xp.fmin(held, high, out=held)

    def _snap(self, x: Array) -> Array:
        for each in self._snapped:
            x[:, self.columns[each.name]] = each.snap(x[:, self.columns[each.name]])
        return self.tied(x)

    def tied(self, x: Array) -> Array:
        """Make the inputs that share a table take one row of it, in place. A cohort's is that of `patient_index`."""
        if self.cohort:
            self.cohort.fill(x, self.cohort.of(x))
        for tie in self._tied_rows:
            self._put_row(tie, x, self._nearest_row(tie, host(x)))
        return x

    def _nearest_row(self, tie: Sequence[Input], x: np.ndarray) -> np.ndarray:
        return np.asarray(np.sum([each.seed_distances(x[:, self.columns[each.name]]) for each in tie], 0).argmin(1))

    def _put_row(self, tie: Sequence[Input], x: Array, rows: np.ndarray) -> None:
        for each in tie:
            assert each.seeds is not None
            x[:, self.columns[each.name]] = beside(each.seeds[rows], x)

    def split(self, x: Array, copy: bool = True) -> dict[str, Array]:
        """Rows as the model takes them. With `copy`, a model may overwrite the arrays."""
        arrays = {}
        for name, each in self.inputs.items():
            if each.value is None:
                flat = x[:, self.columns[name]]
            else:
                flat = library(x).broadcast_to(beside(each.value, x), (len(x), each.size))
            arrays[name] = (cast if copy else laid_out)(flat, each.dtype).reshape(len(x), *each.shape)
        return arrays

    def flatten(self, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        """The inverse of `split`, for arrays that may come from another target."""
        for name, each in self.inputs.items():
            found = arrays[name].shape[1:] if name in arrays else None
            if found != each.shape and (each.value is None or found is not None):
                stored = ", ".join(f"{key} {list(array.shape[1:])}" for key, array in arrays.items())
                raise InputError(
                    f"this target takes {name} {list(each.shape)}, but the findings hold {stored}. "
                    "Use a target with the same inputs."
                )
        flat = [arrays[each.name].reshape(-1, each.size) for each in self.searched]
        return np.concatenate(flat, 1).astype(np.float32)

    def nearest_seed(self, x: np.ndarray) -> np.ndarray:
        """(rows,): the closest seed; by the largest step past its reach, where the space sets one."""
        if not len(self.seeds):
            return np.full(len(x), NO_SEED)
        if self.near_seeds:
            return np.array([(abs(self.seeds.x - row) - self.reach).max(1).argmin() for row in x], int)
        scale = np.where(self.span > 0, self.span, 1)
        seeds = (self.seeds.x - self.low) / scale
        nearest: np.ndarray = ((seeds**2).sum(1) - 2 * ((x - self.low) / scale) @ seeds.T).argmin(1)
        return nearest

    def adopt(self, arrays: Mapping[str, np.ndarray], origin: np.ndarray) -> tuple[Batch, np.ndarray]:
        """Another run's inputs, projected into this space, and which of them were inside it already."""
        x = self.flatten(arrays)
        allowed = np.isin(origin, (Origin.SEED, Origin.NATURAL)) | (not self.natural_only)
        seed = self.nearest_seed(x)
        if self.natural_only:
            x, origin = (
                np.where(allowed[:, None], x, self.seeds.x[seed]),
                np.where(allowed, origin, Origin.SEED),
            )
        batch = self.project(Batch.of(x, origin, seed))
        inside = allowed & np.isclose(batch.x, x, 0, 1e-6 * self.span, equal_nan=True).all(1)
        for name, each in self.inputs.items():
            if each.value is not None and name in arrays:
                inside &= np.isclose(arrays[name].reshape(-1, each.size), each.value, 1e-6, 0).all(1)
        return batch, inside
