"""Sound bounds on a target's limits over its whole input space, in NumPy.

    proofs = Proofs(target)  # the quick bounds
    proofs.proved            # (sites,)

lowering/ turns the model and the limits into nodes/, `BoundPropagation` bounds those over boxes, and a `Goal`
reads a limit's truth from the result. reduced/ has the tighter, optimised bounds of a single box.
The bounds hold for whatever the model's own runtime may compute in floating point.
"""

from neurofuzz.bounds.proofs import Proofs

__all__ = ["Proofs"]
