import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import TimeSeriesSplit, cross_val_score

from nextrow import CombinatorialPurgedSplit, NextrowError, PurgedGroupSplit


def test_the_published_training_days_on_shuffled_rows():
    date = np.random.default_rng(0).permutation(np.repeat(np.arange(500), 2))
    folds = [(set(date[a]), set(date[b])) for a, b in PurgedGroupSplit().split(date, groups=date)]
    assert folds == [
        (set(range(391)), set(range(401, 434))),
        (set(range(424)), set(range(434, 467))),
        (set(range(457)), set(range(467, 500))),
    ]


def test_timestamps_are_grouped_by_day_and_the_gap_counts_days_present():
    stamps = pd.to_datetime(["2021-01-08 09:00", "2021-01-11 09:00", *["2021-01-12 10:00"] * 2])
    stamps += pd.to_timedelta([0, 0, 0, 1], "h")
    ((train, valid),) = PurgedGroupSplit(1, gap=1, valid_size=1).split(stamps, groups=stamps)
    assert (train.tolist(), valid.tolist()) == ([0], [2, 3])


@pytest.mark.parametrize("routing", [False, True])
def test_in_cross_val_score(routing):
    X, date = np.random.default_rng(0).normal(size=(300, 2)), np.arange(300) // 2
    groups = {"params": {"groups": date}} if routing else {"groups": date}
    with sklearn.config_context(enable_metadata_routing=routing):
        scores = cross_val_score(LinearRegression(), X, X[:, 0], cv=PurgedGroupSplit(), **groups)
    np.testing.assert_allclose(scores, [1, 1, 1])


@pytest.mark.parametrize(
    ("groups", "message"),
    [(None, "groups=date"), (range(3), "at least 110 days"), (["1/2/2020"] * 3, "ISO text")],
)
def test_errors(groups, message):
    with pytest.raises(NextrowError, match=message):
        list(PurgedGroupSplit().split(np.zeros(3), groups=groups))


def test_a_rolling_window_agrees_with_scikit_learn():
    days = np.arange(40)
    ours = PurgedGroupSplit(4, gap=2, valid_size=5, train_size=20).split(days, groups=days)
    theirs = TimeSeriesSplit(4, gap=2, test_size=5, max_train_size=20).split(days)
    np.testing.assert_equal(list(ours), list(theirs))


def test_combinatorial_splits_keep_whole_days_behind_their_gaps():
    date = np.repeat(np.arange(0, 120, 2), 3)
    splitter = CombinatorialPurgedSplit(5, 2, gap=2, embargo=1)
    splits = [
        (date[train] // 2, date[valid] // 2) for train, valid in splitter.split(date, groups=date)
    ]
    assert len({tuple(valid) for _, valid in splits}) == splitter.get_n_splits() == 10
    for train, valid in splits:
        near = {day + step for day in valid for step in range(-2, 4)}
        assert train.tolist() == np.repeat(sorted(set(range(60)) - near), 3).tolist()
    with pytest.raises(NextrowError, match="cannot split 10 days"):
        next(splitter.split(date[:30], groups=date[:30]))
