"""The onnx package's own cases: each either agrees or is refused."""

import functools
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx.backend.test.case.node import collect_testcases

from neurofuzz.graph.interpreter import Interpreter
from neurofuzz.graph.node import UnsupportedGraph
from neurofuzz.graph.operator_table import operators_in

with warnings.catch_warnings(action="ignore"):
    CASES = {case.name: case for case in collect_testcases(None)}

# Here onnxruntime differs from the stored result. We follow it, since it gives the verdicts.
DISPUTED = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}
# Checked in test_against_runtime.py.
WITHOUT_CASES = {"ConcatFromSequence"}


def operators_of(graph):
    names = {node.op_type for node in graph.node}
    for node in graph.node:
        for attribute in node.attribute:
            names |= operators_of(attribute.g)
    return names


def as_numpy(value):
    if isinstance(value, list):
        return [as_numpy(item) for item in value]
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def as_torch(value):
    return [as_torch(item) for item in value] if isinstance(value, list) else torch.tensor(value)


def assert_same(actual, expected, case):
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, case)
        return
    slack = 4e-3 if expected.dtype == np.float16 else 1e-5
    np.testing.assert_allclose(actual.numpy(), expected, max(case.rtol, slack), slack, err_msg=case.name, strict=True)


@functools.cache
def agrees(name):
    """True if the case agrees, False if it is refused at construction."""
    case = CASES[name]
    try:
        graph = Interpreter(case.model)
    except UnsupportedGraph:
        return False
    for inputs, outputs in case.data_sets:
        arrays = dict(zip(graph.input_names, as_numpy(list(inputs)), strict=True))
        if name in DISPUTED:
            outputs = onnxruntime.InferenceSession(case.model.SerializeToString()).run(None, arrays)
        results = graph({key: as_torch(value) for key, value in arrays.items()})
        assert_same([results[output] for output in graph.output_names], as_numpy(list(outputs)), case)
    return True


@pytest.fixture(scope="module")
def operators_by_case():
    return {name: operators_of(case.model.graph) for name, case in CASES.items()}


@pytest.mark.parametrize("op", sorted(set(operators_in("interpret")) - WITHOUT_CASES))
def test_operator_agrees_on_some_case_and_differs_on_none(op, operators_by_case):
    verdicts = [agrees(name) for name, operators in operators_by_case.items() if op in operators]
    assert any(verdicts)
