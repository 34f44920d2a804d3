"""Makes a traced model's tensors small and its numbers plain, for a bug report."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from neurofuzz.models.base import Arrays
from neurofuzz.runtimes.generator.values import counting
from neurofuzz.runtimes.localisation import FailingCase
from neurofuzz.runtimes.oracle import RunOutcome
from neurofuzz.runtimes.test_case import TestCase

_MOST_ATTEMPTS, _MOST_HANGS = 40, 2
_WITH_PARAMETERS = ("Resize", "Pow", "Clip")


def shrink(failing: FailingCase) -> None:
    attempts, tried = _MOST_HANGS if failing.verdict.outcome is RunOutcome.HANG else _MOST_ATTEMPTS, set()
    while attempts:
        smaller = next((each for each in _smaller(failing.case) if _sizes(each) not in tried), None)
        if smaller is None:
            break
        tried.add(_sizes(smaller))
        failing.attempt(smaller)
        attempts -= 1
    if failing.verdict.outcome is not RunOutcome.HANG:
        for name in _floats(failing.case):
            any(failing.attempt(_changed(failing.case, {name: plain})) for plain in _plainer(failing, name))


def _floats(case: TestCase) -> Arrays:
    """The data and weights. Other constants are hyper-parameters."""
    fixed = {name for node in case.nodes if node.op in _WITH_PARAMETERS for name in node.inputs[1:]}
    constants = {name: array for name, array in case.constants.items() if name not in fixed}
    return {name: a for name, a in (case.inputs | constants).items() if a.dtype.kind == "f" and a.size}


def _smaller(case: TestCase) -> Iterator[TestCase]:
    """Each axis of each input, cut alone or together with every axis of that length."""
    tables = {name: array for name, array in case.constants.items() if array.ndim > 1}
    tensors = _floats(case) | tables | case.inputs
    for name, array in case.inputs.items():
        for axis, size in sorted(enumerate(array.shape), key=lambda pair: -pair[1]):
            # An axis of one broadcasts, and is special in many runtimes; it is tried last.
            for length in (n for n in dict.fromkeys((2, (size + 1) // 2, 1)) if n < size):
                yield _changed(case, {name: array.take(range(length), axis)})
                cut = _cutter(size, length)
                yield _changed(case, {other: cut(each) for other, each in tensors.items()})


def _cutter(size: int, length: int) -> Callable[[np.ndarray], np.ndarray]:
    return lambda array: np.array(array[tuple(slice(length if n == size else n) for n in array.shape)])


def _plainer(failing: FailingCase, name: str) -> Iterator[np.ndarray]:
    array = _floats(failing.case)[name]
    yield counting(array)
    yield np.asarray(array.round())
    yield np.asarray(array.round(1))


def _changed(case: TestCase, arrays: Arrays) -> TestCase:
    inputs, constants = ({n: arrays.get(n, a) for n, a in held.items()} for held in (case.inputs, case.constants))
    return replace(case, inputs=inputs, constants=constants)


def _sizes(case: TestCase) -> tuple[tuple[int, ...], ...]:
    return tuple(array.shape for array in (case.inputs | case.constants).values())
