from functools import cache

import pytest

import nextrow

DAYS = {"optiver": 24, "hull": 300, "mitsui": 120, "jpx": 60, "g-research": 24, "ubiquant": 40}


@pytest.fixture(scope="package")
def folder_of(tmp_path_factory):
    @cache
    def folder(name):
        out = tmp_path_factory.mktemp(name) / "files"
        return nextrow.make_competition_stand_in(name, out, days=DAYS.get(name, 40), signal=3)

    return folder


@pytest.fixture(scope="package")
def run_of(folder_of, tmp_path_factory, _own_cache):
    """The starting config, made small. Where labels come, it reads them and learns from them."""

    @cache
    def run(name):
        competition = nextrow.find_competition(name)
        family, model = next(iter(competition.config["models"].items()))
        transforms = [*model.get("transforms", ()), *["past_labels"] * bool(competition.reveal)]
        small = {"rounds": 10} if model["kind"] == "lightgbm" else {}
        config = {
            "models": {family: model | small | {"transforms": transforms}},
            "formulas": competition.config.get("formulas", {}),
            "validation": {"n_folds": 1, "gap": 1},
            "online": {"use": "always", "half_lives": [10], "ridges": [100]},
            "baseline": False,
        }
        out = tmp_path_factory.mktemp(f"{name}-run")
        return nextrow.run(folder_of(name), config=config, out=out, workers=0)

    return run
