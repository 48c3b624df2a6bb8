import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from nextrow import load_data, make_stand_in
from nextrow.datasets.synthetic import row_market
from nextrow.datasets.synthetic.stand_in import expected_returns

FEATURES = [f"feature_{j}" for j in range(130)]
RETURNS = ["resp_1", "resp_2", "resp_3", "resp_4", "resp"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return make_stand_in(tmp_path_factory.mktemp("large") / "train.feather", rows=250_000)


@pytest.fixture(scope="module")
def frame(path):
    return pd.read_feather(path)


def test_layout_and_day_sizes(frame):
    assert list(frame) == ["date", "weight", *RETURNS, *FEATURES, "ts_id"]
    sizes = row_market.day_sizes(2_390_491, 500, seed=0)
    assert sizes.sum() == 2_390_491
    assert np.median(sizes) == pytest.approx(4354, rel=0.05)
    assert [sizes[:86].mean(), sizes[86:].mean()] == pytest.approx([6138, 4499], rel=0.05)
    assert 14 <= (sizes > 9000).sum() < 2 * (sizes[:86] > 9000).sum()
    assert set(np.argsort(sizes)[:4]) == {2, 36, 270, 294}


def test_weights_and_returns(frame):
    zeros = (frame["weight"] == 0).groupby(frame["date"] > 85).mean()
    assert zeros.tolist() == pytest.approx([0.22, 0.16], abs=0.01)
    assert frame.query("weight > 0")[["weight", "feature_51"]].corr("spearman").iloc[0, 1] > 0.95
    correlations = frame[RETURNS].corr()["resp"].tolist()
    assert correlations == pytest.approx([0.45, 0.6, 0.82, 0.96, 1], abs=0.02)
    profit = frame["weight"] * frame["resp"]
    assert abs(profit.sum()) < 3 * np.sqrt((profit**2).sum())


def test_structure_of_the_features(frame):
    spectrum = np.linalg.eigvalsh(np.corrcoef(frame[FEATURES].fillna(0).T))[::-1].cumsum() / 130
    assert spectrum[[4, 26]] == pytest.approx([0.5, 0.9], abs=0.04)
    clock = frame["feature_64"]
    assert (clock.groupby(frame["date"]).diff().dropna() >= 0).all()
    assert not clock.between(0.71, 1.37).any()
    at_spike = frame["feature_85"] == frame["feature_85"].min()
    assert 0.25 < at_spike.mean() < 0.5
    assert set(frame["feature_0"][at_spike]) == {1}
    assert (frame["feature_69"] == frame["feature_69"].min()).mean() == pytest.approx(
        0.12, abs=0.01
    )
    assert len(frame[FEATURES[41:44]].drop_duplicates()) < len(frame) / 5


def test_the_truth_is_right_and_belongs_to_its_file(path, frame):
    store = load_data(path)
    expected = expected_returns(path, store)
    assert roc_auc_score(store.resp > 0, expected) == pytest.approx(0.55, abs=0.005)
    assert expected @ store.resp / (expected @ expected) == pytest.approx(1, abs=0.1)
    small = make_stand_in("small.csv", days=2, rows=20)
    small.write_text(small.read_text()[:-1])
    assert expected_returns(small, load_data(small)) is None


def test_against_the_published_statistics(frame, reference):
    file = reference / "jane-street" / "train_2020_summary_statistics.csv"
    theirs, ours = pd.read_csv(file, index_col=0).T.drop("ts_id"), frame.describe().T
    ours = ours.loc[theirs.index]
    np.testing.assert_allclose(ours["count"] / len(frame), theirs["count"] / 2_390_491, atol=0.003)
    np.testing.assert_allclose(ours["std"][RETURNS], theirs["std"][RETURNS], rtol=0.05)
    assert (ours["std"] / theirs["std"]).between(0.65, 1.45).all()
    assert ((ours["mean"] - theirs["mean"]).abs() < 0.15 * theirs["std"]).all()
    assert ((ours["75%"] - ours["25%"]) / (theirs["75%"] - theirs["25%"])).between(0.6, 1.9).all()
