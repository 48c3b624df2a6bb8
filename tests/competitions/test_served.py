"""From each competition's files to its submission."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nextrow
from nextrow import NextrowError
from nextrow.competitions.opening import open_dataset
from nextrow.datasets.playback import play
from nextrow.datasets.schema import DataOptions
from nextrow.engine.serving import Start, new_session
from nextrow.engine.snapshots import read_snapshot, write_snapshot
from nextrow.experiment.preparation import set_up
from nextrow.kaggle.day_ranges import days_before
from nextrow.kaggle.history import data_of_run, start_of
from nextrow.kaggle.packaging import kernel_source
from nextrow.kaggle.scripts import play_function
from nextrow.kaggle.simulator import Simulator

WITH_API = ["optiver", "hull", "mitsui", "jpx", "ubiquant", "g-research"]
COLUMNS = {
    "optiver": ["row_id", "target"],
    "hull": ["date_id", "prediction"],
    "mitsui": ["date_id", *(f"target_{i}" for i in range(40))],
    "jpx": ["Date", "SecuritiesCode", "Rank"],
    "ubiquant": ["row_id", "target"],
    "g-research": ["row_id", "Target"],
    "drw": ["ID", "prediction"],
}


@pytest.mark.parametrize("name", COLUMNS)
def test_the_replay_answers_and_scores_as_the_holdout_did(name, run_of, folder_of):
    run, competition = run_of(name), nextrow.find_competition(name)
    card = run.record.holdout
    assert (run.bundle.competition, card.metric) == (competition.slug, competition.scoring.name)
    outcome = nextrow.replay(run.folder, folder_of(name), (card.first_day, card.last_day))
    np.testing.assert_allclose(outcome.answer, run.holdout["action"], rtol=1e-3, atol=1e-6)
    assert outcome.score == pytest.approx(card.score, rel=1e-3)
    assert nextrow.score(outcome.file, folder_of(name)).score == pytest.approx(outcome.score)
    read = pl.read_csv if outcome.file.suffix == ".csv" else pl.read_parquet
    assert read(outcome.file).columns == COLUMNS[name]


@pytest.mark.parametrize("name", COLUMNS)
def test_a_run_with_no_options_takes_the_starting_config(name, folder_of):
    experiment = set_up(folder_of(name), None, None, {"validation.gap": 0}, {})
    assert [*experiment.config.models] == [*experiment.competition.config["models"]]
    assert "synthetic" in experiment.store.notes[0]


@pytest.mark.parametrize("name", ["optiver", "hull", "mitsui", "jpx", "g-research"])
@pytest.mark.parametrize(("n_repeated", "n_new"), [(0, 7), (2, 7), (3, 0)])
def test_a_kernel_goes_on_from_its_history(name, n_repeated, n_new, run_of, folder_of):
    """Its history ends `n_new` days before the data, and the test repeats some of that."""
    bundle, dataset = run_of(name).bundle, open_dataset(folder_of(name), DataOptions())
    store, competition = dataset.store, dataset.competition
    end = days_before(store, len(store), n_new)
    rows = slice(days_before(store, end, n_repeated), len(store))

    def served(start):
        session = new_session(bundle, competition.key_names, start, folder_of(name))
        simulator = Simulator(dataset, rows, None)
        return play_function(lambda *f: competition.api.respond(session, *f), simulator).answer

    write_snapshot(Path("start.npz"), start_of(bundle, store, end, 3))
    wanted = play(bundle, store, rows, timed=False).answer
    np.testing.assert_allclose(served(read_snapshot(Path("start.npz"))), wanted, 1e-3, 1e-6)
    if n_new == 0 and name != "optiver":  # whose trees look back only within a day
        assert not np.allclose(served(Start()), wanted, 1e-3, 1e-6)


@pytest.mark.parametrize("name", WITH_API)
def test_the_kernel_holds_the_competitions_own_respond(name):
    competition = nextrow.find_competition(name)
    source = kernel_source(competition, competition.limit, Path("s"), checksum="", trust_code=False)
    compile(source, "kernel.py", "exec")
    assert f"import {competition.api.module} as api" in source
    assert "def respond(session" in source


def test_a_run_leads_back_to_the_files_that_its_kernel_ships(run_of, folder_of):
    run = run_of("mitsui")
    found = data_of_run(run.folder, run.bundle, nextrow.find_competition("mitsui"))
    assert found.files.folder == folder_of("mitsui")


def test_another_preset_still_sees_the_prices_through_formulas(folder_of):
    config = set_up(folder_of("mitsui"), "quick", None, {}, {}).config
    assert "move_5" in config.formulas


def test_hull_sizes_its_position_out_of_fold(run_of):
    run = run_of("hull")
    assert run.holdout["action"].between(0, 2).all()
    assert run.holdout["action"].std() > 0.05 > run.holdout["score"].std()


def test_drw_answers_a_shuffled_test_and_refuses_history(run_of, folder_of):
    bundle, test = run_of("drw").bundle, pl.read_parquet(folder_of("drw") / "test.parquet")
    forwards = nextrow.replay(bundle, folder_of("drw") / "test.parquet")
    assert pl.read_csv("submission.csv")["ID"].to_list() == list(range(1, 501))
    assert np.corrcoef(forwards.answer, test["X1"] - test["X2"])[0, 1] > 0.8
    backwards = nextrow.replay(bundle, test.reverse(), out=None)
    np.testing.assert_array_equal(backwards.answer[::-1], forwards.answer)
    with pytest.raises(NextrowError, match="takes a file and no kernel"):
        nextrow.export_kernel(bundle, "someone", "out")
    config = {
        "models": {"line": {"kind": "ridge", "transforms": ["lag"]}},
        "validation": {"gap": 1},
    }
    with pytest.raises(NextrowError, match=r"remembers earlier rows.*shuffles"):
        nextrow.run(folder_of("drw"), config=config, workers=0)


def test_a_bundle_is_not_entered_in_another_competition(run_of):
    with pytest.raises(NextrowError, match="which ubiquant-market-prediction will not send"):
        nextrow.export_kernel(run_of("hull").folder, "someone", "out", competition="ubiquant")
    assert not Path("out").exists()
