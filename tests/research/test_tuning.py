import tomllib
from pathlib import Path

import optuna
import pandas as pd
import pytest

import nextrow
from nextrow import NextrowError
from nextrow.research.search import ended_trials, search
from nextrow.research.space import Range, space_for


def test_a_winner_is_written_as_a_config_that_reproduces_it(narrow, trees):
    config, vary = (
        trees(trees={"min_leaf_rows": 5000}),
        ["min_leaf_rows=20..5000", "n_leaves=[2, 4]"],
    )
    first = nextrow.tune(narrow, out="tuned", config=config, vary=vary, n_trials=6, workers=1)
    result = nextrow.tune(narrow, out="tuned", config=config, vary=vary, n_trials=12, workers=2)
    metrics = result.metrics
    assert len(metrics["trials"]) == 12
    assert metrics["trials"][:6] == first.metrics["trials"]
    assert metrics["best"]["auc"] > metrics["start"]["auc"] + 0.04
    assert metrics["luck"]["n_trials"] >= 6

    written = tomllib.loads(Path("tuned/config.toml").read_text())["models"]["trees"]
    assert metrics["best"]["settings"].items() <= written.items()
    run = nextrow.run(narrow, config="tuned/config.toml", workers=2)
    assert run.metrics["out_of_fold"]["auc"] == pytest.approx(metrics["best"]["auc"])


def test_the_hold_out_has_no_effect_on_a_search(narrow, trees):
    frame = pd.read_parquet(narrow)
    frame.loc[frame["date"] >= 86, "resp"] *= -1
    one, other = (
        nextrow.tune(data, config=trees(), n_trials=2, workers=1).metrics
        for data in (narrow, frame)
    )
    assert (one["trials"], one["best"]) == (other["trials"], other["best"])


def test_a_search_prunes_and_tries_again_what_a_crash_cut_short():
    seen = []

    def objective(trial):
        seen.append(x := trial.suggest_float("x", 0, 1))
        if len(seen) == 3:
            raise KeyboardInterrupt
        trial.report(x, 0)
        if trial.should_prune():
            raise optuna.TrialPruned
        return x

    with pytest.raises(KeyboardInterrupt):
        search(objective, Path("out"), "key", 20, sampler="random")
    with Path("out/searches/key.jsonl").open("a") as journal:
        journal.write('{"op_code": 5, "wor')
    trials = ended_trials(search(objective, Path("out"), "key", 20, sampler="random"))
    assert (len(trials), len(seen), len(set(seen))) == (20, 21, 20)
    assert seen[2] == seen[3]
    assert 4 < sum(trial.state.name == "PRUNED" for trial in trials) < 17


def test_ranges_take_the_type_of_their_setting():
    space = space_for(nextrow.LightGBM(), ["l2=1..100", "n_leaves=4..8", "rounds=[5, 9]"])
    assert space == {"l2": Range(1, 100), "n_leaves": Range(4, 8), "rounds": [5, 9]}
    assert (type(space["l2"].low), type(space["n_leaves"].low)) == (float, int)
    assert "width" in space_for(nextrow.PlainMLP(), ())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"vary": ["leaves=2..9"]}, "unknown key 'leaves'"),
        ({"vary": ["row_share=0.5..2"]}, "row_share: input should be less than or equal to 1"),
        ({"vary": ["l2=3"]}, r"give a range LOW\.\.HIGH"),
        ({"model": "forest"}, "no model 'forest'; choose one of trees, "),
    ],
)
def test_a_bad_search_fails_before_training(narrow, trees, arguments, message):
    with pytest.raises(NextrowError, match=message):
        nextrow.tune(narrow, config=trees(), **arguments)
    assert not Path("models").exists()
