import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nextrow
from nextrow import NextrowError


@pytest.fixture
def env(stand_in):
    return nextrow.make_env(stand_in, days=0)


def test_a_kaggle_loop(stand_in, table, capsys):
    env, wanted, frames = nextrow.make_env(stand_in, "98-99"), table.query("date >= 98"), []
    for test_df, pred_df in env.iter_test():
        assert pred_df.to_dict() == {"action": {test_df.index[0]: 1}}
        assert (pred_df["action"].dtype, pred_df.index.name) == (np.int64, None)
        pred_df.action = int(test_df["feature_39"].item() > 0)
        env.predict(pred_df)
        frames.append(test_df)

    shown = wanted[["weight", *(f"feature_{j}" for j in range(130)), "date"]].astype(float)
    pd.testing.assert_frame_equal(pd.DataFrame(pd.concat(frames)), shown)
    action = (wanted["feature_39"] > 0).astype(int)
    assert pd.read_csv("submission.csv", index_col="ts_id")["action"].to_dict() == action.to_dict()
    assert env.outcome.utility == nextrow.utility(wanted.date, wanted.weight, wanted.resp, action)
    latency = env.outcome.metrics["latency"]
    assert latency["projected_hours"] == pytest.approx((latency["mean_us"] + 3000) * 1.1 / 3600)
    assert "p99" in capsys.readouterr().out


@pytest.mark.parametrize(
    "line",
    [
        "pred_df.action = np.where(False, 1, 0).astype(int)",
        "pred_df['action'] = False",
        "pred_df.values[0] = 0",
        "pred_df['action'].values[0] = 0",
        "pred_df.action.iloc[0] = 0",
        "pred_df.loc[:, 'action'] = 0",
        "pred_df.iloc[0].action = 0",
        "pred_df.action = int(test_df.weight < 0) + float(test_df.fillna(method='ffill').date)",
        "test_df['date'][:] = 1; np.asarray(test_df)[0, -1] -= 1; pred_df.action = test_df.date",
        "test_df[['date']].values[:] = 1; pred_df.action = test_df.date",
        "x = test_df.loc[:, ['weight', 'date']].values; x[:, :1] = 0; pred_df.action = x[0, 0]",
    ],
)
def test_idioms_of_2020_still_set_the_action(env, line):
    for test_df, pred_df in env.iter_test():
        with warnings.catch_warnings(action="ignore"):
            exec(line, {"np": np, "test_df": test_df, "pred_df": pred_df})
        env.predict(pred_df)
    assert set(env.outcome.action) == {0}


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda first, frame: 1, "takes a DataFrame"),
        (lambda first, frame: first, "given for an earlier row"),
        (lambda first, frame: pd.DataFrame({"action": [1]}), r"index is \[0\], and must be \[1\]"),
        (lambda first, frame: frame.assign(action=0.7), "action is 0.7"),
        (lambda first, frame: frame.assign(Action=0), "columns are"),
    ],
)
def test_a_wrong_answer_names_its_row(env, answer, message):
    rows = env.iter_test()
    env.predict(first := next(rows)[1])
    with pytest.raises(NextrowError, match=f"ts_id 1: .*{message}"):
        env.predict(answer(first, next(rows)[1]))
    assert not Path("submission.csv").exists()


def test_changing_a_frame_after_predict(env):
    rows = env.iter_test()
    env.predict(frame := next(rows)[1])
    frame.action = 0
    with pytest.raises(NextrowError, match="ts_id 0: the frame was changed after"):
        next(rows)


def test_calls_out_of_turn(env):
    with pytest.raises(NextrowError, match="before iter_test"):
        env.predict(pd.DataFrame())
    rows = env.iter_test()
    with pytest.raises(NextrowError, match="only once"):
        env.iter_test()
    env.predict(frame := next(rows)[1])
    with pytest.raises(NextrowError, match="twice for ts_id 0"):
        env.predict(frame)
    next(rows)
    with pytest.raises(NextrowError, match="ts_id 1: the next row was asked for"):
        next(rows)


def test_somebody_elses_submission_is_refused_before_the_loop(stand_in):
    Path("submission.csv").write_text("ts_id,action\n0,1\n")
    with pytest.raises(NextrowError, match="already exists"):
        nextrow.make_env(stand_in)
