"""Tightens every element of a stack of convolutions at once, by carrying linear forms forwards as dense patches."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from neurofuzz.bounds.nodes.affine import Add, Cast, ConstantScale, Convolution
from neurofuzz.bounds.nodes.base import BoundNode, Interval
from neurofuzz.bounds.nodes.piecewise_linear import PiecewiseLinear
from neurofuzz.bounds.precision import OWN_ERROR
from neurofuzz.bounds.propagation import BoundPropagation
from neurofuzz.bounds.reduced import linearisation

_MOST_SLOPES, _SLOPE_COST, _UNDERFLOW = 2**24, 1.5, 2.0**-500


@dataclass(frozen=True)
class _PatchForm:
    """Each element of a picture is within `error` of centre + slopes @ t[columns], for one t in [-1, 1].

    t runs over the interval `origin` of an earlier node. The vectors are flat, with the channels outermost.
    """

    origin: Interval
    columns: np.ndarray  # (places, patch)
    slopes: np.ndarray  # (places, patch, channels)
    centre: np.ndarray
    error: np.ndarray

    @cached_property
    def radius(self) -> np.ndarray:
        """With room for the rounding of any sum of these values."""
        spread = abs(self.slopes).sum(1).T.ravel()
        return np.asarray(spread + self.slack(spread))

    def slack(self, spread: np.ndarray) -> np.ndarray:
        return np.asarray(self.error + OWN_ERROR * (abs(self.centre) + spread + self.error) + _UNDERFLOW)


class PatchPropagation(BoundPropagation):
    """A `BoundPropagation` of one box, in which convolutions also get these forward bounds."""

    @cached_property
    def _forms(self) -> dict[BoundNode, _PatchForm]:
        return {}

    @cached_property
    def _last_reader(self) -> dict[BoundNode, BoundNode]:
        return {operand: node for node in self.nodes for operand in node.operands}

    def _visit(self, node: BoundNode, known: Interval | None) -> None:
        super()._visit(node, known)
        if node in self._varies and (form := self._form_of(node)):
            self._forms[node], own = form, self.intervals[node]
            if isinstance(node, Convolution | Add):
                # A value that may be NaN stays so.
                low = np.maximum(own.low, np.fmax(form.centre - form.radius, -np.inf))
                high = np.minimum(own.high, np.fmin(form.centre + form.radius, np.inf))
                self.intervals[node] = Interval(low, high, own.error)
        for operand in node.operands:
            if self._last_reader[operand] is node:
                self._forms.pop(operand, None)

    def _form_of(self, node: BoundNode) -> _PatchForm | None:
        own, forms = self.intervals[node], [self._forms.get(operand) for operand in node.operands]
        if isinstance(node, Convolution):
            return self._convolved(node, forms[0]) if node.blocks == len(node.weights) == 1 else None
        if not (form := next(filter(None, forms), None)):
            return None
        if isinstance(node, PiecewiseLinear):
            line = linearisation.around_units(node, np.zeros(0, int), own, self.intervals[node.operands[0]])
            return _scaled(form, line.slopes[0], line)
        if isinstance(node, ConstantScale | Cast):
            return _scaled(form, node.transposed(np.ones((1, node.size)))[0][0], linearisation.of_linear(node, own))
        return self._sum(node, form) if isinstance(node, Add) else None

    def _convolved(self, node: Convolution, form: _PatchForm | None) -> _PatchForm | None:
        kernel, patches, places = (
            node.weights[0].reshape(len(node.weights[0]), -1, len(node.patches)),
            node.patches,
            node.places,
        )
        outputs, channels, _ = kernel.shape
        if form is None or len(form.columns) != places:
            if places * channels**2 > _MOST_SLOPES:
                return None
            x, columns = self.intervals[node.operands[0]], np.arange(channels * places).reshape(channels, -1).T
            slopes = ((x.high - x.low)[0] / 2)[columns, None] * np.eye(channels)
            form = _PatchForm(x, columns, slopes, (x.low + x.high)[0] / 2, OWN_ERROR * x.magnitude[0])
        if patches.size * form.columns.shape[1] > _MOST_SLOPES:
            return None
        # Padding reads the first place, with no weight.
        inside, patches = patches < places, patches % places
        columns, slots = _united(
            [np.where(ok[:, None], form.columns[at], -1) for at, ok in zip(patches, inside, strict=True)]
        )
        if columns.size * outputs > _MOST_SLOPES:
            return None
        slopes = np.zeros((columns.size, outputs))
        for tap, (at, ok) in enumerate(zip(patches, inside, strict=True)):
            slopes[slots[tap][ok].ravel()] += form.slopes[at[ok]].reshape(-1, channels) @ kernel[..., tap].T
        self.work += patches.size * form.columns.shape[1] * (outputs * (_SLOPE_COST + channels / 16) + 30)
        line = linearisation.of_linear(node, self.intervals[node])
        centre = node.apply(form.centre[None], node.weights)[0] + line.offset
        error = node.apply(form.slack(form.radius)[None], abs(node.weights))[0] + line.error
        return _PatchForm(form.origin, columns, slopes.reshape(*columns.shape, outputs), centre, error)

    def _sum(self, node: Add, first: _PatchForm) -> _PatchForm:
        """An operand that has no form like `first` counts as an interval."""
        centre, error, parts = np.zeros(node.size), linearisation.of_linear(node, self.intervals[node]).error, []
        for operand in node.operands:
            form, x = self._forms.get(operand), self.intervals[operand]
            if form and form.origin is first.origin and len(form.columns) == len(first.columns):
                parts.append(form)
                centre, error = centre + form.centre, error + form.slack(form.radius)
            else:
                centre, error = (
                    centre + (x.low + x.high)[0] / 2,
                    error + ((x.high - x.low) / 2 + OWN_ERROR * x.magnitude)[0],
                )
        if len(parts) == 1:
            return replace(first, centre=centre, error=error)
        columns, slots = _united([part.columns for part in parts])
        slopes = np.zeros((columns.size, first.slopes.shape[2]))
        for part, slot in zip(parts, slots, strict=True):
            slopes[slot.ravel()] += part.slopes.reshape(slot.size, -1)
        self.work += 2 * _SLOPE_COST * slopes.size
        return _PatchForm(first.origin, columns, slopes.reshape(*columns.shape, -1), centre, error)


def _scaled(form: _PatchForm, factor: np.ndarray, line: linearisation.Linearisation) -> _PatchForm:
    slopes = form.slopes * factor.reshape(-1, len(form.columns)).T[:, None]
    error = abs(factor) * form.slack(form.radius) + line.error
    return _PatchForm(form.origin, form.columns, slopes, factor * form.centre + line.offset, error)


def _united(parts: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Row by row, the union of these columns; and the flat place in it of each part's entries.

    A column of -1 is a filler, whose slopes are all zero, so it alone may be repeated.
    """
    joined = np.hstack(parts).astype(np.int32)
    order = np.argsort(joined, 1, kind="stable")
    ordered = np.take_along_axis(joined, order, 1)
    ranks: np.ndarray = np.cumsum(np.diff(ordered, axis=1, prepend=ordered[:, :1]) > 0, 1)
    width = int(ranks.max()) + 1
    ranks = ranks + width * np.arange(len(joined))[:, None]
    columns, slots = np.full(len(joined) * width, -1, np.int32), np.empty_like(ranks)
    columns[ranks] = ordered
    np.put_along_axis(slots, order, ranks, 1)
    return columns.reshape(-1, width), np.split(slots, np.cumsum([part.shape[1] for part in parts])[:-1], 1)
