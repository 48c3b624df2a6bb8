"""The `nextrow trader` commands."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from nextrow.cli.options import READING, AsJson, Sets, in_panel
from nextrow.cli.study_options import INSTRUMENT, JOBS, study_command

app = typer.Typer(help="A Transformer trained by PPO, beside its baselines.", no_args_is_help=True)

Ticks = Annotated[Path, Argument(help="Trades with the quote before each, as Databento's tbbo.")]
Spread = Annotated[
    float | None, in_panel(READING, "In dollars, for a file that lacks a bid or an ask.")
]


@app.command()
def synth(
    out: Annotated[Path, Option(help="A .csv, .parquet or .feather file.")] = Path("data/tape.csv"),
    trades: Annotated[int, Option(help="Up to 5,000,000.")] = 60_000,
    seed: Annotated[int, Option(help="Another seed draws another tape.")] = 0,
    trend: Annotated[
        float, Option(help="The drift a trade, in standard deviations; 0 is a random walk.")
    ] = 0.15,
    regime: Annotated[int, Option(help="Mean trades between turns of the trend.")] = 400,
) -> None:
    """Write a synthetic tape with a planted trend."""
    from nextrow.studies.trader.synthetic import synthetic_tape, write_tape

    tape = synthetic_tape(trades, seed=seed, trend=trend, regime=regime)
    print(f"Wrote {write_tape(tape, out)} (synthetic)")


@app.command()
@study_command({"spread": Spread} | INSTRUMENT | JOBS)
def train(
    ticks: Ticks,
    out: Annotated[Path, Option(help="Gets the report and the agent.")] = Path("models/trader"),
    seeds: Annotated[
        int | None, Option(min=1, max=100, help="How many seeds to train.", show_default="3")
    ] = None,
    overrides: Sets = None,
    **options: Any,
) -> Any:
    """Train on the first 70% of a tape, and compare seven strategies on the rest."""
    from nextrow.studies.trader import study

    settings = [f"seeds={list(range(seeds))}"] if seeds else []
    return study.train(ticks, out, overrides=settings + (overrides or []), **options)


@app.command()
@study_command({"spread": Spread} | INSTRUMENT)
def recommend(
    agent: Annotated[Path, Argument(help="The folder that train wrote.")],
    ticks: Ticks,
    row: Annotated[int, Option(help="Which trade, from 0; -1 is the last.")] = -1,
    position: Annotated[int, Option(help="How many orders are held. With none, sell is 0%.")] = 0,
    as_json: AsJson = False,
    **reading: Any,
) -> Any:
    """Give the odds of hold, buy and sell after one trade, and the inputs behind them."""
    from nextrow.studies.trader.agent import load_agent

    advice = load_agent(agent).recommend(ticks, row, position, **reading)
    return json.dumps(dataclasses.asdict(advice), indent=1) if as_json else advice
