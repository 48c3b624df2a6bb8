import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_run_replay_and_score_agree_on_named_columns(command, table, tiny):
    names = {"date": "Session", "weight": "Size", "resp": "PnL", "feature_39": "sig a"}
    table.rename(columns=names)[[*names.values(), "feature_5"]].to_csv("own.csv", index=False)
    columns = ["--day", "session", "--weight", "size", "--returns", "pnl"]
    columns += ["--features", "sig a,feature_*"]
    settings = [word for key, value in tiny.items() for word in ("--set", f"{key}={value}")]

    run = command("run", "own.csv", *columns, *settings, "--set", "models.residual_mlp=none")
    assert run.returncode == 0, run.stderr
    holdout = json.loads(Path("models/own-quick/metrics.json").read_text())["holdout"]
    replay = command("replay", "models/own-quick/bundle", "own.csv", "--days", "80-", "--json")
    score = command("score", "submission.csv", "own.csv", *columns, "--json")
    assert holdout["trade_rate"] > 0
    assert json.loads(replay.stdout)["out_of_sample"]["profit"] == holdout["profit"]
    assert json.loads(score.stdout)["all_days"]["profit"] == holdout["profit"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "absent.csv"], "absent.csv: no such file"),
        (["run", "--preset", "slow"], "no preset 'slow'"),
        (["run", "--set", "seed=1"], "unknown key 'seed'"),
        (["replay", "nowhere", "data.csv"], "nowhere: no such folder"),
        (["data", "synth", "--rows", "99000000"], "it must be from 500 to 23,904,910"),
    ],
)
def test_bad_input_gives_a_message_and_no_output(command, words, message):
    result = command(*words)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert list(Path().iterdir()) == []


def test_sample_prices_can_be_prepared(command):
    assert command("data", "sample").returncode == 0
    assert (
        "8,313 days" in command("data", "prepare", "data/sp500-sample.csv", "--out", "store").stdout
    )
    assert "8,313 days" in command("data", "prepare", "store").stdout


def test_the_bench_imports_from_anywhere_and_loads_no_framework():
    code = (
        "import sys, utils, nextrow; from iter_env import make_env; nextrow.run; "
        "print(utils.ROOT, {'torch', 'lightgbm', 'tensorflow', 'xgboost'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.split() == [str(ROOT), "set()"]
