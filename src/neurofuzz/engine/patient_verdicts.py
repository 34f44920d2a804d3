"""From what was confirmed and proved to each patient's verdict and gain."""

import math
from itertools import compress

import numpy as np

from neurofuzz.checks.inconclusive import InconclusiveReason
from neurofuzz.engine.patient_bounds import PatientBounds
from neurofuzz.engine.proof_verdicts import contradiction
from neurofuzz.limits import gain
from neurofuzz.limits.limit import Limits
from neurofuzz.limits.sites import if_finite, noun, place
from neurofuzz.models.runner import join
from neurofuzz.store.archive import FindingArchive
from neurofuzz.store.summary import LimitSummary, PatientSummary, Verdict

_VERDICTS: tuple[Verdict, ...] = (
    "proved",
    "not_found",
    "not_checked",
    "violated",
)  # a patient's is the last that applies
_NUMBERS_AT_ONCE, _GAIN_DIGITS = 2**17, 4


def decide(
    archive: FindingArchive,
    bounds: PatientBounds,
    checked: np.ndarray,
    limits: dict[str, LimitSummary],
    doubts: list[InconclusiveReason],
    tests_needed: int,
) -> np.ndarray:
    """Return (patients, limits) of verdicts, and bring the cohort's `limits` and `doubts` into line with them.

    `checked` says where finding nothing counts. The doubts so far apply to everyone.
    """
    patients = archive.patients
    assert patients
    proved, is_violated = bounds.proved(), patients.best > 1
    if (proved & is_violated).any():
        doubts.append(contradiction([*compress(limits, (proved & is_violated).any(0))]))
    in_doubt = np.array([any(name in doubt.limits or not doubt.limits for doubt in doubts) for name in limits])
    is_short, is_borderline = ~(checked | proved | is_violated | in_doubt), patients.is_borderline & ~is_violated
    table = np.array(_VERDICTS)[np.select([is_violated, in_doubt | is_short | is_borderline, proved], [3, 2, 0], 1)]
    for limit, column in zip(limits.values(), table.T, strict=True):
        limit.verdict = max(np.unique(column).tolist(), key=_VERDICTS.index)
    if is_short.any():
        text = f"{is_short.any(1).sum():,} of the {len(table):,} patients had too few tests for a full verdict."
        remedy = f"Give the run about {round(1.1 * tests_needed + 500, -3):,.0f} tests."
        doubts.append(InconclusiveReason(f"{text} {remedy}", (*compress(limits, is_short.any(0)),)))
    if is_borderline.any():
        text = f"For {is_borderline.any(1).sum():,} of the patients, an input violated in a batch but not alone."
        doubts.append(InconclusiveReason(text, (*compress(limits, np.ravel(is_borderline.any(0))),)))
    return np.asarray(table)


def summaries(archive: FindingArchive, verdicts: np.ndarray, bounds: PatientBounds | None) -> dict[str, PatientSummary]:
    """Summarise each patient. Without `bounds`, as while a run lasts, the costly parts are left out."""
    patients = archive.patients
    assert patients
    limits, cohort, names = archive.target.limits, patients.cohort, list(archive.target.limits.columns)
    by_index = [
        PatientSummary(
            verdict=max(own, key=_VERDICTS.index), limits=dict(zip(names, own, strict=True)), tests=tests, alias=alias
        )
        for own, tests, alias in zip(verdicts.tolist(), patients.tests.tolist(), cohort.aliases, strict=True)
    ]
    if bounds:
        ratios, gains, joint = _ratios_and_gains(archive)
        stated, proved = names[limits.stated_limits], bounds.gains(verdicts == "proved")
        electrodes, is_over = _electrodes(limits), patients.confirmed_site_highest > 1
        counts = np.add.reduceat(is_over, limits.starts, 1, np.int64)
        for patient, summary in enumerate(by_index):
            summary.worst = dict(zip(stated, map(if_finite, ratios[patient]), strict=True))
            summary.worst_finding = {n: t for n, t in zip(names, patients.holder[patient].tolist(), strict=True) if t}
            summary.sites = dict(zip(stated, counts[patient].tolist(), strict=False))
            summary.electrodes = [*dict.fromkeys(filter(None, electrodes[is_over[patient]].tolist()))]
            summary.gain_by_limit = {
                n: _rounded_down(g) for n, g in zip(stated, gains[patient], strict=False) if g < np.inf
            }
            summary.beyond_gain = [name for name, each in zip(names, gains[patient], strict=True) if np.isnan(each)]
            summary.gain = _rounded_down(joint[patient])
            # A found violation outranks the bounds.
            summary.proved_gain = (
                _rounded_down(proved[patient]) if proved[patient] <= joint[patient] * (1 + 1e-6) else None
            )
    return dict(zip(cohort.ids, by_index, strict=True))


def _ratios_and_gains(archive: FindingArchive) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Over each patient's stored inputs: the worst ratio and the largest gain by limit, and the gain for all limits."""
    patients = archive.patients
    assert patients
    target, limits, entries = archive.target, archive.target.limits, list(archive.stored.values())
    ratios = np.full((len(patients.cohort), len(limits.stated)), -np.inf)
    gains = np.where(patients.best > 1, np.nan, np.inf)
    gains[:, limits.stated_limits] = np.inf
    parts, step = [], max(1, _NUMBERS_AT_ONCE // limits.sites)
    for start in range(0, len(entries), step):
        part = entries[start : start + step]
        x = np.stack([entry.x for entry in part])
        owners, results = patients.cohort.of(x), target.results_of(x, join([entry.outputs for entry in part]))
        read = {name for limit in limits.stated if limit.tree for name in limit.tree.sources}
        arrays = {n: a for n, a in results.reading.arrays.items() if n in read or n in results.outputs}
        parts.append((owners, arrays))
        with np.errstate(all="ignore"):
            by_site = np.where(results.sides[:, 1] > 0, results.sides[:, 0] / results.sides[:, 1], np.nan)
            for index, limit in enumerate(limits.stated):
                if limit.is_upper_bound:
                    np.fmax.at(ratios[:, index], owners, np.fmax.reduce(by_site[:, limits.columns[limit.name]], 1))
                np.minimum.at(gains[:, index], owners, gain.largest_gains(limits, limit, arrays, len(part)))
    joint = gains.min(1)
    # The gain that mends one limit may break another's floor.
    for owners, arrays in parts:
        tried = np.where(np.isfinite(joint), joint, 1)[owners]
        for limit in limits.stated:
            joint[owners[~gain.holds_at(limits, limit, arrays, tried)]] = np.nan
    return ratios, gains, joint


def _electrodes(limits: Limits) -> np.ndarray:
    """(sites,): each one's electrode by name, or "" for a site that is no electrode."""
    names = [
        place(limit, site).partition(" ")[2] if noun(limit) == "electrode" else ""
        for limit in limits.all
        for site in range(limit.sites)
    ]
    return np.array(names, object)


def _rounded_down(value: float) -> float | None:
    if not 0 < value < math.inf:
        return if_finite(value)
    scale = 10.0 ** (_GAIN_DIGITS - 1 - math.floor(math.log10(value)))
    return float(f"{math.floor(value * scale) / scale:.{_GAIN_DIGITS}g}")
