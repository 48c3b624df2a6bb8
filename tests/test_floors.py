"""Each command once, on tiny data. `.ci/floors` runs this on the lowest versions that we allow."""

import shlex
from pathlib import Path

import pytest

pytestmark = pytest.mark.floors

MODELS = """
seeds = [0]
validation = { n_folds = 2 }
models.lightgbm = { kind = "lightgbm", rounds = 5 }
models.xgboost = { kind = "xgboost", rounds = 5 }
models.catboost = { kind = "catboost", rounds = 5 }
models.torch = { kind = "residual_mlp", width = 8, epochs = 1 }
models.keras = { kind = "plain_mlp", epochs = 1 }
"""
TREES = "\n".join(MODELS.splitlines()[:4])
GRU = "\n".join([*MODELS.splitlines()[:3], 'models.gru = { kind = "gru", width = 8, epochs = 1 }'])
STORIES = {
    "rows": """
        data synth --days 60 --rows 3000 --out rows.csv
        run rows.csv --config models.toml --out run
        predict run rows.csv --out predictions.csv
        kernel run --user someone --out kernel
        tune rows.csv --config trees.toml --trials 2 --out tuned
    """,
    "steps": """
        data synth --protocol batches --days 60 --rows 3000 --out steps.parquet
        run steps.parquet --config gru.toml --formula 'm=cs_rank(delta(feature_00))' --out run
        kernel run --user someone --out kernel
    """,
    "book": """
        book synth --hours 0.3 --out events.csv
        book features events.csv --out bars
        book search bars --trials 2 --set horizon_seconds=20 --set n_folds=2
    """,
    "eras": """
        eras synth --layout v6 --eras 30 --validation-eras 10 --rows 40 --out .
        eras run train.parquet tournament.parquet --model lightgbm
    """,
    "trader": """
        trader synth --trades 2000 --out tape.csv
        trader train tape.csv --seeds 1 --set ppo.n_iterations=1 --set sb3.n_iterations=1 \
            --set supervised.n_iterations=1
        trader recommend models/trader tape.csv
    """,
    "allocation": "allocate --draws 1 --rounds 1",
}


@pytest.mark.parametrize("story", STORIES)
def test_the_commands_run(command, story):
    Path("models.toml").write_text(MODELS)
    Path("trees.toml").write_text(TREES)
    Path("gru.toml").write_text(GRU)
    for line in STORIES[story].strip().splitlines():
        done = command(*shlex.split(line))
        assert done.returncode == 0, f"nextrow {line.strip()}\n{done.stderr}"
