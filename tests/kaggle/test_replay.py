from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nextrow
from nextrow import NextrowError

KERNEL = """import janestreet
env = janestreet.make_env()
days = set()
for test_df, pred_df in env.iter_test():
    days.add(test_df.date.item())
    pred_df.action = int(len(days) > 1)
    env.predict(pred_df)
"""


def test_chosen_days_get_the_actions_of_a_whole_replay(finished_run, stand_in, table):
    whole = nextrow.replay(finished_run.folder, stand_in, out=None)
    holdout = nextrow.replay(finished_run.folder, stand_in, "80-99")
    np.testing.assert_array_equal(holdout.action, whole.action[table["date"] >= 80])
    np.testing.assert_array_equal(holdout.action, finished_run.holdout["action"])
    assert nextrow.score("submission.csv", stand_in).utility == holdout.utility
    assert "In sample" not in repr(holdout)
    assert "In sample" in repr(whole)
    assert whole.metrics["out_of_sample"]["first_day"] == 70


@pytest.mark.parametrize("with_returns", [True, False])
def test_a_one_day_file(finished_run, table, with_returns):
    day, bundle = table.query("date == 90"), finished_run.bundle
    day = day if with_returns else day[["weight", *bundle.features[::-1], "date", "ts_id"]]
    day.to_csv("day.csv", index=False)
    outcome = nextrow.replay(bundle, "day.csv")
    wanted = (bundle.scores(day, day["date"]) >= 0.5) & (day["weight"] > 0)
    assert pd.read_csv("submission.csv").values.tolist() == np.c_[day["ts_id"], wanted].tolist()
    assert (outcome.utility is not None) == with_returns


def test_missing_features_and_days_are_named(finished_run, table):
    with pytest.raises(NextrowError, match=r"no column 'feature_9'.*trained on it"):
        nextrow.replay(finished_run.bundle, table.drop(columns="feature_9"))
    with pytest.raises(NextrowError, match="no rows on days 490-499; it has days 0-99"):
        nextrow.replay(finished_run.bundle, table, "490-499")


def test_a_script_does_not_remember_an_earlier_replay_through_its_own_modules(stand_in):
    Path("memory.py").write_text("days = set()")
    Path("kernel.py").write_text(KERNEL.replace("days = set()", "from memory import days"))
    for _ in range(2):
        assert not nextrow.replay_script("kernel.py", stand_in, "90", warm_days=0).action.any()


def test_a_script_runs_as_it_is_and_is_warmed(stand_in, table):
    Path("kernel.py").write_text(KERNEL)
    outcome = nextrow.replay_script("kernel.py", stand_in, 99)
    assert outcome.ts_id.tolist() == table.query("date == 99")["ts_id"].tolist()
    assert outcome.action.all()
    assert not nextrow.replay_script("kernel.py", stand_in, 99, warm_days=0).action.any()


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (KERNEL + "    break\n", "ended before the rows ran out"),
        (KERNEL + "    test_df['resp']\n", "line 8: KeyError: 'resp'"),
        (KERNEL.replace("days = set()", "janestreet.make_env()"), "line 3: make_env"),
        ("print(1)", "never called"),
    ],
)
def test_a_script_that_would_fail_on_kaggle(stand_in, script, message):
    Path("kernel.py").write_text(script)
    with pytest.raises(NextrowError, match=f"kernel.py.*{message}"):
        nextrow.replay_script("kernel.py", stand_in, 0)
    assert not Path("submission.csv").exists()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,1\n1,2\n", "line 3, column 'action': an answer must be 0 or 1"),
        ("0,1\n0,1\n", "line 3, column 'ts_id': line 2 has the same id"),
        ("99999,1\n", "line 2, column 'ts_id': .* has no such id"),
        ("0,1\n2,1\n", "no action for ts_id 1"),
    ],
)
def test_a_bad_submission(stand_in, rows, message):
    Path("s.csv").write_text("ts_id,action\n" + rows)
    with pytest.raises(NextrowError, match=message):
        nextrow.score("s.csv", stand_in)
