"""Patients by electrodes as one small picture, so that a page with a thousand patients stays light."""

from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from neurofuzz.limits.limit import Limit
from neurofuzz.limits.sites import place
from neurofuzz.report.figures import maps, pictures

_MOST_ROWS, _MOST_COLUMNS, _MOST_NAMED, _MOST_TICKS = 1000, 256, 60, 10
_ROW_HEIGHT, _LEAST_HEIGHT = 15, 480


@dataclass(frozen=True)
class HeatMap:
    """The picture, its height in pixels, and its labels. Each label has its place along its axis, in percent."""

    picture: Markup
    height: int
    patients: list[tuple[str, float]]
    electrodes: list[tuple[str, float]]
    legend: list[maps.Shade]
    is_pooled: bool


def of_patients(limit: Limit, scores: np.ndarray, names: list[str], worst: float | None) -> HeatMap:
    """Draw (patients, sites) of scores. Where there are too many, a cell shows the worst of its neighbours."""
    classes, shades, legend = maps.shaded(scores, worst)
    for axis, most in enumerate((_MOST_ROWS, _MOST_COLUMNS)):
        length = classes.shape[axis]
        classes = np.maximum.reduceat(classes, np.arange(min(length, most)) * length // min(length, most), axis)
    colours = np.array([list(bytes.fromhex(shade.colour[1:])) for shade in shades]) / 255
    picture = pictures.png(colours[classes], max(classes.shape), f"{limit.name}, by patient and electrode")
    is_few = len(names) <= _MOST_NAMED
    height = _ROW_HEIGHT * len(names) if is_few else len(classes) * -(-_LEAST_HEIGHT // len(classes))
    electrodes = [place(limit, site).partition(" ")[2] for site in range(limit.sites)]
    patients = _ticks(names, len(names) if is_few else height // (2 * _ROW_HEIGHT))
    return HeatMap(picture, height, patients, _ticks(electrodes, _MOST_TICKS), legend, classes.shape != scores.shape)


def _ticks(names: list[str], most: int) -> list[tuple[str, float]]:
    return [(names[at], round(100 * (at + 0.5) / len(names), 2)) for at in range(0, len(names), -(-len(names) // most))]
