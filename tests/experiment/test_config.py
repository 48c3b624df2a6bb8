import tomllib
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nextrow import NextrowError, load_data
from nextrow.experiment.config import Validation, load_config
from nextrow.experiment.plan import make_plan


def store_of(n_days, **options):
    days = pd.DataFrame({"date": np.arange(n_days), "weight": 1, "resp": 0, "feature_0": 0})
    return load_data(days.loc[days.index.repeat(2)].reset_index(drop=True), **options)


def test_overrides():
    config = load_config(overrides=["seeds=[4]", "models.*.patience=9", "models.*.epochs=1"])
    assert config.seeds == (4,)
    assert [model.patience for model in config.models.values()] == [9, 9]
    assert config.models["residual_mlp"].epochs == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[models.a]\nkind = 'lightgbm'\nleaves = 3", "unknown key 'models.a.leaves'"),
        ("[models.a]\nkind = 'forest'", "models.a: the kind is 'forest'; it must be one of"),
        ("[models.a]\nkind = 'lightgbm'\ntransforms = ['fill']", "transforms.0: the kind is"),
        ("keep = 2\n[models.a]\nkind = 'lightgbm'", "keep: .* less than or equal to 1"),
        ("[models", "cannot read it as TOML"),
    ],
)
def test_a_bad_file(text, message):
    Path("mine.toml").write_text(text)
    with pytest.raises(NextrowError, match=f"mine.toml: .*{message}"):
        load_config(config="mine.toml")


@pytest.mark.parametrize(("horizon", "gap"), [(0, 10), (21, 21)])
def test_every_part_is_behind_a_gap_as_long_as_the_horizon(horizon, gap):
    plan = make_plan(store_of(300, horizon=horizon), Validation())
    for parts in [*plan.folds, (plan.refit, plan.holdout)]:
        assert {later.first - earlier.last - 1 for earlier, later in pairwise(parts)} == {gap}
    assert plan.holdout == (240, 299)
    assert plan.folds[-1].valid.last == plan.refit.last == plan.last_day_seen - horizon


def test_too_few_days_says_how_many_would_do():
    with pytest.raises(
        NextrowError, match=r"too few days for the folds: it has 20.* need 5\d"
    ) as error:
        make_plan(store_of(20), Validation())
    needed = int(str(error.value).split("need ")[1][:2])
    assert len(make_plan(store_of(needed), Validation()).folds) == 3


def test_many_folds_share_the_days():
    assert len(make_plan(store_of(300), Validation(n_folds=20)).folds) == 20


def test_changes_to_a_preset_survive_its_conditions():
    everything = {"competition_columns", "competition_days"}
    changes = ["validation.holdout_days=100", "models.filter*=none", "task=regression"]
    printed = load_config(
        "semper-augustus", None, [*changes, "models.*.fine_tuning=none"]
    ).to_toml()
    extending = {"extends": "semper-augustus", "validation": {"holdout_days": 100}}
    for source, n_models in ((tomllib.loads(printed), 6), (extending, 8)):
        config = load_config(config=source, conditions=everything)
        assert (config.validation.holdout_days, config.validation.folds) == (100, None)
        assert len(config.models) == n_models
    with pytest.raises(NextrowError, match="needs the classification task"):
        load_config("semper-augustus", None, changes)
    with pytest.raises(NextrowError, match="unknown key 'residual_mpl'"):
        load_config(overrides=["models.residual_mpl=none"])


def test_a_cleared_value_stays_cleared_in_toml(tmp_path):
    config = load_config(overrides=["models.residual_mlp.clip_norm=none"])
    (tmp_path / "saved.toml").write_text(config.to_toml())
    assert not load_config(config=tmp_path / "saved.toml").models["residual_mlp"].clip_norm
