import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nextrow


@pytest.fixture
def panel():
    rng = np.random.default_rng(0)
    frame = pd.MultiIndex.from_product([range(100), range(15)]).to_frame(False, ["date", "symbol"])
    frame[["x", "noise", "y"]] = rng.normal(size=(len(frame), 3))
    frame["y"] -= 0.5 * frame["x"] * np.where(frame["date"] < 35, 1, 0.3)
    return frame.assign(x=frame["x"].mask(rng.random(len(frame)) < 0.2))


def screened(table):
    formulas = {"cube": "-x ** 3", "market": "cs_mean(noise)"}
    result = nextrow.screen_features(table, "report", target="y", formulas=formulas)
    return {feature["name"]: feature for feature in result.metrics["features"]}


def test_ics_stability_and_twins_of_the_training_days(panel):
    found, training = screened(panel), panel[panel["date"] < 70]
    daily = training.groupby("date")[["x", "y"]].apply(lambda d: d.x.corr(d.y, "spearman"))
    x = found["x"]
    assert x["ic"] == pytest.approx(daily.mean(), abs=1e-6)
    assert x["by_part"] == pytest.approx([*map(np.mean, np.array_split(daily.values, 4))], abs=1e-6)
    assert x["same_sign"] == (daily < 0).mean()
    assert x["low"] < x["ic"] < x["high"] < 0
    assert x["missing"] == pytest.approx(training["x"].isna().mean())
    assert x["twins"] == pytest.approx({"cube": -1})
    assert (found["noise"]["is_clear"], found["noise"]["twins"]) == (False, {})
    assert found["market"]["ic"] is None
    assert screened(panel.assign(y=panel["y"].where(panel["date"] < 70, panel["noise"]))) == found


def test_the_command_writes_the_table_and_the_report(panel, command):
    panel[::-1].to_csv("panel.csv", index=False)
    words = ["features", "panel.csv", "--out", "out.csv", "--target", "y", "--report", "report"]
    done = command(*words, "--formula", "up = x >= lag(x)")
    assert done.returncode == 0, done.stderr
    before = panel.groupby("symbol")["x"].shift()
    wanted = (panel["x"] >= before).astype(float).where((panel["x"] - before).notna())
    pd.testing.assert_frame_equal(
        pd.read_csv("out.csv"),
        panel[["date", "symbol"]].assign(up=wanted)[::-1].reset_index(drop=True),
    )
    features = json.loads(Path("report/metrics.json").read_bytes())["features"]
    assert {feature["name"] for feature in features} == {"x", "noise", "up"}
    assert "NAME=FORMULA" in command(*words, "--formula", "x==1").stderr
