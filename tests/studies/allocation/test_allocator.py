import numpy as np
import pytest
from scipy.optimize import linprog

from nextrow import NextrowError
from nextrow.studies.allocation import Limits, best_allocation, mean_allocation, ramp_allocation
from nextrow.studies.allocation.gain import Gain
from nextrow.studies.allocation.options import Options


def random_problem(seed):
    """With ties, negative gains, idle budgets, and floors that bind or take all the room."""
    rng = np.random.default_rng(seed)
    n, cap = rng.integers(1, 60), rng.choice([1, 100, rng.uniform(0.1, 50)])
    protected, budget = rng.random(n) < rng.random(), rng.uniform(0, 1.2) * n * cap
    floor = min(budget, cap * protected.sum()) * rng.choice([0, 1, rng.random()])
    gains = (rng.normal(rng.choice([0, 3]), size=n) - protected).round(rng.choice([0, 6]))
    return gains, Limits(budget, cap, floor, protected), rng


def test_the_exact_allocation_earns_what_linprog_does():
    for seed in range(200):
        gains, limits, _ = random_problem(seed)
        rows = [np.ones(len(gains)), -1.0 * limits.protected]
        solved = linprog(-gains, rows, [limits.budget, -limits.floor], bounds=(0, limits.cap))
        allocation = best_allocation(gains, limits)
        assert allocation @ gains == pytest.approx(-solved.fun, abs=1e-7)
        if len(set(gains) - {0}) == len(gains):
            np.testing.assert_allclose(allocation, solved.x, atol=1e-7)


def test_every_allocation_is_feasible():
    for seed in range(500):
        gains, limits, rng = random_problem(seed)
        draws = gains + rng.normal(size=(7, len(gains)))
        for allocation in (
            best_allocation(gains, limits),
            mean_allocation(draws, limits),
            ramp_allocation(gains, limits, rng.uniform(0.01, 2)),
        ):
            assert 0 <= allocation.min() <= allocation.max() <= limits.cap
            assert allocation.sum() <= limits.budget + 1e-9
            assert allocation[limits.protected].sum() >= limits.floor - 1e-9


def test_the_contests_limits_give_the_top_500_and_a_ramp_over_ranks_350_to_650():
    gains, limits = np.arange(890.0, 0, -1), Limits(50_000, 100, 5_000, np.arange(890) < 66)
    assert best_allocation(gains, limits).tolist() == [100] * 500 + [0] * 390
    line = np.interp(np.arange(890) + 0.5, [350, 650], [100, 0])
    np.testing.assert_allclose(ramp_allocation(gains, limits), line, atol=1e-6)


def test_a_soft_allocation_keeps_binding_limits_with_no_tolerance():
    rng, limits = np.random.default_rng(0), Limits(50_000, 100, 5_000, np.arange(890) < 66)
    gains = rng.normal(9, size=(50, 890)) - 3 * limits.protected
    for allocation in (mean_allocation(gains, limits), ramp_allocation(gains[0], limits)):
        assert 49_999.99 < sum(allocation) <= 50_000
        assert 5_000 <= sum(allocation[:66]) < 5_000.01


def test_the_mean_allocation_is_the_mean_of_the_best():
    draws = np.array([[3, 2, 1], [3, 1, 2], [3, 2, 1], [1, 2, 3]])
    allocation = mean_allocation(draws, Limits(20, 10, 0, [False] * 3))
    np.testing.assert_allclose(allocation, [7.5, 7.5, 5])


def test_limits_scale_with_the_rows():
    limits = Limits(1000, 100, 400, np.arange(20) < 5)
    half = limits.scaled_to(np.arange(10) < 3)
    assert (half.budget, half.cap, half.floor) == (500, 100, 200)
    assert limits.scaled_to(np.arange(10) < 1).floor == 100


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ((10, 5, 11), "floor of 11 is over the budget of 10"),
        ((10, 5, 6), "floor of 6 cannot be met: .* at most 5 under the cap of 5"),
        ((10, -1, 0), "the cap is -1"),
        ((np.nan, 1, 0), "the budget is nan"),
    ],
)
def test_impossible_limits_are_named(limits, message):
    with pytest.raises(NextrowError, match=message):
        Limits(*limits, [True, False, False])


def test_the_default_gain_is_the_contests():
    y = np.array([0.02, 0.5])
    gain = Gain(Options().gain, y)
    np.testing.assert_allclose(gain(y), (3 - np.log(y + 0.01)) ** 2 / 1000)
    assert gain(np.array([-5.0])) == gain(y[:1])


@pytest.mark.parametrize(
    "formula", ["x + 1", "y +", "y.real", "print(y)", "log(y, y)", "'y'", "lag(y)", "cs_rank(y)"]
)
def test_a_gain_is_only_arithmetic(formula):
    with pytest.raises(NextrowError, match="gain"):
        Gain(formula, np.ones(2))


def test_a_gain_may_use_the_formulas_functions_of_a_row():
    y = np.array([1.0, 3.0])
    np.testing.assert_allclose(Gain("where(y > 2, ln(y), y^2)", y)(y), [1, np.log(3)])


def test_a_gain_must_suit_the_labels():
    with pytest.raises(NextrowError, match="not a number at the label -2"):
        Gain(Options().gain, np.array([1, -2, np.nan]))
