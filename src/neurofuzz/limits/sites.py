"""One site's value, in words and in its own unit."""

import math
from dataclasses import dataclass, replace

import numpy as np

from neurofuzz.limits import units
from neurofuzz.limits.limit import COMPLETES, FINITE, PHYSICAL, Limit, Limits

FAILURES = ("", "an exception", "a crash", "a hang", "out of memory", "an early end")


@dataclass(frozen=True)
class SiteValue:
    """What one test gave at one site: the value, its bound, and their ratio or margin."""

    limit: str
    site: int  # within the limit
    place: str  # "electrode 17"; empty for a whole-array limit
    violated: bool
    undefined: bool  # NaN or infinity broke it
    ratio: float | None
    margin: float | None  # in `unit`; negative past the bound
    value: float | None
    bound: float | None
    unit: str
    frame: int | None = None  # where a limit over time is at its worst; for a window, its first frame
    must_equal: bool = False  # the bound is a value to match, such as a class
    withheld: bool = False  # only the ratio is given, since the rest would show a patient's values

    @classmethod
    def of(
        cls, limits: Limits, site: int, score: float, value: float, bound: float, frame: int | None = None
    ) -> "SiteValue":
        limit = limits.all[limits.limit_of_site[site]]
        site -= limits.columns[limit.name].start
        node = limit.comparison
        unit = node.unit if node else units.NUMBER
        value, bound = float(value) / unit.scale, float(bound) / unit.scale
        margin = 1 - score if limit.tree else math.nan
        if node:
            gap = bound - value
            margin = {"==": -abs(gap), "!=": abs(gap), ">=": -gap, ">": -gap}.get(node.op, gap)
        ratio = value / bound if limit.is_upper_bound and bound > 0 else math.nan
        whole = cls(
            limit=limit.name,
            site=int(site),
            place=place(limit, site),
            violated=not score <= 1,
            undefined=math.isnan(score),
            ratio=if_finite(ratio),
            margin=if_finite(margin),
            value=if_finite(value),
            bound=if_finite(bound),
            unit=unit.text,
            frame=frame,
            must_equal=bool(node and node.op == "==" and not node.frame and not unit.text),
        )
        return whole.withholding() if limit.name in limits.withheld else whole

    def withholding(self) -> "SiteValue":
        return replace(self, margin=None, value=None, bound=None, withheld=True)

    @property
    def amount(self) -> str:
        if self.undefined:
            return "NaN or infinity"
        if self.limit in (FINITE, PHYSICAL):
            return "a negative frequency or duration" if self.violated else ""
        if self.limit == COMPLETES:
            return FAILURES[int(self.value or 0)]
        if self.withheld:
            return "withheld"
        if self.value is None:
            return "false" if self.violated else "true"
        return f"{show_beside(self.value, self.bound if self.violated else None, 4)} {self.unit}".strip()

    def __str__(self) -> str:
        when = "" if self.frame is None else f" at frame {self.frame}"
        text = f"{self.limit}{' on ' + self.place if self.place else ''}{when}: {self.amount}"
        if self.must_equal and self.violated and self.bound is not None:
            return f"{text}, where it must be {self.bound:.4g}"
        if self.ratio is not None:
            return f"{text}, {show_ratio(self.ratio)} the limit"
        return (
            text
            if self.bound is None or self.limit == COMPLETES
            else f"{text}, against a bound of {self.bound:.4g} {self.unit}".strip()
        )


def noun(limit: Limit) -> str:
    """What this limit's sites are."""
    return place(limit, 0).split()[0] if limit.shape else "element"


def place(limit: Limit, site: int) -> str:
    if not limit.shape:
        return ""
    if limit.seeds:
        return f"seed {site}"
    if limit.tree and limit.tree.labels and len(limit.shape) == 1:
        return limit.tree.labels[site]
    index = [int(part) for part in np.unravel_index(site, limit.shape)]
    return f"element {index[0] if len(index) == 1 else index}"


def show_ratio(ratio: float | None) -> str:
    return "" if ratio is None else f"{show_beside(ratio, 1.0 if ratio > 1 + 1e-6 else None, 3)}x"


def show_beside(value: float, bound: float | None, digits: int) -> str:
    """With enough digits that a value just past its bound doesn't look equal to it."""
    while bound is not None and value != bound and digits < 9 and f"{value:.{digits}g}" == f"{bound:.{digits}g}":
        digits += 1
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:.{digits}g}"


def if_finite(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None
