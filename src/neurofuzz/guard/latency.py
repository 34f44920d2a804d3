"""Estimates of the time that one input takes, from counts alone, so that the same seed always gives the same guard."""

from neurofuzz.guard.structure import ModelStructure

# Microseconds, as onnxruntime takes on one thread. Only their ratios matter.
_CALL, _NODE, _ELEMENT, _DENSE_PRODUCT, _CONVOLVED_PRODUCT = 7.0, 0.45, 3e-4, 8e-5, 2.5e-5
# What a guard may add to the model's time, as a multiple of it, and the nodes that every guard has.
_ALLOWED, _FIXED_NODES = 1.4, 16


def estimate(nodes: int, elements: float = 0, dense: float = 0, convolved: float = 0) -> float:
    """The time of so many nodes, with so many elements passed over and so many multiplications of each kind."""
    return nodes * _NODE + elements * _ELEMENT + dense * _DENSE_PRODUCT + convolved * _CONVOLVED_PRODUCT


def of_model(structure: ModelStructure) -> float:
    dense, convolved = (sum(e.products for e in structure.layers if e.is_convolution == kind) for kind in (False, True))
    elements = sum(each.result_size for each in structure.layers)
    return _CALL + estimate(2 * len(structure.layers), elements, dense, convolved)


def allowance(structure: ModelStructure) -> float:
    """The time that a detector may take."""
    return _ALLOWED * of_model(structure) - estimate(_FIXED_NODES)
