"""Every rule of the relational prover against an SMT solver, in formats small enough for it to try all values."""

import os
import random
from math import inf

import numpy as np
import pytest
import z3

from neurofuzz.graph.node import Node
from neurofuzz.graph.session import run_node
from neurofuzz.relational import closeness
from neurofuzz.relational.closeness import Closeness, Excess
from neurofuzz.relational.formats import format_of
from neurofuzz.relational.goals import GoalProver
from neurofuzz.relational.intervals import LIBRARY_ERROR
from neurofuzz.relational.lowering import lowered_from
from neurofuzz.relational.products import ProductSearch
from neurofuzz.relational.term import ANYTHING, ValueRange
from tests.relational.smt import DOWN, SMALL, WIDE, Both, Twin, at_most, exact, is_finite, number, product, within

PROGRAMS = int(os.environ.get("NEUROFUZZ_SMT_PROGRAMS", "40"))
RANGES = [
    ANYTHING,
    ANYTHING,
    ValueRange(-248, 248),
    ValueRange(0, 248),
    ValueRange(0, 1),
    ValueRange(0.5, 12),
    ValueRange(-3, inf),
    ValueRange(-2, 0),
]
# For the second and third of three values. Three wide ranges would take the solver minutes.
NARROW = ValueRange(1, 1.9375), ValueRange(0.5625, 0.59375)
CONSTANTS = [0, -0.0, 1, 1, 0.5, 3, -1.5, 20, 0.1015625, 2.0**-9, 248, inf, -inf]


def random_program(seed):
    rng, twin = random.Random(seed), Twin()
    for _ in range(2):
        twin.leaf(rng.choice(RANGES))

    def operand(may_be_constant=True):
        if may_be_constant and rng.random() < 0.3:
            return twin.constant(rng.choice(CONSTANTS))
        return rng.choice([each for each in twin.numbers if each.format is SMALL][-4:])

    def condition(depth=1):
        kind = rng.random()
        if depth and kind < 0.35:
            return rng.choice([twin.all, twin.any])(condition(0), condition(0))
        truth = rng.choice([twin.le, twin.lt])(*rng.sample([operand(False), operand()], 2))
        return twin.no(truth) if kind > 0.7 else truth

    for _ in range(5):
        op = rng.choice(["sum", "sum3", "mul", "mul", "div", "min", "max", "abs", "neg", "ceil", "where", "wide"])
        if op in ("abs", "neg", "ceil"):
            getattr(twin, op)(operand(False))
        elif op == "where":
            twin.where(condition(), operand(), operand())
        elif op == "sum3":
            twin.sum(operand(False), operand(), operand())
        elif op == "wide":
            twin.cast(
                rng.choice([twin.mul, twin.div])(twin.cast(operand(False), WIDE), twin.cast(operand(), WIDE)), SMALL
            )
        else:
            getattr(twin, op)(*rng.sample([operand(False), operand()], 2))
    for _ in range(rng.randrange(3)):
        twin.assume(condition(), rng.random() < 0.5)
    return twin


def claims_about(twin):
    """All that the prover holds true of a program's numbers."""
    facts, first = twin.facts, {}
    if facts.is_impossible:
        yield z3.BoolVal(False)
        return
    for each in twin.numbers:
        known, twin_of = facts.range(each.term), first.setdefault(each.term, each)
        yield within(each, known)
        yield z3.Or(z3.fpEQ(exact(each), exact(twin_of)), z3.And(z3.fpIsNaN(each.value), z3.fpIsNaN(twin_of.value)))
        if each.term.zero_is_positive:
            yield z3.Not(z3.And(z3.fpIsZero(each.value), z3.fpIsNegative(each.value)))
        for earlier in (first[x] for x in lowered_from(each.term, facts) or () if x in first):
            yield z3.And(is_finite(earlier), z3.Not(z3.fpGT(product([each]), product([earlier]))))


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_ranges_facts_sharing_and_lowering_hold_in_random_programs(seed):
    twin = random_program(seed)
    assert twin.counterexample(*claims_about(twin)) is None


@pytest.mark.parametrize("seed", range(PROGRAMS // 2))
def test_bounds_on_products_hold_in_random_programs(seed):
    twin = random_program(1000 + seed)
    a, b = twin.numbers[-1], random.Random(seed).choice(twin.numbers)
    monomial = {a.term: 2} if a.term is b.term else {a.term: 1, b.term: 1}
    bound = ProductSearch(twin.algebra, {}, 1.0).bound(monomial, twin.facts).rest
    assert twin.counterexample(z3.Implies(z3.And(is_finite(a), is_finite(b)), at_most(product([a, b]), bound))) is None


def test_the_solver_does_find_a_false_claim():
    twin = Twin()
    x = twin.leaf(ValueRange(0.5, 12))
    assert twin.counterexample(at_most(exact(twin.mul(x, twin.div(twin.constant(7.5), x))), 7.5)) is not None


# Each gives the factor that brings `value` down to `bound`.
FACTORS = {
    "min(1, bound / value)": lambda t, value, bound: t.min(t.constant(1), t.div(bound, value)),
    "with a reciprocal": lambda t, value, bound: t.min(t.mul(t.div(t.constant(1), value), bound), t.constant(1)),
    "with an epsilon": lambda t, value, bound: t.min(t.div(bound, t.sum(value, t.constant(0.125))), t.constant(1)),
    "bound / max(value, bound)": lambda t, value, bound: t.div(bound, t.max(value, bound)),
    "where": lambda t, value, bound: t.where(t.lt(bound, value), t.div(bound, value), t.constant(1)),
}


@pytest.mark.parametrize("name", FACTORS)
def test_a_rescaled_product_keeps_its_bound_but_for_rounding(name):
    twin = Twin()
    a, p, bound = twin.abs(twin.leaf(ValueRange(-14, 14))), twin.abs(twin.leaf(ValueRange(-14, 14))), twin.constant(6)
    scaled = twin.mul(a, FACTORS[name](twin, twin.mul(a, p), bound))
    found = ProductSearch(twin.algebra, {}, 7.5).bound({scaled.term: 1, p.term: 1}, twin.facts).rest
    assert 6 < found <= 7.5
    assert twin.counterexample(at_most(product([scaled, p]), found)) is None


@pytest.mark.parametrize("name", FACTORS)
def test_a_rescaled_vector_keeps_its_total_in_any_order_of_summation(name):
    twin = Twin()
    xs = [twin.abs(twin.leaf(each)) for each in (ValueRange(0, 60), *NARROW)]
    factor = FACTORS[name](twin, twin.sum(*xs), twin.constant(6))
    total = twin.sum(*(twin.mul(x, factor) for x in xs))
    ratio = GoalProver(twin.algebra).ratio(total.term, twin.algebra.constant(9.0), twin.facts)
    assert 6 / 9 < ratio <= 1
    assert twin.counterexample(at_most(exact(total), 9 * ratio)) is None


def test_a_factor_that_underflows_is_allowed_for():
    twin = Twin()
    x, bound = twin.abs(twin.leaf(ValueRange(-248, 248))), twin.constant(0.125)
    scaled = twin.where(twin.lt(bound, x), twin.mul(x, twin.div(bound, x)), x)
    found = ProductSearch(twin.algebra, {}, 0.3).bound({scaled.term: 1}, twin.facts).rest
    assert twin.counterexample(at_most(exact(scaled), 0.125 * 1.2)) is not None
    assert found < inf and twin.counterexample(at_most(exact(scaled), found)) is None


def test_a_factor_in_a_wider_format_is_rounded_once():
    twin = Twin()
    a, p = twin.leaf(ValueRange(-14, 14)), twin.leaf(NARROW[0])
    value = twin.mul(twin.abs(twin.cast(a, WIDE)), twin.cast(p, WIDE))
    lowered = twin.cast(twin.mul(twin.cast(a, WIDE), twin.div(twin.constant(5.5, WIDE), value)), SMALL)
    limited = twin.where(twin.lt(twin.constant(6, WIDE), value), lowered, a)
    found = ProductSearch(twin.algebra, {}, 6.1).bound({limited.term: 1, p.term: 1}, twin.facts).rest
    assert found <= 6.1 and a.term in lowered_from(limited.term, twin.facts)
    assert (
        twin.counterexample(at_most(product([limited, p]), found), z3.fpLEQ(product([limited]), product([a]))) is None
    )


def counted(twin, kept, most):
    total = twin.count([twin.lt(twin.constant(2), twin.abs(each)) for each in kept])
    truth = twin.le(total, twin.constant(most))
    return GoalProver(twin.algebra).holds(truth.term, twin.facts), twin.counterexample(truth.value) is None


@pytest.mark.parametrize(("k", "most", "holds"), [(1, 1, True), (2, 2, True), (2, 1, False)])
def test_a_scatter_at_k_indices_changes_at_most_k_elements(k, most, holds):
    twin = Twin()
    xs, algebra = [twin.leaf(ValueRange(-248, 248)) for _ in range(3)], twin.algebra
    row = algebra.row([x.term for x in xs])
    indices, places = [algebra.rank(row, None) for _ in range(k)], [z3.FreshConst(z3.BitVecSort(2)) for _ in range(k)]
    updates, kept = algebra.row([algebra.pick(row, index) for index in indices]), []
    for place, x in enumerate(xs):
        rest = twin.min(twin.max(x, twin.constant(-2)), twin.constant(2))
        term = algebra.scattered(place, 3, algebra.row(indices), updates, rest.term)
        kept.append(Both(term, z3.If(z3.Or([each == place for each in places]), x.value, rest.value), SMALL))
    assert counted(twin, kept, most) == (holds, holds)


@pytest.mark.parametrize(("is_strict", "most", "holds"), [(True, 1, True), (True, 0, False), (False, 2, False)])
def test_at_most_j_elements_are_over_the_largest_but_j(is_strict, most, holds):
    twin = Twin()
    xs = [twin.leaf(ValueRange(0, 248)) for _ in range(3)]
    row, (a, b, c) = twin.algebra.row([x.term for x in xs]), (x.value for x in xs)
    lower, higher = z3.If(z3.fpLT(a, b), a, b), z3.If(z3.fpLT(a, b), b, a)
    median = z3.If(z3.fpLT(c, lower), lower, z3.If(z3.fpLT(c, higher), c, higher))
    second = Both(twin.algebra.pick(row, twin.algebra.rank(row, 1)), median, SMALL)
    kept = [twin.where((twin.lt if is_strict else twin.le)(second, x), x, twin.constant(0)) for x in xs]
    assert counted(twin, kept, most) == (holds, holds)


# Each is made twice, and its sums may then come out differently.
EXPRESSIONS = {
    "a sum": lambda t, xs, _: t.sum(*xs),
    "a mean": lambda t, xs, _: t.div(t.sum(*xs), t.constant(3)),
    "a sum times a term": lambda t, xs, _: t.mul(t.sum(*xs), xs[0]),
    "a larger of two": lambda t, xs, _: t.max(t.sum(*xs), xs[1]),
    "a choice": lambda t, xs, _: t.where(t.lt(xs[0], xs[1]), t.sum(*xs), xs[2]),
    "fewer terms": lambda t, xs, is_first: t.sum(*xs[: 2 if is_first else 3]),
    "both signs": lambda t, xs, _: t.sum(xs[0], t.neg(xs[1]), xs[2]),
    "a balance": lambda t, xs, _: t.abs(t.sum(xs[0], t.neg(xs[1]), xs[2])),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_one_expression_summed_in_two_orders_stays_close(name):
    twin = Twin()
    xs = [twin.leaf(each) for each in (ValueRange(2, 3), *NARROW)]
    a, b = (EXPRESSIONS[name](twin, xs, is_first) for is_first in (True, False))
    share, amount = Closeness(twin.facts).excess(a.term, b.term)
    slack = z3.fpMul(DOWN, z3.fpAbs(exact(b)), number(share, DOWN))
    most = z3.fpAdd(DOWN, z3.fpAdd(DOWN, exact(b), slack), number(amount, DOWN))
    assert twin.counterexample(z3.fpLEQ(exact(a), most)) is None


@pytest.mark.parametrize(("checked", "holds"), [(6, True), (8, False)])
@pytest.mark.parametrize("is_floor", [False, True])
def test_a_check_in_the_graph_carries_over_only_with_room_for_rounding(checked, holds, is_floor):
    twin = Twin()
    xs = [twin.leaf(each) for each in (ValueRange(0, 12), *NARROW)]
    if is_floor:
        twin.assume(twin.le(twin.constant(8), twin.sum(*xs)))
        truth = twin.le(twin.constant(checked), twin.sum(*xs))
    else:
        twin.assume(twin.le(twin.sum(*xs), twin.constant(checked)))
        truth = twin.le(twin.sum(*xs), twin.constant(8))
    assert GoalProver(twin.algebra, only_checks=True).holds(truth.term, twin.facts) == holds
    assert (twin.counterexample(truth.value) is None) == holds


def test_a_check_that_one_sum_is_finite_says_nothing_of_the_same_sum_in_another_order():
    twin = Twin()
    xs = [twin.leaf(each) for each in (ValueRange(224, 248), ValueRange(4, 7.75), ValueRange(4, 4.25))]
    twin.assume(twin.lt(twin.sum(*xs), twin.constant(inf)))
    truth = twin.le(twin.cast(twin.sum(*xs), WIDE), twin.constant(4096, WIDE))
    assert twin.counterexample(truth.value) is not None
    assert not GoalProver(twin.algebra).holds(truth.term, twin.facts)


def test_a_checked_disjunction_carries_over_and_its_alternatives_do_not():
    twin = Twin()
    x, y = twin.leaf(ValueRange(0, 12)), twin.leaf(ValueRange(0, 12))
    twin.assume(twin.any(twin.le(x, twin.constant(2)), twin.le(y, twin.constant(2))))
    wider = [twin.le(each, twin.constant(3)) for each in (x, y)]
    for truth, holds in ((twin.any(*wider), True), (wider[0], False)):
        assert (
            GoalProver(twin.algebra).holds(truth.term, twin.facts)
            == holds
            == (twin.counterexample(truth.value) is None)
        )


@pytest.mark.parametrize("exact_excess", [Excess(0.0, 0.0), Excess(1e-13, 1e-3)])
def test_rounding_by_a_library_is_added_to_an_excess(exact_excess):
    """No solver has a floating-point logarithm, so this is over the reals, with each result off by the allowance."""
    found, (a, b, rounded_a, rounded_b) = closeness._rounded(exact_excess, LIBRARY_ERROR, 1e-9), z3.Reals("a b x y")

    def real(value):
        return z3.Q(*value.as_integer_ratio())

    solver = z3.Solver()
    solver.add(a <= b + real(exact_excess.share) * z3.Abs(b) + real(exact_excess.amount))
    for value, rounded in ((a, rounded_a), (b, rounded_b)):
        solver.add(z3.Abs(rounded - value) <= real(LIBRARY_ERROR) * z3.Abs(value) + real(1e-9))
    solver.add(rounded_a > rounded_b + real(found.share) * z3.Abs(rounded_b) + real(found.amount))
    assert solver.check() == z3.unsat


def on_runtime(op, *operands):
    return run_node(Node(op, tuple("ab"[: len(operands)]), ("y",), {}, 17), operands)[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_runtime_rounds_as_the_rules_assume(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    a, b = (2 ** rng.uniform(info.minexp - info.nmant, info.maxexp - 1, 5000) for _ in range(2))
    a, b = a.astype(dtype), b.astype(dtype)
    with np.errstate(all="ignore"):
        for op, function in (("Add", np.add), ("Mul", np.multiply), ("Div", np.divide)):
            for pair in ((a, b), (a, b[:1]), (a[:1], b)):
                assert np.array_equal(on_runtime(op, *pair), function(*pair))
    doubles = 2 ** rng.uniform(-160, 135, 2000)
    with np.errstate(over="ignore"):
        assert [format_of(np.dtype(dtype)).nearest(x) for x in doubles.tolist()] == doubles.astype(dtype).tolist()


def test_both_libraries_stay_within_the_allowance():
    x = 10 ** np.random.default_rng(0).uniform(-3, 2.5, 5000)
    wide = x.astype(np.longdouble)
    for found, true in (
        ((on_runtime("Log", x), np.log(x), np.log10(x) * np.log(10)), np.log(wide)),
        ((on_runtime("Exp", x), np.exp(x)), np.exp(wide)),
        ((on_runtime("Sqrt", x), np.sqrt(x)), np.sqrt(wide)),
        ((on_runtime("Pow", x, x / 9), x ** (x / 9)), wide ** (x / 9)),
    ):
        assert all((abs(each - true) <= LIBRARY_ERROR / 2 * abs(true)).all() for each in found)
