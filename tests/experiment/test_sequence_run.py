"""Runs with a GRU and with updates of whole models, from the table to the kernel."""

import numpy as np
import pandas as pd
import pytest

import nextrow
from nextrow.engine.tree_updates import Refits
from nextrow.features.sums_ahead import SumAhead

N_DAYS, N_STEPS, N_SYMBOLS = 70, 20, 8
CONFIG = {
    "validation": {"n_folds": 1, "valid_days": 20, "holdout_days": 20, "gap": 0},
    "baseline": False,
}


def table(signal):
    """Some symbols are away, some labels missing and some weights zero. `truth` is the signal."""
    rng, shape = np.random.default_rng(0), (N_DAYS, N_STEPS, N_SYMBOLS)
    frame = pd.DataFrame(
        np.indices(shape).reshape(3, -1).T, columns=["date_id", "time_id", "symbol_id"]
    )
    frame = frame.sample(frac=0.9, random_state=0).sort_index()
    frame[[f"feature_{j}" for j in range(3)]] = rng.normal(size=(len(frame), 3))
    truth = signal(frame)
    frame["y"] = (truth + rng.normal(size=len(frame))).mask(rng.random(len(frame)) < 0.1)
    frame["weight"] = (rng.random(len(frame)) > 0.1) * 1.0
    return frame, truth


def run(frame, out, models, **online):
    config = {**CONFIG, "models": models, "online": online}
    return nextrow.run(frame, out=out, config=config, workers=0, target="y", weight="weight")


def share_recovered(result, frame, truth):
    held = (frame["date_id"] >= N_DAYS - 20).to_numpy()
    answers = frame[held].merge(result.holdout, how="left", on=["date_id", "time_id", "symbol_id"])
    return 1 - np.mean((answers["score"] - truth[held].to_numpy()) ** 2) / np.mean(truth[held] ** 2)


@pytest.mark.parametrize("state", ["auto", "carry"])
def test_a_gru_recovers_a_steady_signal_that_needs_memory_and_stays_frozen(state, tmp_path):
    def remembered(frame):
        lanes = ["symbol_id", "date_id"] if state == "auto" else ["symbol_id"]
        return sum(frame.groupby(lanes)["feature_0"].shift(n, fill_value=0) for n in (1, 2)) * 0.7

    frame, truth = table(remembered)
    result = run(frame, tmp_path / "run", {"gru": {"kind": "gru", "state": state}})
    assert share_recovered(result, frame, truth) > 0.85
    assert result.bundle.updates is None
    model = result.model("gru", fold=1)
    assert model.targets("stop").index.equals(model.inputs("stop").index)
    assert model.targets("stop").notna().all(axis=None)
    assert result.metrics["parity"]["max_score_diff"] < 1e-5


def turning(frame):
    angle, x = frame["date_id"] / 25, frame.filter(like="feature").to_numpy().T
    return 1.5 * x[0] * (np.cos(angle) * x[1] + np.sin(angle) * x[2])


def test_a_default_net_with_steps_recovers_most_of_a_curve_that_drifts(tmp_path):
    frame, truth = table(turning)
    result = run(frame, tmp_path / "run", {"gru": {"kind": "gru"}})
    assert result.record.online.kind == "steps"
    assert share_recovered(result, frame, truth) > 0.6


@pytest.fixture(scope="module")
def drifting(tmp_path_factory):
    frame, truth = table(turning)
    trees = {"kind": "lightgbm", "rounds": 30, "min_leaf_rows": 20, "feature_share": 1}
    models = {"gru": {"kind": "gru", "epochs": 6}, "trees": trees}
    return run(frame, tmp_path_factory.mktemp("drifting") / "run", models), frame, truth


def test_the_folds_choose_whole_updates_for_a_curve_that_drifts(drifting):
    result = drifting[0]
    online = result.record.online
    assert (online.used, online.kind) == (True, "steps and refits")
    assert online.gain > 1.5 * max(each.gain for each in online.tried if each.kind == "linear")
    assert share_recovered(*drifting) > 0.6
    assert result.record.holdout.frozen_score < 0.3 * result.record.holdout.score
    assert "gradient steps a day" in (result.folder / "report.html").read_text()


def test_predictions_repeat_the_hold_out_and_use_no_label_early(drifting):
    result, frame, _ = drifting
    first, day = result.bundle.predict(frame)["prediction"].to_numpy(), frame["date_id"].to_numpy()
    np.testing.assert_array_equal(np.sort(first[day >= 50]), np.sort(result.holdout["score"]))
    turned = frame.assign(y=frame["y"].where(day < 60, -frame["y"]))
    second = result.bundle.predict(turned)["prediction"].to_numpy()
    assert day[first != second].min() == 61


def test_a_sum_ahead_follows_the_symbol_and_stays_in_the_day():
    frame = pd.DataFrame({
        "date_id": [0, 0, 0, 0, 0, 1, 1], "time_id": [0, 0, 1, 2, 2, 0, 0],
        "symbol_id": [0, 1, 0, 0, 1, 0, 1], "feature_0": [3.0, 1, 4, 1, 5, 9, 2],
        "y": [1.0, 10, np.nan, 4, 40, 8, 80],
    })  # fmt: skip
    store = nextrow.load_data(frame, target="y", horizon=0)
    sums = SumAhead(label="y", rows=[0, 1, 2]).of(store, np.array([0, 1, 3, 5]))
    assert sums.tolist() == [5, 50, 4, 8]


def test_single_rows_are_refused(stand_in, tmp_path):
    with pytest.raises(nextrow.NextrowError, match="--symbol and --time"):
        nextrow.run(stand_in, out=tmp_path / "run", config={"models": {"m": "gru"}}, workers=0)


def test_the_preset_reaches_a_kernel_that_makes_the_validated_updates(tmp_path):
    data = nextrow.make_stand_in(tmp_path / "s.parquet", protocol="batches", days=30, rows=4000)
    small = {"width": 6, "epochs": 1, "head_widths": [4]}
    overrides = {f"models.*.{key}": value for key, value in small.items()} | {
        "models.deep_gru.later_width": 4,
        "models.trees": {"kind": "lightgbm", "rounds": 3, "min_leaf_rows": 20},
        "seeds": [0],
        "validation": {"n_folds": 1, "valid_days": 5, "holdout_days": 6, "gap": 0},
        "online": {"use": "always", "kinds": ["steps"], "learning_rates": [0.01]},
    }
    result = nextrow.run(data, "online-gru", tmp_path / "run", overrides=overrides, workers=0)
    bundle = result.bundle
    assert [member.model.d_in for member in bundle.members[:2]] == [76 + 3 * 16 + 1] * 2
    assert sum(node.op == "recurrent" for node in bundle.members[0].model.nodes) == 4 * 3
    assert (result.holdout["score"] != result.holdout["frozen"]).mean() > 0.6

    bundle.updates = bundle.updates._replace(refits=Refits(2, 4))
    bundle.save(tmp_path / "bundle")
    # The export fails unless the kernel, with no framework, answers as the replay does.
    kernel = nextrow.export_kernel(
        tmp_path / "bundle", "someone", tmp_path / "kernel", history=data, data=data, days="24-29"
    )
    assert kernel.metrics["rehearsal"]["n_rows"] == len(result.holdout)
