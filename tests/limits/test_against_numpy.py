"""Random expressions, each built twice: as text for the parser, and as plain NumPy on one test at a time."""

import operator

import numpy as np
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from neurofuzz import InputError
from neurofuzz.limits.evaluation import Evaluation
from tests.support import judge

SIGNALS = {"a": {"from": "a", "unit": "1"}, "b": {"from": "b", "unit": "1"}}
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
FUNCTIONS = {"abs": np.abs, "sum": np.sum, "max": np.max, "min": np.min, "mean": np.mean, "log10": np.log10}
FUNCTIONS["argmax"] = np.argmax
COMPARISONS = {
    "<=": lambda x, y: x <= y + slack(y),
    ">=": lambda x, y: x >= y - slack(y),
    "<": operator.lt,
    ">": operator.gt,
}
# Quarters, so that ties are exact and common, and nothing falls within the tolerance by chance.
NUMBERS = st.integers(-12, 12).map(lambda n: n / 4)
VALUES = arrays(np.float64, (3, 4), elements=NUMBERS | st.sampled_from([0.0, 1.0, np.nan]))


def slack(bound):
    return np.where(np.isfinite(bound), 1e-6 * np.abs(bound), 0)


def apply(template, function, *parts):
    """An expression is its text, and a function from signals to (value, whether it met a NaN)."""

    def run(signals):
        values, spoilt = zip(*(part[1](signals) for part in parts), strict=True)
        result = function(*values)
        return result, any(spoilt) or bool(np.isnan(result).any())

    return template.format(*(part[0] for part in parts)), run


def leaf(text, read):
    return text, lambda signals: (read(signals), bool(np.isnan(read(signals)).any()))


leaves = st.one_of(
    st.sampled_from("ab").map(lambda name: leaf(name, lambda s: s[name])),
    st.integers(-4, 3).map(lambda i: leaf(f"a[{i}]", lambda s: s["a"][i])),
    NUMBERS.map(lambda n: leaf(f"({n})", lambda s: np.float64(n))),
)


def operations(table, template, *operands):
    return st.builds(
        lambda op, *parts: apply(template.replace("OP", op), table[op], *parts), st.sampled_from(list(table)), *operands
    )


numbers = st.recursive(
    leaves,
    lambda inner: st.one_of(
        operations(ARITHMETIC, "({} OP {})", inner, inner),
        operations(FUNCTIONS, "OP({})", inner),
        inner.map(lambda x: apply("(-{} ** 2)", lambda v: -(v**2), x)),
        operations(COMPARISONS, "{} OP {}", inner, inner).map(
            lambda t: apply("count({})", lambda v: np.float64(np.sum(v)), t)
        ),
    ),
    max_leaves=5,
)
truths = st.recursive(
    operations(COMPARISONS, "{} OP {}", numbers, numbers),
    lambda inner: st.one_of(
        operations({"and": np.logical_and, "or": np.logical_or}, "({} OP {})", inner, inner),
        inner.map(lambda t: apply("(not {})", np.logical_not, t)),
    ),
    max_leaves=3,
)


def judged(text, a, b):
    try:
        return judge(text, {"a": a, "b": b}, SIGNALS)
    except InputError as error:
        assume(not any(idle in str(error) for idle in ("none of them reads", "always 0")))
        raise


@given(truths, VALUES, VALUES)
def test_verdicts_agree_with_plain_numpy(expression, a, b):
    text, run = expression
    results = judged(text, a, b)
    for row in range(len(a)):
        with np.errstate(all="ignore"):
            truth, met_nan = run({"a": a[row], "b": b[row]})
        assert results.violated_limits[row, 0] == (met_nan or not np.all(truth)), text
        if not met_nan:
            assert results.violated[row, :-2].tolist() == np.logical_not(truth).ravel().tolist(), text


@given(numbers, VALUES, VALUES)
def test_ratios_agree_with_plain_numpy_and_with_the_torch_reading(expression, a, b):
    text, run = expression
    results = judged(f"{text} <= 2", a, b)
    tensors = Evaluation({"a": torch.tensor(a), "b": torch.tensor(b)}, torch)
    in_torch = tensors.value(results.limits.stated[0].tree.args[0]).numpy()
    for row in range(len(a)):
        with np.errstate(all="ignore"):
            value, met_nan = run({"a": a[row], "b": b[row]})
        if not met_nan and np.isfinite(value).all():
            np.testing.assert_allclose(results.sides[row, 0, :-2], np.ravel(value), atol=1e-12, err_msg=text)
            np.testing.assert_allclose(results.score[row, :-2], np.ravel(value) / 2, 2e-6, 1e-12, err_msg=text)
            np.testing.assert_allclose(in_torch[row], value, atol=1e-12, err_msg=text)


@given(st.text("ab01.e+-*/()[],:<>= uAmsnotr²µ", max_size=25))
def test_any_text_is_a_limit_or_a_clear_error(text):
    try:
        results = judge(text, {"a": np.ones((1, 3)), "b": np.ones((1, 3))}, SIGNALS)
    except InputError as error:
        assert str(error).startswith("limits")
    else:
        assert results.violated.shape == (1, results.limits.sites)
