"""The operators, a file per family. Importing a family registers it."""

from neurofuzz.graph.operators import (  # noqa: F401
    activations,
    attention,
    control,
    convolution,
    creation,
    elementwise,
    indexing,
    linear,
    normalisation,
    pooling,
    quantisation,
    recurrent,
    reductions,
    resampling,
    sequences,
    shapes,
)
from neurofuzz.graph.operators.registry import Kernel

__all__ = ["Kernel"]
