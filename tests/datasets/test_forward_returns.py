import numpy as np
import pandas as pd
import pytest

from nextrow import NextrowError, load_data
from nextrow.datasets.prepare import open_store
from nextrow.datasets.schema import DataOptions
from nextrow.engine.reveal import Reveal


def bars(frequency):
    rng = np.random.default_rng(0)
    keys = pd.MultiIndex.from_product([pd.date_range("2024", periods=60, freq=frequency), [*"ABC"]])
    frame = keys.to_frame(name=["time", "symbol"], index=False)
    frame["close"] = np.exp(0.01 * rng.normal(size=(60, 3)).cumsum(axis=0)).ravel()
    return frame.sample(frac=0.9, random_state=0)


def test_labels_are_the_symbols_moves_over_the_tables_steps():
    frame = bars("D")
    kinds = ("return", "log_return", "excess_return", "change")
    store = load_data(frame, target=", ".join(f"forward_{kind}(close, 3)" for kind in kinds))
    now = frame.pivot_table("close", "time", "symbol")
    move = now.shift(-3) / now - 1
    wanted = [move, np.log1p(move), move.sub(move.mean(axis=1), axis=0), now.shift(-3) - now]
    np.testing.assert_allclose(
        store.returns.T, [w.to_numpy()[now.notna()] for w in wanted], atol=1e-12
    )
    schema = store.schema
    assert (schema.features, schema.horizon, schema.reveal) == (("close",), 3, Reveal(3))
    later = open_store(frame[frame["time"] > "2024-02-01"], DataOptions(), like=schema)
    np.testing.assert_array_equal(later.returns, store.returns[-len(later) :])


def test_a_label_is_never_revealed_before_its_last_price():
    frame, target = bars("6h"), "forward_return(close, 5)"
    schema = load_data(frame, target=target).schema
    assert (schema.horizon, schema.reveal) == (2, Reveal(3))
    assert load_data(frame, target=target, reveal="5 steps").schema.reveal == Reveal(5, "steps")
    for reveal in ("4 steps", "2 days"):
        with pytest.raises(NextrowError, match="would be seen early"):
            load_data(frame, target=target, reveal=reveal)
    with pytest.raises(NextrowError, match="would be seen early"):
        open_store(bars("D"), DataOptions(), like=schema)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "close, forward_return(close, 1)"}, "a feature cannot be"),
        ({"features": "forward_return(close, 2)"}, "no column"),
        ({"target": "forward_return(close, 0)"}, r"as in forward_return\(close, 5\)"),
        ({"target": "forward_return(clos, 1)"}, "did you mean 'close'"),
        ({"target": None, "returns": "forward_return(close, 1)", "features": "close"}, "--symbol"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(NextrowError, match=message):
        load_data(bars("D"), **{"target": "forward_return(close, 1)"} | options)
