"""The sites of a limit as a map. A violated site is a square, so no reading rests on colour alone."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from markupsafe import Markup

from neurofuzz.limits.device import Device
from neurofuzz.limits.limit import Limit, Limits
from neurofuzz.limits.sites import noun
from neurofuzz.report.figures.svg import dots, drawing, element

_SIDE, _LATTICE, _MOST_LABELLED = 300, 56, 256
_LETTER_WIDTH, _SMALLEST_TEXT = 6.5, 0.6


@dataclass(frozen=True)
class Shade:
    """One colour of a map, with its entry in the legend."""

    colour: str
    label: str
    marked: bool = False


# Blue against orange, darker at every step: the order survives colour blindness and a grey printer.
_UNDER = [Shade("#e1e8ef", "under 0.5x"), Shade("#c2d7ea", "0.5–0.8x"), Shade("#93bce0", "0.8–1x")]
_OVER = ("#ee9425", "#d55e00", "#a33508", "#641a05")
# The edges between those shades, for a worst ratio up to each key.
_EDGES = {2: (1.1, 1.25, 1.5), 6: (1.25, 2, 3), 15: (1.5, 3, 6), 50: (2, 5, 15), math.inf: (3, 10, 30)}
_UNDEFINED, _UNKNOWN = Shade("#000000", "NaN", True), Shade("#f4f4f4", "no value")
_BY_TRUTH = [_UNKNOWN, Shade("#c2d7ea", "not violated"), Shade("#d55e00", "violated", True), _UNDEFINED]
_STRENGTHS = ["#e1e8ef", "#b5cfe6", "#78a9d4", "#3a7ab5", "#144a80"]


@dataclass(frozen=True)
class Map:
    """A drawing of the electrode array, with its legend."""

    drawing: Markup
    legend: list[Shade]
    layout: str


def of_scores(limits: Limits, limit: Limit, scores: np.ndarray, worst: float | None) -> Map:
    """Draw each site's score. `worst` sets the scale, and is None for a limit that has no ratio."""
    (classes, shades, legend), has_ratio = shaded(scores, worst), worst is not None
    labels = [f"{score:.3g}x" if has_ratio and np.isfinite(score) else "" for score in scores[:_MOST_LABELLED]]
    device = limits.device if noun(limit) == "electrode" else None
    return _draw(device, classes.reshape(limit.shape), shades, legend, labels, f"Map of {limit.name}")


def shaded(scores: np.ndarray, worst: float | None) -> tuple[np.ndarray, list[Shade], list[Shade]]:
    """Return each score's index among the shades, the shades from mildest to worst, and those for the legend."""
    shades, edges = _BY_TRUTH, [1.0]
    if worst is not None:
        over = next(steps for top, steps in _EDGES.items() if worst <= top)
        names = [*(f"{low:g}–{high:g}x" for low, high in pairwise((1, *over))), f"over {over[-1]:g}x"]
        shades = [_UNKNOWN, *_UNDER, *(Shade(*each, True) for each in zip(_OVER, names, strict=True)), _UNDEFINED]
        edges = [0.5, 0.8, 1, *over]
    classes = np.where(scores == -np.inf, 0, 1 + np.searchsorted(edges, scores))
    classes[np.isnan(scores)] = len(shades) - 1
    legend = [shade for index, shade in enumerate(shades) if 0 < index < len(shades) - 1 or index in classes]
    return classes, shades, legend


def of_signal(limits: Limits, name: str, values: np.ndarray, marked: np.ndarray, marked_as: str) -> Map:
    """Shaded by magnitude, with the `marked` elements as squares."""
    size, unit = abs(values), limits.signals[name].unit.text
    edges = np.linspace(0, size[np.isfinite(size)].max(initial=0) or 1, len(_STRENGTHS) + 1)
    shades = [Shade(colour, f"to {top:.3g} {unit}") for colour, top in zip(_STRENGTHS, edges[1:], strict=True)]
    shades += [Shade("#d55e00", marked_as, True), _UNDEFINED]
    classes = np.where(marked, len(_STRENGTHS), np.searchsorted(edges[1:-1], size))
    classes[~np.isfinite(values)] = len(shades) - 1
    labels = [f"{value:.4g} {unit}" if np.isfinite(value) else "" for value in values.ravel()[:_MOST_LABELLED]]
    legend = [shade for index, shade in enumerate(shades) if index in classes]
    return _draw(limits.device, classes, shades, legend, labels, f"Map of {name}")


def _draw(
    device: Device | None,
    classes: np.ndarray,
    shades: list[Shade],
    legend: list[Shade],
    labels: list[str],
    description: str,
) -> Map:
    """Later shades are worse, and are drawn over earlier ones."""
    device = device if device and classes.shape == (len(device.names),) else None
    places, layout = _places(classes.shape, device.positions if device else None)
    flat = classes.ravel()
    if len(flat) > _LATTICE**2:
        cells = np.rint((places - places.min(0)) / (np.ptp(places, axis=0).max() or 1) * (_LATTICE - 1))
        places, cell = np.unique(cells, axis=0, return_inverse=True)
        flat = np.zeros(len(places), int)
        np.maximum.at(flat, cell.ravel(), classes.ravel())
        layout += " Each mark shows the worst of several neighbours."
    extent, spacing = np.ptp(places, axis=0), _spacing(places)
    scale = min(_SIDE / (extent.max() + spacing), 44 / spacing)
    x, y = ((places - places.min(0) + spacing / 2) * scale + 2).T
    width = float(max(2.0, 0.84 * spacing * scale))
    parts = [
        element(
            "path",
            d=dots(x[flat == index], y[flat == index]),
            stroke=shade.colour,
            stroke_width=width,
            stroke_linecap="square" if shade.marked else "round",
            kind="marked" if shade.marked else "unmarked",
        )
        for index, shade in enumerate(shades)
        if index in flat
    ]
    names = (device.names if device else [*map(str, range(classes.size))]) if classes.size <= _MOST_LABELLED else []
    # One size fits the longest name, so that either every mark is labelled or none is.
    text_scale = min(1, (width - 2) / (_LETTER_WIDTH * max(map(len, names), default=1)))
    for site, name in enumerate(names):
        tip = element("title", f"{name}: {labels[site] or shades[flat[site]].label}")
        parts.append(element("circle", tip, cx=float(x[site]), cy=float(y[site]), r=width / 2, kind="tip"))
        if text_scale >= _SMALLEST_TEXT:
            ink = "light" if int(shades[flat[site]].colour[3:5], 16) < 0x80 else "dark"
            placed = f"translate({x[site]:.1f} {y[site]:.1f}) scale({text_scale:.2g})"
            parts.append(element("text", name, y=3.2, transform=placed, kind=f"site {ink}"))
    size = (extent + spacing) * scale + 4
    centred = element("g", Markup().join(parts), transform=f"translate({(_SIDE + 4 - size[0]) / 2:.1f})")
    return Map(drawing([centred], _SIDE + 4, size[1], description, "map"), legend, layout)


def _places(shape: tuple[int, ...], positions: np.ndarray | None) -> tuple[np.ndarray, str]:
    """(sites, 2): where each site is drawn, rightwards and downwards."""
    if positions is not None:
        width, height = np.ptp(positions, axis=0) / 1000
        return positions * [1, -1], f"At the device's positions, y upwards, over {width:.3g} × {height:.3g} mm."
    count = math.prod(shape)
    if len(shape) > 1:
        columns, layout = count // shape[0], f"By index, not by position: the first axis of {list(shape)} runs down."
    else:
        columns = count if count <= 6 else math.ceil(math.sqrt(count))
        layout = f"By index, not by position: {columns} to a row, from the top left."
    down, across = np.divmod(np.arange(count), columns)
    return np.stack([across, down], 1).astype(float), layout


def _spacing(places: np.ndarray) -> float:
    """How large a mark can be before most would touch."""
    sample = places[:: max(1, len(places) // 200)]
    gaps = abs(sample[:, None] - places).max(2)
    nearest = np.where(gaps > 0, gaps, np.inf).min(1)
    return float(np.quantile(nearest, 0.1)) if np.isfinite(nearest).all() else 1.0
