"""Proves limits from the last steps of a model's graph, where a limiter is, whatever comes before them.

    proofs = prove_limits(target)
    proofs["current"].holds

The graph is cut where the rules end, and the values there are taken as arbitrary floats, NaN included. Each element
after the cut becomes a `Term`. Intervals alone can't show that a rescaled vector keeps its total, so there are rules
that relate terms: `facts` (what a condition implies), `lowering`, `products`, `closeness`, and `goals` for totals and
counts. The proofs hold in floating point, for any order of summation.
"""

from neurofuzz.relational.proving import RelationalProof, prove_limits
from neurofuzz.relational.target_proofs import CombinedProofs, prove_once

__all__ = ["CombinedProofs", "RelationalProof", "prove_limits", "prove_once"]
