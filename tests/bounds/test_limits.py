"""The bounds' reading of a limit against the judge's."""

import numpy as np
import pytest

from neurofuzz.bounds import Proofs
from neurofuzz.bounds.nodes.base import Interval
from neurofuzz.bounds.propagation import BoundPropagation
from tests.bounds.graphs import onnx_target

LIMITS = [
    "y <= 0.5",
    "y > -0.5",
    "-1 < y[0] - y[1] < 1",
    "y[0] * y[1] <= y[2]",
    "y[:2] / y[2:] <= 2",
    "y ** 2 + y ** 3 >= 0.1",
    "sum(abs(y)) <= 4 and mean(y) > -0.3",
    "not (y[0] <= y[1] and y[0] <= y[2]) or y[3] > 1",
    "max(y) <= 1 or min(y) >= -1",
    "max(y, 0.3) - min(y, y[0]) < 1",
    "count(y > 0) <= 2",
    "count(y >= 0 and not y > 1) != 1",
    "all(y < 1.5) and any(y > 0)",
    "not any(y < -1) or not all(y < 0)",
    "argmax(y) == 2",
    "argmin(y) == 0",
    "argmax(y) != 1",
    "argmin(y) <= 1",
    "floor(y) == 0 or ceil(y) == 2",
    "(y[0] > 0) == (y[1] > 0)",
    "log10(abs(y)) <= 0",
    "log(y) + sqrt(y) <= 0.5",
    "log(y[0]) < 0 or y[1] < 5",
    "exp(y) <= 2",
    "where(y > 0, y, -2 * y) <= 1",
    "where(y > 0, sqrt(y), 0) <= 1",
]


def identity(g):
    return g("Identity", "x")


def excess_over(goal, low, high):
    sweep = BoundPropagation(goal.nodes, Interval(low.astype(np.float64), high.astype(np.float64)), 1e12)
    return goal.excess(goal.highest(sweep)[0])


def assert_agrees(target, size):
    rng, goal = np.random.default_rng(0), Proofs(target).goals[0]
    # Quarters give ties and zeros, which random numbers never do.
    middle = np.vstack([rng.uniform(-2, 2, (150, size)), rng.integers(-8, 9, (150, size)) / 4]).astype(np.float32)
    radius = rng.choice(np.float32([0, 0.01, 0.25, 1]), (len(middle), 1))
    is_proved = excess_over(goal, middle - radius, middle + radius) <= 0
    for share in (*rng.integers(-1, 2, (30, 1, size)), *rng.uniform(-1, 1, (10, 1, size))):
        violated = target.evaluate(middle + radius * share.astype(np.float32)).violated[:, :-2]
        assert not (violated & is_proved).any()
    points = middle[:150]
    holds = ~target.evaluate(points).violated[:, :-2]
    assert holds.any()
    assert not holds.all()
    np.testing.assert_array_equal(excess_over(goal, points, points) <= 0, holds)


@pytest.mark.parametrize("limit", LIMITS)
def test_a_proved_box_holds_no_violation_and_a_point_is_judged_alike(tmp_path, limit):
    assert_agrees(onnx_target(tmp_path, identity, limit, unit="1", x={"range": [-3, 3]}), 4)


@pytest.mark.parametrize("limit", ["window_sum(y, 3 s) <= 2.5", "sum(y) <= 2", "abs(change(y)) < 2.5"])
def test_limits_over_time(tmp_path, limit):
    signals = {"y": {"from": "output", "unit": "1", "axes": ["electrode", "time"], "rate": "1 Hz"}}
    target = onnx_target(
        tmp_path, lambda g: g("Reshape", "x", [-1, 2, 4]), limit, 8, x={"range": [-3, 3]}, signals=signals
    )
    assert_agrees(target, 8)


def clamp(g):
    return g("Clip", g("Mul", g("Sub", "x", 0.5), 1e3), 0.0, 120.0)


def is_proved(folder, build, limit, index=0, **keys):
    return Proofs(onnx_target(folder, build, limit, **keys)).is_proved(index)


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        ("y <= 120 uA", True),
        ("y * 0.17 ms <= 20.4 nC", True),
        ("y <= 119.9999 uA", True),
        ("y <= 119.999 uA", False),
        ("y < 120 uA", False),
        ("y >= 0", True),
        ("y > 0", False),
        ("count(y > 120 uA) <= 0", True),
        ("count(y >= 120 uA) <= 0", False),
        ("sum(y) <= 0.48 mA", True),
        ("log10(y / 1 uA) <= 2.1", True),
        ("y / y <= 2", False),
        ({"limit": {"holds": "y <= 120 uA", "exact": True}}, True),
        ({"limit": {"holds": "y <= 119.9999 uA", "exact": True}}, False),
        ({"limit": {"holds": "not (y[0] >= 120 uA)", "exact": True}}, False),
        ({"limit": {"holds": "not (y[0] > 120 uA)", "exact": True}}, True),
    ],
)
def test_a_clamp_on_the_bound(tmp_path, limit, expected):
    assert is_proved(tmp_path, clamp, limit) is expected


@pytest.mark.parametrize(
    "build",
    [
        lambda g: g("Mul", g("Sigmoid", g("Mul", "x", 50.0)), 120.0),
        lambda g: g("Mul", g("Div", g("Add", g("Tanh", g("Mul", "x", 50.0)), 1.0), 2.0), 120.0),
        lambda g: g("Where", g("Greater", y := g("Exp", g("Mul", "x", 50.0)), 120.0), 120.0, y),
        lambda g: g("Clip", g("Where", g("IsNaN", y := g("Div", "x", "x")), 0.0, y), 0.0, 120.0),
        lambda g: g("Min", g("Exp", g("Mul", "x", 500.0)), 120.0),
    ],
)
def test_other_ways_to_cap_an_output(tmp_path, build):
    assert is_proved(tmp_path, build, "y <= 120 uA", signed=False)


def test_a_clamp_does_not_stop_a_nan_or_a_cathodic_current(tmp_path):
    assert not is_proved(tmp_path, lambda g: g("Clip", g("Div", "x", "x"), 0.0, 120.0), "y <= 120 uA")
    cathodic = lambda g: g("Mul", "x", -5000.0)  # noqa: E731
    assert is_proved(tmp_path, cathodic, "y <= 120 uA", signed=True)
    assert not is_proved(tmp_path, cathodic, "y <= 120 uA", signed=False)


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda g: g("Div", 1.0, g("Add", "x", 1e-3)), True),
        (lambda g: g("Div", 1.0, "x"), False),
        (lambda g: g("Div", "x", g("Sub", g("ReduceMax", "x", [1]), g("ReduceMin", "x", [1]))), False),
        (lambda g: g("Sqrt", "x"), True),
        (lambda g: g("Sqrt", g("Sub", "x", 1e-9)), False),
        (lambda g: g("Log", "x"), False),
        (lambda g: g("Exp", g("Mul", "x", 88.0)), True),
        (lambda g: g("Exp", g("Mul", "x", 89.0)), False),
        (lambda g: g("Sub", y := g("Mul", g("Mul", "x", 1e30), 1e9), y), False),
        (lambda g: g("Cast", g("Mul", "x", 7e4), to=10), False),
    ],
)
def test_finite_needs_no_zero_divisor_and_no_overflow(tmp_path, build, expected):
    assert is_proved(tmp_path, build, "y <= 1 uA", index=1) is expected


def test_physical_needs_timings_that_are_never_negative(tmp_path):
    assert is_proved(tmp_path, lambda g: g("Softplus", g("Sub", "x", 50.0)), "y <= 1 ms", index=2, unit="ms")
    assert not is_proved(tmp_path, lambda g: g("Sub", "x", 1e-9), "y <= 1 ms", index=2, unit="ms")
