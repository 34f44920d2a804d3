"""Checks that the runtime computes as the rules assume. A graph that is misread must prove nothing."""

import numpy as np

from neurofuzz.bounds.precision import Unbounded
from neurofuzz.relational.algebra import Algebra
from neurofuzz.relational.tape import Tape, TapeStep
from neurofuzz.relational.term import Term
from neurofuzz.relational.tracing import TracedCall
from neurofuzz.relational.unfolding import Unfolding

_SAMPLES = 6


def require_faithful(call: TracedCall) -> None:
    """Node by node, a few elements of the real result must be what the steps make of the real operands."""
    if not np.float32(1e-40) * np.float32(0.5):
        raise Unbounded("this process flushes subnormal numbers to zero, and the rules assume that it doesn't")
    tape, algebra = call.tape, Algebra()
    real, is_known = np.zeros(tape.size), np.zeros(tape.size, bool)
    rng = np.random.default_rng(0)
    for name, traced in (call.inputs | tape.named).items():
        addresses, values = traced.addresses.ravel(), call.real[name].astype(np.float64).ravel()
        fresh = np.flatnonzero(~is_known[addresses])
        if not np.array_equal(np.delete(real[addresses], fresh), np.delete(values, fresh), equal_nan=True):
            raise Unbounded(f"the model's own '{name}' does not hold the elements that its graph says")
        if len(fresh) and tape.step_at(int(addresses[fresh[0]])).op != "leaf":
            unfolding = _FromReal(tape, algebra, real, is_known)
            for place in rng.choice(fresh, min(len(fresh), _SAMPLES), replace=False):
                low, high, may_be_nan = unfolding.term(int(addresses[place])).range
                if not (may_be_nan if np.isnan(values[place]) else low <= values[place] <= high):
                    raise Unbounded(f"the model's own '{name}' is not what the rules make of its operands")
        real[addresses], is_known[addresses] = values, True


class _FromReal(Unfolding):
    """Takes every value that is known as a constant."""

    def __init__(self, tape: Tape, algebra: Algebra, real: np.ndarray, is_known: np.ndarray) -> None:
        super().__init__(tape, algebra, lambda address: algebra.leaf(tape.step_at(address).format))
        self._real, self._is_known = real, is_known

    def _made(self, address: int, step: TapeStep) -> Term:
        if self._is_known[address]:
            return self._algebra.constant(float(self._real[address]))
        return super()._made(address, step)
