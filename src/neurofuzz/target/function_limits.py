"""Limits that are Python functions: what they return is found by trying them, and they become expressions."""

from collections.abc import Mapping

import numpy as np

from neurofuzz.errors import InputError, ModelError, suggest
from neurofuzz.files.in_memory import InMemory, held_by
from neurofuzz.limits import tree
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.limits.python_function import PythonLimit
from neurofuzz.limits.tree import Expression
from neurofuzz.models.runner import agree
from neurofuzz.target.schema import FunctionSpec

_WHAT_TO_RETURN = (
    "It gets each signal with the tests on axis 0. For each test, or each test and electrode, it must return "
    "either a ratio, which is over 1 where the limit is broken, or True where the limit holds."
)


def function_limit(name: str, spec: FunctionSpec, signals: Mapping[str, Expression]) -> tuple[str, Expression]:
    """The text and the expression of a limit whose function has been through `with_return_type`."""
    limit, args = _bound_to(name, spec, signals)
    shape = tuple(spec.shape)
    labels = next((arg.labels for arg in args if arg.labels and shape == (len(arg.labels),)), None)
    call = Expression("call", args, shape, is_truth=spec.is_truth, detail=limit, labels=labels)
    text = f"{name}({', '.join(spec.reads)})"
    if spec.is_truth:
        return f"{text}, a Python function", call
    return f"{text} <= 1, a Python function", tree.binary("<=", call, tree.constant(1))


def with_return_type(
    name: str, spec: FunctionSpec, signals: Mapping[str, Expression], probes: Evaluation
) -> FunctionSpec:
    """Calls the function on the probes, together and one by one, and notes the type and shape that it returns."""
    if held_by(spec.code) is None:
        raise InputError("a file can't hold a function. Write the limit as a text, or pass it to neurofuzz.load.")
    limit, args = _bound_to(name, spec, signals)
    together = probes.by_test(args)
    tests = len(together[0])
    try:
        returned = limit.call(together)
        if returned.shape[:1] != (tests,) or not returned.size or returned.dtype.kind not in "fiub":
            raise InputError(
                f"for {tests} tests it returned {returned.dtype} {list(returned.shape)}. {_WHAT_TO_RETURN}"
            )
        shape, is_truth = returned.shape[1:], returned.dtype.kind == "b"
        alone = [limit.values([each[[row]] for each in together], shape, is_truth) for row in range(tests)]
        if not agree({name: limit.values(together, shape, is_truth)}, {name: np.concatenate(alone)}):
            raise InputError(f"its result for one test depends on the other tests. {_WHAT_TO_RETURN}")
    except ModelError as error:
        raise InputError(f"{error}. {_WHAT_TO_RETURN}") from error.__cause__
    return spec.model_copy(update={"shape": list(shape), "is_truth": is_truth})


def _bound_to(
    name: str, spec: FunctionSpec, signals: Mapping[str, Expression]
) -> tuple[PythonLimit, tuple[Expression, ...]]:
    if not spec.reads:
        raise InputError(f"the function has no parameters. Name them after the signals: {', '.join(signals)}.")
    for parameter in (each for each in spec.reads if each not in signals):
        raise InputError(f"the function's parameter '{parameter}' is not a signal. {suggest(parameter, signals)}")
    args = tuple(signals[each] for each in spec.reads)
    function = spec.code.value if isinstance(spec.code, InMemory) else None
    return PythonLimit(name, function, tuple(spec.reads), tuple(arg.unit.scale for arg in args)), args
