import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from nextrow.studies.trader import TradingEnv, read_tape, scoring
from nextrow.studies.trader.config import Terms
from nextrow.studies.trader.simulator import BUY, EQUITY, HOLD, ORDERS, SELL, Venue
from nextrow.studies.trader.stretches import Stretch

TERMS = Terms(cash=10_000, order_share=0.1, max_orders=2, fee=0.01, impact=0)


def test_a_written_out_day(make_frame):
    frame = make_frame([99, 99.5, 109.5, 119.5, 104.5, 90.5], spread=1, ts_in_delta=10**6)
    tape = read_tape(frame)
    market = Venue.from_tape(tape, TERMS)
    ledger = market.play(np.array([BUY, BUY, BUY, SELL, HOLD]))
    # 10 shares at 100 and 9 at 110; a third order is over the cap; 9 go at 104, and 10 at 90.
    assert ledger[:, 1].tolist() == [10, 19, 19, 10, 10, 0]
    cash = [8999.9, 8009.81, 8009.81, 8945.72, 8945.72, 9845.62]
    np.testing.assert_allclose(ledger[:, 0], cash)

    figures = scoring.score(tape, Stretch(0, market, np.zeros(0)), [ledger], np.zeros(6))
    assert figures["pnl"] == pytest.approx(-154.38)
    assert figures["max_drawdown"] == pytest.approx(8009.81 + 19 * 119 - 9845.62)
    assert figures["turnover"] == pytest.approx((1000 + 990 + 936 + 900) / 10_000)
    assert figures["costs"] == pytest.approx({"spread": 19, "fees": 0.38, "impact": 0})
    assert figures["n_orders"] == 4
    assert figures["original_reward"] == pytest.approx(-(1 + 10.5 + 15.5 + 3 * (0.1 + 0.3)))


def test_an_order_waits_for_a_good_quote_of_a_later_time(make_frame):
    times = 10**18 + np.array([0, 0, 1, 2, 3, 3])
    frame = make_frame([10, 11, 12, 13, 14, 15], spread=0, ts_event=times)
    frame.loc[3, "bid_px_00"] = 13.5
    assert Venue.from_tape(read_tape(frame), TERMS).quotes[:, 1].tolist() == [12, 12, 14, 14]


def test_impact_follows_the_square_root_law(make_frame):
    tape = read_tape(make_frame([100, 100.5] * 3000, spread=0, size=25))
    market = Venue.from_tape(tape, Terms(cash=10_050, order_share=1, fee=0), start=5000)
    paid = market.play(np.r_[HOLD, BUY, np.zeros(997)])[1, 6]
    assert paid == pytest.approx(100 * 0.3 * 0.5 * np.sqrt(100 / 25), rel=1e-5)


def test_the_books_reconcile_at_every_step():
    for seed in range(300):
        check_random_books(np.random.default_rng(seed))


def check_random_books(random):
    n, max_orders = random.integers(1, [120, 21]).tolist()
    actions = random.choice(3, n, p=random.dirichlet([1, 2, 1]))
    share, fee = random.choice([0.0025, 0.05, 0.4, 1]), random.choice([0, 0.003, 0.5])
    bid = 50 * np.exp(np.cumsum(random.normal(0, 0.02, n)))
    quotes = np.column_stack([bid, bid + random.uniform(0, 0.3, n), random.uniform(0, 1e-3, n)])
    terms = Terms(cash=1e6, order_share=share, max_orders=max_orders, fee=fee)
    ledger = Venue(quotes, terms).play(actions)
    cash, shares, orders, equity, spread, fees, impact, bought, sold = ledger.T
    bid, ask, unit_impact = np.vstack([quotes, quotes[-1]]).T
    traded, middle = np.diff(shares, prepend=0), (bid + ask) / 2

    def same(found, expected):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)

    same(fees, np.cumsum(fee * np.abs(traded)))
    same(impact[:-1], np.cumsum(unit_impact * np.abs(traded) ** 1.5)[:-1])
    same(bought - sold, np.cumsum(traded * np.where(traded > 0, ask, bid)))
    same(cash, 1e6 - bought + sold - fees - impact)
    same(equity, cash + shares * bid)
    # The same books from the other side: moves of the middle on what was held, less all costs.
    moves = np.cumsum(np.r_[0, shares[:-1] * np.diff(middle)])
    same(cash + shares * middle, 1e6 + moves - spread - fees - impact)
    assert (cash >= 0).all()
    assert ((orders >= 0) & (orders <= max_orders) & (shares >= orders) & (shares % 1 == 0)).all()
    assert ((shares == 0) == (orders == 0)).all()
    assert shares[-1] == 0
    before = np.r_[0, orders[:-2]]
    for action, held, after, money in zip(actions, before, orders, np.r_[1e6, cash], strict=False):
        wanted = np.clip(held + {HOLD: 0, BUY: 1, SELL: -1}[action], 0, max_orders)
        assert after == wanted or (action == BUY and after == held and money < 2e6 * share)


@pytest.mark.parametrize("length", [None, 50])
def test_gymnasiums_checker_passes(split, length):
    check_env(TradingEnv(split.train, length), skip_render_check=True)


def test_the_environment_training_outcomes_and_backtest_agree(split):
    market, env = split.test.market, TradingEnv(split.test)
    actions = np.random.default_rng(0).choice(3, len(market), p=[0.2, 0.42, 0.38])
    ledger = market.play(actions)
    orders = ledger[:-1, ORDERS].astype(int)
    rewards, after = market.outcomes(np.array([1]), len(market) - 1)
    taken = 0, np.arange(len(market) - 1), actions[1:], orders[:-1]
    np.testing.assert_array_equal(after[taken], orders[1:])
    # Training sizes held orders at the last bid, and the backtest at what they were bought for.
    np.testing.assert_allclose(rewards[taken], market.gains(ledger)[1:-1], rtol=0.02, atol=0.2)

    observation, _ = env.reset()
    np.testing.assert_array_equal(observation, [*split.test.history[split.test.start], -1])
    steps = [env.step(action) for action in actions]
    assert sum(step[1] for step in steps) == pytest.approx(ledger[-1, EQUITY] - 1e7)
    assert [step[2:4] for step in steps[-2:]] == [(False, False), (True, False)]


def test_a_cut_episode_is_truncated(split):
    env = TradingEnv(split.train, 2)
    env.reset(seed=0)
    assert [env.step(BUY)[2:4] for _ in range(2)] == [(False, False), (False, True)]
    assert env.account["orders"] >= 2


def test_intervals_cover_zero_on_noise_with_a_slow_position():
    random = np.random.default_rng(0)
    tests = [
        scoring.total_test(np.repeat(random.integers(2, size=20), 100) * random.normal(size=2000))
        for _ in range(300)
    ]
    assert 0.92 < np.mean([test.low < 0 < test.high for test in tests]) < 0.99
