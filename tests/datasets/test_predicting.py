"""`nextrow predict` and `bundle.predict`."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import nextrow
from nextrow.cli.main import app

RELEASED = Path(__file__).parents[1] / "released"
SECTORS = {"bank": -1.0, "mine": 0.0, "tech": 2.0}
TREES = {"kind": "lightgbm", "rounds": 40, "feature_share": 1.0, "learning_rate": 0.3}


@pytest.fixture(scope="module")
def table():
    """The label follows a category, a feature far from zero, and one whose effect drifts."""
    rng = np.random.default_rng(0)
    stamps = pd.date_range("2024-01-01", periods=480, freq="6h", tz="Europe/Paris")
    index = pd.MultiIndex.from_product([stamps, list("HGFEDCBA")], names=["timestamp", "ticker"])
    frame, (far, x, noise) = index.to_frame(index=False), rng.normal(size=(3, len(index)))
    frame = frame.assign(sector=rng.choice([*SECTORS], len(x)), far=1.7e9 + 10 * far, x=x)
    y = frame["sector"].map(SECTORS) + far + np.linspace(-2, 2, len(x)) * x + 0.1 * noise
    return frame.assign(id=[f"r{i}" for i in frame.index], y=y.mask(rng.random(len(x)) < 0.05))


@pytest.fixture(scope="module")
def run(table, tmp_path_factory):
    trees = TREES | {"min_leaf_rows": 10, "transforms": ["past_labels", "lag"]}
    config = {"models": {"trees": trees}, "seeds": [0], "online": {"use": "always"}}
    out = tmp_path_factory.mktemp("run")
    return nextrow.run(table, target="y", config=config, out=out, workers=0)


def test_a_shuffled_table_gives_the_hold_outs_own_predictions(run, table):
    shuffled, holdout = table.sample(frac=1, random_state=0), run.holdout
    found = nextrow.load_bundle(run.folder).predict(shuffled)
    pd.testing.assert_frame_equal(found.iloc[:, :-1], shuffled[["timestamp", "ticker", "id"]])
    assert nextrow.weighted_r2(*(holdout.dropna()[c] for c in ("weight", "resp", "score"))) > 0.8
    assert np.abs(holdout["score"] - holdout["frozen"]).max() > 0.1
    found = found.set_index("id")["prediction"][holdout["id"]]
    np.testing.assert_allclose(found, holdout["score"], atol=1e-5)


def test_no_prediction_moves_with_labels_that_are_not_yet_revealed(run, table):
    today = table["timestamp"] >= "2024-04-25"
    tomorrow = table["timestamp"] >= "2024-04-26"
    before, after = (
        run.bundle.predict(each)["prediction"]
        for each in (table, table.assign(y=table["y"].mask(today, 1.0)))
    )
    assert before[~tomorrow].equals(after[~tomorrow])
    assert not np.allclose(before[tomorrow], after[tomorrow], atol=0.01)


def test_a_new_file_may_lack_labels_and_bring_new_symbols_and_categories(run):
    new = {"timestamp": "2025-01-02 06:00", "ticker": ["A", "NEW", "B", "C"], "far": 1.7e9, "x": 0}
    new = pd.DataFrame(new).assign(sector=["tech", "bank", "unseen", None])
    new.to_csv("new.csv", index=False)
    said = CliRunner().invoke(app, ["predict", str(run.folder), "new.csv", "--out", "p.csv"]).output
    assert "start with no history on day 20250102" in said
    found = pl.read_csv("p.csv")
    assert found.drop("prediction").equals(pl.from_pandas(new[["timestamp", "ticker"]]))
    tech, bank, unseen, missing = found["prediction"]
    assert tech > 1 > 0 > bank
    assert unseen == missing

    for each in (new, pl.from_pandas(new), new.to_dict("list")):
        live = run.bundle.batch_stream().predict(each)
        np.testing.assert_allclose(live, found["prediction"], atol=1e-6)
    with pytest.raises(nextrow.DataError, match=r"no column 'far'.*the bundle was trained on it"):
        run.bundle.predict(new.drop(columns="far"))


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_released_bundle_predicts_its_hold_out(name):
    run = nextrow.load_run(RELEASED / name / "run", trust_code=True)
    store = nextrow.load_data(RELEASED / name / "store")
    table = store.to_frame().reset_index().rename(columns={"date": store.schema.day})
    bundle = nextrow.load_bundle(RELEASED / name / "run", trust_code=True)
    bundle.first_live_day = run.holdout["date"].min()
    found = bundle.predict(table.sample(frac=1, random_state=0)).sort_index()[-len(run.holdout) :]
    np.testing.assert_allclose(found["prediction"], run.holdout["score"], atol=1e-5)
    if not bundle.in_steps:
        assert found["action"].tolist() == run.holdout["action"].tolist()


def test_a_model_with_no_embedding_gets_a_column_for_each_category(table):
    """A line through the codes of bank, mine and tech could not put mine above both."""
    table = table.assign(y=(table["sector"] == "mine") + 0.1 * table["x"])[:2400]
    line = {"kind": "sklearn", "estimator": "sklearn.linear_model:LinearRegression"}
    config = {"models": {"line": line}, "seeds": [0], "online": {"use": "never"}}
    run = nextrow.run(table, target="y", features="sector", config=config, out="run", workers=0)
    found = run.bundle.predict(table)["prediction"]
    np.testing.assert_allclose(found, table["sector"] == "mine", atol=0.03)
