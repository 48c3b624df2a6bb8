from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nextrow
from nextrow import NextrowError, replay_predict
from nextrow.competitions.files import Files
from nextrow.competitions.opening import Dataset
from nextrow.kaggle.gateway import Gateway
from nextrow.kaggle.simulator import Simulator

LABEL = "responder_6"
SCRIPT = """
import os, polars as pl
import kaggle_evaluation.jane_street_inference_server

def predict(test, lags):
    return test.select("row_id", responder_6=pl.col("feature_00") / 10).to_pandas()

server = kaggle_evaluation.jane_street_inference_server.JSInferenceServer(predict)
if os.getenv("KAGGLE_IS_COMPETITION_RERUN"):
    server.serve()
else:
    server.run_local_gateway(("/kaggle/input/test.parquet", "/kaggle/input/lags.parquet"))
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "train.feather"
    return nextrow.make_stand_in(path, days=8, rows=4000, protocol="batches")


def zeros(test, lags=None):
    return test.select("row_id", responder_6=0.0)


def test_the_calls_are_kaggles_and_no_label_is_early(data):
    calls, rows = [], pl.read_ipc(data)
    replay_predict(lambda *call: zeros(calls.append(call) or call[0]), data, "1-", warm_days=1)
    ids, labels = rows.columns[:3], [f"responder_{k}" for k in range(9)]
    steps = rows.with_row_index("row_id").partition_by(ids[:2])
    assert len(calls) == len(steps)
    for (test, lags), step in zip(calls, steps, strict=True):
        date, time = step.row(0)[1:3]
        assert test.columns == ["row_id", *ids, "weight", "is_scored", *rows.columns[4:83]]
        assert test.dtypes[:6] == [pl.Int64, pl.Int16, pl.Int16, pl.Int8, pl.Float32, pl.Boolean]
        assert test.drop("is_scored").rows() == step.drop(labels).rows()
        assert test["is_scored"].unique().to_list() == [date > 0]
        assert (lags is None) == (time > 0)
        if lags is not None:
            before = rows.filter(date_id=max(date - 1, 0)).with_columns(date_id=date)
            before = before if date else before.with_columns(**dict.fromkeys(labels))
            assert lags.columns == [*ids, *(f"{label}_lag_1" for label in labels)]
            assert lags.rows() == before.select(*ids, *labels).rows()
    assert pl.read_parquet("submission.parquet").shape == (
        len(rows.filter(pl.col("date_id") > 0)),
        2,
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda answer: answer.to_numpy(), "must return a Polars or pandas DataFrame"),
        (lambda answer: answer.rename({LABEL: "y"}), r"must be \['row_id', 'responder_6'\]"),
        (lambda answer: answer[1:], r"has \d+ rows, and must have \d+"),
        (lambda answer: answer.reverse(), "in the same order"),
        (lambda answer: answer.with_columns(responder_6=np.nan), "missing or infinite"),
        (lambda answer: answer.with_columns(responder_6=pl.lit("0")), "must hold numbers"),
    ],
)
def test_a_bad_answer_names_its_step(data, spoil, message):
    def predict(test, lags):
        return spoil(zeros(test)) if test.row(0)[1:3] == (2, 3) else zeros(test)

    with pytest.raises(NextrowError, match=f"date_id 2, time_id 3: .*{message}"):
        replay_predict(predict, data)
    assert not Path("submission.parquet").exists()


def test_ids_start_from_zero_and_the_first_lags_have_rows(data):
    calls = []
    outcome = replay_predict(lambda *call: zeros(calls.append(call) or call[0]), data, "5-6")
    (test, lags), rows = calls[0], pl.read_ipc(data)
    assert (test["row_id"][0], test["date_id"][0], calls[-1][0]["date_id"][0]) == (0, 0, 1)
    assert lags[f"{LABEL}_lag_1"].to_list() == rows.filter(date_id=4)[LABEL].to_list()
    assert outcome.row_id[0] == len(rows.filter(pl.col("date_id") < 5))


@pytest.mark.parametrize(
    ("loading", "first", "later", "message"),
    [
        (901, 0, 0, "starting took 901 s"),
        (899, 5000, 61, "time_id 1: predict took 61.0 s"),
        (0, 0, 59, "the run has passed the limit of 8 h"),
    ],
)
def test_the_time_limits(loading, first, later, message):
    n, now = 500, [0.0]
    columns = {"date_id": 0, "time_id": range(n), "symbol_id": 0, "weight": 1, "feature_0": 0}
    dataset = Dataset(nextrow.load_data(pl.DataFrame(columns)), None, Files())

    def predict(test, lags):
        now[0] += later if lags is None else first
        return zeros(test)

    gateway = Gateway(Simulator(dataset, slice(0, n), None, clock=lambda: now[0]))
    now[0] += loading
    with pytest.raises(NextrowError, match=message):
        gateway.run(predict)


def test_a_kernel_script_runs_as_it_is_and_its_submission_scores_the_same(data):
    Path("kernel.py").write_text(SCRIPT)
    outcome, rows = nextrow.replay_script("kernel.py", data, "2-"), pl.read_ipc(data)
    w, y, x = rows.filter(pl.col("date_id") >= 2)["weight", LABEL, "feature_00"].to_numpy().T
    assert outcome.r2 == pytest.approx(1 - w @ (y - x / 10) ** 2 / (w @ y**2), abs=1e-5)
    assert nextrow.score("submission.parquet", data).r2 == outcome.r2
    with pytest.raises(
        NextrowError, match=r"no responder_6 for row_id \d+, though it covers day 7"
    ):
        nextrow.score(pl.read_parquet("submission.parquet")[:-1], data)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (SCRIPT.replace("predict", "answer"), "its name, which must be predict"),
        (SCRIPT.replace("server.serve()", "pass"), "never served the batches"),
        ("import janestreet", "needs the data of jane-street-market-prediction"),
    ],
)
def test_scripts_that_would_fail_on_kaggle(data, source, message):
    Path("kernel.py").write_text(source)
    with pytest.raises(NextrowError, match=message):
        nextrow.replay_script("kernel.py", data)
