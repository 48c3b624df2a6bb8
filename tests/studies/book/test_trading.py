import numpy as np
import pandas as pd
import polars as pl
import pytest

from nextrow.studies.book import StudySettings, labels, scoring, trading

SETTINGS = StudySettings(fee=0.001, min_hold_seconds=3)


def path_of(wishes, is_live=True, expected=1.0):
    """A mid of 100, 101, ... and a spread of 1. A wish is b to buy, c to close, or a dot."""
    mid = 100.0 + np.arange(len(wishes))
    return pd.DataFrame(
        {
            "time": pd.date_range("2021-04-01", periods=len(mid), freq="s"),
            "mid": mid,
            "best_bid": mid - 0.5,
            "best_ask": mid + 0.5,
            "is_live": is_live,
            "signal_score": ["c.b".index(wish) - 1 for wish in wishes],
            "buy_threshold": 0.5,
            "close_threshold": -0.5,
            "smoothed_return": expected,
            "round_trip_cost": 0.01,
        }
    )


def positions(path, settings=SETTINGS, hurdle=1):
    return "".join(map(str, trading.trade(path, settings, hurdle).path["position"]))


def test_the_band_covers_two_fees_and_the_spread():
    mid = np.array([100, 100.29, 100, 100.31, 100, 100])
    bars = pl.DataFrame({"best_bid": mid - 0.05, "best_ask": mid + 0.05})
    settings = StudySettings(horizon_seconds=1)
    labelled = labels.with_targets(bars, settings)
    expected = ["mild", "mild", "positive", "negative", "mild", None]
    assert labelled["target_label"].to_list() == expected
    assert labelled["target_ret"][2] == pytest.approx(0.0031)
    halted = labels.with_targets(bars.with_columns(is_live=np.arange(6) != 3), settings)
    assert halted["target_class"].to_list() == [1, 1, None, None, 1, None]


def test_folds_written_out():
    folds = labels.walk_forward(300, StudySettings(n_folds=2, horizon_seconds=10))
    assert folds == [((0, 61), (72, 89), (100, 199)), ((0, 141), (152, 189), (200, 299))]


@pytest.mark.parametrize("stop_share", [0.05, 0.2, 0.5])
@pytest.mark.parametrize("horizon", [1, 7, 180])
def test_no_label_reaches_the_next_part_at_the_shortest_length(horizon, stop_share):
    settings = StudySettings(horizon_seconds=horizon, stop_share=stop_share)
    for fit, stop, test in labels.walk_forward(labels.bars_needed(settings), settings):
        assert fit.last + horizon < stop.first <= stop.last < test.first - horizon


def test_the_signal_and_its_lagged_thresholds():
    negative, mild, positive = np.random.default_rng(0).dirichlet([1, 1, 1], 100).T
    chances = {"prob_negative": negative, "prob_mild": mild, "prob_positive": positive}
    settings = StudySettings(smoothing_seconds=3, window_minutes=1)
    path = trading.with_signal(pd.DataFrame(chances | {"expected_return": 0}), settings)
    edge = (positive - negative) * (1 - mild)
    signal = [edge[0]]
    for value in edge[1:]:
        signal.append((signal[-1] + value) / 2)
    np.testing.assert_allclose(path["signal_score"], signal)
    thresholds = path.loc[80, ["close_threshold", "buy_threshold"]]
    np.testing.assert_allclose(thresholds, np.quantile(signal[20:80], [0.1, 0.9]))


@pytest.mark.parametrize(
    ("wishes", "expected"),
    [
        (".b....c...", "0011111000"),
        ("bcc..c....", "0111110000"),  # too early to close
        ("bccccb....", "0111001110"),  # closed at the end
        ("........bb", "0000000000"),
    ],
)
def test_orders_are_met_at_the_next_bar(wishes, expected):
    assert positions(path_of(wishes)) == expected


def test_no_trade_at_a_quote_that_is_not_live():
    is_live = ~np.isin(np.arange(10), [1, 6])
    assert positions(path_of("bb...cc...", is_live)) == "0011111000"


def test_the_hurdle():
    assert positions(path_of("b....", expected=0.009)) == "00000"
    assert positions(path_of("b....", expected=0.011)) == "01110"
    assert positions(path_of("b....", expected=-1), hurdle=0) == "01110"


def test_a_trade_buys_the_ask_sells_the_bid_and_pays_two_fees():
    outcome = trading.trade(path_of("b..c.b.."), SETTINGS, 1)
    nets = np.array([103.5 / 101.5, 106.5 / 106.5]) * 0.999 / 1.001
    np.testing.assert_allclose(outcome.trades["net_return"], nets - 1)
    figures = scoring.trading_figures(outcome, SETTINGS)
    assert figures["net_return"] == pytest.approx(nets.prod() - 1)
    assert figures["gross_return"] == pytest.approx(104 / 101 * 107 / 106 - 1)
    assert (figures["turnover"], figures["win_rate"], figures["exposure"]) == (4, 0.5, 0.5)
    assert list(trading.trade_events(outcome.path)["price"]) == [101.5, 103.5, 106.5, 106.5]


def test_a_position_left_open_is_valued_at_the_mid():
    path, trades = trading.trade(path_of("b...."), StudySettings(close_position=False), 1)
    assert path["net_equity"].iloc[-1] == pytest.approx(104 / (101.5 * 1.001))
    assert trades["net_return"][0] == pytest.approx(104 / (101.5 * 1.001) - 1)


def test_being_long_in_a_rising_market_is_no_edge():
    settings = StudySettings(horizon_seconds=1)
    figures = scoring.trading_figures(trading.buy_and_hold(path_of("." * 300), settings), settings)
    assert figures["net_interval"][0] > 0
    assert not scoring.has_edge(figures)
