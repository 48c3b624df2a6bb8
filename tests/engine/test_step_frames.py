"""A live frame's keys must become the numbers that the reader made of them in training."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nextrow import load_data
from nextrow.engine.columns import Codes
from nextrow.engine.step_frames import StepFrames

STAMPS = pd.date_range("2023-11-05 00:30", periods=4, freq="50min", tz="America/New_York")
PLAIN = pd.date_range("2023-11-05 09:30", periods=4, freq="1500ms")
KEYS = {
    "zoned": {"timestamp": STAMPS},
    "text": {"timestamp": PLAIN.astype(str)},
    "unix": {"timestamp": PLAIN.as_unit("ms").astype(int)},
    "dates": {"date": pd.date_range("2023-11-05", periods=4).date},
    "clock text": {"date": "2023-11-05", "time": PLAIN.strftime("%H:%M:%S.%f")},
    "clock": {"date": 7, "time": PLAIN.time},
    "day and stamp": {"date": 7, "time": PLAIN},
    "seconds": {"date": 7, "time": [1, 2, 3, 540]},
}


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("keys", KEYS)
def test_a_stream_reads_keys_as_training_did(keys, form):
    others = {"ticker": list("BABA"), "kind": ["u", None, "v", "u"], "x": 0.5, "y": [1, 2, 3, 4]}
    table = pd.DataFrame(KEYS[keys] | others)
    store = load_data(table, target="y")
    frames = StepFrames(store.schema.model_dump(), ["y"], Codes(store.symbols, grows=True))
    wanted = np.column_stack([store.date, store.time, store.symbol, store.weight, store.features])
    np.testing.assert_array_equal(frames.test(form(table)), wanted)
    np.testing.assert_array_equal(frames.lags(form(table)), np.c_[wanted[:, 1:3], store.resp])


def test_symbols_are_known_by_name_or_by_number():
    assert Codes(["B", "007"], grows=True)(["007", "C", "B", "C"]).tolist() == [1, 2, 0, 2]
    assert Codes([], grows=True)(["600519", 3]).tolist() == [600519, 3]
