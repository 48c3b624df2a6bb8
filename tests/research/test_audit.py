from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomli_w

import nextrow
from nextrow import NextrowError
from nextrow.model_selection.leaks import check_transform

MINE = """
def features(frame):
    frame["feature_3"] = frame["feature_3"].fillna(frame["feature_3"].mean())
    frame["smooth"] = frame["feature_1"].rolling(11, center=True).mean()
    frame["hint"] = frame["resp"] * 100
    frame["honest"] = frame["feature_1"].rolling(11).mean()
    return frame
"""


def kinds(findings):
    return {finding["subject"]: finding["kind"] for finding in findings}


def test_planted_leaks_in_a_transform_are_each_named(narrow, trees, command):
    Path("mine.py").write_text(MINE)
    Path("trees.toml").write_text(tomli_w.dumps(trees()))
    done = command("audit", narrow, "--transform", "mine.py:features", "--config", "trees.toml")
    printed = " ".join(done.stdout.split())
    assert done.returncode == 1
    assert "'feature_3': whole-data fill" in printed
    assert "'smooth': looks ahead: a value moves with rows at least 5 rows later" in printed
    assert "'hint': uses the target" in printed
    assert "honest" not in printed


def test_leaks_that_are_already_in_the_file_or_a_model_are_named(narrow, trees):
    class Centred(nextrow.LightGBM):
        def fit(self, training):
            fitted = super().fit(training)
            return fitted._replace(predict=lambda x: (p := fitted.predict(x)) - p.mean() + 0.5)

    frame, config = pd.read_parquet(narrow), trees()
    frame["feature_3"] = frame["feature_3"].fillna(frame["feature_3"].mean())
    frame["feature_4"] = np.tanh(frame["resp"] * 50) + 0.5 * frame["feature_4"]
    frame["feature_5"] = frame["feature_5"].clip(0)
    config["models"]["centred"] = Centred(min_leaf_rows=20)
    assert kinds(nextrow.audit(frame, config=config).metrics["findings"]) == {
        "feature_3": "whole-data fill",
        "feature_4": "too good",
        "the model centred": "looks ahead",
    }


def test_our_own_pipeline_is_clean(stand_in, tiny):
    def fill(frame):
        return nextrow.fill_past_day_mean(frame.filter(like="feature").to_numpy(), frame["date"])

    result = nextrow.audit(stand_in, fill, overrides=tiny)
    assert result.metrics["findings"] == []
    assert len(result.metrics["checked"]) == 4


def test_a_label_that_is_longer_than_it_was_declared_is_found(trees):
    rng, keys = np.random.default_rng(0), np.indices((120, 20)).reshape(2, -1)
    path = rng.normal(size=(125, 20)).cumsum(axis=0)
    frame = pd.DataFrame({"date_id": keys[0], "symbol_id": keys[1], "x": rng.normal(size=2400)})
    frame["y"] = (path[5:] - path[:-5]).ravel()
    found = nextrow.audit(frame, config=trees(), target="y", horizon=1, workers=0)
    assert kinds(found.metrics["findings"]) == {"the labels": "longer than declared"}


def day_mean(frame, name):
    return frame.groupby("date")[name].mean()


@pytest.mark.parametrize(
    ("transform", "horizon", "kind"),
    [
        (lambda f: f.feature_1.ewm(span=9).mean().to_frame().dropna(), 0, None),
        (lambda f: f.date.map(day_mean(f, "resp").shift()), 1, None),
        (lambda f: f.date.map(day_mean(f, "resp").shift()), 5, "uses the target"),
        (lambda f: f.date.map(day_mean(f, "resp").shift(5)), 5, None),
        (lambda f: f.resp.shift(), 0, "uses the target"),
        (lambda f: f.date.map(day_mean(f, "feature_1")), 0, "looks ahead"),
        (lambda f: f.feature_1.shift(-1).dropna(), 0, "looks ahead"),
        (lambda f: f.feature_3.bfill(), 0, "looks ahead"),
        (lambda f: f.feature_1.rank(pct=True), 0, "whole-data statistic"),
        (lambda f: f.feature_1 / f.feature_1.abs().max(), 0, "whole-data statistic"),
        (lambda f: f.feature_1 + np.random.default_rng().random(), 0, "not repeatable"),
    ],
)
def test_kinds_of_leak(narrow, transform, horizon, kind):
    store = nextrow.load_data(narrow)
    frame = store.to_frame(slice(1990))
    found = check_transform(transform, frame, store.schema.features, ["resp"], horizon)
    assert [finding.kind for finding in found] == ([kind] if kind else [])


def test_a_transform_that_loses_the_index_is_refused(narrow):
    frame = nextrow.load_data(narrow).to_frame()
    with pytest.raises(NextrowError, match="keep the frame's index"):
        check_transform(lambda f: f.dropna().reset_index(), frame, [], ["resp"], 0)
