import numpy as np
import pandas as pd
import pytest

import nextrow


def test_a_run_says_what_its_signal_is_worth(trees):
    rng, (hour, coin) = np.random.default_rng(0), np.indices((400, 14)).reshape(2, -1)
    x, other, noise = rng.normal(size=(3, len(hour)))
    table = pd.DataFrame({"coin": [f"<C${c}$>" for c in coin], "x": x, "other": other})
    table["at"] = pd.Timestamp("2022-01-01") + pd.to_timedelta(6 * hour, "h")
    table["fwd_6h"] = 10 * (np.where(coin == 3, -1, 1) * x + noise)
    config = trees() | {"portfolio": {"unit": "bps", "cost_bps": 20}}
    config["models"]["line"] = {"kind": "ridge"}
    run = nextrow.run(table, target="fwd_6h", day="at", symbol="coin", config=config, workers=0)

    signal = run.record.signal
    assert signal.label_by_decile[0] < -10 < 10 < signal.label_by_decile[-1]
    assert signal.ic_by_delay["0"] > 0.4 > 0.1 > signal.ic_by_delay["1"]
    assert min(signal.ic_by_symbol, key=signal.ic_by_symbol.get) == "<C$3$>"
    assert list(signal.ic_by_time) == ["00:00:00", "06:00:00", "12:00:00", "18:00:00"]
    assert next(iter(signal.leanings["trees"])) == "x"
    wanted = run.out_of_fold["score_trees"].corr(run.out_of_fold["score_line"])
    assert signal.family_correlations["trees"]["line"] == pytest.approx(wanted, abs=1e-3)
    assert signal.portfolio.net.total < 0 < signal.portfolio.gross.total
    assert "After 20 bps a trade it loses" in repr(run)
    page = run.report.read_text()
    assert "Worst: &lt;C$3$&gt;" in page
    assert "Kaggle" not in page
