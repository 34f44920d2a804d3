"""A limit's rule, for a reader who does not know the target file's language."""

import re

from neurofuzz.limits import units
from neurofuzz.limits.limit import Limit
from neurofuzz.limits.sites import noun
from neurofuzz.limits.tree import Expression

_SYMBOLS = {"<=": "≤", ">=": "≥", r" \* ": " × ", r"(?<=\d )u(?=[ACsm]\b)": "µ"}
_QUANTITIES = {
    units.CURRENT: "current",
    units.CHARGE: "charge",
    units.CHARGE_DENSITY: "charge density",
    units.VOLTAGE: "voltage",
    units.POWER: "power",
    units.FREQUENCY: "pulse rate",
}


def in_symbols(limit: Limit) -> str:
    text = limit.text
    for written, shown in _SYMBOLS.items():
        text = re.sub(written, shown, text)
    return text


def subject(limit: Limit) -> str:
    """Name what a limit bounds, such as "total current", where its units and form leave no doubt. Otherwise ""."""
    if not limit.comparison or not limit.is_upper_bound or limit.seeds:
        return ""
    value = limit.comparison.args[0]
    quantity, is_each = _QUANTITIES.get(value.unit.dimension, ""), noun(limit) == "electrode"
    if is_each and _is_product(value):
        return (
            f"{quantity} on each electrode"
            if quantity
            else "pulse length against the time between pulses" * _is_duty(value)
        )
    if limit.shape or value.op not in ("sum", "count") or not _is_by_electrode(inner := value.args[0]):
        return ""
    if value.op == "sum":
        return f"total {quantity} of all electrodes" * bool(quantity and _is_product(inner))
    is_on = inner.op in (">", ">=") and inner.args[0].unit.dimension == units.CURRENT and _is_product(inner.args[0])
    return "number of electrodes on at once" * is_on


def _is_by_electrode(node: Expression) -> bool:
    return len(node.shape) == 1 and not node.frame and bool(node.labels) and str(node.labels).count("electrode") > 0


def _is_product(node: Expression) -> bool:
    """Whether it only multiplies signals, with no step over time or electrodes."""
    return node.ops <= {"source", "constant", "index", "abs", "*"}


def _is_duty(node: Expression) -> bool:
    dimensions = {each.unit.dimension for each in node.walk()}
    return (
        not node.unit.dimension and {units.DURATION, units.FREQUENCY} <= dimensions and units.CURRENT not in dimensions
    )
