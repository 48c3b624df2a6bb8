import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numerai_tools import submissions
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from nextrow import NextrowError
from nextrow.studies import eras


def written(result):
    return pd.read_csv(result.folder / "submission.csv", dtype={"id": str})


def test_the_commands_with_the_keras_net(command):
    small = "--eras", 16, "--validation-eras", 12, "--rows", 300, "--signal", 3
    assert command("eras", "synth", "--out", ".", *small).returncode == 0
    done = command("eras", "run", "train.csv", "tournament.csv", "--set", "epochs=5")
    assert done.returncode == 0, done.stderr
    metrics = json.loads(Path("models/eras/metrics.json").read_text())
    assert "feature3 * feature8" in metrics["mining"]["terms"]
    losses = {step["name"]: step["scored"]["log_loss"] for step in metrics["steps"]}
    assert list(losses)[2:] == ["sigmoid_net", "with selected rows", "with the worst eras"]
    assert losses["with the worst eras"] < losses["logistic"] - 0.01
    assert Path("models/eras/report.html").read_text().count("<img") == 4

    done = command("eras", "check", "models/eras/submission.csv", "tournament.csv", "--out", "c")
    assert "on eras 23-28" in done.stdout
    assert json.loads(Path("c/metrics.json").read_text())["validation"] == metrics["validation"]


@pytest.mark.usefixtures("quickly")
class TestInProcess:
    def test_the_worst_earlier_eras_are_added_and_only_later_ones_scored(self, draw):
        frame = draw(signal=3)
        is_reversed = frame.era.isin(["era18", "era20", "era27"])
        frame.loc[is_reversed, "target"] = 1 - frame.target
        result = eras.run(frame, model="logistic", worst_eras=2)
        assert result.metrics["eras"]["added"] == [18, 20]
        before, last = result.metrics["steps"][-2:]
        assert last["n_rows"] == before["n_rows"] + 200
        scored = frame[frame.era.isin([f"era{n}" for n in range(23, 29)])].merge(written(result))
        expected = log_loss(scored.target, scored.probability)
        assert result.metrics["validation"]["log_loss"] == pytest.approx(expected)

        file = result.folder / "submission.csv"
        assert eras.check(file, frame, from_era=0).metrics["validation"]["n_eras"] == 12
        with pytest.raises(NextrowError, match="holds the run's own report"):
            eras.check(written(result), frame, out=result.folder)

    def test_no_target_of_a_scored_or_purged_era_reaches_the_submission(self, draw):
        frame = draw(signal=3)

        def submission(flipped):
            is_flipped = frame.era.isin([f"era{n}" for n in flipped])
            changed = frame.assign(target=frame.target.mask(is_flipped, 1 - frame.target))
            return written(eras.run(changed, model="xgboost", overrides={"min_leaf_rows": 20}))

        first = submission([])
        assert first.equals(submission([16, *range(22, 29)]))
        assert not first.equals(submission([15]))

    def test_the_fold_mines_without_its_stopping_eras(self, draw, monkeypatch):
        frame = draw(signal=0, rows=200)
        late = frame.era.isin(["era12", "era13", "era14", "era15"])
        frame.loc[late, "target"] = 1.0 * ((frame.feature1 > 0.5) == (frame.feature2 > 0.5))
        fits, fit_rows = [], eras.steps.EraStudy._call
        monkeypatch.setattr(
            eras.steps.EraStudy, "_call", lambda *a: fits.append(a[2]) or fit_rows(*a)
        )
        eras.run(frame, model="xgboost", overrides={"rounds": 2})
        assert [fit.terms for fit in fits if fit.stop is not None] == [[]]
        assert fits[-1].terms == [(0, 1)]

    def test_a_run_goes_on_from_the_jobs_that_are_done(self, draw, quickly):
        frame, options = draw(signal=3), {"model": "lightgbm", "overrides": {"rounds": 5}}
        first = written(eras.run(frame, **options))
        quickly.clear()
        assert written(eras.run(frame, **options)).equals(first)
        assert quickly == []
        eras.run(frame, **options, worst_eras=1)
        assert quickly == ["with the worst eras"]
        frame.loc[0, "feature1"] = 0.123
        eras.run(frame, **options)
        assert quickly[1] == "mining"

    def test_trials_see_no_validation_era(self, draw):
        frame = draw(signal=3)
        options = {
            "model": "lightgbm",
            "trials": 4,
            "vary": ["min_leaf_rows=[5, 20]", "rounds=5..30"],
        }
        options["overrides"] = {"min_leaf_rows": 5000}  # so large that no tree can split
        metrics = eras.run(frame, **options).metrics
        best = min(metrics["trials"], key=lambda trial: trial["log_loss"])
        assert metrics["trials"][0]["min_leaf_rows"] == 5000
        assert metrics["config"]["model"]["min_leaf_rows"] == best["min_leaf_rows"] < 5000
        flipped = frame.assign(
            target=frame.target.mask(frame.data_type != "train", 1 - frame.target)
        )
        assert eras.run(flipped, **options, out="other").metrics["trials"] == metrics["trials"]

    def test_a_scikit_learn_estimator(self, draw):
        result = eras.run(draw(signal=3), model=LogisticRegression(), keep_above=0, worst_eras=0)
        own, theirs = (step["scored"]["log_loss"] for step in result.metrics["steps"][-2:])
        assert theirs == pytest.approx(own, abs=1e-3)

    def test_todays_layout_gives_a_submission_that_numerai_accepts(self, draw):
        frame = (
            draw(layout="today", eras=28, signal=3, shifted_share=0)
            .sample(frac=1, random_state=0)
            .set_index("id")
        )
        parts = [frame[frame.data_type == part] for part in ("train", "live", "validation")]
        result = eras.run(*parts, model="lightgbm", overrides=["min_leaf_rows=20", "rounds=40"])
        submission = written(result)
        assert submission.id.tolist() == [*parts[1].index, *parts[2].index]
        assert submissions.validate_headers_numerai(submission) == ("id", "prediction")
        submissions.validate_values(submission, "prediction")
        assert result.metrics["validation"]["corr"] > 0.1

    def test_noise_shows_no_skill(self, draw):
        result = eras.run(draw(signal=0), model="logistic")
        assert result.metrics["mining"]["terms"] == []
        assert "shows no skill" in result.report.read_text()

    def test_ids_are_never_changed(self, draw):
        frame = draw(rows=10)
        frame.loc[frame.index[-4:], "id"] = ["007", "-5", 'a,"b"', "1e5"]
        assert written(eras.run(frame, model="logistic")).id.tolist() == frame.id[160:].tolist()
        frame.loc[frame.index[-1], "id"] = "=1+1"
        with pytest.raises(NextrowError, match="--parquet"):
            eras.run(frame, model="logistic")
        folder = eras.run(frame, model="logistic", parquet=True).folder
        assert pd.read_parquet(folder / "submission.parquet").id.iloc[-1] == "=1+1"
        assert not (folder / "submission.csv").exists()

    def test_a_users_own_submission_is_not_replaced(self, draw):
        Path("submission.csv").write_text("mine")
        with pytest.raises(NextrowError, match="already exists"):
            eras.run(draw(rows=5), out=".")
        assert Path("submission.csv").read_text() == "mine"

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"model": "forest"}, "no model 'forest'; it must be one of sigmoid_net"),
            ({"overrides": ["depth=3"]}, "unknown key 'depth'"),
            ({"overrides": {"loss_weight": "equal"}}, "no use for the setting 'loss_weight'"),
            ({"model": "gru"}, "gru reads sequences"),
            ({"vary": ["epochs=1..5"]}, "needs --trials"),
            ({"keep_above": 1}, "keep_above: input should be less than 1"),
        ],
    )
    def test_bad_settings_are_refused_before_any_reading(self, options, message):
        with pytest.raises(NextrowError, match=message):
            eras.run("absent.csv", **options)

    @pytest.mark.parametrize(
        ("names", "n_scored"),
        [(["2017_sample_training", "2017_sample_tournament"], 1), (["2018-08_numerox_1pct"], 6)],
    )
    def test_the_real_samples(self, reference, names, n_scored):
        files = [reference / f"numerai/{name}.csv" for name in names]
        result = eras.run(*files, model="logistic")
        rows = pd.read_csv(files[-1], dtype={"id": str}).query("data_type != 'train'")
        assert written(result).id.tolist() == rows.id.tolist()
        assert written(result).columns.tolist() == ["id", "probability"]
        assert result.metrics["validation"]["n_eras"] == n_scored
        assert result.metrics["validation"]["log_loss"] == pytest.approx(np.log(2), abs=0.02)
