import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numerai_tools import scoring, submissions

from nextrow import NextrowError
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.program import Program
from nextrow.studies import eras
from nextrow.studies.eras.design import Design

pytestmark = pytest.mark.usefixtures("quickly")

KEYS, SMALL = ["numerai_ticker", "date"], ["feature_country", *(f"feature{n}" for n in range(1, 9))]
FILES = "train.parquet", "validation.parquet", "live.parquet"
TREES = {"model": "lightgbm", "overrides": {"min_leaf_rows": 20, "rounds": 30}, "features": "small"}
WITHOUT_NEXTROW = """
import sys
sys.modules.update(nextrow=None, lightgbm=None)
import pandas as pd
live = pd.read_parquet("live.parquet").set_index("numerai_ticker").iloc[::-1, ::-1]
pd.read_pickle(sys.argv[1])(live, pd.DataFrame(index=live.index)).to_csv("answers.csv")
"""


@pytest.fixture
def download(draw):
    """Numerai's files in the working folder. Gives the validation rows with all their columns."""
    frame = draw(layout="v6", eras=30, validation_eras=40, rows=60, signal=4, shifted_share=0)
    frame = frame.drop(columns="shifted")
    frame.query("data_type == 'train'").to_parquet(FILES[0])
    frame[frame.date == frame.date.max()].to_parquet(FILES[2])
    rows = frame.query("data_type == 'validation'")
    rows.to_parquet(FILES[1])
    Path("features.json").write_text(json.dumps({"feature_sets": {"small": SMALL, "all": []}}))
    extras = {
        "neutralizer": {
            "neutralizer_column_0": rows.feature1,
            "neutralizer_column_1": rows.feature9,
        },
        "benchmark_models": {"lgbm_a": rows.feature2 / 4, "lgbm_b": rows.feature6 / 4},
    }
    for name, columns in extras.items():
        extra = rows[KEYS].assign(**columns, date=pd.to_datetime(rows.date))
        extra.sample(frac=1, random_state=0).to_parquet(f"validation_{name}.parquet")
    return rows


def test_a_run_gives_numerais_scores_its_diagnostics_and_an_upload(download):
    result = eras.run(*FILES, **TREES, benchmark="lgbm_b", out="out")
    assert len(result.metrics["mining"]["importance"]) == 8
    assert len(result.metrics["eras"]["added"]) == 2

    diagnostics = pd.read_csv("out/diagnostics.csv")
    assert diagnostics[KEYS].equals(download[KEYS].reset_index(drop=True))
    assert submissions.validate_headers_signals(diagnostics.copy(), assert_date_col=True)
    np.testing.assert_allclose(diagnostics.groupby("date").prediction.mean(), 0.5)
    card, rows = result.metrics["validation"], download.merge(diagnostics)
    for found in card["eras"]:
        era = rows[rows.date == found["era"]]
        own, neutralizers = era[["prediction"]], era[["feature1", "feature9"]].astype(float)
        expected = scoring.neutral_correlation(own, neutralizers, era.target).item()
        assert found["neutral_corr"] == pytest.approx(expected)
        expected = scoring.neutral_contribution(own, era.feature6, neutralizers, era.target).item()
        assert found["neutral_contribution"] == pytest.approx(expected)
    assert (len(card["eras"]), card["tested"]) == (20, "neutral_corr")
    checked = eras.check("out/diagnostics.csv", FILES[1]).metrics["validation"]
    assert checked["neutral_corr"] == pytest.approx(card["neutral_corr"])
    assert eras.check("out/submission.csv", *FILES[1:]).metrics["validation"] is None

    subprocess.run([sys.executable, "-c", WITHOUT_NEXTROW, "out/model.pkl"], check=True)
    answers = pd.read_csv("answers.csv")[::-1].reset_index(drop=True)
    pd.testing.assert_frame_equal(answers, pd.read_csv("out/submission.csv"))


def test_the_diagnostics_of_added_eras_are_out_of_sample(download):
    def diagnostics(**method):
        eras.run(*FILES, model="logistic", terms=0, out="out", **method)
        return pd.read_csv("out/diagnostics.csv").set_index("date")

    added, plain = diagnostics(), diagnostics(worst_eras=0)
    assert added[: 20 * 60].equals(plain[: 20 * 60])
    assert not added.equals(plain)


@pytest.mark.parametrize("kind", [np.int8, np.float32])
def test_the_uploaded_inputs_are_the_trained_ones(kind):
    features = np.random.default_rng(0).integers(5, size=(50, 3)).astype(kind)
    design = Design(features, np.arange(40), [(0, 2), (1, 1), (2, 2, 2)])
    raw = features.astype(float)
    raw[45, 1], features[45, 1] = np.nan, 2 if kind == np.int8 else np.nan
    served = Machine(Tables(design.before(Program(6)))).answer(raw)
    np.testing.assert_array_equal(served, design(np.arange(50)))


def test_what_is_wrong_is_named(download):
    with pytest.raises(NextrowError, match=r"no column 'tiny'.*feature sets are 'small', 'all'"):
        eras.read_panel(*FILES, features="tiny")
    with pytest.raises(NextrowError, match=r"needs features\.json in the same folder"):
        eras.read_panel(None, download, features="small")
    with pytest.raises(NextrowError, match="an earlier row has the id 'S0 US'"):
        eras.read_panel(None, pd.concat([download, download[:1]]))
    answers = download[KEYS].assign(prediction=download.feature1 / 4)
    with pytest.raises(NextrowError, match="no column is called neutralizer"):
        eras.check(answers, download, neutralizers=answers)
    result = eras.check(answers, download, from_era="2011-05-01")
    assert [era["era"] for era in result.metrics["validation"]["eras"]] == ["2011-05-06"]
    assert "give --neutralizers" in str(result)
