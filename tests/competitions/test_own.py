"""A competition that a user describes, and how competitions are found."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nextrow
from nextrow import NextrowError
from nextrow.competitions.opening import identify
from nextrow.datasets.schema import DataOptions

SOURCE = """
import nextrow

def frames(shown):
    test = shown.table()
    for i, (step,) in enumerate(shown.each_step(test)):
        yield step, shown.labels(["move"])[: None if i == 0 else 0]

def respond(session, test, known):
    session.reveal(known)
    return test.select("date", "ticker", move=session.answer(test))

nextrow_cup = nextrow.Competition(
    slug="next-days-move",
    data={"day": "date", "symbol": "ticker", "target": "move", "features": "x_*", "reveal": "2 days"},
    metric=nextrow.make_metric(lambda y, p: ((y > 0) == (p > 0)).mean(), higher_is_better=True, name="hits"),
    config={"models": {"line": {"kind": "ridge", "transforms": ["lag", "past_labels"]}}, "validation": {"gap": 1}},
    submission=nextrow.Submission("submission.parquet", ("date", "ticker")),
    api=nextrow.GatewayApi(module="kaggle_evaluation.cup", server="Cup", frames=frames, respond=respond),
    limit=nextrow.TimeLimit(n_rows=10_000, hours=1),
)
"""  # noqa: E501


def test_from_one_file_to_a_rehearsed_kernel():
    rng, days = np.random.default_rng(0), pd.bdate_range("2024-01-01", periods=80)
    keys = pd.MultiIndex.from_product([days, list("ABCDE")], names=["date", "ticker"])
    table = keys.to_frame(index=False).assign(x_1=rng.normal(size=400))
    table.assign(move=table["x_1"] + rng.normal(size=400)).to_csv("train.csv", index=False)
    Path("cup.py").write_text(SOURCE)
    run = nextrow.run("train.csv", competition="cup.py", workers=0)
    card = run.record.holdout
    assert (card.metric, card.score > 0.65) == ("hits", True)
    with pytest.raises(NextrowError, match=r"for next-days-move.*--competition FILE\.py"):
        nextrow.replay(run.folder, "train.csv")
    outcome = nextrow.replay(run.folder, "train.csv", f"{card.first_day}-", competition="cup.py")
    assert nextrow.score(outcome.file, "train.csv", competition="cup.py").score == card.score

    image = "gcr.io/kaggle-images/python@sha256:abc"
    kernel = nextrow.export_kernel(run.folder, "someone", "out", competition="cup.py", image=image)
    metadata = json.loads(Path("out/kernel/kernel-metadata.json").read_text())
    assert (metadata["competition_sources"], metadata["docker_image"]) == (
        ["next-days-move"],
        image,
    )
    assert (kernel.last_day_of_history, kernel.rehearsal.n_rows) == (20240419, 300)
    assert len([*Path("out/dataset").glob("start*")]) == 1


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("jane", "", "choose one of jane-street-market-prediction, jane-street-real"),
        ("none.py", None, "no such file"),
        ("cup.py", "x = 1", "must define one nextrow.Competition, and has 0"),
        ("cup.py", "x = y", "cup.py: NameError"),
        ("cup.py", SOURCE.replace('"day":', '"dya":'), "unknown key 'dya'"),
        ("cup.py", SOURCE.replace("limit=", "# limit="), "an API needs a limit"),
    ],
)
def test_what_is_no_competition(name, source, message):
    if source:
        Path(name).write_text(source)
    with pytest.raises(NextrowError, match=message):
        nextrow.find_competition(name)


def test_a_config_file_cannot_run_a_competitions_code(folder_of):
    Path("cup.py").write_text("open('ran', 'w')")
    Path("config.toml").write_text('extends = "quick"\ncompetition = "cup.py"')
    with pytest.raises(NextrowError, match=r"no competition 'cup\.py'"):
        nextrow.run(folder_of("hull"), config="config.toml")
    assert not Path("ran").exists()


def test_other_roles_make_it_an_ordinary_table(folder_of):
    file = folder_of("optiver") / "train.csv"
    assert identify(file, DataOptions(target="target", features="wap")).title == "Optiver"
    assert identify(file, DataOptions(target="wap")) is None


def test_the_command_lists_them(command):
    lines = command("competitions").stdout.splitlines()
    assert len(lines) == 10
    assert lines[4].split()[:3] == ["hull-tactical-market-prediction", "hull_sharpe", "position"]
