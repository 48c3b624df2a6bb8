import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from nextrow import NextrowError
from nextrow.cli.main import app
from nextrow.studies import trader
from nextrow.studies.trader import report
from nextrow.studies.trader.simulator import ACTIONS, EQUITY

NAMES = "transformer_ppo transformer sb3_ppo momentum mean_reversion buy_and_hold flat".split()  # noqa: SIM905


def command(*words):
    return CliRunner().invoke(app, ["trader", *map(str, words)], catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory, small):
    folder = tmp_path_factory.mktemp("trader")
    ticks = folder / "<b>tape.csv"
    command("synth", "--out", ticks, "--trades", 3000, "--seed", 7, "--trend", 0.5, "--regime", 150)
    settings = [f"--set={key}={value}" for key, value in small.items()]
    command("train", ticks, "--out", folder, "--seeds", 2, "--workers", 1, *settings)
    ticks.rename(folder / "tape.csv")
    return folder


@pytest.fixture
def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_all_strategies_are_compared_on_the_last_30_percent(folder, metrics, tape):
    strategies, curves = metrics["strategies"], pd.read_parquet(folder / "test.parquet")
    assert list(strategies) == NAMES
    assert (curves.row.iloc[0], curves.row.iloc[-1]) == (2100, 2999)
    for name, figures in strategies.items():
        assert figures["pnl"] == pytest.approx(curves[f"{name}_pnl"].iloc[-1])
        assert figures["pnl_low"] <= figures["pnl"] <= figures["pnl_high"]
        assert curves[f"{name}_position"].max() <= 20
    asks = tape.ask[2101:2121]
    gross = np.sum(25_000 // asks * (tape.bid[-1] - asks - 2 * 0.003))
    held = strategies["buy_and_hold"]
    assert held["pnl"] + held["costs"]["impact"] == pytest.approx(gross)
    assert strategies["flat"]["pnl"] == strategies["flat"]["original_reward"] == 0
    for name in ("transformer_ppo", "transformer"):
        assert min(strategies[name]["pnl_by_seed"]) > max(0, held["pnl"])
    logged = metrics["training"]["transformer_ppo"][0]["log"][0]
    assert {"kl", "clip_fraction", "entropy", "explained_variance"} <= set(logged)


def test_the_report_has_its_plots_and_escapes_names(folder):
    page = (folder / "report.html").read_text()
    assert page.count("<img") == 4
    assert "&lt;b&gt;tape.csv" in page


@pytest.mark.parametrize(
    ("low", "high", "ending"),
    [(1, 9, "clearly less."), (-9, -1, "clearly more."), (-1, 9, "noise."), (0, 0, "made more.")],
)
def test_the_verdict_says_who_is_ahead(metrics, low, high, ending):
    metrics["strategies"]["momentum"] |= {"pnl": 1e9, "agent_lead": {"low": low, "high": high}}
    assert report.verdict(metrics).endswith(ending)


def test_the_saved_agent_earns_what_was_reported(folder, metrics, tape, split):
    agent = trader.load_agent(folder)
    odds = np.stack([agent.probabilities(tape, held) for held in range(21)], axis=1)
    ledger = split.test.market.play(odds.argmax(axis=2)[split.test.rows])
    assert ledger[-1, EQUITY] - 1e7 == pytest.approx(metrics["agent"]["pnl"])
    scores = [run["validation_score"] for run in metrics["training"]["transformer_ppo"]]
    assert metrics["agent"]["seed"] == np.argmax(scores)


@pytest.mark.parametrize("row", [0, 2500])
def test_a_recommendation_needs_no_later_row(folder, tape, row):
    words = "recommend", folder, folder / "tape.csv", "--row", row, "--position", 3
    advice, agent = json.loads(command(*words, "--json")), trader.load_agent(folder / "agent")
    live = agent.recommend(pd.read_csv(folder / "tape.csv", nrows=row + 1), position=3)
    assert advice["probabilities"] == pytest.approx(live.probabilities)
    in_batch = agent.probabilities(tape, 3).iloc[row]
    assert advice["probabilities"] == pytest.approx(dict(in_batch), abs=1e-5)
    assert advice["action"] == in_batch.idxmax() in ACTIONS
    assert (len(advice["inputs"]), advice["line"]) == (17, row + 2)
    assert advice["inputs"]["close"]["value"] == tape.price[row]
    assert bool(advice["notes"]) == ("warming up" in command(*words)) == (row == 0)


def test_bad_requests_and_damaged_agents_are_refused(folder, tape, tmp_path):
    agent = trader.load_agent(folder)
    with pytest.raises(NextrowError, match="no row 3000"):
        agent.recommend(tape, 3000)
    with pytest.raises(NextrowError, match="from 0 to 20"):
        agent.recommend(tape, position=21)
    with pytest.raises(NextrowError, match="no agent is there"):
        trader.load_agent(tmp_path)
    copy = shutil.copytree(folder / "agent", tmp_path / "copy")
    text = (copy / "agent.json").read_text()
    for old, new, message in (
        ('"window": 4', '"window": 5', "changed"),
        (": 1,", ": 2,", "upgrade"),
    ):
        (copy / "agent.json").write_text(text.replace(old, new, 1))
        with pytest.raises(NextrowError, match=message):
            trader.load_agent(copy)
    (copy / "arrays.npz").write_bytes((copy / "arrays.npz").read_bytes()[:900])
    with pytest.raises(NextrowError, match="damaged"):
        trader.load_agent(copy)


def test_mistakes_stop_it_before_training(tape, tmp_path):
    for setting, message in (("ppo.gama=1", "unknown key 'ppo.gama'"), ("terms.fee=-1", "fee")):
        with pytest.raises(NextrowError, match=message):
            trader.train(tape, tmp_path, overrides=[setting])
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(NextrowError, match="already exists"):
        trader.train(tape, tmp_path)


def test_flat_prices_without_stable_baselines(make_frame, small, monkeypatch, quickly):
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    result = trader.train(make_frame([50] * 1000), "out", overrides=small | {"seeds": [0]})
    strategies = result.metrics["strategies"]
    assert strategies["sb3_ppo"] == {"pnl": None}
    assert "pip install '.[sb3]'" in result.metrics["notes"][0]
    assert strategies["transformer_ppo"]["pnl"] == strategies["mean_reversion"]["pnl"] == 0
    assert strategies["buy_and_hold"]["pnl"] == pytest.approx(-20 * 499 * (0.02 + 0.006))
    assert "stayed flat" in repr(result)

    quickly.clear()
    trader.train(
        make_frame([50] * 1000), "out", overrides=small | {"seeds": [0, 1], "supervised.horizon": 9}
    )
    assert quickly == ["transformer_ppo, seed 1", "transformer, seed 0", "transformer, seed 1"]
