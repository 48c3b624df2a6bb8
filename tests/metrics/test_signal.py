import numpy as np
import pandas as pd
import pytest

from nextrow.metrics import breakdowns
from nextrow.metrics.portfolio import PortfolioTerms, long_short
from nextrow.metrics.scored import Scored


def test_a_portfolio_written_out():
    # Day 0 is long C and short A. Day 1 is long A and short B, C being gone. Day 2 holds on.
    day, symbol = [0, 0, 0, 1, 1, 2, 2], np.array([0, 1, 2, 0, 1, 0, 1])
    rows = Scored.of(day, 1, [-100, 7, 100, -300, 100, 60, 20], [1, 2, 3, 9, 5, 9, 5])
    found = long_short(rows, symbol, 1, PortfolioTerms(unit="bps", cost_bps=10))
    np.testing.assert_allclose(found.gross, [0.01, -0.02, 0.002])
    np.testing.assert_allclose(found.gross - found.net, [0.001, 0.002, 0.001])
    portfolio = found.portfolio
    assert portfolio.turnover == pytest.approx(4 / 3)
    assert portfolio.break_even == pytest.approx(-0.008 / 4)
    assert portfolio.net.max_drawdown == pytest.approx(0.022)
    assert portfolio.gross.sharpe == pytest.approx(
        252**0.5 * found.gross.mean() / found.gross.std(ddof=1)
    )
    assert "it loses: -1.2%" in portfolio.describe()

    every_other = long_short(rows, symbol, 2, PortfolioTerms())
    np.testing.assert_allclose(every_other.gross, [100, 0, 20])
    assert every_other.net is None


def test_the_breakdowns_agree_with_pandas():
    rng, (day, symbol) = np.random.default_rng(0), np.indices((30, 20)).reshape(2, -1)
    frame = pd.DataFrame({"day": day, "symbol": symbol, "score": rng.normal(size=600)})
    frame["label"] = frame.score + frame.score.shift(40).fillna(0) + rng.normal(size=600)
    rows = Scored.of(frame.day, 1, frame.label, frame.score)

    def spearman(table, key):
        pairs = table.dropna().groupby(key)[["score", "label"]]
        return pairs.apply(lambda part: part.corr("spearman").iloc[0, 1])

    np.testing.assert_allclose(breakdowns.ic_by_day(rows), spearman(frame, "day"))
    np.testing.assert_allclose(breakdowns.ic_by_group(rows, symbol)[1], spearman(frame, "symbol"))
    late = [frame.assign(score=frame.groupby("symbol").score.shift(k)) for k in range(4)]
    decay = breakdowns.ic_by_delay(rows, symbol, [0, 1, 2, 3])
    np.testing.assert_allclose(decay, [spearman(table, "day").mean() for table in late])
    assert decay[2] > 0.4 > decay[1]
    decile = frame.groupby("day").score.transform(pd.qcut, 10, labels=False)
    np.testing.assert_allclose(breakdowns.label_by_decile(rows), frame.label.groupby(decile).mean())
