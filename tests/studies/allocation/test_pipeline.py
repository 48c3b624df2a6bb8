import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nextrow import NextrowError
from nextrow.studies.allocation import Limits, Options, forecast, run
from nextrow.studies.allocation.gain import Gain
from nextrow.studies.allocation.masking import HiddenLabels
from nextrow.studies.allocation.scoring import score_trial

SMALL = {"budget": 10_000, "floor_below": 0.8, "workers": 1}


def test_the_demo_through_the_command(command):
    done = command("allocate", "--out", "demo", "--draws", 2, "--workers", 1, "--set", "rounds=5")
    assert done.returncode == 0, done.stderr
    assert "SYNTHETIC" in done.stdout
    validation = json.loads(Path("demo/metrics.json").read_text())["validation"]
    assert len(validation["draws"]) == 2
    assert validation["rules"]["mean"]["score"] < validation["baselines"]["last_known"]["score"]
    assert "hard top rows" in Path("demo/report.html").read_text()
    submission = pd.read_csv("demo/submission.csv")
    assert list(submission) == ["index", "pred", "opt_pred"]
    assert submission["index"].tolist() == list(range(len(submission)))
    assert 49_999.99 < submission["opt_pred"].sum() <= 50_000


def test_a_submission_follows_the_test_files_order_and_keeps_the_floor(contest, panel, learner):
    train, test, _ = contest
    shuffled = test.sample(frac=1, random_state=0)
    # This gain prefers the rows that the floor does not cover, so the floor binds.
    result = run(
        train, shuffled, "out", gain=lambda y: y, floor=0.5, learner=learner, draws=0, **SMALL
    )
    submission = pd.read_csv("out/submission.csv")
    expected = forecast(panel, learner).values[panel.test]
    np.testing.assert_allclose(submission["pred"], expected[shuffled.index])
    is_covered = shuffled["existence expectancy index"].to_numpy() < 0.8
    assert 5_000 <= submission["opt_pred"][is_covered].sum() < 5_000.01
    assert result.metrics["validation"] is None
    assert "Not validated" in str(result)


def test_more_draws_reuse_those_that_are_done(contest, quickly):
    settings = SMALL | {"learner": "ridge", "rounds": 1}
    first = run(*contest[:2], "out", draws=1, **settings).metrics["validation"]["draws"]
    second = run(*contest[:2], "out", draws=2, rule="hard", **settings).metrics["validation"][
        "draws"
    ]
    assert quickly == ["the forecast", "validation draw 1", "validation draw 2"]
    assert second[:1] == first


def test_the_score_on_a_written_out_case(panel_of, learner):
    """The last known values rank the two hidden rows the wrong way round."""
    panel, truth = panel_of([[1, 2], [np.nan, np.nan]]), np.array([4.0, 2.0])
    limits = Limits(200, 100, 0, [False] * 4)
    cards = score_trial(
        HiddenLabels(panel, truth), Options(learner=learner), Gain("y", truth), limits
    )
    assert cards["baselines"]["last_known"] == pytest.approx(
        {
            "rmse": 4.5**0.5,
            "allocation_rmse": 100,
            "score": 0.8 * 4.5**0.5 + 0.2 * 0.01 * 100,
            "gain_lost": 200,
            "gain_possible": 400,
        }
    )


def test_the_soft_allocation_has_the_lower_error(contest, panel, learner):
    limits = Limits(10_000, 100, 0, panel.protected[panel.test])
    gain = Gain(Options().gain, panel.labels)
    rules = score_trial(HiddenLabels(panel, contest[2]), Options(learner=learner), gain, limits)[
        "rules"
    ]
    assert rules["mean"]["allocation_rmse"] < 0.9 * rules["hard"]["allocation_rmse"]
    assert rules["ramp"]["allocation_rmse"] < rules["hard"]["allocation_rmse"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"budget": 1e6}, "budget of 1,000,000 cannot be placed"),
        ({"floor_below": 0}, "floor of 1,000 cannot be met.*'existence expectancy index'"),
        ({"floor": 10}, "floor: input should be less than or equal to 1"),
        ({"cap": 0}, "cap: input should be greater than 0"),
        ({"rule": "soft"}, "'mean', 'ramp' or 'hard'"),
        ({"learner": "forest"}, "must be one of"),
        ({"learner": {"kind": "lightgbm", "regime": "busy"}}, "no use for the setting 'regime'"),
        ({"budgit": 1}, "unknown key 'budgit'"),
    ],
)
def test_bad_settings_are_named_and_nothing_is_written(contest, settings, message):
    with pytest.raises(NextrowError, match=message):
        run(*contest[:2], "out", **SMALL | settings)
    assert not Path("out").exists()


def test_a_test_row_before_every_label_needs_look_ahead(contest):
    train, test, _ = contest
    with pytest.raises(NextrowError, match=r"period 5 comes before every label.*--look-ahead"):
        run(train, pd.concat([test, test[:1].assign(**{"galactic year": 5})]), "out", **SMALL)


def test_a_users_own_submission_is_not_replaced():
    Path("submission.csv").write_text("mine")
    with pytest.raises(NextrowError, match="already exists"):
        run(out=".")
    assert Path("submission.csv").read_text() == "mine"
