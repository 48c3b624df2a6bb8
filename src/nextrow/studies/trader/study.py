"""Train the agent and its baselines, and compare them on the test stretch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nextrow.engine.errors import NextrowError
from nextrow.execution.cluster import Backend
from nextrow.execution.kept_calls import kept_calls
from nextrow.extras import require
from nextrow.io.files import PathLike
from nextrow.report.result import Result, check_outputs, publish
from nextrow.studies.trader import rules
from nextrow.studies.trader.agent import FOLDER, Agent, Description
from nextrow.studies.trader.config import TraderConfig
from nextrow.studies.trader.inputs import indicators
from nextrow.studies.trader.learners import AGENT, LEARNERS, SB3, learning_call
from nextrow.studies.trader.plots import LABELS
from nextrow.studies.trader.report import page_of, summary_of
from nextrow.studies.trader.scoring import score
from nextrow.studies.trader.simulator import BUY, EQUITY, HOLD, ORDERS
from nextrow.studies.trader.stopping import Learned
from nextrow.studies.trader.stretches import Stretch, TapeSplit, split_tape
from nextrow.studies.trader.tape import Tape, as_tape

CURVES = "test.parquet"


def train(
    ticks: Any,
    out: PathLike = "models/trader",
    *,
    overrides: Mapping[str, Any] | Sequence[str] = (),
    workers: int | None = None,
    backend: Backend = "local",
    **reading: Any,
) -> Result:
    """Compare the agent with six baselines on the end of a tape, which none of them has seen.

    Parameters
    ----------
    ticks : a file, a frame or a `Tape`
    out : the folder that gets `metrics.json`, `report.html`, `test.parquet` and `agent/`
    overrides : settings by dotted key, as ``{"terms.fee": 0}`` or ``["seeds=[0]"]``
    workers, backend : where jobs run, as for `nextrow.run`. Those that `out` has seen are not rerun
    **reading : the options of `read_tape`, such as `spread`
    """
    config = TraderConfig().changed(overrides)
    require("talib", "The trader study")
    check_outputs(out, [FOLDER, CURVES])
    tape = as_tape(ticks, **reading)
    split, notes = split_tape(tape, config), list(tape.notes)
    test = split.test
    names = [name for name in LEARNERS if name != SB3 or _can_run_sb3(config, notes)]
    calls = [learning_call(name, split, config, seed) for name in names for seed in config.seeds]
    with kept_calls(out, workers, backend, len(calls)) as jobs:
        results = iter(jobs.run(calls, "Training"))
    learned = {name: [next(results) for _ in config.seeds] for name in names}

    lookback = rules.best_lookback(tape.price, split)
    actions = {name: [each.test_actions for each in runs] for name, runs in learned.items()} | {
        "momentum": [rules.momentum(tape.price, lookback)[test.rows]],
        "mean_reversion": [rules.mean_reversion(indicators(tape)["rsi"])[test.rows]],
        "buy_and_hold": [np.full(len(test), BUY)],
        "flat": [np.full(len(test), HOLD)],
    }
    ledgers = {
        name: list(map(test.market.play, actions[name])) for name in LABELS if name in actions
    }
    agent_gains = np.mean([test.market.gains(ledger) for ledger in ledgers[AGENT]], axis=0)
    strategies: dict[str, dict[str, Any]] = {
        name: score(tape, test, ledgers[name], agent_gains) if name in ledgers else {"pnl": None}
        for name in LABELS
    }
    strategies["momentum"]["lookback"] = lookback

    best = int(np.argmax([each.validation_score for each in learned[AGENT]]))
    description = Description(
        net=config.net,
        terms=config.terms,
        seed=config.seeds[best],
        symbol=tape.symbol,
        spread=tape.spread,
        last_time_seen=int(tape.time[test.start - 1]),
    )
    agent = Agent(description, split.scaler, learned[AGENT][best].weights)
    metrics = {
        "data": _data_facts(tape, split),
        "notes": notes,
        "strategies": strategies,
        "agent": {
            "seed": description.seed,
            "pnl": strategies[AGENT]["pnl_by_seed"][best],
            "attention": learned[AGENT][best].attention,
        },
        "training": {
            name: list(map(_training_facts, config.seeds, runs)) for name, runs in learned.items()
        },
        "config": config.model_dump(),
    }
    curves = _curves(tape, test, ledgers)
    outputs = {FOLDER: agent.save, CURVES: curves.to_parquet}
    return publish(Path(out), metrics, page_of(metrics, curves), summary_of(metrics), outputs)


def _can_run_sb3(config: TraderConfig, notes: list[str]) -> bool:
    try:
        if config.sb3.enabled:
            require("stable_baselines3", "The sb3_ppo baseline was left out. It")
    except NextrowError as error:
        notes.append(str(error))
        return False
    return config.sb3.enabled


def _data_facts(tape: Tape, split: TapeSplit) -> dict[str, Any]:
    def span(stretch: Stretch) -> dict[str, Any]:
        first, last = stretch.start, len(stretch.history) - 1
        times = {"first_time": tape.time_text(first), "last_time": tape.time_text(last)}
        return {"first_row": first, "last_row": last, **times}

    return {
        "name": Path(tape.name).name,
        "symbol": tape.symbol,
        "n_trades": len(tape),
        "mean_spread": np.mean((tape.ask - tape.bid)[tape.is_quoted]),
        **{name: span(getattr(split, name)) for name in ("train", "validation", "test")},
    }


def _training_facts(seed: int, learned: Learned) -> dict[str, Any]:
    facts = ("best_iteration", "validation_score", "cpu_seconds", "log")
    return {"seed": seed} | {name: getattr(learned, name) for name in facts}


def _curves(tape: Tape, test: Stretch, ledgers: dict[str, list[np.ndarray]]) -> pd.DataFrame:
    """A row a step, and a last one for the closing sale. Seeds are averaged."""
    rows = test.start + np.arange(len(test) + 1)
    columns = {
        "row": rows,
        "time": pd.to_datetime(tape.time[rows], utc=True),
        "price": tape.price[rows],
    }
    for name, seeds in ledgers.items():
        equity, orders = (np.mean([each[:, i] for each in seeds], axis=0) for i in (EQUITY, ORDERS))
        columns |= {f"{name}_pnl": equity - test.market.terms.cash, f"{name}_position": orders}
    return pd.DataFrame(columns)
