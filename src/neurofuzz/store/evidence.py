"""A run directory, read back. It needs neither the model nor the target file."""

import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from neurofuzz import files
from neurofuzz.devices.cells import name_key
from neurofuzz.errors import InputError, located, suggest
from neurofuzz.limits.limit import TRACE, Limits, severity
from neurofuzz.limits.sites import SiteValue
from neurofuzz.models.base import Arrays
from neurofuzz.space.batch import Origin
from neurofuzz.space.cohort import PATIENT_INDEX
from neurofuzz.space.inputs import Input
from neurofuzz.space.mutators.faults import name_of_fault
from neurofuzz.store.anonymity import anonymised
from neurofuzz.store.baseline import Baseline
from neurofuzz.store.database import MEASUREMENTS, MINIMISED, SEEDS, Record, RecordKind
from neurofuzz.store.directory import BASELINE, MANIFEST, RunDirectory
from neurofuzz.store.minimised import Minimised, Sample
from neurofuzz.store.summary import Summary
from neurofuzz.target.inputs import build_input
from neurofuzz.target.limits import LABEL
from neurofuzz.target.results import Results
from neurofuzz.target.schema import TargetSpec

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Outline(NamedTuple):
    """The few numbers of a finding that sorting and grouping need. All its scores would take far more memory."""

    severity: float
    limit_scores: np.ndarray  # (limits,)
    violated: np.ndarray  # (sites,)
    undefined: np.ndarray  # the numbers of the violated sites that NaN or infinity broke


@dataclass(frozen=True)
class Finding(Record):
    """A stored input, with what the model made of it when it was run alone.

    Attributes:
        test: Its number in the run, from 1.
        kind: Whether it violates, violated only in a batch, or is a near miss.
        origin: How it was made: a seed, a camera fault, a natural transformation, or free values.
        seed_name: The seed that it came from, and any code of the user's that made it.
        inputs: Arrays by name, without the batch axis.
        outputs: The model's, likewise.
    """

    limits: Limits = field(repr=False)
    layouts: Mapping[str, str | None] = field(repr=False)  # of the inputs
    patient: str = ""  # whose test it is, if the target has patients
    name_fault: Callable[[Record], str] = field(repr=False, compare=False, kw_only=True)

    @cached_property
    def fault(self) -> str:
        """Which camera fault it is, such as "glare". Empty for any other origin."""
        return self.name_fault(self) if self.origin is Origin.CAMERA else ""

    @property
    def results(self) -> Results:
        """Its signals and scores, as a batch of one."""
        return Sample(self.inputs, self.outputs).results(self.limits)

    @cached_property
    def worst(self) -> SiteValue:
        """The site that is furthest over its limit."""
        return self.results.worst(0)

    @cached_property
    def outline(self) -> Outline:
        results = self.results
        worst, undefined = float(severity(results.score[0]).max()), np.flatnonzero(results.site_undefined)
        return Outline(worst, results.limit_scores[0], results.violated[0], undefined.astype(np.int32))

    @property
    def severity(self) -> float:
        """The worst score, by which findings are sorted. Over 1 is a violation."""
        return self.outline.severity

    @property
    def violations(self) -> list[SiteValue]:
        """Every violated site, worst first."""
        results = self.results
        order = np.argsort(-severity(results.score[0]), kind="stable")
        return [results.at(0, site) for site in order[results.violated[0, order]]]

    @property
    def trace(self) -> str:
        """What an isolated model wrote as it failed."""
        return bytes(self.outputs[TRACE].item()).decode(errors="replace").strip() if TRACE in self.outputs else ""

    def signal(self, name: str) -> np.ndarray:
        """Return a signal's values in its own unit, without the batch axis. An unknown name raises InputError."""
        if name not in self.limits.signals:
            raise InputError(f"there is no signal '{name}'. {suggest(name, self.limits.signals)}")
        return np.asarray(self.results.signal(name)[0])

    def plot(self) -> "Figure":
        """Draw the inputs, and beside them the sites of each violated limit, as a matplotlib figure."""
        from neurofuzz.store.plotting import draw

        return draw(f"Finding {self.test}: {self}", self.inputs, self.layouts, self.results)

    def __str__(self) -> str:
        return f"{self.worst}, for {self.patient}" if self.patient else str(self.worst)

    def __repr__(self) -> str:
        return f"<Finding {self.test}: {self}>"


class Evidence:
    """The stored findings, measurements and summary of a search. Reading them needs no model.

    In an anonymised run, `summary` and `patient_names`, which is by index, have aliases. `identified_summary` has ids.
    """

    summary_type: ClassVar[type[Summary]] = Summary

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.directory = RunDirectory(self.path)
        self.manifest = self.directory.manifest()
        self.spec = self.manifest.spec
        with located(self.path / MANIFEST):
            self.limits = self.manifest.limits()
        manifest = self.manifest
        unstarted = self.summary_type(job=manifest.job, target=manifest.name, strategy=manifest.settings.strategy_name)
        layouts = {name: each.layout for name, each in self.spec.inputs.items()}
        with self.directory.reading() as database:
            database.require_intact()
            written = database.summary()
            self.summary = self.summary_type.model_validate_json(written) if written else unstarted
            self.identified_summary, self.is_anonymised = self.summary, self.directory.is_anonymised
            patients = self.summary.patients or {}
            self.patient_names = [each.alias if self.is_anonymised else name for name, each in patients.items()]
            if self.is_anonymised:
                self.summary = anonymised(self.summary)
                self.limits.withheld = {name for name, each in self.summary.limits.items() if each.reads_patient}
            self.seeds = {seed: database.arrays(SEEDS, seed) for seed in database.keys(SEEDS)}
            finding = partial(
                Finding, limits=self.limits, layouts=layouts, name_fault=partial(_fault, self.spec, self.seeds)
            )
            self.records = [finding(**vars(each), patient=self._patient_of(each)) for each in database.records()]
            self.measurements = database.arrays(MEASUREMENTS)
            forms = [Minimised.from_arrays(database.arrays(MINIMISED, key)) for key in sorted(database.keys(MINIMISED))]
            self._require_consistent()
        self.minimised = {(form.test, form.limit): form for form in forms}
        self.baseline = self.directory.baseline(self.manifest)

    def _patient_of(self, record: Record) -> str:
        return self.patient_names[int(record.inputs[PATIENT_INDEX].item())] if self.patient_names else ""

    def _require_consistent(self) -> None:
        """Catches rows that are missing, and a database that belongs to another run."""
        if (found := sum(record.kind is RecordKind.FINDING for record in self.records)) != self.summary.findings:
            raise ValueError(f"it holds {found:,} of its {self.summary.findings:,} findings")
        if self.summary.limits and list(self.summary.limits) != list(self.limits.columns):
            raise ValueError(f"its limits are not those in {MANIFEST}")
        inputs = {name: tuple(each.shape) for name, each in self.spec.inputs.items()}
        outputs = {name: tuple(self.manifest.outputs[name]) for name in self.limits.outputs}
        for record in self.records:
            for arrays, shapes in ((record.inputs, inputs), (record.outputs, outputs)):
                if any(name not in arrays or arrays[name].shape != shape for name, shape in shapes.items()):
                    raise ValueError(f"the arrays of test {record.test} are not those in {MANIFEST}")

    @cached_property
    def findings(self) -> list[Finding]:
        """Confirmed violations, worst first."""
        return sorted((each for each in self.records if each.kind is RecordKind.FINDING), key=lambda f: -f.severity)

    @cached_property
    def inputs(self) -> dict[str, Input]:
        """The inputs, without their seeds. One that lists its rows gets the range of the values that are stored."""
        inputs = {name: build_input(name, spec) for name, spec in self.spec.inputs.items()}
        stored = [*(record.inputs for record in self.records), *self.seeds.values()]
        for name, spec in self.spec.inputs.items():
            if (spec.rows or spec.columns) and stored:
                rows = np.stack([arrays[name].ravel() for arrays in stored]).astype(np.float32)
                inputs[name] = replace(inputs[name], low=rows.min(0), high=rows.max(0), only_seeds=True)
        return inputs

    @cached_property
    def site_worst(self) -> np.ndarray:
        """(sites,): each site's highest score. Over 1 only where confirmed; NaN where only NaN broke it."""
        worst = np.minimum(self.measurements.get("site_highest", np.full(self.limits.sites, -np.inf)), 1)
        undefined = np.zeros(self.limits.sites, bool)
        for record in self.records:
            score = record.results.score[0]
            worst, undefined = np.fmax(worst, score), undefined | np.isnan(score)
        return np.where(undefined & (worst <= 1), np.nan, worst)

    def findings_of(self, patients: Sequence[str]) -> list[Finding]:
        """Return the findings of the patients with these ids, worst first."""
        ids, wanted = self.identified_summary.patients or (), {*map(name_key, patients)}
        shown = {name for name, own in zip(self.patient_names, ids, strict=True) if name_key(own) in wanted}
        return [finding for finding in self.findings if finding.patient in shown]

    def as_baseline(self, findings: Sequence[Finding] | None = None) -> Baseline:
        """What another run needs to test these findings again; by default, all of them."""
        found, limits = self.findings if findings is None else findings, self.limits
        columns = (np.array([getattr(each, key) for each in found], int) for key in ("test", "origin", "seed"))
        tests, origins, seeds = columns
        return Baseline(
            path=str(self.path),
            manifest=self.manifest,
            summary=self.identified_summary,
            inputs=self.stacked(found),
            tests=tests,
            origins=origins,
            seeds=seeds,
            scores=np.array([each.outline.limit_scores for each in found]).reshape(len(found), len(limits.all)),
            site_worst=self.site_worst,
            seed_scores=self.measurements.get("seed_scores", np.zeros((0, len(limits.all)))),
            seed_levels=self.measurements.get("seed_levels", np.zeros((0, len(limits.measured)))),
            levels=np.array([each.results.signal_levels[0] for each in found]),
            labels=np.array([each.outputs[LABEL] for each in found if LABEL in each.outputs]),
        )

    def keep_minimised(self, forms: Sequence[Minimised]) -> None:
        """Stores them, each in place of any earlier form of the same finding and limit."""
        with self.directory.locked(), self.directory.writing() as database:
            for form in forms:
                key = form.test * len(self.limits.all) + list(self.limits.columns).index(form.limit)
                database.set_arrays(MINIMISED, key, form.to_arrays())
        self.minimised |= {(form.test, form.limit): form for form in forms}

    def worst(self, count: int = 1) -> list[Finding]:
        """Return the worst findings."""
        return self.findings[:count]

    def record(self, test: int) -> Finding:
        """Return the stored input with this test number, whether it violates or not."""
        for record in self.records:
            if record.test == test:
                return record
        raise InputError(f"{self.path} has no finding {test}. List them with: neurofuzz show {self.path}")

    def stacked(self, findings: Sequence[Finding | Sample]) -> Arrays:
        """One array per input, findings on axis 0."""
        return {
            name: np.stack([f.inputs[name] for f in findings]) if findings else np.zeros((0, *each.shape), np.float32)
            for name, each in self.spec.inputs.items()
        }


def _fault(spec: TargetSpec, seeds: Mapping[int, Arrays], record: Record) -> str:
    pictures = [build_input(n, each) for n, each in spec.inputs.items() if "H" in (each.layout or "") and not each.rows]
    seed = seeds.get(record.seed, {})
    names = (
        name_of_fault(each, record.inputs[each.name], seed.get(each.name)) for each in pictures if each.value is None
    )
    return next(filter(None, names), "")


def require_writable(path: Path, suffix: str) -> None:
    if path.suffix.lower() != suffix:
        raise InputError(f"{path} must end in {suffix}.")
    if not path.parent.is_dir():
        raise InputError(f"{path.parent} is not a folder. Make it first.")
    if path.name == BASELINE and (path.parent / MANIFEST).exists():
        raise InputError(f"{path} is part of a run. Name another file.")


def write_npz(path: Path, arrays: Arrays) -> None:
    require_writable(path, ".npz")
    # np.savez takes names as keywords, and so can't save an input named "file".
    with (
        files.replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)
