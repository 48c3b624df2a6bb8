from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numerai_tools import scoring
from scipy.stats import binom, ks_2samp
from sklearn.metrics import log_loss

from nextrow import NextrowError
from nextrow.studies.eras import check
from nextrow.studies.eras.resemblance import cluster_distances, originality

pytestmark = pytest.mark.usefixtures("quickly")


@pytest.fixture(scope="module")
def tournament(draw):
    return draw().query("data_type != 'train'")


def answers(tournament, values):
    return pd.DataFrame({"id": tournament.id, "probability": values})


@pytest.mark.parametrize(("n_good", "passed"), [(9, True), (8, False)])
def test_consistency_takes_three_eras_in_four(tournament, n_good, passed):
    is_good = tournament.era.isin([f"era{n}" for n in range(17, 17 + n_good)])
    values = np.where(is_good, 0.4 + 0.2 * tournament.target.fillna(0), 0.5)
    metrics = check(answers(tournament, values)[::-1], tournament).metrics
    card, known = metrics["validation"], tournament.target.notna()
    assert card["log_loss"] == pytest.approx(log_loss(tournament.target[known], values[known]))
    assert card["consistency"] == n_good / 12
    assert metrics["criteria"]["consistency"] is passed
    assert card["coin_does_as_well"] == pytest.approx(binom.sf(n_good - 1, 12, 0.5))
    assert card["coin_is_consistent"] == pytest.approx(299 / 4096)


def test_no_opinion_passes_nothing(tournament):
    result = check(answers(tournament, 0.5), tournament, against=answers(tournament, 0.5))
    assert [*result.metrics["criteria"].values()][:3] == [False, False, False]
    assert result.metrics["validation"]["corr"] is None
    assert "All predictions are the same" in str(result)


def test_originality_needs_both_another_order_and_another_distribution():
    rng = np.random.default_rng(0)
    own, other = rng.normal(0.5, 0.01, (2, 20_000))
    assert originality(own, other + 0.01)["passed"]
    assert not originality(own, other)["passed"]
    assert not originality(own, own + 0.01)["passed"]
    assert not originality(own, 0.9 - own)["passed"]


def test_submissions_are_compared_by_id(tournament):
    own, other = (answers(tournament, tournament[name]) for name in ("feature1", "feature5"))
    found = check(own, tournament, against={"<b>": other[::-1], "copy": own[::-1]})
    first, copy = found.metrics["originality"]
    assert first["correlation"] == pytest.approx(own.probability.corr(other.probability))
    assert first["ks"] == pytest.approx(ks_2samp(own.probability, other.probability).statistic)
    assert (copy["ks"], found.metrics["criteria"]["originality"]) == (0, False)
    assert "&lt;b&gt;" in found.report.read_text()


def test_clusters_that_lack_parts():
    values = np.array([1, 2, 1, 2, 2, 3, 1, 9, 5])
    part, cluster = np.array([1, 1, 2, 2, 3, 3, 1, 3, 2]), np.array([0, 0, 0, 0, 0, 0, 2, 2, 4])
    assert cluster_distances(values, part, cluster) == [0.5, 1]


def test_live_rows_from_another_model_are_discordant(draw):
    frame = draw(eras=1, validation_eras=2, rows=1500, shifted_share=0)
    rows = frame.query("data_type != 'train'")
    for shift, passed in ((0, True), (0.03, False)):
        values = rows.feature1 * 0.5 + shift * (rows.data_type == "live")
        assert check(answers(rows, values), frame).metrics["criteria"]["concordance"] is passed


def test_todays_scores_are_numerais(draw):
    frame = draw(layout="today", validation_eras=3).query("data_type == 'validation'")
    frame = frame.set_index("id").sort_index()
    features = frame.filter(like="feature").astype(float)
    own = (features.feature1 * features.feature2 + features.feature9).to_frame("prediction") / 20
    meta = frame[["era"]].assign(numerai_meta_model=features.feature1 + features.feature6)
    meta.loc[meta.era == "0017", "numerai_meta_model"] = None
    card = check(own, frame.sample(frac=1, random_state=0), meta_model=meta).metrics["validation"]
    for found, (_, era) in zip(card["eras"], frame.groupby("era"), strict=True):
        p, x, m = own.loc[era.index], features.loc[era.index], meta.loc[era.index].iloc[:, 1]
        assert found["corr"] == pytest.approx(scoring.numerai_corr(p, era.target).item())
        assert found["exposure"] == pytest.approx(
            scoring.max_feature_correlation(p.prediction, x)[1]
        )
        assert found["fnc"] == pytest.approx(scoring.feature_neutral_corr(p, x, era.target).item())
        mmc = None if m.isna().all() else scoring.correlation_contribution(p, m, era.target).item()
        assert found["mmc"] == pytest.approx(mmc)
    corr = [era["corr"] for era in card["eras"]]
    assert card["sharpe"] == pytest.approx(np.mean(corr) / np.std(corr))


def test_a_live_submission_is_judged_as_far_as_it_can_be(tournament):
    live = tournament.query("data_type == 'live'")
    metrics = check(answers(live, live.feature1), tournament).metrics
    assert set(metrics["criteria"].values()) == {None}
    assert "leaves out whole eras" in metrics["notes"][0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s[:-1], "it lacks the id .* other live rows; is the file cut short"),
        (lambda s: pd.concat([s[:1], s]), "line 3, column 'id': an earlier row has this id"),
        (lambda s: s.assign(id="x" + s.id), "it answers none of the tournament's ids"),
        (lambda s: s.assign(probability=1.5), "line 2.*must be from 0 to 1"),
        (lambda s: s.assign(probability=None), "line 2.*is missing"),
        (lambda s: s[["id"]].assign(a=0, b=1), "no column 'probability' or 'prediction'"),
    ],
)
def test_a_bad_submission_is_refused(tournament, change, message):
    change(answers(tournament, 0.5)).to_csv("bad.csv", index=False)
    with pytest.raises(NextrowError, match=f"bad.csv.*{message}"):
        check("bad.csv", tournament, out="out")
    assert not Path("out").exists()


def test_the_real_2017_submission(reference):
    result, data, train = (
        reference / f"numerai/2017_sample_{name}.csv"
        for name in ("result", "tournament", "training")
    )
    metrics = check(result, data, train=train, against=result).metrics
    both = pd.read_csv(result).merge(pd.read_csv(data)).dropna()
    expected = log_loss(both.target, both.probability)
    assert metrics["validation"]["log_loss"] == pytest.approx(expected)
    assert metrics["criteria"]["originality"] is False
    assert len(metrics["concordance"]["clusters"]) == 5
