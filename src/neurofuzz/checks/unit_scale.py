"""Checks that currents come near their bounds. Amperes declared as microamperes would keep every limit.

However a limit is spelt, a current is within 2% of its bound if 50 times that current would break it.
"""

import numpy as np

from neurofuzz.limits import units
from neurofuzz.limits.limit import Limit, Limits
from neurofuzz.limits.tree import COMPARISONS, Expression
from neurofuzz.state import Stateful
from neurofuzz.target.results import Results

_SUSPECT_SHARE = 0.02
# A signal's step is the first of these gains at which it breaks a limit.
_GAINS = 10.0 ** np.arange(14) / _SUSPECT_SHARE
_NEVER, _NEGLIGIBLE_GAIN = len(_GAINS), 1e-9
_DIMENSIONS = (units.CURRENT, units.CHARGE)
_OTHER_DIMENSIONS, _OTHER_SUSPECT_SHARE = (units.VOLTAGE, units.DURATION, units.FREQUENCY), 0.01


class CurrentScale(Stateful):
    """Tracks the smallest power of ten by which one current signal must be amplified to break a limit."""

    saved = ("_by_ceilings", "_by_counts", "_is_zero")

    def __init__(self, name: str, node: Expression, limits: Limits) -> None:
        self.name, self.node = name, node
        self.limits = [limit for limit in limits.stated if limit.tree and node in limit.tree.walk()]
        trees = [limit.tree for limit in self.limits if limit.tree]
        self._ceilings = [tree for tree in trees if node in _quantities(tree)]
        comparisons = (inner for tree in trees for inner in tree.walk() if inner.op in COMPARISONS)
        self._thresholds = [each for each in comparisons if node in each.walk(through_truths=False)]
        self._by_ceilings, self._by_counts, self._is_zero = _NEVER, _NEVER, True

    @property
    def ceiling_share(self) -> float:
        """An upper bound on its peak over the nearest bound; 1 if that is over 2%, or if no gain breaks a limit."""
        # count(amplitude > 0.001 uA) responds in any unit, so it is used only if no other limit does.
        step = self._by_counts if self._by_ceilings == _NEVER else self._by_ceilings
        return 0.0 if self._is_zero and step else 1.0 if step in (0, _NEVER) else 1 / _GAINS[step - 1]

    def update(self, results: Results) -> None:
        if not self._by_ceilings:
            return
        reading, values = results.reading, results.reading.value(self.node)
        self._is_zero = self._is_zero and not bool((values != 0).any())
        if any((reading.value(tree) != 1).any() for tree in self._ceilings):
            self._by_ceilings = 0
        while self._by_ceilings and self._ceilings:
            amplified = reading.supposing(self.node, values * _GAINS[self._by_ceilings - 1])
            if all((amplified.value(tree) == 1).all() for tree in self._ceilings):
                break
            self._by_ceilings -= 1
        tiny = reading.supposing(self.node, values * _NEGLIGIBLE_GAIN)
        while self._by_counts and self._by_ceilings == _NEVER:
            amplified = reading.supposing(self.node, values * _GAINS[self._by_counts - 1])
            if all((amplified.value(each) == tiny.value(each)).all() for each in self._thresholds):
                break
            self._by_counts -= 1


def currents_of(limits: Limits) -> list[CurrentScale]:
    """The currents and charges that limits read, and that are made from no other."""
    emitted = {
        name: node
        for name, node in limits.signals.items()
        if node.unit.dimension in _DIMENSIONS and not node.is_truth and node.sources.intersection(limits.outputs)
    }
    firsts = {n: node for n, node in emitted.items() if not {*emitted.values()} & ({*node.walk()} - {node})}
    return [current for name, node in firsts.items() if (current := CurrentScale(name, node, limits)).limits]


def suspect_current_unit(
    currents: list[CurrentScale], limits: Limits, highest: np.ndarray
) -> tuple[str, list[Limit]] | None:
    """Why the units are in doubt, and for which limits. `highest` is each limit's highest score."""
    on_current = list(dict.fromkeys(limit for current in currents for limit in current.limits))
    # Shannon's k is a logarithm, so its ratio says little about the charge.
    ratios = (each.is_upper_bound and each.tree and "log10" not in each.tree.ops for each in on_current)
    has_low_ratios = all(ratios) and all(highest[limits.all.index(limit)] < _SUSPECT_SHARE for limit in on_current)
    if currents and (has_low_ratios or all(each.ceiling_share <= _SUSPECT_SHARE for each in currents)):
        doubted, words = currents, "Every limit on a current"
    else:
        # If another current has a plausible size, doubt only a factor near 1,000. A net charge is small by design.
        tiny = (each for each in currents if 0 < each.ceiling_share <= _SUSPECT_SHARE / 10)
        doubted = [each for each in tiny if each.node.unit.dimension == units.CURRENT]
        words = f"Every limit on signals.{doubted[0].name}" if doubted else ""
    if not doubted:
        return None
    first = doubted[0]
    return (
        f"{words} peaked below {_SUSPECT_SHARE:.0%} of its bound. signals.{first.name} is declared in "
        f"{first.node.unit.text}{_likely_unit(first.node.unit, first.ceiling_share)}. "
        "If the encoder really is that quiet, say so with quiet = true under [checks].",
        [limit for each in doubted for limit in each.limits],
    )


def suspect_other_unit(limits: Limits, highest: np.ndarray) -> tuple[str, list[Limit]] | None:
    """As `suspect_current_unit`, for voltages, durations and frequencies, judged by their limits' ratios."""
    for name, node in limits.measured.items():
        if node.unit.dimension not in _OTHER_DIMENSIONS or not node.sources.intersection(limits.outputs):
            continue
        # A pulse rightly fills very little of its period, so pure numbers are left out.
        reading = [each for each in limits.stated if each.tree and node in _quantities(each.tree)]
        reading = [each for each in reading if each.tree and each.tree.unit.dimension]
        if reading and all(
            each.has_constant_ceiling and 0 <= highest[limits.all.index(each)] < _OTHER_SUSPECT_SHARE
            for each in reading
        ):
            return (
                f"Every limit on signals.{name} peaked below {_OTHER_SUSPECT_SHARE:.0%} of its bound. It is declared "
                f"in {node.unit.text}, and the model may emit a larger unit. "
                "If the encoder really is that quiet, say so with quiet = true under [checks].",
                reading,
            )
    return None


def _quantities(truth: Expression) -> list[Expression]:
    """What a limit compares, leaving out what it only counts."""
    if any(arg.is_truth for arg in truth.args):
        return [node for arg in truth.args for node in _quantities(arg)]
    return list(truth.walk(through_truths=False))


def _likely_unit(declared: units.Unit, share: float) -> str:
    symbol = "A" if declared.dimension == units.CURRENT else "C"
    scales = {"n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1.0}
    larger = {prefix + symbol: scale / declared.scale for prefix, scale in scales.items() if scale > declared.scale * 2}
    if not 0 < share < 1 or not larger:
        return ", and the model may emit a larger unit, such as mA or A, or nothing at all"
    return f", but the model likely emits {min(larger, key=lambda unit: abs(np.log(share / 3 * larger[unit])))}"
