"""A limit whose sites each read only a few elements, as one expression over those elements."""

from dataclasses import replace

import numpy as np

from neurofuzz.limits import tree
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.limits.tree import Expression

_VIEWS = {"source", "index", "reshape", "transpose"}
_ELEMENTWISE = {"+", "-", "*", "/", "negate", "abs"}


class NotLocal(Exception):
    """The expression mixes elements, as a sum does, so a site depends on more than a few of them."""


class SiteExpression:
    """An elementwise expression rewritten for one site, so that a test evaluates only the site it aims at.

    `value` is broadcast to `shape`. Raises NotLocal if it is more than elementwise arithmetic.
    """

    def __init__(self, value: Expression, shape: tuple[int, ...]) -> None:
        self._shape, self._made = shape, dict[Expression, Expression]()
        # By the name that `self.value` reads: a source, and each site's place in it; or a constant for each site.
        self.places: dict[str, tuple[str, np.ndarray]] = {}
        self._constants: dict[str, np.ndarray] = {}
        self.value = self._of_one_site(value)

    def reading(self, arrays: dict[str, np.ndarray], rows: np.ndarray, sites: np.ndarray) -> Evaluation:
        """Gather what `self.value` reads, for each of these rows at its site."""
        elements = {
            key: arrays[name].reshape(len(arrays[name]), -1)[rows, places[sites]]
            for key, (name, places) in self.places.items()
        }
        return Evaluation(elements | {key: values[sites] for key, values in self._constants.items()})

    def _of_one_site(self, node: Expression) -> Expression:
        if node not in self._made:
            self._made[node] = self._make(node)
        return self._made[node]

    def _make(self, node: Expression) -> Expression:
        key = str(len(self._made))
        if not node.sources:
            # Named as a seed's values are, since it differs by test, yet no input moves it.
            self._constants[tree.OF_SEED + key] = self._by_site(Evaluation({}), node)
            return tree.source(tree.OF_SEED + key, ())
        if node.varies and node.ops <= _VIEWS:
            source = next(inner for inner in node.walk() if inner.op == "source")
            numbered = Evaluation({source.detail: np.arange(source.size).reshape(1, *source.shape)})
            self.places[key] = source.detail, self._by_site(numbered, node).astype(int)
            return tree.source(key, ())
        if node.op not in _ELEMENTWISE:
            raise NotLocal
        return replace(node, args=tuple(map(self._of_one_site, node.args)), shape=(), labels=None)

    def _by_site(self, reading: Evaluation, node: Expression) -> np.ndarray:
        return np.broadcast_to(reading.value(node)[0], self._shape).ravel()
