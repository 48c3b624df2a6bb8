import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from nextrow import NextrowError, load_data, make_stand_in
from nextrow.datasets.steps import each_step, labels_of
from nextrow.datasets.synthetic.stand_in import expected_returns
from nextrow.io.sources import open_table


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("contest") / "train.parquet"
    return make_stand_in(path, days=24, rows=4000, signal=4, protocol="batches")


@pytest.fixture
def frame(folder):
    return pl.read_parquet(folder, hive_partitioning=False).sort("date_id", maintain_order=True)


def same_rows(found, wanted):
    for name in ("date", "time", "symbol", "weight", "returns", "features"):
        np.testing.assert_array_equal(getattr(found, name), getattr(wanted, name))


def test_the_stand_in_has_the_layout_and_symbols_come_and_go(folder, frame):
    assert (folder / "partition_id=9" / "part-0.parquet").is_file()
    assert frame.columns[:5] == ["date_id", "time_id", "symbol_id", "weight", "feature_00"]
    assert frame.columns[-10:-8] == ["feature_78", "responder_0"]
    assert frame.dtypes[:4] == [pl.Int16, pl.Int16, pl.Int8, pl.Float32]
    early, late = (set(frame.filter(pl.col("date_id") // 4 == n)["symbol_id"]) for n in (0, 5))
    assert early - late
    assert late - early

    store = load_data(folder)
    assert store.schema.returns[:2] == ("responder_6", "responder_0")
    np.testing.assert_array_equal(store.resp, frame["responder_6"])
    np.testing.assert_array_equal(store.features, frame[list(store.schema.features)])
    slope, _ = np.polyfit(expected_returns(folder, store), store.resp, 1)
    assert slope == pytest.approx(1, abs=0.1)


def test_every_way_of_saving_it_gives_the_same_rows(folder, frame):
    for (day,), rows in frame.partition_by("date_id", as_dict=True, include_key=False).items():
        Path(f"by-day/date_id={day}").mkdir(parents=True)
        rows = rows.rename(str.upper).cast({"FEATURE_09": pl.Float64}) if day == 3 else rows
        rows.write_parquet(f"by-day/date_id={day}/part-0.parquet")
    Path("by-day/_SUCCESS").touch()
    frame.write_csv("all.csv", separator=";")
    by_symbol = frame.sort("symbol_id", "time_id", maintain_order=True)
    wanted = load_data(folder)
    for data in (folder.parent, "by-day", frame.to_pandas(), by_symbol):
        same_rows(load_data(data), wanted)
    assert not load_data("by-day").notes
    np.testing.assert_allclose(load_data("all.csv").returns, wanted.returns, rtol=1e-6)
    renamed = frame.rename({"date_id": "d", "time_id": "t", "symbol_id": "s"})
    same_rows(load_data(renamed, day="d", time="t", symbol="s"), wanted)
    assert not load_data(frame, protocol="rows").schema.in_steps


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("symbol_id", 0, r"b.parquet, row 2, column 'symbol_id': .*b.parquet, row 1 has the same"),
        ("time_id", None, r"b.parquet, row 2, column 'time_id': the value is missing"),
        ("extra", 1, r"b.parquet: it and .*a.parquet differ in the columns 'extra'"),
    ],
)
def test_a_fault_names_its_partition(frame, column, value, message):
    first, second, *_ = frame.partition_by("date_id")
    second = second.to_pandas()
    second.loc[1, column] = value
    first.write_parquet("a.parquet")
    second.to_parquet("b.parquet")
    with pytest.raises(NextrowError, match=message):
        load_data(".")


def test_no_partition_is_left_out_in_silence(folder):
    shutil.copytree(folder, "copy")
    Path("copy/partition_id=4").rename("elsewhere")
    Path("copy/partition_id=4").symlink_to(Path("elsewhere").absolute())
    same_rows(load_data("copy"), load_data(folder))
    Path("elsewhere/part-0.parquet").rename("elsewhere/part-0.parquet.download")
    with pytest.raises(NextrowError, match="partition_id=4: a partition with no parquet file"):
        load_data("copy")


def test_prices_show_only_the_return_that_is_known_a_day_later():
    prices = pd.DataFrame(
        {"A": [10, 11, 12, 13.0], "B": [10, 9, 8, 9.0]}, pd.date_range("2020-01-06", periods=4)
    )
    store = load_data(prices, protocol="batches")
    first, second, *_ = each_step(store, slice(0, len(store)))
    assert first.revealed == slice(0, 0)
    _, symbol, labels, _ = labels_of(store, second.revealed)
    assert symbol.tolist() == [0, 1]
    np.testing.assert_allclose(labels, [[0.1], [-0.1]])


@pytest.mark.parametrize("names", [{"symbol": "stock"}, {"day": "session"}])
def test_a_column_under_another_name_still_gives_batches(frame, names):
    renamed = frame.rename({{"day": "date_id"}.get(k, "symbol_id"): v for k, v in names.items()})
    same_rows(load_data(renamed, **names), load_data(frame))


def test_no_pattern_takes_a_column_that_kaggle_does_not_show(folder):
    assert load_data(folder, features="*").schema.features == load_data(folder).schema.features


def test_a_kept_column_does_not_hold_the_others_in_memory(folder, frame):
    table, before = open_table(folder), pa.total_allocated_bytes()
    kept = [batch.frame["date_id"] for batch in table.batches(dict.fromkeys(table.columns))]
    assert sum(map(len, kept)) == len(frame)
    assert pa.total_allocated_bytes() - before < frame.estimated_size() / 10
