"""The interval bounds of a target, with what the relational prover adds to them."""

from weakref import WeakKeyDictionary

import numpy as np

from neurofuzz.bounds.proofs import RELATIONAL, Proofs
from neurofuzz.limits.limit import Limits
from neurofuzz.relational.proving import RelationalProof, prove_limits
from neurofuzz.relational.readers import may_hold_limiter
from neurofuzz.target.target import Target

_known: WeakKeyDictionary[Limits, tuple[object, object, object, dict[str, RelationalProof]]] = WeakKeyDictionary()


def prove_once(target: Target) -> dict[str, RelationalProof]:
    """`prove_limits`, remembered for the searches of this very target that follow."""
    found = prove_limits(target)
    _known[target.limits] = target.runner, target.space, target.spec, found
    return found


class CombinedProofs(Proofs):
    """A limit is proved if either prover proves it."""

    def __init__(self, target: Target, is_quick: bool = True) -> None:
        runner, space, spec, self.relational = _known.get(target.limits, (None, None, None, {}))
        is_likely = may_hold_limiter(target, is_quick)
        if not (runner is target.runner and space is target.space and spec is target.spec):
            self.relational = prove_limits(target, is_quick=is_quick) if is_likely else {}
        is_settled = bool(self.relational) and all(each.holds for each in self.relational.values())
        super().__init__(target, is_quick or is_settled)
        still_open = [limit.name for index, limit in enumerate(self.limits.all) if not self.is_kept(index)]
        if is_likely is None and still_open and not is_quick:
            self.relational = prove_limits(target, still_open)
        for index, limit in enumerate(self.limits.all):
            if (found := self.relational.get(limit.name)) and found.holds and not super().is_proved(index):
                self.record(index, np.zeros(limit.sites), RELATIONAL)
                self.is_in_doubt[index] = False

    def obstacle(self, index: int) -> str:
        return "" if self.is_proved(index) else super().obstacle(index)
