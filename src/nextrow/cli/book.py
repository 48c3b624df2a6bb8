"""The `nextrow book` commands."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from nextrow.cli.study_options import INSTRUMENT, LEARNING, SETS, Vary, study_command
from nextrow.studies import book

app = typer.Typer(
    help="Order-book timing: from raw events to a backtest after costs.", no_args_is_help=True
)

Events = Annotated[Path, Argument(help="Gemini, Bitstamp, Databento, Tardis or LOBSTER events.")]
EventsOrBars = Annotated[Path, Argument(help="Events, or the bars that `features` made of them.")]
Out = Annotated[Path, Option(help="The folder for the results.")]
Config = Annotated[Path | None, Option(help="A TOML file of settings; see docs/book.md.")]
Model = Annotated[str | None, Option(help="Any learner's kind.", show_default="lightgbm")]


@app.command()
def synth(
    out: Annotated[Path, Option(help="A .csv (or .csv.gz) or .parquet file.")] = Path(
        "data/book-events.csv"
    ),
    hours: Annotated[float, Option(help="How long the feed runs.")] = 12,
    rate: Annotated[float, Option(help="About this many events a second.")] = 10,
    edge: Annotated[float, Option(help="The planted edge's strength; 0 is a random walk.")] = 1.0,
    lost_deletes: Annotated[float, Option(help="The share of cancels to leave out.")] = 0.0,
    layout: Annotated[str, Option(help="gemini or bitstamp.")] = "gemini",
    seed: Annotated[int, Option(help="Another seed draws another path.")] = 0,
) -> None:
    """Write a synthetic feed of order events, with a planted edge."""
    path = book.make_feed(
        out, hours=hours, rate=rate, edge=edge, lost_deletes=lost_deletes, layout=layout, seed=seed
    )
    print(f"Wrote {path} (synthetic)")


@app.command()
@study_command({"config": Config} | SETS | INSTRUMENT)
def features(events: Events, out: Out = Path("models/book-features"), **options: Any) -> Any:
    """Rebuild the book, and write one-second bars with their features."""
    return book.build_features(events, out, **options)


@app.command()
@study_command({"config": Config, "model": Model} | LEARNING | INSTRUMENT)
def backtest(events: EventsOrBars, out: Out = Path("models/book-backtest"), **options: Any) -> Any:
    """Forecast the mid on purged walk-forward folds, and trade the forecasts after costs."""
    return book.backtest(events, out, **options)


@app.command()
@study_command({"config": Config, "model": Model, "vary": Vary} | LEARNING | INSTRUMENT)
def search(
    events: EventsOrBars,
    out: Out = Path("models/book-search"),
    trials: Annotated[int, Option(help="In all; the same --out goes on from its history.")] = 20,
    sampler: Annotated[str, Option(help="optuna or random.")] = "optuna",
    holdout: Annotated[float, Option(help="The last share of the time, left untouched.")] = 0.25,
    **options: Any,
) -> Any:
    """Search the model and the thresholds, and report on a last period that no trial saw."""
    return book.search(events, out, trials=trials, sampler=sampler, holdout=holdout, **options)
